"""How long one emulated call takes, beside an earlier commit's harness, both on that commit's file. Needs no GPU.

.venv/bin/python -m benchmarks.emulation [--against REVISION] [--shape MxNxK] [VARIANT ...]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.paths import builtin_root

REPEATS = 3


def seconds(checkout: Path, variant: str, shape: str, out: Path) -> float:
    """The wall time of the timed call, which follows an untimed one and so leaves compiling out."""
    command = [sys.executable, "-m", "harness", "bench", variant, "--shape", shape, "--device", "cpu", "--out", out]
    environment = {**os.environ, "PYTHONPATH": str(checkout)}  # for its workers too
    subprocess.run(list(map(str, command)), cwd=checkout, env=environment, capture_output=True, check=True)
    results = json.loads(out.read_text())["results"]
    out.unlink()
    (result,) = (each for each in results if each.get("stats"))
    return float(result["stats"]["mean"]) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=["triton_fused", "hip_mfma"])
    parser.add_argument("--against", default="d468cff", help="by default the last commit that interpreted Triton's IR")
    parser.add_argument("--shape", default="256x3072x1536")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        earlier = Path(folder)
        archive = subprocess.run(
            ["git", "archive", options.against], cwd=builtin_root(), capture_output=True, check=True
        )
        subprocess.run(["tar", "-x"], cwd=earlier, input=archive.stdout, check=True)
        for variant in options.variants:
            sides = (earlier, builtin_root())
            file = str(earlier / "variants" / f"{variant}.py")
            turns = [
                [seconds(side, file, options.shape, earlier / "run.json") for side in sides] for _ in range(REPEATS)
            ]
            before, now = map(statistics.median, zip(*turns, strict=True))
            print(f"{variant}: {before:.2f} s at {options.against}, {now:.2f} s now: {before / now:.1f} times as fast")


if __name__ == "__main__":
    main()
