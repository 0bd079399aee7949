"""How `harness test` scales with the number of submissions, and with --jobs. Needs two idle cores, and no GPU.

.venv/bin/python -m benchmarks.many_submissions [--shape MxNxK] [--repeats N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from harness.store.files import read_run
from tests.cluster.submissions import write_submissions

SIZES = [(20, 1), (200, 1), (20, 2), (200, 2)]  # submissions, jobs
POLL_SECONDS = 0.05


class Cost(NamedTuple):
    seconds: float  # from the shell
    peak_mib: float  # the supervisor's memory


def measure(count: int, jobs: int, shape: str) -> Cost:
    """Run `harness test` on this many submissions, and return its cost. A wrong verdict ends the benchmark."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        expected = write_submissions(folder / "submissions", count)
        command = [sys.executable, "-m", "harness", "test", "submissions", "--device", "cpu", "--jobs", str(jobs)]
        command += ["--out", "run.json", "--shape", shape]
        variables = {**os.environ, "OMP_NUM_THREADS": "1", "HARNESS_CACHE": str(folder / "cache")}
        began = time.monotonic()
        process = psutil.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak_bytes = 0
        while process.poll() is None:
            with suppress(psutil.Error):  # it may have just ended
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(POLL_SECONDS)
        seconds = time.monotonic() - began
        run = read_run(folder / "run.json")
    verdicts = {(result.variant, result.status) for result in run.results}
    if not run.complete or verdicts != set(expected.items()):
        sys.exit(f"wrong verdicts among {count} submissions with --jobs {jobs}")
    return Cost(seconds, peak_bytes / 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="16x256x512", help="small, so that the harness's own cost shows")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}, one thread a job")
    costs: dict[tuple[int, int], list[Cost]] = {size: [] for size in SIZES}
    for _ in range(arguments.repeats):
        for count, jobs in SIZES:
            costs[count, jobs].append(measure(count, jobs, arguments.shape))

    seconds = {size: statistics.median(cost.seconds for cost in costs[size]) for size in SIZES}
    for count, jobs in SIZES:
        memory = max(cost.peak_mib for cost in costs[count, jobs])
        print(f"{count:4} submissions, --jobs {jobs}: {seconds[count, jobs]:6.1f} s, supervisor {memory:.1f} MiB")
    print("Every verdict was right.")
    for jobs in (1, 2):
        print(f"200 over 20 with --jobs {jobs}: {seconds[200, jobs] / seconds[20, jobs]:.1f} times (at most 11)")
    print(f"--jobs 2 over 1: {seconds[200, 1] / seconds[200, 2]:.2f} times as fast (at least 1.6)")


if __name__ == "__main__":
    main()
