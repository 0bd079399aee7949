"""Time each command and the Python API without a GPU, on small and on large inputs, with CPU time and peak memory.

.venv/bin/python -m benchmarks.commands [--beside PYTHON] [--only PATTERN] [--repeats N]

PYTHON belongs to another installation, such as the .venv of an older checkout. The two then take turns. Each command
first runs once untimed, so that no time includes compiling. `reading_runs` and `report_speed` time large histories.
"""

import argparse
import os
import re
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.costs import Cost, cost_of, typical_of

SMALL = "7x1280x1024"
LARGE = "96x5120x13824"
COPIES = [f"copy{number}.py" for number in range(20)]
SCRIPT = """
import sys, reference, triton_fused
m, n, k = map(int, sys.argv[1].split("x"))
triton_fused.custom_kernel(reference.generate_input(m, n, k, 1))
"""
API = "import harness; assert harness.bench(['triton_fused'], shapes=['{}']).results[0].status == 'pass'"
SESSION = """
import harness
with harness.Session() as session:
    for _ in range(5):
        assert session.test(['triton_fused'], shapes=['{}']).results[0].status == 'pass'
"""


@dataclass(frozen=True)
class Row:
    name: str
    arguments: list[str]  # of Python
    exit_codes: tuple[int, ...] = (0,)


def command(line: str, name: str = "", exit_codes: tuple[int, ...] = (0,)) -> Row:
    return Row(name or line, ["-m", "harness", *shlex.split(line)], exit_codes)


def on_one_shape(shape: str) -> list[Row]:
    return [
        command(f"test triton_fused --shape {shape}"),
        command(f"bench triton_fused --shape {shape}"),
        command(f"inspect triton_fused --shape {shape}"),
        command(f"profile triton_fused --shape {shape}"),
        command(f"gate {COPIES[0]} {COPIES[1]} --shape {shape}"),
        command(f"run variants/script.py {shape}"),
        Row(f"harness.bench() on {shape}", ["-c", API.format(shape)]),
        Row(f"Session.test() five times on {shape}", ["-c", SESSION.format(shape)]),
    ]


def on_shapes(count: int) -> Row:
    shapes = " ".join(f"--shape {m}x2560x2048" for m in range(1, count + 1))
    return command(f"bench asm {shapes}", f"growth: {count} shapes")


def on_variants(count: int) -> Row:
    return command(f"bench {' '.join(COPIES[:count])} --shape 16x2560x2048", f"growth: {count} variants")


ROWS = [
    command("--help"),
    Row("import harness", ["-c", "import harness"]),
    command("doctor"),
    command("bench --report", "bench --report, as `make bench` runs it"),
    command("list"),
    command("show latest"),
    command("compare latest latest", exit_codes=(0, 3)),
    command("history"),
    command("versions"),
    command("export latest --format csv"),
    command("report"),
    *on_one_shape(SMALL),
    *on_one_shape(LARGE),
    command("bench asm --shape 16x28672x8192"),
    command("bench asm --shape 2048x7168x4608"),
    command("bench triton_fused --shape 2048x7168x4608"),
    command("bench asm --shape 16x5120x4096", "growth: n = 5,120"),
    command("bench asm --shape 16x51200x4096", "growth: n = 51,200"),
    command("bench asm --shape 200x4096x4096", "growth: m = 200"),
    command("bench asm --shape 2000x4096x4096", "growth: m = 2,000"),
    on_shapes(3),
    on_shapes(30),
    on_variants(2),
    on_variants(20),
]


class Installation:
    """A Python that has the harness, with a workspace of its own."""

    def __init__(self, python: str, folder: Path, environment: dict[str, str]) -> None:
        self._python = python
        self._folder = folder
        self._environment = environment | {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
        folder.mkdir()
        self.run(command("init"))
        (folder / "variants/script.py").write_text(SCRIPT)
        for name in COPIES:
            shutil.copy(folder / "variants/triton_fused.py", folder / name)
        self.run(command(f"bench triton_fused --shape {SMALL}"))  # The commands that read runs need one.

    def run(self, row: Row) -> Cost:
        return cost_of([self._python, *row.arguments], self._folder, self._environment, row.exit_codes)


def cells(cost: Cost) -> str:
    return f"{cost.seconds:8.2f}{cost.processor_seconds:8.2f}{cost.megabytes / 1e3:6.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--beside", metavar="PYTHON", type=Path)
    parser.add_argument("--only", metavar="PATTERN", default="", help="Run only the rows whose names match this.")
    parser.add_argument("--repeats", metavar="N", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        installations = [Installation(sys.executable, scratch / "own", dict(os.environ))]
        if options.beside:
            # The other installation must not find the aiter that this one has fetched.
            environment = {key: value for key, value in os.environ.items() if not key.startswith("HARNESS_")}
            environment["HARNESS_CACHE"] = str(scratch / "cache")
            installations.append(Installation(str(options.beside.absolute()), scratch / "other", environment))
        heading = f"{'wall s':>8}{'CPU s':>8}{'GB':>6}"
        print(f"{'':48}{heading}", *([f"  beside:{heading}  CPU ratio"] if options.beside else []), sep="")
        for row in ROWS:
            if not re.search(options.only, row.name):
                continue
            turns = [[installation.run(row) for installation in installations] for _ in range(1 + options.repeats)]
            own, *others = [typical_of(costs) for costs in zip(*turns[1:], strict=True)]
            beside = [
                f"{'':9}{cells(other)}{own.processor_seconds / other.processor_seconds:11.2f}" for other in others
            ]
            print(f"{row.name:48}{cells(own)}", *beside, sep="", flush=True)


if __name__ == "__main__":
    main()
