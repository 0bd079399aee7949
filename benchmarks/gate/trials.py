"""How often the real `harness gate` cries wolf, how often it catches a small slowdown, and how long it takes.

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
from benchmarks.gate.subjects import PAIRS, Subjects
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
    deadline, workspace = time.monotonic() + options.seconds, open_workspace()
    (variant,) = select_variants(workspace, [options.variant])
    folder = cache_root() / "gate-trials" / variant.name
    shapes = options.shape or [shape_label(case) for case in workspace.settings.cases.benchmark]
    design = Design(variant.name, variant.sha256, shapes, options.threshold, options.slowdown, options.flush)
    with open_runner(options.device, hold=False) as runner:
        subjects = Subjects(folder, variant, design, runner.on_gpu)
        if not options.data.exists():
            with runner.holding():
                save(Data(design, runner.environment, subjects.size(runner)), options.data)
        data = load(options.data)
        if (data.design, data.environment.model) != (design, runner.environment.model):
            sys.exit(f"error: {options.data} was begun with {data.design} on {data.environment.model}.")
        subjects.write_slowed(data.sizing.extra)

        wanted: dict[Kind, int] = {"identical": options.identical, "slowed": options.slowed}
        while True:
            done = Counter(trial.kind for trial in data.trials)
            due = [kind for kind in wanted if done[kind] < wanted[kind]]
            usual = statistics.median([trial.seconds for trial in data.trials] or [0])
            if not due or time.monotonic() + usual > deadline:
                return
            kind = min(due, key=lambda kind: done[kind] / wanted[kind])
            # The first gate of each kind compiles, so those from the shell come after it.
            from_shell = done[kind] > 0 and sum(trial.from_shell for trial in data.trials) < options.from_shell
            data.trials.append(trial := run_gate(folder, kind, options, runner, from_shell))
            save(data, options.data)
            pairs = max(map(len, trial.base))
            print(f"{kind}: {trial.outcome}, {trial.ratio}, {pairs} pairs, {trial.seconds} s {trial.apart}", flush=True)


def run_gate(folder: Path, kind: Kind, options: argparse.Namespace, runner: JobRunner, from_shell: bool) -> Trial:
    files = [folder / f"{name}.py" for name in PAIRS[kind]]
    with tempfile.TemporaryDirectory() as out:
        began = time.monotonic()
        judgement = (_by_command if from_shell else _in_runner)(files, Path(out), options, runner)
        seconds = round(time.monotonic() - began, 1)
        if not judgement.timed or not (comparison := (verdict := judgement.variants[0]).comparison):
            sys.exit(f"error: the gate judged no time: {judgement}")
        base, new = (read_run(Path(out) / f"{side.run}.json") for side in (judgement.base, judgement.new))
    ratio, samples = round(comparison.score.ratio, 4), len(new.results[-1].rounds[0].samples)
    told = kind, int(judgement.exit_code), verdict.outcome, ratio, seconds, samples
    return Trial(*told, _rounds(base), _rounds(new), from_shell, " ".join(new.warnings_with("timed-apart")))


def _by_command(files: list[Path], out: Path, options: argparse.Namespace, runner: JobRunner) -> Judgement:
    command = [sys.executable, "-m", "harness", "gate", *map(str, files), "--json", "--out", str(out)]
    command += ["--threshold", options.threshold, "--flush", options.flush, "--device", options.device]
    command += [word for shape in options.shape or [] for word in ("--shape", shape)]
    command += ["--cpu-times"] * (not runner.on_gpu)
    path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(command, cwd=files[0].parent, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
    if b'"timed"' not in done.stdout:
        sys.exit(f"error: the gate failed: {(done.stdout + done.stderr)[-3000:].decode()}")
    return msgspec.json.decode(done.stdout, type=Judgement)


def _in_runner(files: list[Path], out: Path, options: argparse.Namespace, runner: JobRunner) -> Judgement:
    """What the command does once it has imported torch, as for each commit of a `bisect`."""
    workspace = open_workspace(files[0].parent / "harness.yaml")
    base, new = (file_side(workspace, file, files[1].stem) for file in files)
    threshold = parse_threshold(options.threshold)
    asked = GateOptions((), options.shape or (), threshold, flush=options.flush, cpu_times=not runner.on_gpu)
    with runner.holding():
        return measure_and_judge(base.workspace, base, new, asked, out, runner).judgement


def _rounds(run: Run) -> Rounds:
    timed = [result for result in run.results if result.set == "benchmark"]
    summaries = [[summarise(taken.samples) for taken in result.rounds] for result in timed]
    return [[(round(stats.mean), round(stats.std or 0)) for stats in row] for row in summaries]


def print_totals(data: Data) -> None:
    design, (*shapes, score) = data.design, data.sizing.ratios
    print(f"\n{design.variant} on {data.environment.device}, {len(shapes)} shapes, threshold {design.threshold}")
    print(f"Slowdown, from {data.sizing.pairs} pairs of its own: {score - 1:.2%} in the score, ", end="")
    print(f"{min(shapes) - 1:.1%} to {max(shapes) - 1:.1%} by shape")
    for kind in ("identical", "slowed", "all"):
        if trials := [trial for trial in data.trials if kind in (trial.kind, "all")]:
            outcomes = Counter(f"{trial.outcome} (exit {trial.exit_code})" for trial in trials)
            pairs, ratios = [max(map(len, trial.base)) for trial in trials], [trial.ratio for trial in trials]
            print(f"{kind}: {len(trials)} gates: {', '.join(f'{count} {name}' for name, count in outcomes.items())}")
            print(f"  median {statistics.median(pairs):g} pairs, mean ratio {statistics.fmean(ratios):.4f}, ", end="")
            print(f"{sum(bool(trial.apart) for trial in trials)} in separate processes")
    for from_shell, how in ((True, "from the shell"), (False, "with torch imported")):
        if seconds := [trial.seconds for trial in data.trials if trial.from_shell == from_shell]:
            print(
                f"{len(seconds)} gates {how}: median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s"
            )


if __name__ == "__main__":
    try:
        main()
    except (HarnessError, OSError) as error:
        sys.exit(f"error: {error}")
