"""Take rounds of two sides until the gate can decide, or its budget ends."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from harness.analysis.gate import sequence
from harness.analysis.gate.evidence import strays
from harness.analysis.gate.judgement import Judgement, judge
from harness.analysis.gate.verdicts import Policy
from harness.analysis.stats.noise import noise_for
from harness.config.cases import Shapes, shape_arguments
from harness.config.settings import FlushChoice, GateSettings, TimedMode
from harness.config.thresholds import Thresholds
from harness.config.workspace import Workspace
from harness.errors import NoVerdict
from harness.model.records import ExecutorName, Run, Shape
from harness.running.recorder import Recorder
from harness.running.runner import JobRunner
from harness.store.privacy import portable_path
from harness.store.sources import keep_source
from harness.workflows.gate.measuring import ShapesByVariant, SideRunner
from harness.workflows.gate.sides import Side
from harness.workflows.gate.subject import require_subject
from harness.workflows.recording import problem_argument
from harness.workflows.session import Session


@dataclass(frozen=True)
class GateOptions:
    """The gate's options from the command line or the Python API. They take precedence over the settings."""

    variants: Sequence[str] = ()
    shapes: Shapes = ()
    threshold: float | None = None
    mode: TimedMode | None = None
    flush: FlushChoice | None = None
    device: str = "auto"
    timeout: float | None = None
    budget: float | None = None
    cpu_times: bool = False
    require_timing: bool = False
    accepted: dict[str, str] = field(default_factory=dict)
    verbose: bool = False
    executor: ExecutorName | None = None
    estimate: bool = False

    def thresholds(self, workspace: Workspace) -> Thresholds:
        """Return `--threshold` for every variant and shape if it was given, and else the settings' thresholds."""
        if self.threshold is None:
            return Thresholds.from_settings(workspace.settings.gate, workspace.spec)
        return Thresholds.everywhere(self.threshold)

    def policy(self, gate: GateSettings) -> Policy:
        """Return the rules that turn a variant's outcome into an exit code."""
        return Policy(
            cpu_times=self.cpu_times,
            require_timing=self.require_timing,
            warn_on_undecided=gate.on_undecided == "warn",
            accepted=self.accepted,
            resources=gate.resources,
            counts=gate.counts,
        )


class Rounds(Protocol):
    """Two runs that grow by pairs of rounds. A SideRunner measures them, and tests and benchmarks simulate them."""

    runs: list[Run]
    pairs: int

    def take_rounds(self, names: Collection[str], until: int, shapes: ShapesByVariant | None = None) -> None: ...

    def doubts(self, thresholds: Thresholds, final: bool) -> dict[str, set[Shape]]: ...


@dataclass(frozen=True)
class GateResult:
    """A gate's judgement, with the runs that it rests on."""

    judgement: Judgement
    runs: list[Run]  # BASE's and NEW's
    stored: list[Path]  # the files of the runs that this gate measured


