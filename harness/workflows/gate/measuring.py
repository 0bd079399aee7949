"""Measure the sides of a gate on one device: checks first, then rounds in turn. Each side grows an ordinary run."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness.analysis.gate.interference import interference, slowed_since
from harness.analysis.gate.sequence import STEP, new_goes_first
from harness.analysis.stats.controls import device_warnings
from harness.config import aiter
from harness.config.cases import Shapes, select_cases
from harness.config.thresholds import Thresholds
from harness.model.jobs import Job
from harness.model.records import Case, Mode, Pairing, Result, Run, Score, Shape, shape_of
from harness.model.sharing import USES_FILE, State, state_change
from harness.model.tasks import Check, Time
from harness.model.variant import Variant
from harness.store.privacy import scrub
from harness.workflows.alternation import Alternation, alternate
from harness.workflows.forecast import make_room
from harness.workflows.gate.sides import Side
from harness.workflows.merging import add_result, result_key, sort_and_warn
from harness.workflows.recording import CaseSets, Recording
from harness.workflows.session import Session, control_variant
from harness.workflows.verification import verify

ShapesByVariant = Mapping[str, Collection[Shape]]  # by variant, the shapes to time

# The indices of the sides, where there are two. The last side is always NEW, also where it is the only one.
BASE = 0
NEW = 1

QUICK_SAMPLES = 32  # the most samples in a round of `watch`
EXTRA_CALLS = 16  # a margin for the calls that a shared worker makes beside the samples of its two sides


class _DuePair(NamedTuple):
    """A pair of rounds, one on each side, that some cases of a variant still lack."""

    number: int
    variant: str
    cases: list[Case]


class SideRunner:
    """Checks and times BASE and NEW, or one side alone. `runs` has the run of each side.

    The two versions of a variant take turns in one worker where that is safe, because their times are then less noisy.
    Otherwise they are timed apart, with a worker for each round of each side.
    """

    def __init__(
        self,
        session: Session,
        sides: Sequence[Side],
        shapes: Shapes = (),
        secret_seed: int | None = None,
        quick: bool = False,
    ) -> None:
        """Every side is held to the session's settings, and has its own variants, cases, aiter and tuned parameters.

        With `quick`, rounds are shorter, NEW is loaded first, and BASE is known to pass its tests.
        """
        self._session = _with_fixed_samples(session, quick)
        self._sides = sides
        self._quick = quick
        self._side_sessions = [_session_for_side(self._session, side) for side in sides]
        self._cases = _cases_by_side(sides, self._session.protocol.mode, shapes, secret_seed)
        every_case = [case for sets in self._cases for cases in sets.values() for case in cases]
        make_room(session.workspace, session.runner, every_case)
        if quick and len(sides) > 1:
            self._cases[BASE].pop("test", None)
        self.runs = [self._begin_run(side) for side in range(len(sides))]
        self._report_variants_without_files()
        self.pairs = 0  # how many pairs of rounds have been taken
        # An earlier run of BASE alone. The first pair, which loads NEW first, is also compared with it.
        self.earlier_base: Run | None = None
        self._imported: dict[tuple[int, str], set[str]] = {}  # by side and variant, the user's files that it used
        self._states: dict[tuple[int, str], State] = {}  # by side and variant, the state of its process after a check
        self._replaced: dict[str, set[str]] = {}  # by variant, the files of aiter in whose place a stand-in ran
        self._alternations: dict[str, Alternation] = {}  # by variant

    def mark_as_pair(self, looks: int) -> None:
        """Record in both runs that they are measured together, and how many times they may be judged on the way."""
        base_run, new_run = self.runs
        base_run.pairing = Pairing(side="base", partner=new_run.id, looks=looks)
        new_run.pairing = Pairing(side="new", partner=base_run.id, looks=looks)

    def check(self, pairs: int = STEP) -> None:
        """Check every case of every side once. This also compiles the cases, side by side.

        On a GPU, the workers for the first `pairs` pairs of rounds are started meanwhile.
        """
        on_gpu = self._session.runner.on_gpu
        later = pairs * len(self._sides[BASE].variants) if on_gpu else 0
        self._run(self._check_jobs(), alone=False, later=later)
        if not on_gpu:
            for side in range(len(self._sides)):
                self._replace_launches_of_first_calls(side)
        for side, run in enumerate(self.runs):
            verified_earlier = self._quick and side < len(self._sides) - 1
            if not verified_earlier:
                verify(self._side_sessions[side], self._sides[side].variants, run.results)
        self._warn_of_changes_that_did_not_run()

    def imported(self, side: int) -> set[Path]:
        """Return the user's own files that this side's workers imported, read or failed in."""
        paths: set[Path] = set()
        for (index, _), files in self._imported.items():
            if index == side:
                paths.update(Path(file) for file in files)
        return paths

    def timeable(self, name: str) -> list[Case]:
        """Return the variant's benchmark cases that pass on every side, with the same fidelity and not emulated."""
        by_side = [self._benchmarks(side, name) for side in range(len(self.runs))]
        cases = []
        for shape, first in by_side[0].items():
            if first.fidelity == "emulated" or any(shape not in results for results in by_side):
                continue
            on_each_side = [results[shape] for results in by_side]
            if all(result.status == "pass" and result.fidelity == first.fidelity for result in on_each_side):
                cases.append(first.case)
        return cases

    def time_control(self) -> None:
        """Time the control variant on every device, if the variants ran on more than one.

        Each variant has both its sides on one device, but a stored side also ranks variants from several.
        """
        side = self._sides[BASE]
        base_run = self.runs[BASE]
        devices = {result.device_id for result in base_run.results}
        if len(devices) <= 1:
            return
        control = control_variant(side.workspace, side.variants)
        if not control:
            return
        self._session.time_control(base_run, control, self._cases[BASE]["benchmark"])
        for run in self.runs:
            run.controls = base_run.controls
            run.add_warnings(dict.fromkeys(device_warnings(run).values(), "odd-device"))

    def take_rounds(self, names: Collection[str], until: int, shapes: ShapesByVariant | None = None) -> None:
        """Time these variants until each side has `until` rounds, of all shapes or of those given for a variant."""
        shapes = shapes or {}
        self._session.runner.progress.say(f"Timing {', '.join(sorted(names))}: pairs {self.pairs + 1} to {until}")
        self._take_shared_rounds(self._due_pairs(names, until, shapes))
        # What is still due now belongs to variants whose sides cannot share a worker.
        self._take_rounds_apart(self._due_pairs(names, until, shapes))
        self.pairs = until

    def doubts(self, thresholds: Thresholds, final: bool) -> dict[str, set[Shape]]:
        """Return, by variant, the shapes that need more rounds to tell whether one side changes the other's time.

        Where a side does, or at the `final` look still may, the variant's rounds are taken again apart.
        """
        doubtful = {}
        ranking = self._session.protocol.ranking_by
        for name, alternation in self._alternations.items():
            if alternation.obstacle or not alternation.rounds:
                continue
            interferes, unsure = interference(alternation.rounds, partial(thresholds.of, name), ranking)
            if self.earlier_base and len(alternation.rounds) < STEP:
                unsure |= slowed_since(self.earlier_base.results, self._benchmarks(BASE, name))
            unsure &= {shape_of(case) for case in self.timeable(name)}
            if interferes or (unsure and final):
                alternation.obstacle = "one version's time changes when the other is loaded"
                self._stop_sharing(name)
                self._retake_rounds(name)
            elif unsure:
                doubtful[name] = unsure
        return doubtful

    def sample_the_rest(self) -> None:
        """Take one round of NEW's passing cases that got none, because a fault may show only after many calls."""
        side = len(self._sides) - 1
        jobs = []
        if self._session.protocol.limits:
            for variant in self._sides[side].variants:
                cases = _unsampled_cases(self.runs[side], variant.name)
                if cases:
                    jobs.append((side, self._side_sessions[side].job(Time(), variant, "benchmark", cases)))
        self._run(jobs, alone=self._session.runner.on_gpu)

    # Beginning the runs

    def _begin_run(self, index: int) -> Run:
        """Return the empty run of one side."""
        side = self._sides[index]
        run = Recording.plan(side.workspace, self._session.protocol.mode, side.variants, self._cases[index]).run
        self._side_sessions[index].adopt(run)
        run.git = side.git
        if side.aiter_version:
            run.environment.aiter = side.aiter_version
        run.add_warnings({scrub(note): "other" for note in side.notes})
        return run

    def _report_variants_without_files(self) -> None:
        """Give NEW an error for each variant that it registers, and of which neither side has the file.

        If BASE has the variant, the judgement finds that NEW lacks it. Otherwise nothing would report it.
        """
        new = self._sides[-1]
        in_base = {variant.name for variant in self._sides[BASE].variants}
        without_file = new.absent & new.workspace.variants.keys()
        cause = f"its file is not in {new.label}. The file was never committed, or git ignores it"
        for name in sorted(without_file - in_base):
            self.runs[-1].scores.append(Score(variant=name, status="error", message=cause))

    # Checking

    def _check_jobs(self) -> list[tuple[int, Job]]:
        """Return a job for each side, variant and set of cases, with the index of its side."""
        jobs = []
        for index, side in enumerate(self._sides):
            for variant in side.variants:
                for case_set, cases in self._cases[index].items():
                    rivals = self._rivals(side, variant.name) if case_set == "benchmark" else []
                    job = self._side_sessions[index].job(Check(rivals=rivals), variant, case_set, cases)
                    jobs.append((index, job))
        return jobs

    def _rivals(self, side: Side, name: str) -> list[Variant]:
        """Return the other side's version of a variant, with which this side's may later share a worker."""
        rivals = []
        for other in self._sides:
            if other is not side:
                rivals += [variant for variant in other.variants if variant.name == name]
        return rivals

    def _replace_launches_of_first_calls(self, side: int) -> None:
        """Give the side's passing test cases the launches of a later call, which an inspection records.

        A check sees the launches of a first call, which may do one-off work. Benchmark cases count a later call anyway.
        """
        passed = {
            result_key(result): result
            for result in self.runs[side].results
            if result.set == "test" and result.status == "pass" and result.launches
        }
        names = {result.variant for result in passed.values()}
        variants = [variant for variant in self._sides[side].variants if variant.name in names]
        test_cases = self._cases[side].get("test")
        cases: CaseSets = {"test": test_cases} if test_cases else {}
        for inspected in self._side_sessions[side].compile_for_gfx950(variants, cases):
            checked = passed.get(result_key(inspected))
            if checked and inspected.status == "pass":
                checked.launches = inspected.launches

    def _warn_of_changes_that_did_not_run(self) -> None:
        """Warn where a stand-in ran in place of a file of aiter that differs between the sides, so neither was run.

        BASE is marked too. So the case has not lost a pass, and `--accept` can let it through.
        """
        base_aiter = self._sides[BASE].workspace.settings.aiter_source
        new_aiter = self._sides[-1].workspace.settings.aiter_source
        for name, replaced in self._replaced.items():
            changed = aiter.differences(base_aiter, new_aiter, replaced)
            if not changed:
                continue
            warning = (
                f"aiter's {', '.join(changed)} differs between the sides, but that code cannot run here. "
                "Gate this change on ROCm"
            )
            for run in self.runs:
                for result in run.results:
                    if result.variant == name:
                        result.warn(warning, "change-not-run")
                        result.apply_severities()

    # Timing

    def _due_pairs(self, names: Collection[str], until: int, shapes: ShapesByVariant) -> list[_DuePair]:
        """Return the pairs that these variants lack up to `until`, ordered by number and then by variant."""
        due = []
        for variant in self._sides[BASE].variants:
            name = variant.name
            if name not in names:
                continue
            wanted = self.timeable(name)
            if name in shapes:
                wanted = [case for case in wanted if shape_of(case) in shapes[name]]
            results = self._benchmarks(BASE, name)
            for number in range(until):
                cases = [case for case in wanted if len(results[shape_of(case)].rounds) <= number]
                if cases:
                    due.append(_DuePair(number, name, cases))
        return sorted(due, key=lambda pair: pair.number)

    def _take_rounds_apart(self, due: list[_DuePair]) -> None:
        """Take these pairs with a worker for each side, in an order that balances a drift."""
        jobs = []
        for pair in due:
            sides = list(range(len(self._sides)))
            if new_goes_first(pair.number):
                sides.reverse()
            jobs += [(side, self._timing_job(side, pair.variant, pair.cases)) for side in sides]
        self._run(jobs, alone=True)

    def _retake_rounds(self, name: str) -> None:
        """Replace a variant's discarded rounds with STEP to 2 * STEP new pairs. A later look makes up the rest."""
        reached = self.pairs
        self.take_rounds([name], until=min(max(reached, STEP), 2 * STEP))
        self.pairs = reached

    def _timing_job(self, side: int, name: str, cases: list[Case]) -> Job:
        variant = next(variant for variant in self._sides[side].variants if variant.name == name)
        return self._side_sessions[side].job(Time(), variant, "benchmark", cases)

    # Timing both sides in one worker

    def _take_shared_rounds(self, due: list[_DuePair]) -> None:
        """Take those pairs whose sides can share a worker."""
        if len(self._sides) != 2:
            return
        for pair in due:
            if pair.variant not in self._alternations:
                self._begin_alternation(pair.variant)
        sharing = {name: alternation for name, alternation in self._alternations.items() if not alternation.obstacle}
        rounds_before = {name: len(alternation.rounds) for name, alternation in sharing.items()}
        wanted = [(sharing[pair.variant], pair.number, pair.cases) for pair in due if pair.variant in sharing]
        alternate(self._session, wanted)
        for name, alternation in sharing.items():
            self._add_shared_rounds(name, since=rounds_before[name])
            if alternation.obstacle:
                self._stop_sharing(name)
            else:
                self._add_rare_faults(name)

    def _begin_alternation(self, name: str) -> None:
        """Decide from what the checks showed whether the variant's sides may share a worker."""
        jobs = [self._timing_job(side, name, self.timeable(name)) for side in (BASE, NEW)]
        obstacle = self._obstacle_to_sharing(name, jobs)
        self._alternations[name] = Alternation(jobs, lead=NEW if self._quick else BASE, obstacle=obstacle)
        if obstacle:
            self._stop_sharing(name)

    def _obstacle_to_sharing(self, name: str, jobs: list[Job]) -> str | None:
        """Return why the variant's two sides cannot share a worker, or None if nothing is known against it."""
        files = self._imported.get((BASE, name), set()) | self._imported.get((NEW, name), set())
        if files:
            return USES_FILE.format(Path(min(files)).name)
        if jobs[BASE].aiter_source != jobs[NEW].aiter_source:
            return "each version has its own aiter, and a process can import only one"
        base_state = self._states.get((BASE, name))
        new_state = self._states.get((NEW, name))
        if not base_state or not new_state:
            return "one version does not pass every shape"
        return state_change(base_state, new_state, one_process=False)

    def _add_shared_rounds(self, name: str, since: int) -> None:
        """Add the variant's shared rounds to both runs, apart from the first `since`, which they already have."""
        alternation = self._alternations[name]
        for side, run in enumerate(self.runs):
            for shared in alternation.results(side, since):
                known = self._benchmarks(side, name)[shape_of(shared.case)]
                if shared.fidelity != known.fidelity:
                    alternation.obstacle = "one version runs different code when the other is in the same process"
                add_result(run, _with_measurements_of(known, shared))

    def _add_rare_faults(self, name: str) -> None:
        """Add to the runs the faults that showed once in a shared worker, and did not come back.

        NEW's wrong output or exception fails NEW. Any other fault may also be NEW's doing. So it goes to both sides,
        which leaves no verdict.
        """
        alternation = self._alternations[name]
        faults = list(alternation.failures)
        if alternation.unattributed_fault:
            first_case = alternation.jobs[BASE].cases[0]
            crash = replace(self._benchmarks(BASE, name)[shape_of(first_case)], rounds=[], stats=None, host_time=None)
            crash.refuse("error", "crash", alternation.unattributed_fault)
            faults.append((BASE, crash))
        for side, failure in faults:
            if side == NEW:
                self._add_failure(NEW, name, failure)
            else:
                on_both = replace(
                    failure, message=f"this happened once, in a process that ran both sides: {failure.message}"
                )
                self._add_failure(BASE, name, on_both)
                self._add_failure(NEW, name, on_both)

    def _add_failure(self, side: int, name: str, failure: Result) -> None:
        known = self._benchmarks(side, name)[shape_of(failure.case)]
        add_result(self.runs[side], _with_failure_of(known, failure))

    def _stop_sharing(self, name: str) -> None:
        """Discard the variant's shared rounds, and warn that it is timed apart."""
        for side in (BASE, NEW):
            for result in self._benchmarks(side, name).values():
                if result.fidelity != "emulated":
                    result.rounds = []
                    result.stats = None
                    result.host_time = None
        alternation = self._alternations[name]
        warning = f"{name} was timed in separate processes, which is noisier: {alternation.obstacle}"
        self.runs[NEW].warn(warning, "timed-apart")
        if alternation.broke:
            self._look_for_own_faults(alternation)

    def _look_for_own_faults(self, alternation: Alternation) -> None:
        """Run each side alone after a shared worker has broken, and keep only its failures.

        A fault may need many calls to show, so each side makes at least as many as that worker did.
        """
        calls = 2 * self._session.workspace.settings.gate.samples + EXTRA_CALLS
        longer = self._session.with_samples(calls).protocol
        jobs = [replace(job, protocol=longer) for job in alternation.jobs]
        for side, result in self._session.results(jobs, alone=True, on="home"):
            if result.status != "pass":
                add_result(self.runs[side], result)

    # Running jobs, and reading their results

    def _run(self, jobs: list[tuple[int, Job]], alone: bool, later: int = 0) -> None:
        """Run jobs, each given with the index of its side, and add their results to that side's run."""
        for index, finished in self._session.finished([job for _, job in jobs], alone=alone, on="home", later=later):
            side, _ = jobs[index]
            name = finished.result.variant
            add_result(self.runs[side], finished.result)
            self._imported.setdefault((side, name), set()).update(finished.imported)
            self._replaced.setdefault(name, set()).update(finished.replaced)
            if finished.state:
                self._states[side, name] = finished.state
        for session, run in zip(self._side_sessions, self.runs, strict=True):
            session.warn_of_tuning(run)
            sort_and_warn(run)

    def _benchmarks(self, side: int, name: str) -> dict[Shape, Result]:
        """Return a variant's results on one side's benchmark cases, by shape."""
        return {
            shape_of(result.case): result
            for result in self.runs[side].results
            if result.variant == name and result.set == "benchmark"
        }


