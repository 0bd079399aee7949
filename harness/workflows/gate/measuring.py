"""Measure the sides of a gate on one device: checks first, then rounds in turn. Each side grows an ordinary run."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from harness.analysis.gate.interference import interference, slowed_since
from harness.analysis.gate.sequence import STEP, new_goes_first
from harness.analysis.stats.controls import device_warnings
from harness.config import aiter
from harness.config.cases import select_cases
from harness.config.thresholds import Thresholds
from harness.model.jobs import Job
from harness.model.records import Case, Result, Run, Score, Shape, shape_of
from harness.model.sharing import State, state_change
from harness.model.tasks import Check, Time
from harness.store.privacy import scrub
from harness.workflows.alternation import Alternation, alternate
from harness.workflows.gate.sides import Side
from harness.workflows.recording import Recording, add_result, result_key, tidy
from harness.workflows.session import Session, control_variant
from harness.workflows.verification import verify

Wanted = Mapping[str, Collection[Shape]]  # by variant

APART = "{} was timed in separate processes, which is noisier: {}"
ONCE = "once, in a worker that held both sides: "
UNCHECKED = "a side does not pass every shape"
FELT = "a side's time changes when the other is loaded"
NOT_RUN = "aiter's {} differs between the sides, and our stand-in ran in its place. Gate this change on ROCm"
QUICK_SAMPLES = 32
EXTRA_CALLS = 16
_FAILED = ("status", "official_status", "code", "message", "rounds", "stats", "host_time")
_MEASURED = ("rounds", "host_time", "max_error", "tolerance_used", "warnings", "warning_codes")


class SideRunner:
    def __init__(
        self,
        session: Session,
        sides: Sequence[Side],
        shapes: Sequence[str] = (),
        secret_seed: int | None = None,
        quick: bool = False,
    ) -> None:
        """Every side is held to the session's settings, and has its own variants, cases, aiter and tuned parameters.

        With `quick`, rounds are shorter, NEW is loaded first, and BASE is known to pass its tests.
        """
        if limits := session.protocol.limits:
            samples = session.workspace.settings.gate.samples
            samples = min(samples, QUICK_SAMPLES) if quick else samples
            session = session.with_samples(samples if session.runner.on_gpu else min(samples, limits.max_samples))
        self._session, self._sides, mode = session, sides, session.protocol.mode
        self._sessions = [
            session.tuned_by(side.workspace if side.tuned else None).with_aiter(side.workspace.settings.aiter_source)
            for side in sides
        ]
        self._cases = [select_cases(side.workspace, mode, shapes, secret_seed) for side in sides]
        for case_set, cases in self._cases[-1].items():
            seeded = {shape_of(case): case for case in self._cases[0].get(case_set, [])}
            self._cases[-1][case_set] = [seeded.get(shape_of(case), case) for case in cases]
        if quick and len(sides) > 1:
            self._cases[0].pop("test", None)
        self.runs = [
            Recording.plan(side.workspace, mode, side.variants, cases).run
            for side, cases in zip(sides, self._cases, strict=True)
        ]
        for side, own_session, run in zip(sides, self._sessions, self.runs, strict=True):
            own_session.adopt(run)
            run.git = side.git
            run.environment.aiter = side.aiter_version or run.environment.aiter
            run.add_warnings(dict.fromkeys(map(scrub, side.notes), "other"))
        # Where BASE has the variant, NEW is found to lack it. Otherwise nothing would tell of it.
        unfiled = (sides[-1].absent & sides[-1].workspace.variants.keys()) - {each.name for each in sides[0].variants}
        cause = f"it is registered, but {sides[-1].label} lacks its file: that was never committed, or git ignores it"
        self.runs[-1].scores += [Score(variant=name, status="error", message=cause) for name in sorted(unfiled)]
        self.pairs, self._quick = 0, quick
        self.earlier: Run | None = None  # of BASE alone. The first pair, which loads NEW first, is held against it too.
        self._imported: dict[tuple[int, str], set[str]] = {}
        self._replaced: dict[str, set[str]] = {}  # by variant, the files of aiter in whose place a stand-in ran
        self._states: dict[tuple[int, str], State] = {}
        self._alternations: dict[str, Alternation] = {}

    def check(self, pairs: int = STEP) -> None:
        """Every case once. This also compiles them, side by side. The workers of the first `pairs` start too."""
        jobs = []
        for index, side in enumerate(self._sides):
            for variant, (case_set, cases) in product(side.variants, self._cases[index].items()):
                others = [each for other in self._sides if other is not side for each in other.variants]
                rivals = [each for each in others if each.name == variant.name and case_set == "benchmark"]
                jobs.append((index, self._sessions[index].job(Check(rivals=rivals), variant, case_set, cases)))
        self._run(jobs, alone=False, later=pairs * len(self._sides[0].variants) * self._session.runner.on_gpu)
        if not self._session.runner.on_gpu:
            self._inspect()
        for index, (side, session, run) in enumerate(zip(self._sides, self._sessions, self.runs, strict=True)):
            verified_earlier = self._quick and index < len(self._sides) - 1
            if not verified_earlier:
                verify(session, side.variants, run.results)
        self._doubt_changes_that_did_not_run()

    def imported(self, side: int) -> set[Path]:
        """The user's own files that this side's workers imported, read or failed in."""
        return {Path(file) for (index, _), files in self._imported.items() if index == side for file in files}

    def take_rounds(self, names: Collection[str], until: int, shapes: Wanted | None = None) -> None:
        """Time these variants until each side has `until` rounds, of all shapes or of those given for a variant."""
        self._session.runner.progress.say(f"Timing {', '.join(sorted(names))}: pairs {self.pairs + 1} to {until}")
        self._alternate(self._due(names, until, shapes or {}))
        jobs = [
            (index, self._job(index, name, cases))
            for pair, name, cases in self._due(names, until, shapes or {})
            for index in range(len(self._sides))[:: -1 if new_goes_first(pair) else 1]
        ]
        self._run(jobs, alone=True)
        self.pairs = until

    def doubts(self, thresholds: Thresholds, final: bool) -> dict[str, set[Shape]]:
        """The shapes on which one side may have changed the other's time, and which need more rounds to tell.

        Where one has, or at the `final` look still may have, the variant's rounds are taken again apart.
        """
        found, ranking = {}, self._session.protocol.ranking_by
        for name, alternation in self._alternations.items():
            if alternation.obstacle or not alternation.rounds:
                continue
            sure, unsure = interference(alternation.rounds, partial(thresholds.of, name), ranking)
            if self.earlier and len(alternation.rounds) < STEP:
                unsure |= slowed_since(self.earlier.results, self._rows(0, name))
            unsure &= set(map(shape_of, self.timeable(name)))
            if sure or (unsure and final):
                alternation.obstacle = FELT
                self._part(name)
                reached = self.pairs
                self.take_rounds([name], min(max(reached, STEP), 2 * STEP))  # a later look makes up the rest
                self.pairs = reached
            elif unsure:
                found[name] = unsure
        return found

    def sample_the_rest(self) -> None:
        """One round of NEW's cases that got none, as `bench` would take: a fault may show only after many calls."""
        index, jobs = len(self._sides) - 1, []
        rows = [row for row in self.runs[index].results if row.set == "benchmark" and not row.rounds]
        for variant in self._sides[index].variants if self._session.protocol.limits else []:
            passing = [row for row in rows if row.variant == variant.name and row.status == "pass"]
            if cases := [row.case for row in passing if row.fidelity != "emulated"]:
                jobs.append((index, self._sessions[index].job(Time(), variant, "benchmark", cases)))
        self._run(jobs, alone=self._session.runner.on_gpu)

    def time_control(self) -> None:
        """Each variant has both its sides on one device, but a stored side also ranks variants from several."""
        side, first = self._sides[0], self.runs[0]
        if len({row.device_id for row in first.results}) > 1 and (
            control := control_variant(side.workspace, side.variants)
        ):
            self._session.time_control(first, control, self._cases[0]["benchmark"])
            for run in self.runs:
                run.controls = first.controls
                run.add_warnings(dict.fromkeys(device_warnings(run).values(), "odd-device"))

    def timeable(self, name: str) -> list[Case]:
        """The variant's benchmark cases that pass on every side, with one fidelity whose times count."""
        rows = [self._rows(side, name) for side in range(len(self.runs))]
        return [
            first.case
            for shape, first in rows[0].items()
            if first.fidelity != "emulated"
            and all(
                shape in side and (side[shape].status, side[shape].fidelity) == ("pass", first.fidelity)
                for side in rows
            )
        ]

    def _job(self, side: int, name: str, cases: list[Case]) -> Job:
        variant = next(each for each in self._sides[side].variants if each.name == name)
        return self._sessions[side].job(Time(), variant, "benchmark", cases)

    def _rows(self, side: int, name: str) -> dict[Shape, Result]:
        rows = self.runs[side].results
        return {shape_of(row.case): row for row in rows if (row.variant, row.set) == (name, "benchmark")}

    def _due(self, names: Collection[str], until: int, shapes: Wanted) -> list[tuple[int, str, list[Case]]]:
        """The pairs that are missing, by number, with their variants and cases."""
        taken = {
            variant.name: [
                (case, len(self._rows(0, variant.name)[shape_of(case)].rounds))
                for case in self.timeable(variant.name)
                if variant.name not in shapes or shape_of(case) in shapes[variant.name]
            ]
            for variant in self._sides[0].variants
            if variant.name in names
        }
        return [
            (pair, name, cases)
            for pair in range(until)
            for name in taken
            if (cases := [case for case, rounds in taken[name] if rounds <= pair])
        ]

    def _alternate(self, due: list[tuple[int, str, list[Case]]]) -> None:
        """Take those pairs whose sides can share a worker."""
        for name in {name for _, name, _ in due if len(self._sides) == 2} - self._alternations.keys():
            alternation = Alternation(
                [self._job(side, name, self.timeable(name)) for side in (0, 1)], lead=int(self._quick)
            )
            self._alternations[name] = alternation
            old, now = (self._states.get((side, name)) for side in (0, 1))
            if files := sorted(file for side in (0, 1) for file in self._imported.get((side, name), ())):
                alternation.obstacle = f"a side uses {Path(files[0]).name}, which both would share"
            elif len({job.aiter_source for job in alternation.jobs}) > 1:
                alternation.obstacle = "each side has its own aiter"
            else:
                alternation.obstacle = state_change(old, now, one_process=False) if old and now else UNCHECKED
            if alternation.obstacle:
                self._part(name)
        shared = {name: each for name, each in self._alternations.items() if not each.obstacle}
        known = {name: len(each.rounds) for name, each in shared.items()}
        alternate(self._session, [(shared[name], pair, cases) for pair, name, cases in due if name in shared])
        for name, alternation in shared.items():
            for side, run in enumerate(self.runs):
                for result in alternation.results(side, known[name]):
                    row = self._rows(side, name)[shape_of(result.case)]
                    if result.fidelity != row.fidelity:
                        alternation.obstacle = "a side ran other code in a shared worker than alone"
                    add_result(run, replace(row, **{field: getattr(result, field) for field in _MEASURED}))
            if alternation.obstacle:
                self._part(name)
            else:
                self._keep_faults(name, alternation)

    def _keep_faults(self, name: str, alternation: Alternation) -> None:
        """NEW's wrong output or exception fails it. Any other rare fault may be its doing, and leaves no verdict."""
        faults = [([1] if side else [0, 1], failure) for side, failure in alternation.failures]
        if alternation.unattributed_fault:
            row = self._rows(0, name)[shape_of(alternation.jobs[0].cases[0])]
            failure = replace(row, rounds=[], stats=None, host_time=None)
            failure.refuse("error", "crash", alternation.unattributed_fault)
            faults.append(([0, 1], failure))
        for sides, failure in faults:
            said = {field: getattr(failure, field) for field in _FAILED}
            said["message"] = f"{ONCE if sides[1:] else ''}{failure.message}"
            for side in sides:
                add_result(self.runs[side], replace(self._rows(side, name)[shape_of(failure.case)], **said))

    def _part(self, name: str) -> None:
        """Forget the variant's shared rounds, and say why."""
        for side in (0, 1):
            for row in self._rows(side, name).values():
                if row.fidelity != "emulated":
                    row.rounds, row.stats, row.host_time = [], None, None
        alternation = self._alternations[name]
        self.runs[1].warn(APART.format(name, alternation.obstacle), "timed-apart")
        if alternation.broke:  # a fault that needs many calls must get at least as many again
            longer = self._session.with_samples(
                2 * self._session.workspace.settings.gate.samples + EXTRA_CALLS
            ).protocol
            for side, result in self._session.results(
                [replace(job, protocol=longer) for job in alternation.jobs], True, "home"
            ):
                if result.status != "pass":
                    add_result(self.runs[side], result)

    def _doubt_changes_that_did_not_run(self) -> None:
        """Where a stand-in ran in place of a file of aiter that differs between the sides, neither version was run.

        BASE is marked too. So the case has not lost a pass, and `--accept` can let it through.
        """
        base, new = self._sides[0].workspace.settings, self._sides[-1].workspace.settings
        for name, replaced in self._replaced.items():
            if changed := aiter.differences(base.aiter_source, new.aiter_source, replaced):
                for row in (row for run in self.runs for row in run.results if row.variant == name):
                    row.warn(NOT_RUN.format(", ".join(changed)), "change-not-run")
                    row.apply_severities()

    def _inspect(self) -> None:
        """A check sees the launches of a first call, which may do one-off work. Those of a later call replace them."""
        for side, session, sets, run in zip(self._sides, self._sessions, self._cases, self.runs, strict=True):
            rows = {result_key(row): row for row in run.results if row.launches and row.status == "pass"}
            rows = {key: row for key, row in rows.items() if row.set == "test"}  # the others have counted a later call
            variants = [variant for variant in side.variants if any(name == variant.name for name, *_ in rows)]
            for inspected in session.compile_for_gfx950(variants, {"test": sets["test"]} if sets.get("test") else {}):
                if inspected.status == "pass" and (row := rows.get(result_key(inspected))):
                    row.launches = inspected.launches

    def _run(self, jobs: list[tuple[int, Job]], alone: bool, later: int = 0) -> None:
        """Each job comes with the index of its side."""
        for index, finished in self._session.finished([job for _, job in jobs], alone, "home", later):
            side, result = jobs[index][0], finished.result
            add_result(self.runs[side], result)
            self._imported.setdefault((side, result.variant), set()).update(finished.imported)
            self._replaced.setdefault(result.variant, set()).update(finished.replaced)
            if finished.state:
                self._states[side, result.variant] = finished.state
        for session, run in zip(self._sessions, self.runs, strict=True):
            session.warn_of_tuning(run)
            tidy(run)
