"""Measure the sides of a gate on one device: checks first, then rounds in turn. Each side grows an ordinary run."""

from collections.abc import Collection, Sequence

from harness.analysis.gate.sequence import new_goes_first
from harness.analysis.stats.controls import device_warnings
from harness.config.cases import select_cases
from harness.model.messages import Job
from harness.model.records import Case, Result, Run, Score, shape_of
from harness.model.statistics import summarise
from harness.store.privacy import scrub
from harness.workflows.gate.sides import Side
from harness.workflows.recording import Recording, result_key, tidy
from harness.workflows.session import Session, control_variant


class SideRunner:
    def __init__(
        self, session: Session, sides: Sequence[Side], shapes: Sequence[str] = (), secret_seed: int | None = None
    ) -> None:
        """Every side is held to the session's settings, and has its own variants, cases and tuned parameters."""
        if limits := session.protocol.limits:
            samples = session.workspace.settings.gate.samples
            session = session.with_samples(samples if session.runner.on_gpu else min(samples, limits.max_samples))
        self._session, self._sides, mode = session, sides, session.protocol.mode
        self._sessions = [session.tuned_by(side.workspace if side.tuned else None) for side in sides]
        self._cases = [select_cases(side.workspace, mode, shapes, secret_seed) for side in sides]
        for case_set, cases in self._cases[-1].items():
            seeded = {shape_of(case): case for case in self._cases[0].get(case_set, [])}
            self._cases[-1][case_set] = [seeded.get(shape_of(case), case) for case in cases]
        self.runs = [
            Recording.plan(side.workspace, mode, side.variants, cases).run
            for side, cases in zip(sides, self._cases, strict=True)
        ]
        for side, run in zip(sides, self.runs, strict=True):
            session.adopt(run)
            run.git = side.git
            run.add_warnings(dict.fromkeys(map(scrub, side.notes), "other"))
        # Where BASE has the variant, NEW is found to lack it. Otherwise nothing would tell of it.
        unfiled = (sides[-1].absent & sides[-1].workspace.variants.keys()) - {each.name for each in sides[0].variants}
        cause = f"it is registered, but {sides[-1].label} lacks its file: that was never committed, or git ignores it"
        self.runs[-1].scores += [Score(variant=name, status="error", message=cause) for name in sorted(unfiled)]
        self.pairs = 0

    def check(self) -> None:
        """Every case once. This also compiles them, side by side."""
        jobs = [
            (index, self._sessions[index].job("check", variant, case_set, cases))
            for index, side in enumerate(self._sides)
            for variant in side.variants
            for case_set, cases in self._cases[index].items()
        ]
        self._run(jobs, alone=False)
        if not self._session.runner.on_gpu:
            self._inspect()

    def take_rounds(self, names: Collection[str], until: int) -> None:
        """Time these variants until each side has `until` rounds."""
        cases = {variant.name: self.timeable(variant.name) for variant in self._sides[0].variants}
        by_name = list(enumerate({variant.name: variant for variant in side.variants} for side in self._sides))
        jobs = [
            (index, self._sessions[index].job("time", variants[name], "benchmark", cases[name]))
            for pair in range(self.pairs, until)
            for name in cases
            if name in names and cases[name]
            for index, variants in (by_name[::-1] if new_goes_first(pair) else by_name)
        ]
        self._session.runner.progress.say(f"Timing {', '.join(sorted(names))}: pairs {self.pairs + 1} to {until}")
        self._run(jobs, alone=True)
        self.pairs = until

    def sample_the_rest(self) -> None:
        """One round of NEW's cases that got none, as `bench` would take: a fault may show only after many calls."""
        index, jobs = len(self._sides) - 1, []
        rows = [row for row in self.runs[index].results if row.set == "benchmark" and not row.rounds]
        for variant in self._sides[index].variants if self._session.protocol.limits else []:
            passing = [row for row in rows if row.variant == variant.name and row.status == "pass"]
            if cases := [row.case for row in passing if row.fidelity != "emulated"]:
                jobs.append((index, self._sessions[index].job("time", variant, "benchmark", cases)))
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
        rows = [
            {shape_of(row.case): row for row in run.results if (row.variant, row.set) == (name, "benchmark")}
            for run in self.runs
        ]
        return [
            first.case
            for shape, first in rows[0].items()
            if first.fidelity != "emulated"
            and all(
                shape in side and (side[shape].status, side[shape].fidelity) == ("pass", first.fidelity)
                for side in rows
            )
        ]

    def _inspect(self) -> None:
        """A check sees the launches of a first call, which may do one-off work. Those of a later call replace them."""
        for side, session, sets, run in zip(self._sides, self._sessions, self._cases, self.runs, strict=True):
            rows = {result_key(row): row for row in run.results if row.launches and row.status == "pass"}
            rows = {key: row for key, row in rows.items() if row.set == "test"}  # the others have counted a later call
            variants = [variant for variant in side.variants if any(name == variant.name for name, *_ in rows)]
            for inspected in session.compile_for_gfx950(variants, {"test": sets["test"]} if sets.get("test") else {}):
                if inspected.status == "pass" and (row := rows.get(result_key(inspected))):
                    row.launches = inspected.launches

    def _run(self, jobs: list[tuple[int, Job]], alone: bool) -> None:
        """Each job comes with the index of its side."""
        for index, result in self._session.results([job for _, job in jobs], alone, on="home"):
            _add(self.runs[jobs[index][0]], result)
        for session, run in zip(self._sessions, self.runs, strict=True):
            session.warn_of_tuning(run)
            tidy(run)


def _add(run: Run, result: Result) -> None:
    """Join a worker's result to what the run has for that case. A failure in any round is final."""
    key = result_key(result)
    index = next((i for i, row in enumerate(run.results) if result_key(row) == key), None)
    if index is None:
        run.results.append(result)
        return
    known = run.results[index]
    result.strays = sorted({*known.strays, *result.strays})
    if known.status != "pass":
        return
    if result.status == "pass":
        result.launches, result.estimate = known.launches, known.estimate  # the check's
        result.rounds = [*known.rounds, *result.rounds]
        result.stats = summarise([sample for taken in result.rounds for sample in taken.samples])
        result.set_warnings(known.coded_warnings | result.coded_warnings)
        result.max_error = max((row.max_error for row in (known, result) if row.max_error is not None), default=None)
        if known.fidelity != "native" and result.fidelity != "emulated":  # the lowest that any round showed
            result.fidelity = known.fidelity
    run.results[index] = result