def _with_fixed_samples(session: Session, quick: bool) -> Session:
    """Return a session whose rounds all have the gate's number of samples, if its mode takes samples at all."""
    limits = session.protocol.limits
    if not limits:
        return session
    samples = session.workspace.settings.gate.samples
    if quick:
        samples = min(samples, QUICK_SAMPLES)
    if not session.runner.on_gpu:
        samples = min(samples, limits.max_samples)
    return session.with_samples(samples)


def _session_for_side(session: Session, side: Side) -> Session:
    """Return the session with the side's own tuned parameters and aiter."""
    tuned = session.tuned_by(side.workspace if side.tuned else None)
    return tuned.with_aiter(side.workspace.settings.aiter_source)


def _cases_by_side(sides: Sequence[Side], mode: Mode, shapes: Shapes, secret_seed: int | None) -> list[CaseSets]:
    """Return each side's cases. Where both sides have a shape, NEW gets BASE's case, so that the seeds are equal."""
    by_side = [select_cases(side.workspace, mode, shapes, secret_seed) for side in sides]
    base_cases = by_side[BASE]
    new_cases = by_side[-1]
    for case_set, cases in new_cases.items():
        in_base = {shape_of(case): case for case in base_cases.get(case_set, [])}
        new_cases[case_set] = [in_base.get(shape_of(case), case) for case in cases]
    return by_side


def _unsampled_cases(run: Run, name: str) -> list[Case]:
    """Return the variant's benchmark cases that pass, are not emulated, and have no round."""
    cases = []
    for result in run.results:
        if result.variant != name or result.set != "benchmark":
            continue
        if result.status == "pass" and result.fidelity != "emulated" and not result.rounds:
            cases.append(result.case)
    return cases


def _with_measurements_of(known: Result, shared: Result) -> Result:
    """Return a copy of a side's own result, with the samples, errors and warnings of a shared round."""
    return replace(
        known,
        rounds=shared.rounds,
        host_time=shared.host_time,
        max_error=shared.max_error,
        tolerance_used=shared.tolerance_used,
        warnings=shared.warnings,
        warning_codes=shared.warning_codes,
    )


def _with_failure_of(known: Result, failure: Result) -> Result:
    """Return a copy of a side's own result, with the verdict and the times of a failure in a shared worker."""
    return replace(
        known,
        status=failure.status,
        official_status=failure.official_status,
        code=failure.code,
        message=failure.message,
        rounds=failure.rounds,
        stats=failure.stats,
        host_time=failure.host_time,
    )
