"""How long one waits: after a save under `watch`, for the evaluator, and for `test` and `bench` from the shell.

.venv/bin/python -m benchmarks.waiting [--variant hopper] [--problem DIR] [--tests N] [--turns N] [--out FILE]

DIR is problems/amd_202602/mxfp4-mm of gpu-mode/reference-kernels. The evaluator is timed only if it is given. Nothing
that is timed has to compile: a first run that is not counted does that. FILE is saved after every step. The target is
2 s from a save to six shapes' times.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

from harness import Session
from harness.config.cases import select_cases
from harness.config.variants import select_variants
from harness.config.workspace import open_workspace
from harness.model.records import CaseSet, Mode
from harness.model.tasks import RunEvaluator
from harness.paths import PACKAGE

SAVES = 5
TURNS = 3
PAUSE_SECONDS = 2.0  # from a verdict to the next save. `watch` starts the next save's workers in this time.
WARM_SECONDS = 600


class Experiment:
    """A workspace in `folder` with a copy of the variant. `figures` is what --out gets."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder = folder
        self.options = options
        self.figures: dict[str, Any] = {"variant": options.variant}
        (variant,) = select_variants(open_workspace(PACKAGE.parent / "harness.yaml"), [options.variant])
        self.watched_file = folder / "watched.py"
        shutil.copy(variant.path, self.watched_file)
        (folder / "harness.yaml").write_text(f"variants: {{watched: {{path: watched.py, target: {variant.target}}}}}\n")

    def record(self, line: str, **figures: object) -> None:
        """Print a line, and save all figures with these new ones."""
        self.figures |= figures
        if self.options.out:
            self.options.out.write_text(json.dumps(self.figures, indent=1) + "\n")
        print(line, flush=True)

    def start_command(
        self, folder: Path, *arguments: str, module: str = "harness", warm: bool = False
    ) -> "subprocess.Popen[bytes]":
        """Start `harness` with these arguments, the chosen shapes and --json."""
        command = [sys.executable, "-m", module, *arguments]
        for shape in self.options.shape:
            command += ["--shape", shape]
        command.append("--json")
        variables = dict(os.environ)
        variables["HARNESS_KEEP_WARM"] = str(WARM_SECONDS if warm else 0)
        variables["XDG_RUNTIME_DIR"] = str(self.folder.parent)  # a warm server ends when its socket is deleted
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        return subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE)

    def time_saves(self) -> None:
        """Time `watch` from each write of the file to its line on standard output. Each save appends a comment."""
        seconds = []
        verdicts = []
        pairs = []
        steps = []
        log = self.folder.with_name("steps.jsonl")
        with self.start_command(self.folder, str(log), "watch", "watched", module="benchmarks.save_steps") as watch:
            assert watch.stdout
            try:
                parse_passing_run(watch.stdout.readline())
                for _ in range(1 + self.options.saves):
                    time.sleep(self.options.pause)
                    began = time.monotonic()
                    self.watched_file.write_bytes(self.watched_file.read_bytes() + b"# saved\n")
                    run = parse_passing_run(watch.stdout.readline())
                    ended = time.monotonic()
                    seconds.append(round(ended - began, 3))
                    steps.append(seconds_by_step(log, began, ended))
                    verdicts.append(run["verdicts"]["shapes"] or run["verdicts"]["outcome"])
                    pairs.append(max(len(result["rounds"]) for result in run["results"]))
            finally:
                watch.terminate()
        timed_shapes = sum(bool(result["rounds"]) for result in run["results"])
        first, *later = seconds
        self.record(
            f"from a save to {timed_shapes} shapes' times: median {median(later):.2f} s, at most {max(later):.2f} s "
            f"(target 2 s). The first save, which compiles the last good version's copy: {first:.2f} s",
            device=run["environment"]["device"],
            first_save=first,
            saves=later,
            pairs=pairs[1:],
            verdicts=verdicts,
            pause=self.options.pause,
        )
        names = dict.fromkeys(name for save in steps for name in save)
        medians = {name: round(median(save.get(name, 0) for save in steps[1:]), 3) for name in names}
        self.record("\n".join(f"  {taken:6.3f} s  {name}" for name, taken in medians.items()), steps=medians)

    def time_tests(self) -> None:
        """Time `harness test` with and without HARNESS_KEEP_WARM, in turn. The run that starts the server is first."""
        self._time_test(warm=True)
        cold = []
        warm = []
        for _ in range(self.options.tests):
            cold.append(self._time_test(warm=False))
            warm.append(self._time_test(warm=True))
        self.record(
            f"`harness test {self.options.variant}`: median {median(cold):.2f} s, "
            f"and {median(warm):.2f} s with HARNESS_KEEP_WARM",
            test_cold=cold,
            test_warm=warm,
        )

    def _time_test(self, warm: bool) -> float:
        began = time.monotonic()
        output, _ = self.start_command(self.folder, "test", "watched", warm=warm).communicate()
        seconds = round(time.monotonic() - began, 3)
        self.figures["device"] = parse_passing_run(output)["environment"]["device"]
        return seconds

    def time_bench(self) -> None:
        """Time `harness bench` as a whole, and the wall time of each of its samples. The first run does not count."""
        folder = self.folder.with_name("bench")
        folder.mkdir()
        seconds = []
        sample_seconds = []
        for _ in range(1 + self.options.turns):
            began = time.monotonic()
            output, _ = self.start_command(folder, "bench", self.options.bench).communicate()
            run = parse_passing_run(output)
            seconds.append(round(time.monotonic() - began, 3))
            rounds = [taken for result in run["results"] for taken in result["rounds"]]
            sample_seconds.append(fmean(taken["seconds"] / len(taken["samples"]) for taken in rounds))
        sample_ms = round(median(sample_seconds[1:]) * 1e3, 3)
        self.record(
            f"`harness bench {self.options.bench}`: median {median(seconds[1:]):.2f} s, {sample_ms:.2f} ms a sample",
            device=run["environment"]["device"],
            bench=seconds[1:],
            sample_ms=sample_ms,
        )

    def time_evaluator(self) -> None:
        """Time the evaluator's test mode and ranked mode as `--official` runs them, without the harness's own start."""
        workspace = open_workspace(self.folder / "harness.yaml", self.options.problem)
        (variant,) = select_variants(workspace, ["watched"])
        seconds: dict[str, float] = {}
        with Session(config=workspace, jobs=1) as session:
            if not self.options.saves:
                session.test("watched")  # compiles it, as the watch would have
            modes: dict[CaseSet, Mode] = {"test": "test", "benchmark": "leaderboard"}
            for case_set, mode in modes.items():
                cases = select_cases(workspace, mode, self.options.shape)[case_set]
                began = time.monotonic()
                job = session.using(mode).job(RunEvaluator(), variant, case_set, cases)
                for _, result in session.results([job]):
                    if result.status != "pass":
                        sys.exit(f"The evaluator: {result.status}: {result.message}")
                seconds[mode] = round(time.monotonic() - began, 3)
                self.record(f"the evaluator's {mode} mode: {seconds[mode]:.1f} s", evaluator=seconds)


