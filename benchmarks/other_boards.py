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
from typing import Any

from harness.model.records import Case, shape_label
from harness.problem.folder.cases import case_line
from harness.problem.folder.task import Task
from harness.store.files import read_run
from harness.worker.official.transcript import read_transcript

Row = dict[str, Any]
SCORES = {"geom": statistics.geometric_mean, "mean": statistics.fmean, "last": lambda times: times[-1]}
SCORE_TOLERANCE, SHAPE_TOLERANCE = 0.03, 0.05
REFERENCE = b"from reference import ref_kernel as custom_kernel\n"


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
        row = measure(options.problems.resolve(), name, options.mode, options.runs, options.limit)
        with options.out.open("a") as out:
            print(json.dumps(row), file=out)
    print(
        "| folder | mode | rules | passed | same verdict | score | its own | shapes within 5% | its own | s | its s |"
    )
    print("|---" * 11 + "|")
    for line in options.out.read_text().splitlines():
        print(f"| {' | '.join(cells(json.loads(line)))} |")


def measure(problems: Path, name: str, mode: str, runs: int, limit: float) -> Row:
    folder, _, instead = name.partition(":")
    task = Task(problems / folder)
    source = {"": (task.folder / "submission.py").read_bytes(), "reference": REFERENCE}[instead]
    ranked = [label("benchmark", case) for case in task.benchmarks]
    row: Row = {"folder": name, "mode": mode, "ranking": task.document.ranking_by, "ranked": ranked}
    row.update(ours=run_harness(task, source, mode, limit), evaluator=[])
    tests = evaluate(task, source, "test", limit) if mode == "leaderboard" and runs else {"seconds": 0, "cases": {}}
    for _ in range(runs):
        side = evaluate(task, source, mode, limit)
        side.update(seconds=round(side["seconds"] + tests["seconds"], 1), cases=tests["cases"] | side["cases"])
        row["evaluator"].append(side)
        score, close, shapes = differences(row, times(row["ours"]), times(side))
        if abs(score or 0) <= SCORE_TOLERANCE and close == shapes:
            break
    return row


def run_harness(task: Task, source: bytes, mode: str, limit: float) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        out, submission = Path(folder, "run.json"), Path(folder, "submission.py")
        submission.write_bytes(source)
        command = ["test"] if mode == "test" else ["bench", "--mode", mode, "--rounds", "1"]
        arguments = ["-m", "harness", *command, str(submission), "--problem", str(task.folder), "--out", str(out)]
        side = timed(arguments, folder, limit)
        if not out.exists():
            return {**side, "cases": {}}
        run = read_run(out)
    cases = {
        label(row.set, row.case): {
            "status": row.status,
            **({"ns": round(row.stats.mean), "runs": row.stats.runs, "host_ns": row.host_time} if row.stats else {}),
        }
        for row in run.results
    }
    return {**side, "device": run.environment.device, "rules": run.protocol.rules, "cases": cases}


def evaluate(task: Task, source: bytes, mode: str, limit: float) -> Row:
    case_set, cases = ("test", task.tests) if mode == "test" else ("benchmark", task.benchmarks)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        task.stage(Path(folder), source)
        Path(folder, "cases.txt").write_text("".join(f"{case_line(case)}\n" for case in cases))
        side = timed([task.document.config.main, mode, "cases.txt"], folder, limit, log.fileno())
        log.seek(0)
        entries = [entry for entry in read_transcript(log.read()) if entry.concluded]
    by_line = {case_line(case): label(case_set, case) for case in cases}
    found = {
        by_line.get(entry.spec or "", label(case_set, cases[-1])): {  # one that ranks the last alone may not name it
            "status": "fail" if entry.failed else "pass",
            **({"ns": round(entry.stats.mean), "runs": entry.stats.runs} if entry.stats else {}),
        }
        for entry in entries
    }
    return {**side, "cases": found}


def timed(arguments: list[str], folder: str, limit: float, log: int | None = None) -> Row:
    """The exit code is None where the limit ended it."""
    began, code = time.perf_counter(), None
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env={**os.environ, "POPCORN_FD": str(log)},
        stdout=sys.stderr,
        pass_fds=[log] if log else [],
        start_new_session=True,
    )
    with suppress(subprocess.TimeoutExpired):
        code = process.wait(limit)
    seconds = round(time.perf_counter() - began, 1)
    for number in (signal.SIGTERM, signal.SIGKILL):  # the harness stores what it has on the first
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(3)
    return {"seconds": seconds, "exit": code}


def label(case_set: str, case: Case) -> str:
    return f"{case_set} {shape_label(case)}"


def cells(row: Row) -> list[str]:
    ours, theirs = row["ours"], row["evaluator"]
    verdicts = {name: case["status"] for name, case in ours["cases"].items()}
    judged = [name for name in verdicts if any(name in each["cases"] for each in theirs)]
    same = sum(
        all(each["cases"][name]["status"] == verdicts[name] for each in theirs if name in each["cases"])
        for name in judged
    )
    our_times, *their_times = (times(side) for side in (ours, *theirs))
    shapes = {name for each in their_times for name in each}
    mean = {name: statistics.fmean(each[name] for each in their_times if name in each) for name in shapes}
    score, within = shown(*differences(row, our_times, mean))
    own_score, own_within = shown(*differences(row, their_times[1], their_times[0])) if len(theirs) > 1 else ("", "")
    passed = f"{sum(status == 'pass' for status in verdicts.values())}/{len(verdicts)}"
    quicker = min(theirs, key=lambda each: each["seconds"], default=None)
    walls = [f"{'>' * (side['exit'] is None)}{side['seconds']:.0f}" if side else "" for side in (ours, quicker)]
    facts = [row["folder"], row["mode"], ours.get("rules", ""), passed, f"{same}/{len(judged)}"]
    return [*facts, score, own_score, within, own_within, *walls]


def times(side: Row) -> dict[str, float]:
    return {name: case["ns"] for name, case in side["cases"].items() if "ns" in case}


def differences(row: Row, new: dict[str, float], base: dict[str, float]) -> tuple[float | None, int, int]:
    """In the score, where both have one; how many shapes agree; and how many both timed."""
    both = [name for name in row["ranked"] if name in new and name in base]
    scored = row["ranked"][-1:] if row["ranking"] == "last" else row["ranked"]
    score = None
    if set(scored) <= set(both):
        first, second = (SCORES[row["ranking"]]([side[name] for name in scored]) for side in (new, base))
        score = first / second - 1
    close = sum(abs(new[name] / base[name] - 1) <= SHAPE_TOLERANCE for name in both)
    return score, close, len(both)


def shown(score: float | None, close: int, shapes: int) -> tuple[str, str]:
    return "" if score is None else f"{score:+.1%}", f"{close}/{shapes}" if shapes else ""


if __name__ == "__main__":
    main()
