"""A run while it is measured: what it is to hold, what it still lacks, and where it is stored."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from msgspec import structs

from harness.analysis.stats.controls import device_warnings
from harness.analysis.stats.official import official_exit_code
from harness.analysis.stats.score import exit_code, ranked_time
from harness.analysis.stats.yardsticks import under_floor, yardsticks_of
from harness.config.cases import widened
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, UsageError
from harness.model.records import (
    ANSWERED,
    Case,
    CaseSet,
    Environment,
    Mode,
    Options,
    Plan,
    PlannedVariant,
    Protocol,
    Result,
    Run,
    Shape,
    Yardsticks,
    shape_of,
)
from harness.model.statistics import summarise_rounds
from harness.model.variant import Variant
from harness.report.terminal.results_table import print_run
from harness.running.interrupts import Interrupted
from harness.running.provenance import new_run
from harness.running.recorder import destination
from harness.store.privacy import portable_path
from harness.store.sources import keep_source
from harness.terminal import console
from harness.workflows.keywords import StrPath, check_keywords

CaseSets = dict[CaseSet, list[Case]]


class StoredRun(Run, kw_only=True, dict=True):
    """A run, with the file that holds it. In a notebook it displays as its table."""

    # Without annotations, so that they are no fields of the JSON.
    path = Path()
    pending = False  # Slurm jobs are still at work on it
    stopped_by = cast(Interrupted | HarnessError | None, None)  # a signal, or why Slurm could not finish it

    @classmethod
    def of(
        cls, run: Run, path: Path, stopped_by: Interrupted | HarnessError | None = None, pending: bool = False
    ) -> "StoredRun":
        stored = cls(**structs.asdict(run))
        stored.path, stored.stopped_by, stored.pending = path.absolute(), stopped_by, pending
        return stored

    @property
    def exit_code(self) -> Exit:
        """That of the command which makes such a run."""
        code = exit_code(self)
        if code == Exit.OK and self.options.official:
            return official_exit_code(self)
        return code

    def __fspath__(self) -> str:
        """So it can be given wherever a run's path can."""
        return str(self.path)

    def unless_cut_short(self) -> "StoredRun":
        """Return the run, or raise what cut it short. The Python API ends its calls with this."""
        if isinstance(self.stopped_by, HarnessError):
            self.stopped_by.run = self  # as docs/api.md promises; the harness itself never reads it
        if self.stopped_by:
            raise self.stopped_by
        return self

    def __repr__(self) -> str:
        print_run(console(file=(text := io.StringIO())), self)
        return text.getvalue()


@dataclass
class Recording:
    run: Run
    variants: list[Variant]
    cases: CaseSets
    path: Path
    options: Options  # the same object as in the run's plan, which a Slurm job's part of the run does not have
    extras: Path | None = None  # the folder for `profile`'s traces, or `inspect`'s assembly
    dump: Path | None = None  # the folder for the cases with a wrong output
    pdb: bool = False

    @classmethod
    def plan(
        cls, workspace: Workspace, mode: Mode, variants: list[Variant], cases: CaseSets, out: Path | None = None
    ) -> "Recording":
        """An empty run that has met no device yet, as on a login node."""
        spec, unknown = workspace.spec, Environment(device="a device that is not known yet")
        run = new_run(spec.name, Protocol(mode=mode, flush="none"), unknown, workspace.root)
        run.yardsticks = [
            Yardsticks(case=case, flops=spec.flops(case), bytes=spec.bytes(case)) for case in cases.get("benchmark", [])
        ]
        planned = [
            PlannedVariant(
                name=variant.name,
                path=portable_path(Path(variant.path), workspace.root),
                source_sha256=variant.sha256,
                target=variant.target,
                named=variant.named,
                by_path=variant.named and variant.name not in workspace.variants,
            )
            for variant in variants
        ]
        options = Options(problem=problem_argument(workspace))
        run.plan = Plan(variants=planned, cases=cases, options=options)
        return cls(run, variants, cases, out or workspace.results / f"{run.id}.json", options)

    def look_closer(self, workspace: Workspace, edges: bool, seeds: int, dump: StrPath | None, pdb: bool) -> None:
        """Take on the options of `test` that help to find a mistake."""
        check_keywords(seeds=seeds)
        self.cases["test"] = widened(workspace, self.cases["test"], edges, seeds or 0)  # the plan's cases too
        self.options.edges = edges
        self.options.seeds = seeds or 0
        if edges:
            self.run.command.append("--edges")
        if seeds:
            self.run.command += ["--seeds", str(seeds)]
        self.dump, self.pdb = None if dump is None else Path(dump).absolute(), pdb
        try:
            if self.dump:
                self.dump.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"--dump {dump}: cannot make this folder: {error.strerror}.") from None

    @property
    def is_timed(self) -> bool:
        return self.run.protocol.mode in ("leaderboard", "benchmark")

    @contextmanager
    def claimed(self, workspace: Workspace) -> Iterator[None]:
        """Hold the run's file. A run in `results/` has its sources kept beside it."""
        with destination(self.path):
            for variant in self.variants if self.path == workspace.results / f"{self.run.id}.json" else []:
                keep_source(workspace.results, variant.source)
            yield

    def missing(self, number: int | None = None) -> list[tuple[Variant, CaseSet, list[Case]]]:
        """What lacks the round with this number, or any round."""
        return [
            (variant, case_set, missing)
            for variant in self.variants
            for case_set, cases in self.cases.items()
            if (missing := self.lacking(variant.name, case_set, cases, number))
        ]

    def lacking(self, variant: str, case_set: CaseSet, cases: list[Case], number: int | None) -> list[Case]:
        """A case that failed or was emulated needs no further round."""
        number = self.run.protocol.rounds - 1 if number is None else number
        rows = (row for row in self.run.results if (row.variant, row.set) == (variant, case_set))
        done = {shape_of(row.case) for row in rows if not (ranked_time(row) and len(row.rounds) <= number)}
        return [case for case in cases if shape_of(case) not in done]

    def note_command(self, name: str, workspace: Workspace, shapes: Sequence[str], **flags: object) -> None:
        """The arguments that repeat the run from the workspace's folder, without a path of this machine."""
        words = self.run.command = [name]
        for variant in self.variants:
            if variant.named:
                registered = variant.name in workspace.variants
                words.append(variant.name if registered else portable_path(Path(variant.path), workspace.root))
        if problem := problem_argument(workspace):
            words += ["--problem", problem]
        for flag, value in [*(("shape", shape) for shape in shapes), *flags.items()]:
            if value not in (None, "auto", "local"):
                words += [f"--{flag.replace('_', '-')}", str(value)]


