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
from typing import Any, NamedTuple

from harness import Session
from harness.model.records import FAILURES
from harness.paths import cache_root

Row = dict[str, str]
Outcome = dict[str, Any]  # the `run` as JSON, and for a command also its `seconds` and the machine's `load`
OUR_VERDICTS = ("pass", "fail", "unverified", "unsupported")
MAX_REASON_LENGTH = 300


class Checked(NamedTuple):
    """A row of the table, with its verdict on an MI355X and its verdict here."""

    number: int
    row: Row
    real_verdict: str
    our_verdict: str
    reason: str
    outcome: Outcome


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("table", "sources", "runs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", help="only the rows that have this text in a column")
    parser.add_argument("--sample", type=int, help="only this many rows, drawn with a fixed seed")
    parser.add_argument("--part", default="1/1", help="1/2 and 2/2 divide the rows between two processes")
    parser.add_argument("--cold", action="store_true", help="empty the cache of Triton kernels before each row")
    parser.add_argument("--session", action="store_true", help="use one harness.Session in place of the command")
    parser.add_argument("--report", action="store_true", help="run nothing, and report on the runs that there are")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    rows = read_table(options.table, options.only)
    random.Random(0).shuffle(rows)  # so that a part of the table is a fair sample
    options.runs.mkdir(parents=True, exist_ok=True)
    session = None
    if options.session and not options.report:
        session = Session(device="cpu")

    part, parts = map(int, options.part.split("/"))
    sample = rows[: options.sample]
    checked = []
    for number, row in sample[part - 1 :: parts]:
        stored = options.runs / f"{number:03}.json"
        if not stored.exists() and not options.report:
            if options.cold:
                shutil.rmtree(cache_root() / "triton", ignore_errors=True)
            source = options.sources / (row.get("file") or f"{row['repository']}/{row['commit']}/{row['path']}")
            outcome = bench(source, session)
            stored.write_text(json.dumps(outcome))
            ours, _ = our_verdict(outcome)
            print(f"{number:3} real {real_verdict(row)}, ours {ours}", file=sys.stderr, flush=True)
        if stored.exists():
            checked.append(read_checked(number, row, stored))
    if session:
        session.close()
    checked.sort(key=lambda item: item.number)
    return report(checked, wanted=len(rows))


def read_table(table: Path, only: str | None) -> list[tuple[int, Row]]:
    """Return the table's rows with their numbers. With `only`, a row must have that text in a column."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(enumerate(csv.DictReader(file, delimiter="\t"), 1))
    if not only:
        return rows
    return [(number, row) for number, row in rows if only in "\t".join(row.values())]


def bench(source: Path, session: Session | None) -> Outcome:
    """Run a submission in an empty folder, as the server does, in the session or else by the command."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(source, Path(folder) / "submission.py")
        if session:
            out = Path(folder) / "run.json"
            session.bench(f"{folder}/submission.py", out=out)
            return {"run": json.loads(out.read_text())}
        command = [sys.executable, "-m", "harness", "bench", "submission.py", "--device", "cpu", "--json"]
        began = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(f"{source}: harness bench gave no run, and exit code {done.returncode}:\n{done.stderr}")
    return {"seconds": time.monotonic() - began, "load": os.getloadavg()[0], "run": json.loads(done.stdout)}


def read_checked(number: int, row: Row, stored: Path) -> Checked:
    outcome = json.loads(stored.read_text())
    ours, reason = our_verdict(outcome)
    return Checked(
        number=number, row=row, real_verdict=real_verdict(row), our_verdict=ours, reason=reason, outcome=outcome
    )


def real_verdict(row: Row) -> str:
    return "fail" if row.get("failure") else row["verdict"]


def our_verdict(outcome: Outcome) -> tuple[str, str]:
    """Return the worst status of any case, and its reason. The command exits 0 only for "pass"."""
    not_passed = [result for result in outcome["run"]["results"] if result["status"] != "pass"]
    failed = [result for result in not_passed if result["status"] in FAILURES]
    if failed:
        return "fail", failed[0]["message"]
    if not_passed:
        return not_passed[0]["status"], not_passed[0]["message"]
    return "pass", ""


def report(checked: list[Checked], wanted: int) -> int:
    """Print the rows that disagree and the totals. Return the exit code, which is 1 if a real failure passes here."""
    if not checked:
        sys.exit("No row has been run.")
    for item in checked:
        if item.our_verdict != item.real_verdict:
            verdicts = f"really {item.real_verdict}, here {item.our_verdict}"
            print(f"row {item.number}, {item.row['path']}: {verdicts}. {item.reason[:MAX_REASON_LENGTH]!r}")
    aiters = {str(item.outcome["run"]["environment"]["aiter"] or "stand-in") for item in checked}
    print(f"\n{len(checked)} of {wanted} rows, with aiter {', '.join(sorted(aiters))}\n")

    counts = Counter((item.real_verdict, item.our_verdict) for item in checked)
    titles = " | ".join(f"here {ours}" for ours in OUR_VERDICTS)
    print(f"| on an MI355X | {titles} |\n|---|---|---|---|---|")
    for real in ("pass", "fail"):
        cells = " | ".join(str(counts[real, ours]) for ours in OUR_VERDICTS)
        print(f"| {real} | {cells} |")
    agreed = counts["pass", "pass"] + counts["fail", "fail"]
    false_passes = counts["fail", "pass"]
    print(f"\nagree: {agreed} ({agreed / len(checked):.1%}); real failures that pass: {false_passes}")

    timed = [item.outcome for item in checked if "seconds" in item.outcome]
    if timed:
        seconds = statistics.median(outcome["seconds"] for outcome in timed)
        load = statistics.median(outcome["load"] for outcome in timed)
        print(f"median of {len(timed)} commands: {seconds:.1f} s, at a load of {load:.1f} on {os.cpu_count()} cores")
    return 1 if false_passes else 0


if __name__ == "__main__":
    sys.exit(main())
