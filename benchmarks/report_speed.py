"""Measure a report's time and size: `python -m benchmarks.report_speed`. It exits 1 if a target is missed.

The runs are synthetic, with six shapes. A size is that of the whole folder: the page and its PNG files. The baseline
loads the same runs with the standard library's json, and saves one empty matplotlib chart.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.reading_runs import HARNESS, LOAD_ALL, WRITE_RUNS, holds, run, typical

BASELINE = ["-c", f"{LOAD_ALL[1]}\nfrom matplotlib.figure import Figure\nFigure().subplots().figure.savefig('one.png')"]
WRITE_FORTY = """
import sys
from pathlib import Path
from tests.report.situations import forty
from tests.runs import store

store(Path.cwd(), *forty(samples=int(sys.argv[1])))
"""
WRITE_ESTIMATES = """
from pathlib import Path
from tests.report.situations import forty_estimates
from tests.runs import store

store(Path.cwd(), *forty_estimates())
"""
REPEATS = 3


class Situation(NamedTuple):
    writer: list[str]  # the script that writes the runs, and its arguments
    target_seconds: float
    target_megabytes: float


SITUATIONS = {
    "one run, 6 variants": Situation([WRITE_RUNS, "0", "1"], 5, 2),
    "40 variants": Situation([WRITE_FORTY, "100"], 5, 2),
    "40 variants, 1,000 samples": Situation([WRITE_FORTY, "1000"], 5, 2),
    "40 variants, estimated": Situation([WRITE_ESTIMATES], 5, 2),
    "1,000 runs, 6 variants": Situation([WRITE_RUNS, "0", "1000"], 20, 10),
}


def measure(name: str, situation: Situation, folder: Path) -> bool:
    """Print the time and the size of one situation's report, and return whether both meet their targets."""
    run(folder, "-c", *situation.writer)
    report_time = typical(folder, [*HARNESS, "report"], REPEATS)
    baseline_time = typical(folder, BASELINE, REPEATS)
    fast_enough = holds(name, report_time, baseline_time, situation.target_seconds)

    megabytes = {path.name: path.stat().st_size / 1e6 for path in (folder / "reports").iterdir()}
    total = sum(megabytes.values())
    small_enough = total <= situation.target_megabytes
    print(
        f"{'':30} {total:6.2f} MB on disk, {megabytes['index.html']:.2f} MB of it the page   "
        f"target {situation.target_megabytes} MB   {'met' if small_enough else 'MISSED'}"
    )
    return fast_enough and small_enough


def main() -> int:
    met = []
    for name, situation in SITUATIONS.items():
        with tempfile.TemporaryDirectory() as scratch:
            met.append(measure(name, situation, Path(scratch)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
