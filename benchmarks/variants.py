"""The built-in variants' gfx950 code beside that of an earlier commit: counts, and estimates. Needs no GPU.

.venv/bin/python -m benchmarks.variants [--against REVISION] [--shape MxNxK] [VARIANT ...]

Both sides run in one `harness bench`, so under the same compilers, emulator and model. No time is measured.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import harness
from harness.model.records import Result, shape_label
from harness.paths import builtin_root


def instructions(result: Result) -> int:
    return sum(sum(launch.counts.instructions.values()) for launch in result.launches if launch.counts)


def spills(result: Result) -> int:
    return sum(launch.resources.spills for launch in result.launches if launch.resources)


def microseconds(result: Result) -> float:
    if result.status != "pass" or not result.estimate:
        sys.exit(f"{result.variant} has no estimate on {shape_label(result.case)}: {result.status}. {result.message}")
    return result.estimate.ns / 1e3


def print_table(name: str, before: list[Result], now: list[Result]) -> None:
    print(f"\n{name:<15}{'instructions':>26}{'launches':>10}{'spills':>10}{'estimated µs':>18}")
    for old, new in zip(before, now, strict=True):
        print(
            f"{shape_label(new.case):<15}{instructions(old):>13,} → {instructions(new):>10,}"
            f"{len(old.launches):>6} → {len(new.launches)}{spills(old):>6} → {spills(new)}"
            f"{microseconds(old):>10.2f} → {microseconds(new):>5.2f}"
        )
    old_sum, new_sum = (sum(map(instructions, side)) for side in (before, now))
    old_score, new_score = (geometric_mean(map(microseconds, side)) for side in (before, now))
    print(f"{'sum, geomean':<15}{old_sum:>13,} → {new_sum:>10,}{old_score:>30.2f} → {new_score:>5.2f}")
    if any(launch.kind == "library" for result in (*before, *now) for launch in result.launches):
        print("Some launches were not emulated, and their instructions are missing. See `harness setup aiter`.")
    else:
        print(f"{new_sum / old_sum:.2f} of the instructions")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=["triton_fused", "hip_mfma", "a16wfp4", "asm"])
    parser.add_argument("--against", default="d468cff", help="by default a commit whose tiles were never tuned")
    parser.add_argument("--shape", action="append", default=[], help="by default the leaderboard's six")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for variant in options.variants:
            path = f"variants/{variant}.py"
            earlier = subprocess.check_output(["git", "show", f"{options.against}:{path}"], cwd=builtin_root())
            (folder / f"{variant}_before.py").write_bytes(earlier)
            (folder / f"{variant}_now.py").write_bytes((builtin_root() / path).read_bytes())
        (settings := folder / "harness.yaml").write_text("estimates: always\n")
        files = sorted(folder.glob("*.py"))
        run = harness.bench(files, shapes=options.shape, mode="benchmark", device="cpu", config=settings, progress=True)
    print(f"{options.against} → now. Instructions are summed over waves. Estimates are for an MI355X, by a model.")
    for variant in options.variants:
        sides = ([row for row in run.results if row.variant == f"{variant}_{side}"] for side in ("before", "now"))
        print_table(variant, *sides)


if __name__ == "__main__":
    main()
