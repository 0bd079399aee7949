"""Does the harness give the verdicts and times of each GPU MODE folder's own evaluator, and as quickly?

    python benchmarks/other_boards.py CHECKOUT/problems OUT.jsonl pmpp_v2/matmul_py ... [--mode leaderboard]
    python benchmarks/other_boards.py CHECKOUT/problems OUT.jsonl                   # only the table

Each folder's submission.py goes through the `harness` command, and then through its untouched eval.py. Where the score
differs by over 3% or a shape by over 5%, eval.py runs again, to show its own spread. FOLDER:reference submits the
problem's ref_kernel. A line is added to OUT.jsonl for each folder, and the table is of them all.
Our times are held against the mean of the evaluator's runs, and our wall time against its quicker run. A ranked run
begins with the tests on both sides. This runs the checkout's code.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness.model.records import Case, CaseSet, shape_label
from harness.problem.folder.cases import case_line
from harness.problem.folder.task import Task
from harness.store.files import read_run
from harness.worker.official.transcript import read_transcript

Row = dict[str, Any]  # a line of OUT.jsonl: a folder, with the harness's side as `ours` and a list of the evaluator's
Side = dict[str, Any]  # one run of either program: its `seconds`, its `exit` code, and its `cases` by label
SCORE_FUNCTIONS = {"geom": statistics.geometric_mean, "mean": statistics.fmean, "last": lambda times: times[-1]}
SCORE_TOLERANCE = 0.03
SHAPE_TOLERANCE = 0.05
SECONDS_AFTER_SIGNAL = 3
REFERENCE = b"from reference import ref_kernel as custom_kernel\n"
COLUMNS = [
    "folder",
    "mode",
    "rules",
    "passed",
    "same verdict",
    "score",
    "its own",
    "shapes within 5%",
    "its own",
    "s",
    "its s",
]


class Difference(NamedTuple):
    """How the times of two sides differ."""

    score: float | None  # relative; None unless both sides have a score
    close_shapes: int  # how many agree within SHAPE_TOLERANCE
    timed_shapes: int  # how many both sides timed

    @property
    def is_small(self) -> bool:
        return abs(self.score or 0) <= SCORE_TOLERANCE and self.close_shapes == self.timed_shapes

    @property
    def score_cell(self) -> str:
        return "" if self.score is None else f"{self.score:+.1%}"

    @property
    def shapes_cell(self) -> str:
        return f"{self.close_shapes}/{self.timed_shapes}" if self.timed_shapes else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problems", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("folders", nargs="*")
    parser.add_argument("--mode", choices=("test", "benchmark", "leaderboard"), default="benchmark")
    parser.add_argument("--runs", type=int, default=2, help="of the evaluator, at most")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one process")
    options = parser.parse_intermixed_args()
    for name in options.folders:
        row = measure(options.problems.resolve(), name, mode=options.mode, runs=options.runs, limit=options.limit)
        with options.out.open("a") as out:
            print(json.dumps(row), file=out)
    print(f"| {' | '.join(COLUMNS)} |")
    print("|---" * len(COLUMNS) + "|")
    for line in options.out.read_text().splitlines():
        print(f"| {' | '.join(table_cells(json.loads(line)))} |")


def measure(problems: Path, name: str, mode: str, runs: int, limit: float) -> Row:
    """Run a folder's submission through the harness, and then through the evaluator until the two agree."""
    folder, _, suffix = name.partition(":")
    task = Task(problems / folder)
    sources = {"": (task.folder / "submission.py").read_bytes(), "reference": REFERENCE}
    source = sources[suffix]
    row: Row = {
        "folder": name,
        "mode": mode,
        "ranking": task.document.ranking_by,
        "ranked": [case_label("benchmark", case) for case in task.benchmarks],
        "ours": run_harness(task, source, mode, limit),
        "evaluator": [],
    }
    tests: Side = {"seconds": 0, "cases": {}}
    if mode == "leaderboard" and runs:
        tests = run_evaluator(task, source, "test", limit)
    for _ in range(runs):
        side = run_evaluator(task, source, mode, limit)
        side["seconds"] = round(side["seconds"] + tests["seconds"], 1)
        side["cases"] = tests["cases"] | side["cases"]
        row["evaluator"].append(side)
        if difference(row, times_of(row["ours"]), times_of(side)).is_small:
            break
    return row


def run_harness(task: Task, source: bytes, mode: str, limit: float) -> Side:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run.json")
        submission = Path(folder, "submission.py")
        submission.write_bytes(source)
        command = ["test"] if mode == "test" else ["bench", "--mode", mode, "--rounds", "1"]
        arguments = ["-m", "harness", *command, str(submission), "--problem", str(task.folder), "--out", str(out)]
        side = run_python(arguments, folder, limit)
        if not out.exists():
            return {**side, "cases": {}}
        run = read_run(out)
    cases = {}
    for result in run.results:
        facts: dict[str, object] = {"status": result.status}
        if result.stats:
            facts.update(ns=round(result.stats.mean), runs=result.stats.runs, host_ns=result.host_time)
        cases[case_label(result.set, result.case)] = facts
    return {**side, "device": run.environment.device, "rules": run.protocol.rules, "cases": cases}


