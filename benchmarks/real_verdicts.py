"""How often does `harness bench` give the verdict that a submission got on an MI355X?

    python benchmarks/real_verdicts.py TABLE.tsv SOURCES RUNS [--only fail]

TABLE has a row for each submission, with the columns repository, commit, path and verdict (pass or fail). A row
with text under `failure` counts as failed, as some passed the tests and failed the ranked run. Its source is
SOURCES/repository/commit/path, or SOURCES/file if the table has the column `file`. Each run is kept in RUNS, and a row
that has one is not run again: delete it to repeat it. Use one RUNS folder with aiter set up, and another without.

This runs other people's code. Rows run one at a time and share the harness's cache, unless --cold is given.
--session checks them all in one harness.Session, which saves loading torch for each: it gives verdicts, and no times.
"""

import argparse
import csv
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from harness import Session
from harness.model.records import FAILURES
from harness.paths import cache_root

Row = dict[str, str]
OURS = ("pass", "fail", "unverified", "unsupported")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("table", "sources", "runs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", help="only the rows that have this text in a column")
    parser.add_argument("--sample", type=int, help="only this many rows, drawn with a fixed seed")
    parser.add_argument("--part", default="1/1", help="1/2 and 2/2 divide the rows between two processes")
    parser.add_argument("--cold", action="store_true", help="empty the cache of Triton kernels before each row")
    parser.add_argument("--session", action="store_true", help="use one harness.Session in place of the command")
    parser.add_argument("--report", action="store_true", help="run nothing, and report on the runs that there are")
    options = parser.parse_args()

    with options.table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(enumerate(csv.DictReader(file, delimiter="\t"), 1))
    rows = [(number, row) for number, row in rows if not options.only or options.only in "\t".join(row.values())]
    random.Random(0).shuffle(rows)  # so that a part of the table is a fair sample
    options.runs.mkdir(parents=True, exist_ok=True)
    outcomes, session = [], Session(device="cpu") if options.session and not options.report else None
    part, parts = map(int, options.part.split("/"))
    for number, row in rows[part - 1 : options.sample : parts]:
        kept = options.runs / f"{number:03}.json"
        if not kept.exists() and not options.report:
            if options.cold:
                shutil.rmtree(cache_root() / "triton", ignore_errors=True)
            source = options.sources / (row.get("file") or f"{row['repository']}/{row['commit']}/{row['path']}")
            kept.write_text(json.dumps(outcome := check(source, session)))
            print(f"{number:3} real {real_verdict(row)}, ours {verdict(outcome)[0]}", file=sys.stderr, flush=True)
        if kept.exists():
            outcomes.append((number, row, json.loads(kept.read_text())))
    if session:
        session.close()
    return report(sorted(outcomes, key=lambda each: each[0]), len(rows))


def check(source: Path, session: Session | None) -> dict[str, Any]:
    """In an empty folder, as on the server."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(source, Path(folder) / "submission.py")
        if session:
            session.bench(f"{folder}/submission.py", out=(out := Path(folder) / "run.json"))
            return {"run": json.loads(out.read_text())}
        command = [sys.executable, "-m", "harness", "bench", "submission.py", "--device", "cpu", "--json"]
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(f"{source}: harness bench gave no run, and exit code {done.returncode}:\n{done.stderr}")
    return {"seconds": time.monotonic() - began, "load": os.getloadavg()[0], "run": json.loads(done.stdout)}


def real_verdict(row: Row) -> str:
    return "fail" if row.get("failure") else row["verdict"]


def verdict(outcome: dict[str, Any]) -> tuple[str, str]:
    """The worst status of any case, with its reason. Only "pass" exits 0."""
    others = [result for result in outcome["run"]["results"] if result["status"] != "pass"]
    if failed := [result for result in others if result["status"] in FAILURES]:
        return "fail", failed[0]["message"]
    return (others[0]["status"], others[0]["message"]) if others else ("pass", "")


def report(outcomes: list[tuple[int, Row, dict[str, Any]]], wanted: int) -> int:
    if not outcomes:
        sys.exit("No row has been run.")
    counts = Counter((real_verdict(row), verdict(outcome)[0]) for _, row, outcome in outcomes)
    for number, row, outcome in outcomes:
        ours, reason = verdict(outcome)
        if ours != real_verdict(row):
            print(f"row {number}, {row['path']}: really {real_verdict(row)}, here {ours}. {reason[:300]!r}")
    aiters = {str(outcome["run"]["environment"]["aiter"] or "stand-in") for _, _, outcome in outcomes}
    print(f"\n{len(outcomes)} of {wanted} rows, with aiter {', '.join(sorted(aiters))}\n")
    print(f"| on an MI355X | {' | '.join(f'here {ours}' for ours in OURS)} |\n|---|---|---|---|---|")
    for real in ("pass", "fail"):
        print(f"| {real} | {' | '.join(str(counts[real, ours]) for ours in OURS)} |")
    agreed = counts["pass", "pass"] + counts["fail", "fail"]
    print(f"\nagree: {agreed} ({agreed / len(outcomes):.1%}); real failures that pass: {counts['fail', 'pass']}")
    if timed := [outcome for _, _, outcome in outcomes if "seconds" in outcome]:
        seconds, load = (statistics.median(each[key] for each in timed) for key in ("seconds", "load"))
        print(f"median of {len(timed)} commands: {seconds:.1f} s, at a load of {load:.1f} on {os.cpu_count()} cores")
    return int(counts["fail", "pass"] > 0)


if __name__ == "__main__":
    sys.exit(main())
