"""A run with its file: `Recording` while it is being measured, and `StoredRun` afterwards."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from msgspec import structs

from harness.analysis import audit
from harness.analysis.stats.official import official_exit_code
from harness.analysis.stats.score import exit_code, ranked_time
from harness.config.cases import Shapes, shape_arguments, widened
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, UsageError
from harness.model.records import (
    TIMED_MODES,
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
    Yardsticks,
    shape_label,
    shape_of,
)
from harness.model.sweeps import Sweep
from harness.model.variant import Variant
from harness.report.audit.summary import of_audit
from harness.report.audit.terminal import print_summary
from harness.report.terminal.results_table import print_run
from harness.running.interrupts import Interrupted
from harness.running.provenance import new_run
from harness.running.recorder import destination
from harness.store.files import write_whole
from harness.store.privacy import portable_path
from harness.store.sources import keep_source
from harness.terminal import console
from harness.workflows.keywords import StrPath, check_keywords

CaseSets = dict[CaseSet, list[Case]]

_DEFAULT_FLAG_VALUES = (None, "auto", "local")  # a stored command line leaves out the flags that have these
_MAX_ASSEMBLY_NAME = 200  # a kernel's mangled name can be longer than a file system allows


class StoredRun(Run, kw_only=True, dict=True):
    """A run, with the file that holds it. In a notebook it displays as its table."""

    # These have no annotations, which would make them fields of the JSON.
    path = Path()
    pending = False  # Slurm jobs are still at work on it
    stopped_by = cast(Interrupted | HarnessError | None, None)  # a signal, or why Slurm could not finish it

    @classmethod
    def of(
        cls, run: Run, path: Path, stopped_by: Interrupted | HarnessError | None = None, pending: bool = False
    ) -> "StoredRun":
        """Return a shallow copy of `run` that knows its file."""
        stored = cls(**structs.asdict(run))
        stored.path = path.absolute()
        stored.stopped_by = stopped_by
        stored.pending = pending
        return stored

    @property
    def exit_code(self) -> Exit:
        """The exit code of the command that makes such a run."""
        if self.audit:
            return audit.exit_code(self.audit)
        code = exit_code(self)
        if code == Exit.OK and self.options.official:
            return official_exit_code(self)
        return code

    def __fspath__(self) -> str:
        """Return the file's path, so that the run can be given wherever a run's path can."""
        return str(self.path)

    def unless_cut_short(self) -> "StoredRun":
        """Return the run, or raise what cut it short. The Python API ends its calls with this."""
        if isinstance(self.stopped_by, HarnessError):
            self.stopped_by.run = self  # as docs/reference/api.md promises; the harness itself never reads it
        if self.stopped_by:
            raise self.stopped_by
        return self

    def __repr__(self) -> str:
        text = io.StringIO()
        if self.audit:
            print_summary(console(file=text), of_audit(self))
        else:
            print_run(console(file=text), self)
        return text.getvalue()


class Missing(NamedTuple):
    """The cases of one set that a variant still has to run."""

    variant: Variant
    case_set: CaseSet
    cases: list[Case]


@dataclass
class Recording:
    """A run while it is being measured: what it is to hold, what it still lacks, and where it is stored."""

    run: Run
    variants: list[Variant]
    cases: CaseSets
    path: Path
    options: Options  # the same object as in the run's plan, which a Slurm job's part of the run does not have
    output_folder: Path | None = None  # for the traces of `profile`, or the assembly of `inspect`
    dump: Path | None = None  # the folder for the cases with a wrong output
    pdb: bool = False

    @classmethod
    def plan(
        cls,
        workspace: Workspace,
        mode: Mode,
        variants: list[Variant],
        cases: CaseSets,
        out: Path | None = None,
        sweep: Sweep | None = None,
    ) -> "Recording":
        """Return an empty run of these variants and cases. This needs no device, so it works on a login node."""
        spec = workspace.spec
        no_device = Environment(device="a device that is not known yet")
        run = new_run(spec.name, Protocol(mode=mode, flush="none"), no_device, workspace.root)
        run.yardsticks = [
            Yardsticks(case=case, flops=spec.flops(case), bytes=spec.bytes(case)) for case in cases.get("benchmark", [])
        ]
        planned = [_planned_variant(workspace, variant) for variant in variants]
        options = Options(problem=problem_argument(workspace), sweep=sweep)
        run.plan = Plan(variants=planned, cases=cases, options=options)
        return cls(run=run, variants=variants, cases=cases, path=out or default_path(workspace, run), options=options)

    @property
    def is_timed(self) -> bool:
        return self.run.protocol.mode in TIMED_MODES

    def apply_test_options(
        self, workspace: Workspace, *, edges: bool, seeds: int, dump: StrPath | None, pdb: bool
    ) -> None:
        """Apply the options of `test` that help to find a mistake: more cases, dumps and the debugger."""
        check_keywords(seeds=seeds)
        # The run's plan holds the same dict, so it gets these cases too.
        self.cases["test"] = widened(workspace, self.cases["test"], edges, seeds or 0)
        self.options.edges = edges
        self.options.seeds = seeds or 0
        if edges:
            self.run.command.append("--edges")
        if seeds:
            self.run.command += ["--seeds", str(seeds)]
        self.pdb = pdb
        if dump is not None:
            self.dump = Path(dump).absolute()
            try:
                self.dump.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UsageError(f"--dump {dump}: cannot make this folder: {error.strerror}.") from None

    def set_command(self, command: str, workspace: Workspace, shapes: Shapes, flags: Mapping[str, object]) -> None:
        """Store the arguments that repeat the run from the workspace's folder, without a path of this machine."""
        words = [command]
        for variant in self.variants:
            if not variant.named:
                continue
            if variant.name in workspace.variants:
                words.append(variant.name)
            else:
                words.append(portable_path(Path(variant.path), workspace.root))
        problem = problem_argument(workspace)
        if problem:
            words += ["--problem", problem]
        words += shape_arguments(shapes)
        for keyword, value in flags.items():
            words += _flag_words(keyword, value)
        self.run.command = words

    @contextmanager
    def claimed(self, workspace: Workspace) -> Iterator[None]:
        """Hold the run's file against other harnesses. A run in `results/` has its sources kept beside it."""
        with destination(self.path):
            if self.path == default_path(workspace, self.run):
                for variant in self.variants:
                    keep_source(workspace.results, variant.source)
            yield

    def missing(self, round_number: int | None = None) -> list[Missing]:
        """Return the cases that lack the round with this number. Without a number, return those that lack any."""
        if round_number is None:
            round_number = self.run.protocol.rounds - 1
        found = []
        for variant in self.variants:
            for case_set, cases in self.cases.items():
                missing = self.missing_cases(variant.name, case_set, cases, round_number)
                if missing:
                    found.append(Missing(variant, case_set, missing))
        return found

    def missing_cases(self, variant: str, case_set: CaseSet, cases: list[Case], round_number: int) -> list[Case]:
        """Return those of `cases` that lack this round. A case that failed or was emulated needs no further round."""
        done = set()
        for result in self.run.results:
            if result.variant != variant or result.set != case_set:
                continue
            if not ranked_time(result) or len(result.rounds) > round_number:
                done.add(shape_of(result.case))
        return [case for case in cases if shape_of(case) not in done]

    def save_assembly(self, folder: Path) -> None:
        """Move the assembly of each launch out of the run, into a file in its variant's subfolder."""
        for variant in self.variants:
            for result in self.run.results:
                if result.variant == variant.name:
                    _save_assembly_of(result, variant_folder(folder, variant.name))


