"""How often the real `harness gate` raises a false alarm, how often it catches a slowdown, and how long it takes.

    python -m benchmarks.gate.trials --variant hopper --data benchmarks/data/gate-h100-hopper.json --seconds 540

Each invocation adds to the data file, which is saved after every gate. With `--seconds 0` it only prints the totals.
The first one also sizes the slowdown.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec

from benchmarks.gate.data import Data, Design, Kind, Rounds, Trial, load, save
from benchmarks.gate.subjects import SIDES, Subjects
from harness.analysis.gate.judgement import Judgement
from harness.config.thresholds import parse_threshold
from harness.config.variants import select_variants
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.model.records import Run, shape_label
from harness.model.statistics import summarise
from harness.paths import PACKAGE, cache_root
from harness.running.runner import JobRunner, open_runner
from harness.store.files import read_run
from harness.workflows.gate.decision_loop import GateOptions, measure_and_judge
from harness.workflows.gate.sides import file_side


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=540, help="start no gate that would end later than this")
    parser.add_argument("--identical", type=int, default=40, help="pairs wanted in all")
    parser.add_argument("--slowed", type=int, default=20, help="pairs wanted in all")
    parser.add_argument("--from-shell", type=int, default=5, help="how many also pay for importing torch")
    parser.add_argument("--variant", default="hopper", help="a name or a file")
    parser.add_argument("--shape", action="append", help="the default is the six benchmark shapes")
    parser.add_argument("--threshold", default="0.5%")
    parser.add_argument("--slowdown", default="1%")
    parser.add_argument("--flush", default="fast", choices=["fast", "official"])
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    if options.seconds > 0:
        run_trials(options)
    print_totals(load(options.data))


def run_trials(options: argparse.Namespace) -> None:
    """Open or begin the data file, and add gates to it until it has enough or the time is up."""
    deadline = time.monotonic() + options.seconds
    workspace = open_workspace()
    (variant,) = select_variants(workspace, [options.variant])
    folder = cache_root() / "gate-trials" / variant.name
    design = Design(
        variant=variant.name,
        source_sha256=variant.sha256,
        shapes=options.shape or [shape_label(case) for case in workspace.settings.cases.benchmark],
        threshold=options.threshold,
        slowdown=options.slowdown,
        flush=options.flush,
    )
    with open_runner(options.device, hold=False) as runner:
        subjects = Subjects(folder, variant, design, runner.on_gpu)
        if not options.data.exists():
            with runner.holding():
                save(Data(design, runner.environment, subjects.size_slowdown(runner)), options.data)
        data = load(options.data)
        if data.design != design or data.environment.model != runner.environment.model:
            sys.exit(f"error: {options.data} was begun with {data.design} on {data.environment.model}.")
        subjects.write_slowed(data.sizing.extra)
        add_trials(data, folder, options, runner, deadline)


def add_trials(data: Data, folder: Path, options: argparse.Namespace, runner: JobRunner, deadline: float) -> None:
    """Run gates, always of the kind that is furthest from its wanted number, and save the data after each."""
    wanted: dict[Kind, int] = {"identical": options.identical, "slowed": options.slowed}
    while True:
        done = Counter(trial.kind for trial in data.trials)
        due = [kind for kind in wanted if done[kind] < wanted[kind]]
        usual_seconds = statistics.median(trial.seconds for trial in data.trials) if data.trials else 0
        if not due or time.monotonic() + usual_seconds > deadline:
            return
        kind = min(due, key=lambda kind: done[kind] / wanted[kind])
        # The first gate of each kind compiles, so those from the shell come after it.
        from_shell = done[kind] > 0 and sum(trial.from_shell for trial in data.trials) < options.from_shell
        trial = run_gate(folder, kind, options, runner, from_shell)
        data.trials.append(trial)
        save(data, options.data)
        pairs = _pairs_taken(trial)
        print(f"{kind}: {trial.outcome}, {trial.ratio}, {pairs} pairs, {trial.seconds} s {trial.apart}", flush=True)


def run_gate(folder: Path, kind: Kind, options: argparse.Namespace, runner: JobRunner, from_shell: bool) -> Trial:
    """Run one gate, by the command or in this process, and return its record."""
    files = [folder / f"{name}.py" for name in SIDES[kind]]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        began = time.monotonic()
        if from_shell:
            judgement = _gate_by_command(files, out, options, runner)
        else:
            judgement = _gate_in_runner(files, out, options, runner)
        seconds = round(time.monotonic() - began, 1)
        comparison = judgement.variants[0].comparison if judgement.timed else None
        if not comparison:
            sys.exit(f"error: the gate judged no time: {judgement}")
        base = read_run(out / f"{judgement.base.run}.json")
        new = read_run(out / f"{judgement.new.run}.json")
    return Trial(
        kind=kind,
        exit_code=int(judgement.exit_code),
        outcome=judgement.variants[0].outcome,
        ratio=round(comparison.score.ratio, 4),
        seconds=seconds,
        samples=len(new.results[-1].rounds[0].samples),
        base=_summarise_rounds(base),
        new=_summarise_rounds(new),
        from_shell=from_shell,
        apart=" ".join(new.warnings_with("timed-apart")),
    )


def _gate_by_command(files: list[Path], out: Path, options: argparse.Namespace, runner: JobRunner) -> Judgement:
    command = [sys.executable, "-m", "harness", "gate", *map(str, files), "--json", "--out", str(out)]
    command += ["--threshold", options.threshold, "--flush", options.flush, "--device", options.device]
    for shape in options.shape or []:
        command += ["--shape", shape]
    if not runner.on_gpu:
        command.append("--cpu-times")
    path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(command, cwd=files[0].parent, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
    if b'"timed"' not in done.stdout:  # every judgement has this key, and an error has not
        end_of_output = (done.stdout + done.stderr)[-3000:].decode()
        sys.exit(f"error: the gate failed: {end_of_output}")
    return msgspec.json.decode(done.stdout, type=Judgement)


def _gate_in_runner(files: list[Path], out: Path, options: argparse.Namespace, runner: JobRunner) -> Judgement:
    """Do what the command does once it has imported torch, as `bisect` does for each commit."""
    base_file, new_file = files
    workspace = open_workspace(base_file.parent / "harness.yaml")
    base = file_side(workspace, base_file, new_file.stem)
    new = file_side(workspace, new_file, new_file.stem)
    gate_options = GateOptions(
        shapes=options.shape or (),
        threshold=parse_threshold(options.threshold),
        flush=options.flush,
        cpu_times=not runner.on_gpu,
    )
    with runner.holding():
        return measure_and_judge(base.workspace, base, new, gate_options, out, runner).judgement


def _summarise_rounds(run: Run) -> Rounds:
    by_shape = []
    for result in run.results:
        if result.set == "benchmark":
            summaries = [summarise(taken.samples) for taken in result.rounds]
            by_shape.append([(round(stats.mean), round(stats.std or 0)) for stats in summaries])
    return by_shape


def _pairs_taken(trial: Trial) -> int:
    return max(len(rounds_of_shape) for rounds_of_shape in trial.base)


def print_totals(data: Data) -> None:
    design = data.design
    *shape_ratios, score_ratio = data.sizing.ratios
    print(f"\n{design.variant} on {data.environment.device}, {len(shape_ratios)} shapes, threshold {design.threshold}")
    print(
        f"Slowdown, from {data.sizing.pairs} pairs of its own: {score_ratio - 1:.2%} in the score, "
        f"{min(shape_ratios) - 1:.1%} to {max(shape_ratios) - 1:.1%} by shape"
    )
    for kind in ("identical", "slowed"):
        _print_outcomes(kind, [trial for trial in data.trials if trial.kind == kind])
    _print_outcomes("all", data.trials)
    _print_seconds("from the shell", [trial.seconds for trial in data.trials if trial.from_shell])
    _print_seconds("with torch imported", [trial.seconds for trial in data.trials if not trial.from_shell])


def _print_outcomes(title: str, trials: list[Trial]) -> None:
    if not trials:
        return
    outcomes = Counter(f"{trial.outcome} (exit {trial.exit_code})" for trial in trials)
    listed = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    median_pairs = statistics.median(_pairs_taken(trial) for trial in trials)
    mean_ratio = statistics.fmean(trial.ratio for trial in trials)
    apart = sum(bool(trial.apart) for trial in trials)
    print(f"{title}: {len(trials)} gates: {listed}")
    print(f"  median {median_pairs:g} pairs, mean ratio {mean_ratio:.4f}, {apart} in separate processes")


def _print_seconds(how: str, seconds: list[float]) -> None:
    if seconds:
        print(f"{len(seconds)} gates {how}: median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s")


if __name__ == "__main__":
    try:
        main()
    except (HarnessError, OSError) as error:
        sys.exit(f"error: {error}")