def problem_argument(workspace: Workspace) -> str | None:
    """Return the folder that `--problem` named, without a path of this machine."""
    if not workspace.problem:
        return None
    return portable_path(workspace.problem.resolve(), workspace.root)


def result_key(result: Result) -> tuple[str, CaseSet, Shape]:
    return result.variant, result.set, shape_of(result.case)


def add_result(run: Run, result: Result) -> None:
    """Join a worker's result to what the run has for that case. A failure in any round is final."""
    key = result_key(result)
    index = next((i for i, row in enumerate(run.results) if row.variant == key[0] and result_key(row) == key), None)
    if index is None:
        run.results.append(result)
        return
    known = run.results[index]
    result.strays = sorted({*known.strays, *result.strays})
    if known.status not in ANSWERED:
        return
    if result.status in ANSWERED:
        result.launches, result.estimate = known.launches, known.estimate
        if known.rounds and result.rounds and known.device_id != result.device_id:
            result.warn(f"some of its rounds ran on another device, {known.device} ({known.device_id})", "odd-device")
        result.rounds = [*known.rounds, *result.rounds]
        result.stats = summarise_rounds(result.rounds)
        result.set_warnings(known.coded_warnings | result.coded_warnings)
        for worst in ("max_error", "tolerance_used"):
            seen = [value for row in (known, result) if (value := getattr(row, worst)) is not None]
            setattr(result, worst, max(seen, default=None))
        if known.host_time is not None and result.host_time is not None:
            result.host_time = round(known.host_time + (result.host_time - known.host_time) / len(result.rounds), 1)
        if known.fidelity != "native" and result.fidelity != "emulated":  # the lowest that any round showed
            result.fidelity = known.fidelity
        result.apply_severities()
    run.results[index] = result


def control_key(result: Result) -> tuple[str | None, str | None, Shape]:
    return result.device_id, result.source_sha256, shape_of(result.case)


def add_controls(run: Run, results: list[Result]) -> None:
    known = set(map(control_key, run.controls))
    run.controls += [result for result in results if control_key(result) not in known]


def add_yardsticks(run: Run, measured: Yardsticks) -> None:
    known = yardsticks_of(run, measured.case)
    known.launch, known.read, known.library = measured.launch, measured.read, measured.library


def tidy(run: Run) -> None:
    """Put the results in the order of the plan, and warn of those that beat the floor or ran on an odd device."""
    if run.plan:
        variants = {variant.name: index for index, variant in enumerate(run.plan.variants)}
        keys = [(case_set, shape_of(case)) for case_set, cases in run.plan.cases.items() for case in cases]
        run.results.sort(key=lambda row: (variants[row.variant], keys.index((row.set, shape_of(row.case)))))
    odd = device_warnings(run) if run.complete else {}
    run.add_warnings(dict.fromkeys(odd.values(), "odd-device"))
    for result in run.results:
        if too_fast := under_floor(result, yardsticks_of(run, result.case)):
            result.warn(too_fast, "under-floor")
        if result.set == "benchmark" and result.device_id in odd:
            result.warn(f"ran on {result.device} ({result.device_id}), which the run warns of", "odd-device")


def variant_folder(parent: Path, variant: str) -> Path:
    return parent / re.sub(r"[^\w-]", "_", variant)
