"""How quickly the commands that read runs answer: `python -m benchmarks.reading_runs`. Exits 1 if a target is missed.

Each synthetic run has six variants, six shapes and 100 samples a shape, as a full leaderboard run has. The baseline of
a history is to load the same files with the standard library's json, and that of the others an empty Python.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.costs import Cost, cost_of, typical_of

ROOT = Path(__file__).resolve().parent.parent
HARNESS = ["-m", "harness"]
LOAD_ALL = ["-c", "import glob, json\nfor name in glob.glob('results/*.json'): json.load(open(name))"]
EXPORTED_BENCHMARKS = 2 * 6 * 7  # two runs of six variants, each with six shapes and a score
# The runs are written in a process of their own, because a child's peak memory starts from its parent's.
WRITE_RUNS = """
import sys
from pathlib import Path
from tests.runs import make_run, store

for number in range(int(sys.argv[1]), int(sys.argv[2])):
    times = {}
    for index in range(6):
        is_slow = (number + 50 * index) // 400 % 2  # each variant changes by 5% every 400 runs
        times[f"v{index}"] = (10 + index) * (1.05 if is_slow else 1.0)
    store(Path.cwd(), make_run(times, number=number, samples=100, round_noise=0.01, yardsticks=True))
"""
# Each version is a source of 400 lines and 17 kB, of which two differ from the one before.
WRITE_VERSIONS = """
import hashlib
from pathlib import Path
from harness.model.records import Note
from harness.store.sources import keep_source
from tests.runs import make_run, store

lines = [f"value_{line} = compute(block_m, block_n, {line})\\n" for line in range(400)]
for number in range(1000):
    for changed in (number % 400, number * 7 % 400):
        lines[changed] = f"tile = choose_tiling(m, n, k, {number})\\n"
    run = make_run({"mine": 9.0}, number=number, samples=100, round_noise=0.02)
    run.label = f"v{number}"
    run.notes = [Note(text=f"another tile for line {number % 400}")]
    source = "".join(lines).encode()
    keep_source(Path("results"), source)
    for result in run.results:
        result.source_sha256 = hashlib.sha256(source).hexdigest()
    store(Path.cwd(), run, versions=())
"""


def run(folder: Path, *arguments: str) -> Cost:
    """Run Python with these arguments in a folder, and return its cost. A failure ends the benchmark."""
    return cost_of([sys.executable, *arguments], folder, {**os.environ, "PYTHONPATH": str(ROOT)})


def typical(folder: Path, arguments: list[str], repeats: int) -> Cost:
    """Run a command several times, and return its median times and its highest memory."""
    return typical_of([run(folder, *arguments) for _ in range(repeats)])


def holds(name: str, cost: Cost, baseline: Cost, seconds: float, megabytes: float = 500) -> bool:
    """Print a cost beside its baseline and its target, and return whether it meets the target."""
    met = cost.seconds <= seconds and cost.megabytes < megabytes
    print(
        f"{name:30} {cost.seconds:6.2f} s ({cost.processor_seconds:5.2f} s of CPU) {cost.megabytes:4.0f} MB   "
        f"baseline {baseline.seconds:5.2f} s   target {seconds:5.2f} s   {'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def versions_hold() -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(folder, "-c", WRITE_VERSIONS)
        cost = typical(folder, [*HARNESS, "versions"], repeats=3)
        return holds("versions, 1,000 of them", cost, typical(folder, LOAD_ALL, repeats=3), seconds=3)


def histories_hold(folder: Path) -> bool:
    """Time `history` on the folder's 1,000 runs, and again after adding 9,000 more."""
    small = typical(folder, [*HARNESS, "history"], repeats=3)
    small_holds = holds("history, 1,000 runs", small, typical(folder, LOAD_ALL, repeats=3), seconds=3)
    run(folder, "-c", WRITE_RUNS, "1000", "10000")
    large = typical(folder, [*HARNESS, "history"], repeats=3)
    baseline = typical(folder, LOAD_ALL, repeats=1)
    large_holds = holds("history, 10,000 runs", large, baseline, seconds=12 * small.seconds)
    return small_holds and large_holds


def exports_are_read(folder: Path, two_runs: list[str]) -> bool:
    """Export two runs, and return whether pytest-benchmark reads every benchmark in them."""
    for index, path in enumerate(two_runs):
        run(folder, *HARNESS, "export", path, "--format", "pytest-benchmark", "--out", f"{index}.json")
    run(folder, "-m", "pytest_benchmark", "compare", "0.json", "1.json", "--csv=read")
    _header, *rows = (folder / "read.csv").read_text().splitlines()
    print(f"pytest-benchmark compare read {len(rows)} of the {EXPORTED_BENCHMARKS} exported benchmarks")
    return len(rows) == EXPORTED_BENCHMARKS


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(folder, "-c", WRITE_RUNS, "0", "1000")
        newest_two = [str(path) for path in sorted(folder.glob("results/*.json"))[-2:]]
        empty_python = typical(folder, ["-c", ""], repeats=5)
        met = []
        cost = typical(folder, [*HARNESS, "--help"], repeats=5)
        met.append(holds("--help", cost, empty_python, seconds=0.3))
        cost = typical(folder, [*HARNESS, "compare", *newest_two], repeats=5)
        met.append(holds("compare, among 1,000 runs", cost, empty_python, seconds=1))
        met.append(versions_hold())
        met.append(histories_hold(folder))
        met.append(exports_are_read(folder, newest_two))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
