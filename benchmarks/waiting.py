"""How long one waits for times: after a save under `watch`, for the evaluator, and for `bench` from the shell.

.venv/bin/python -m benchmarks.waiting [--variant hopper] [--problem DIR] [--turns N] [--out FILE]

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


class Waiting:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.shapes = [word for shape in options.shape for word in ("--shape", shape)]
        self.figures: dict[str, Any] = {"variant": options.variant}
        (variant,) = select_variants(open_workspace(PACKAGE.parent / "harness.yaml"), [options.variant])
        self.file = Path(shutil.copy(variant.path, folder / "watched.py"))
        self.registered = f"variants: {{watched: {{path: watched.py, target: {variant.target}}}}}\n"
        (folder / "harness.yaml").write_text(self.registered)

    def tell(self, line: str, **figures: object) -> None:
        self.figures |= figures
        if self.options.out:
            self.options.out.write_text(json.dumps(self.figures, indent=1) + "\n")
        print(line, flush=True)

    def start(self, folder: Path, *arguments: str) -> "subprocess.Popen[bytes]":
        path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        variables = {name: value for name, value in os.environ.items() if name != "HARNESS_KEEP_WARM"}
        command = [sys.executable, "-m", "harness", *arguments, *self.shapes, "--json"]
        return subprocess.Popen(command, cwd=folder, env=variables | {"PYTHONPATH": path}, stdout=subprocess.PIPE)

    def saves(self) -> None:
        """From the write of the file to the line on standard output. Each save adds a comment at the end."""
        seconds, outcomes, pairs = [], [], []
        with self.start(self.folder, "watch", "watched") as watch:
            assert watch.stdout
            try:
                passed(watch.stdout.readline())
                for _ in range(1 + self.options.saves):
                    time.sleep(0.3)
                    began = time.monotonic()
                    self.file.write_bytes(self.file.read_bytes() + b"# saved\n")
                    run = passed(watch.stdout.readline())
                    seconds.append(round(time.monotonic() - began, 3))
                    outcomes.append(run["verdicts"]["shapes"] or run["verdicts"]["outcome"])
                    pairs.append(max(len(row["rounds"]) for row in run["results"]))
            finally:
                watch.terminate()
        timed, later = sum(bool(row["rounds"]) for row in run["results"]), seconds[1:]
        self.tell(
            f"from a save to {timed} shapes' times: median {median(later):.2f} s, at most {max(later):.2f} s "
            f"(target 2 s). The first save, which compiles the last good version's copy: {seconds[0]:.2f} s",
            device=run["environment"]["device"],
            first_save=seconds[0],
            saves=later,
            pairs=pairs[1:],
            verdicts=outcomes,
        )

    def shell(self) -> None:
        """Time `harness bench` as a whole, and the wall time that each of its samples costs."""
        folder = self.folder.with_name("bench")
        folder.mkdir()
        seconds = []
        sample_seconds = []
        for _ in range(1 + self.options.turns):
            began = time.monotonic()
            run = passed(self.start(folder, "bench", self.options.bench).communicate()[0])
            seconds.append(round(time.monotonic() - began, 3))
            rounds = [taken for row in run["results"] for taken in row["rounds"]]
            sample_seconds.append(fmean(taken["seconds"] / len(taken["samples"]) for taken in rounds))
        sample_ms = round(median(sample_seconds[1:]) * 1e3, 3)
        self.tell(
            f"`harness bench {self.options.bench}`: median {median(seconds[1:]):.2f} s, {sample_ms:.2f} ms a sample",
            device=run["environment"]["device"],
            bench=seconds[1:],
            sample_ms=sample_ms,
        )

    def evaluator(self) -> None:
        """Its test mode and then its ranked mode, as `--official` runs them, without the harness's own start."""
        workspace = open_workspace(self.folder / "harness.yaml", self.options.problem)
        (variant,) = select_variants(workspace, ["watched"])
        seconds: dict[str, float] = {}
        with Session(config=workspace, jobs=1) as session:
            if not self.options.saves:
                session.test("watched")  # compiles it, as the watch would have
            steps: dict[CaseSet, Mode] = {"test": "test", "benchmark": "leaderboard"}
            for case_set, mode in steps.items():
                cases = select_cases(workspace, mode, self.options.shape)[case_set]
                began = time.monotonic()
                for _, result in session.results([session.using(mode).job(RunEvaluator(), variant, case_set, cases)]):
                    if result.status != "pass":
                        sys.exit(f"The evaluator: {result.status}: {result.message}")
                seconds[mode] = round(time.monotonic() - began, 3)
                self.tell(f"the evaluator's {mode} mode: {seconds[mode]:.1f} s", evaluator=seconds)


def passed(line: bytes) -> Any:
    run = json.loads(line or b"{}")
    if faults := [row["message"] for row in run.get("results", [{"message": run}]) if row.get("status") != "pass"]:
        sys.exit(f"The run did not pass: {faults[0]}")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", default="hopper", help="the name or file that is watched, and evaluated")
    parser.add_argument("--bench", default="asm", help="the name that `bench` runs from the shell")
    parser.add_argument("--problem", type=Path, metavar="DIR", help="the folder with the evaluator")
    parser.add_argument("--saves", type=int, default=SAVES, help="0 leaves the watch out")
    parser.add_argument("--turns", type=int, default=TURNS, help="how often `bench` is timed; 0 leaves it out")
    parser.add_argument("--shape", action="append", default=[], help="in place of all the cases")
    parser.add_argument("--out", type=Path, metavar="FILE", help="for the figures, as JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "watch").mkdir()
        waiting = Waiting(folder, options)
        if options.saves:
            waiting.saves()
        if options.turns:
            waiting.shell()
        if options.problem:
            waiting.evaluator()


if __name__ == "__main__":
    main()