def seconds_by_step(log: Path, began: float, ended: float) -> dict[str, float]:
    """Divide the time from a save to its verdict among the steps that benchmarks/save_steps.py wrote down."""
    marks = [json.loads(line) for line in log.read_text().splitlines()]
    seconds: dict[str, float] = {}
    last = began
    for name, moment in [*marks, ("printing", ended)]:
        if began <= moment <= ended:
            seconds[name] = seconds.get(name, 0) + moment - last
            last = moment
    return seconds


def parse_passing_run(output: bytes) -> Any:
    """Return the run that a command printed. If it printed none, or a case did not pass, the benchmark ends."""
    run = json.loads(output or b"{}")
    if "results" not in run:
        sys.exit(f"The run did not pass: {run}")
    for result in run["results"]:
        if result["status"] != "pass":
            sys.exit(f"The run did not pass: {result['message']}")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", default="hopper", help="the name or file that is watched, and evaluated")
    parser.add_argument("--bench", default="asm", help="the name that `bench` runs from the shell")
    parser.add_argument("--problem", type=Path, metavar="DIR", help="the folder with the evaluator")
    parser.add_argument("--saves", type=int, default=SAVES, help="0 leaves the watch out")
    parser.add_argument("--pause", type=float, default=PAUSE_SECONDS, help="the seconds from a verdict to a save")
    parser.add_argument("--tests", type=int, default=0, help="how often `test` is timed, both cold and warm")
    parser.add_argument("--turns", type=int, default=TURNS, help="how often `bench` is timed; 0 leaves it out")
    parser.add_argument("--shape", action="append", default=[], help="in place of all the cases")
    parser.add_argument("--out", type=Path, metavar="FILE", help="for the figures, as JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "watch"
        folder.mkdir()
        experiment = Experiment(folder, options)
        if options.saves:
            experiment.time_saves()
        if options.tests:
            experiment.time_tests()
        if options.turns:
            experiment.time_bench()
        if options.problem:
            experiment.time_evaluator()


if __name__ == "__main__":
    main()