def measure_and_judge(
    workspace: Workspace,
    base: Side,
    new: Side,
    options: GateOptions,
    folder: Path,
    runner: JobRunner,
    *,
    needs_subject: bool = False,
) -> GateResult:
    """Measure both sides under BASE's settings, and judge NEW against BASE.

    Both runs are stored in `folder`, also after an interruption. With `needs_subject`, there is no verdict unless
    something that ran can differ between the sides.
    """
    base_problem = base.workspace.spec.name
    new_problem = new.workspace.spec.name
    if base_problem != new_problem:
        raise NoVerdict(f"The problem differs: {base_problem} in BASE, {new_problem} in NEW.")
    gate = base.workspace.settings.gate
    config = base.workspace.estimating(options.estimate)
    session = Session(config=config, runner=runner, mode=options.mode, flush=options.flush, timeout=options.timeout)
    side_runner = SideRunner(session, [base, new], options.shapes)
    looks = sequence.looks(gate.max_pairs)
    side_runner.mark_as_pair(looks=len(looks))
    base_run, new_run = side_runner.runs
    new_run.accepted = options.accepted
    for run in side_runner.runs:
        run.command = _command_line(workspace, base, new, options)
        run.options.problem = problem_argument(workspace)
    thresholds = options.thresholds(base.workspace)

    try:
        side_runner.check()
        if needs_subject:
            require_subject([base, new], side_runner)
        to_time = set()
        if runner.on_gpu or options.cpu_times:
            to_time = {variant.name for variant in base.variants if side_runner.timeable(variant.name)}
        if to_time:
            side_runner.time_control()
        limit_reached = decide(side_runner, to_time, thresholds, looks, budget=options.budget or gate.budget)
        side_runner.sample_the_rest()
        base_run.complete = True
        new_run.complete = True
    finally:
        stored = [store_side(base, base_run, folder), store_side(new, new_run, folder)]

    labels = (base.label, new.label)
    judgement = judge(base_run, new_run, thresholds, noise_for(new_run), options.policy(gate), labels)
    if limit_reached:
        judgement.notes.insert(0, f"measuring ended at {limit_reached}")
    return GateResult(judgement=judgement, runs=side_runner.runs, stored=stored)


def decide(sides: Rounds, waiting: set[str], thresholds: Thresholds, looks: list[int], budget: float) -> str | None:
    """Take pairs of rounds of the `waiting` variants until none of them is undecided.

    `looks` are the numbers of pairs after which the times are judged, and `budget` is in seconds. If one of those two
    limits ended the measuring, return a phrase that names it. Otherwise return None.
    """
    deadline = time.monotonic() + budget
    base_run, new_run = sides.runs
    max_pairs = looks[-1]
    undecided: dict[str, set[Shape]] = {}  # it is empty at the first look, which takes every shape
    for pairs in looks:
        # If a side ran the other side's code, no number of rounds can give a verdict.
        if not waiting or strays(base_run, new_run):
            return None
        sides.take_rounds(waiting, pairs, undecided)
        out_of_time = time.monotonic() > deadline
        doubts = sides.doubts(thresholds, final=out_of_time or pairs == max_pairs)
        undecided = sequence.undecided(base_run, new_run, thresholds, doubts)
        waiting = waiting & undecided.keys()
        if waiting and out_of_time and pairs < max_pairs:
            return f"the budget of {budget:g} s (gate.budget, --budget)"
    if waiting:
        return f"the limit of {max_pairs} pairs (gate.max_pairs)"
    return None


def store_side(side: Side, run: Run, folder: Path) -> Path:
    """Store a side's run and its variants' sources in `folder`, and return the run's path."""
    path = folder / f"{run.id}.json"
    Recorder(run, path).save()
    for variant in side.variants:
        keep_source(folder, variant.source)
    return path


def _command_line(workspace: Workspace, base: Side, new: Side, options: GateOptions) -> list[str]:
    """Return the arguments that repeat this gate from the workspace's folder, without a path of this machine."""
    words = ["gate", base.label]
    if not new.is_working_tree:
        words.append(new.label)
    for word in options.variants:
        words += ["--variant", _portable_variant(workspace, word)]
    if workspace.problem:
        words += ["--problem", portable_path(workspace.problem.expanduser().resolve(), workspace.root)]
    words += shape_arguments(options.shapes)
    if options.mode:
        words += ["--mode", options.mode]
    if options.flush:
        words += ["--flush", options.flush]
    if options.threshold is not None:
        words += ["--threshold", f"{100 * options.threshold:g}%"]
    if options.cpu_times:
        words.append("--cpu-times")
    if options.estimate:
        words.append("--estimate")
    return words


def _portable_variant(workspace: Workspace, word: str) -> str:
    """Return an argument of `--variant`, which is a name or a file, without a path of this machine."""
    path = Path(word).expanduser()
    if path.is_file():
        return portable_path(path.resolve(), workspace.root)
    return Path(word).name
