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
from harness.config.settings import FlushChoice, GateSettings, TimedMode
from harness.config.thresholds import Thresholds
from harness.config.workspace import Workspace
from harness.errors import NoVerdict
from harness.model.records import ExecutorName, Pairing, Run, Shape
from harness.running.recorder import Recorder
from harness.running.runner import JobRunner
from harness.store.privacy import portable_path
from harness.store.sources import keep_source
from harness.workflows.gate.measuring import SideRunner, Wanted
from harness.workflows.gate.sides import Side
from harness.workflows.recording import problem_argument
from harness.workflows.session import Session


@dataclass(frozen=True)
class GateOptions:
    """What the command line says. It goes before the settings."""

    variants: Sequence[str] = ()
    shapes: Sequence[str] = ()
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
        if self.threshold is None:
            return Thresholds.from_settings(workspace.settings.gate, workspace.spec)
        return Thresholds.everywhere(self.threshold)

    def policy(self, gate: GateSettings) -> Policy:
        return Policy(
            cpu_times=self.cpu_times,
            require_timing=self.require_timing,
            warn_on_undecided=gate.on_undecided == "warn",
            accepted=self.accepted,
            resources=gate.resources,
            counts=gate.counts,
        )


class Rounds(Protocol):
    """Two runs that grow by pairs of rounds: a SideRunner's, or simulated ones."""

    runs: list[Run]
    pairs: int

    def take_rounds(self, names: Collection[str], until: int, shapes: Wanted | None = None) -> None: ...

    def doubts(self, thresholds: Thresholds, final: bool) -> dict[str, set[Shape]]: ...


@dataclass(frozen=True)
class GateResult:
    judgement: Judgement
    runs: list[Run]
    stored: list[Path]


def measure_and_judge(
    workspace: Workspace, base: Side, new: Side, options: GateOptions, folder: Path, runner: JobRunner
) -> GateResult:
    """Both sides run under BASE's settings. Their runs are kept in `folder`, also after an interruption."""
    if (old := base.workspace.spec.name) != (now := new.workspace.spec.name):
        raise NoVerdict(f"The problem differs: {old} in BASE, {now} in NEW.")
    gate = base.workspace.settings.gate
    settings = base.workspace.estimating(options.estimate)
    session = Session(config=settings, runner=runner, mode=options.mode, flush=options.flush, timeout=options.timeout)
    side_runner = SideRunner(session, [base, new], options.shapes)
    before, after = side_runner.runs
    looks = sequence.looks(gate.max_pairs)
    before.pairing = Pairing(side="base", partner=after.id, looks=len(looks))
    after.pairing = Pairing(side="new", partner=before.id, looks=len(looks))
    after.accepted = options.accepted
    for run in (before, after):
        run.command = _repeating_command(workspace, base, new, options)
        run.options.problem = problem_argument(workspace)

    thresholds, ran_out = options.thresholds(base.workspace), None
    try:
        side_runner.check()
        timing = runner.on_gpu or options.cpu_times
        waiting = {variant.name for variant in base.variants if timing and side_runner.timeable(variant.name)}
        if waiting:
            side_runner.time_control()
        ran_out = decide(side_runner, waiting, thresholds, looks, options.budget or gate.budget)
        side_runner.sample_the_rest()
        before.complete = after.complete = True
    finally:
        stored = [keep(side, run, folder) for side, run in zip((base, new), side_runner.runs, strict=True)]
    judgement = judge(before, after, thresholds, noise_for(after), options.policy(gate), (base.label, new.label))
    if ran_out:
        judgement.notes.insert(0, f"measuring ended at {ran_out}")
    return GateResult(judgement, side_runner.runs, stored)


def _repeating_command(workspace: Workspace, base: Side, new: Side, options: GateOptions) -> list[str]:
    """The arguments that repeat this gate from the workspace's folder, without a path of this machine."""

    def portable(path: Path) -> str:
        return portable_path(path.expanduser().resolve(), workspace.root)

    words = ["gate", base.label, *([] if new.label == "the working tree" else [new.label])]
    files = {word: portable(Path(word)) for word in options.variants if Path(word).expanduser().is_file()}
    flags: list[tuple[str, object]] = [("variant", files.get(word, Path(word).name)) for word in options.variants]
    flags += [("problem", workspace.problem and portable(workspace.problem))]
    flags += [("shape", shape) for shape in options.shapes]
    flags += [("mode", options.mode), ("flush", options.flush)]
    flags += [("threshold", None if options.threshold is None else f"{100 * options.threshold:g}%")]
    words += [word for flag, value in flags if value for word in (f"--{flag}", str(value))]
    return words + ["--cpu-times"] * options.cpu_times + ["--estimate"] * options.estimate


def decide(sides: Rounds, waiting: set[str], thresholds: Thresholds, looks: list[int], budget: float) -> str | None:
    """Take pairs of rounds, look by look, until no variant is undecided. Returns what ran out, if that ended it."""
    deadline, (before, after) = time.monotonic() + budget, sides.runs
    shapes: dict[str, set[Shape]] = {}
    max_pairs = looks[-1]
    for pairs in looks:
        if not waiting or strays(before, after):
            return None
        sides.take_rounds(waiting, pairs, shapes)
        late = time.monotonic() > deadline
        doubts = sides.doubts(thresholds, final=late or pairs == max_pairs)
        shapes = sequence.undecided(before, after, thresholds, doubts)
        waiting = waiting & shapes.keys()
        if waiting and late and pairs < max_pairs:
            return f"the budget of {budget:g} s (gate.budget, --budget)"
    return f"the limit of {max_pairs} pairs (gate.max_pairs)" if waiting else None


def keep(side: Side, run: Run, folder: Path) -> Path:
    path = folder / f"{run.id}.json"
    Recorder(run, path).save()
    for variant in side.variants:
        keep_source(folder, variant.source)
    return path