def run_evaluator(task: Task, source: bytes, mode: str, limit: float) -> Side:
    case_set: CaseSet = "test" if mode == "test" else "benchmark"
    task_cases = task.tests if mode == "test" else task.benchmarks
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        task.stage(Path(folder), source)
        Path(folder, "cases.txt").write_text("".join(f"{case_line(case)}\n" for case in task_cases))
        side = run_python([task.document.config.main, mode, "cases.txt"], folder, limit, popcorn_fd=log.fileno())
        log.seek(0)
        entries = [entry for entry in read_transcript(log.read()) if entry.concluded]
    case_by_line = {case_line(case): case for case in task_cases}
    cases = {}
    for entry in entries:
        # An evaluator that ranks only the last case may not name it.
        case = case_by_line.get(entry.spec or "", task_cases[-1])
        facts: dict[str, object] = {"status": "fail" if entry.failed else "pass"}
        if entry.stats:
            facts.update(ns=round(entry.stats.mean), runs=entry.stats.runs)
        cases[case_label(case_set, case)] = facts
    return {**side, "cases": cases}


def run_python(arguments: list[str], folder: str, limit: float, popcorn_fd: int | None = None) -> Side:
    """Run Python, end all that it started, and return its seconds and exit code. That is None if it ran out of time."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env={**os.environ, "POPCORN_FD": str(popcorn_fd)},
        stdout=sys.stderr,
        pass_fds=[popcorn_fd] if popcorn_fd else [],
        start_new_session=True,
    )
    try:
        code = process.wait(limit)
    except subprocess.TimeoutExpired:
        code = None
    seconds = round(time.perf_counter() - began, 1)
    for signal_number in (signal.SIGTERM, signal.SIGKILL):  # the harness stores what it has on the first
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal_number)
            process.wait(SECONDS_AFTER_SIGNAL)
    return {"seconds": seconds, "exit": code}


def case_label(case_set: str, case: Case) -> str:
    return f"{case_set} {shape_label(case)}"


def table_cells(row: Row) -> list[str]:
    """Return a folder's cells, in the order of COLUMNS."""
    ours = row["ours"]
    evaluations = row["evaluator"]
    passed = sum(case["status"] == "pass" for case in ours["cases"].values())
    from_evaluator = difference(row, times_of(ours), mean_times(evaluations))
    evaluators_own = Difference(score=None, close_shapes=0, timed_shapes=0)
    if len(evaluations) > 1:
        evaluators_own = difference(row, times_of(evaluations[1]), times_of(evaluations[0]))
    quickest = min(evaluations, key=lambda side: side["seconds"], default=None)
    return [
        row["folder"],
        row["mode"],
        ours.get("rules", ""),
        f"{passed}/{len(ours['cases'])}",
        same_verdicts_cell(ours, evaluations),
        from_evaluator.score_cell,
        evaluators_own.score_cell,
        from_evaluator.shapes_cell,
        evaluators_own.shapes_cell,
        seconds_cell(ours),
        seconds_cell(quickest) if quickest else "",
    ]


def same_verdicts_cell(ours: Side, evaluations: list[Side]) -> str:
    """Return how many cases got our verdict in every run of the evaluator, out of those that both sides judged."""
    judged = 0
    same = 0
    for label, case in ours["cases"].items():
        their_verdicts = {side["cases"][label]["status"] for side in evaluations if label in side["cases"]}
        if their_verdicts:
            judged += 1
        if their_verdicts == {case["status"]}:
            same += 1
    return f"{same}/{judged}"


def seconds_cell(side: Side) -> str:
    """Return a side's wall time, with `>` before it if the time limit ended the process."""
    prefix = ">" if side["exit"] is None else ""
    return f"{prefix}{side['seconds']:.0f}"


def times_of(side: Side) -> dict[str, float]:
    return {label: case["ns"] for label, case in side["cases"].items() if "ns" in case}


def mean_times(sides: list[Side]) -> dict[str, float]:
    """Return each case's mean time over the sides that timed it."""
    by_label: dict[str, list[float]] = {}
    for side in sides:
        for label, ns in times_of(side).items():
            by_label.setdefault(label, []).append(ns)
    return {label: statistics.fmean(times) for label, times in by_label.items()}


def difference(row: Row, new: dict[str, float], base: dict[str, float]) -> Difference:
    """Compare two sets of times on the folder's ranked cases."""
    timed_by_both = [label for label in row["ranked"] if label in new and label in base]
    scored = row["ranked"][-1:] if row["ranking"] == "last" else row["ranked"]
    score = None
    if set(scored) <= set(timed_by_both):
        score_of = SCORE_FUNCTIONS[row["ranking"]]
        new_score = score_of([new[label] for label in scored])
        base_score = score_of([base[label] for label in scored])
        score = new_score / base_score - 1
    close_shapes = sum(abs(new[label] / base[label] - 1) <= SHAPE_TOLERANCE for label in timed_by_both)
    return Difference(score, close_shapes, len(timed_by_both))


if __name__ == "__main__":
    main()