def default_path(workspace: Workspace, run: Run) -> Path:
    """Return where a run is stored if `--out` is not given."""
    return workspace.results / f"{run.id}.json"


def problem_argument(workspace: Workspace) -> str | None:
    """Return the folder that `--problem` named, without a path of this machine."""
    if not workspace.problem:
        return None
    return portable_path(workspace.problem.resolve(), workspace.root)


def variant_folder(parent: Path, variant: str) -> Path:
    """Return the subfolder for a variant's traces or assembly."""
    return parent / re.sub(r"[^\w-]", "_", variant)


def _planned_variant(workspace: Workspace, variant: Variant) -> PlannedVariant:
    return PlannedVariant(
        name=variant.name,
        path=portable_path(Path(variant.path), workspace.root),
        source_sha256=variant.sha256,
        target=variant.target,
        named=variant.named,
        by_path=variant.named and variant.name not in workspace.variants,
    )


def _flag_words(keyword: str, value: object) -> list[str]:
    """Return a keyword as it is typed on the command line, or nothing if it has a default value."""
    if value in _DEFAULT_FLAG_VALUES:
        return []
    return ["--" + keyword.replace("_", "-"), str(value)]


def _save_assembly_of(result: Result, folder: Path) -> None:
    for number, launch in enumerate(result.launches, start=1):
        if launch.isa:
            name = re.sub(r"[^\w=,-]+", "_", f"{shape_label(result.case)}-{number}-{launch.name}")
            write_whole(folder / f"{name[:_MAX_ASSEMBLY_NAME]}.s", launch.isa.encode())
            launch.isa = None
