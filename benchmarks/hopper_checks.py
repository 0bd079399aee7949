"""Every tile of the hopper variant, whole and split along K, under compute-sanitizer.

    python benchmarks/hopper_checks.py

It needs an H100 or H200, and the CUDA toolkit.
The kernels are called from a small program, not from torch, whose allocator would hide an access just past a tensor.
"""

import runpy
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from harness.paths import builtin_root

Shape = tuple[int, int, int]

SANITIZER_EXIT_CODE = 9  # when it has found errors
TIMEOUT_SECONDS = 60
SMALLEST = (1, 16, 64)
RAGGED = (67, 208, 320)
MANY_TILES = (9, 47344, 320)  # for Streamed: a whole wave, and then uneven shares of the tiles that are left
K_PER_STAGE = 256
LONGEST_RING = 16  # in steps
SMALLEST_K = 64
SPLIT = 3
# The program's arguments are the split, the number of elements by which A is too short, and for each shape m, n, k and
# the bytes of scratch memory.
MAIN = r"""
#include <stdio.h>
#include <stdlib.h>

template <class T> T* filled(size_t count, int byte) {
  T* buffer = nullptr;
  cudaMalloc(&buffer, count * sizeof(T));
  cudaMemset(buffer, byte, count * sizeof(T));
  return buffer;
}

int main(int count, char** words) {
  const int split = atoi(words[1]), missing = atoi(words[2]);
  for (char** shape = words + 3; shape < words + count; shape += 4) {
    const int m = atoi(shape[0]), n = atoi(shape[1]), k = atoi(shape[2]);
    const uint16_t* a = filled<uint16_t>(m * k - missing, 0x3F);
    const uint8_t* weights = filled<uint8_t>(n * k / 2, 0x29);
    const uint8_t* scales = filled<uint8_t>((n + 31) / 32 * ((k + 255) / 256) * 256, 127);
    uint16_t* c = filled<uint16_t>(m * n, 0);
    uint8_t* scratch = filled<uint8_t>(atoi(shape[3]), 0);
    if (const char* error = multiply(a, weights, scales, c, scratch, m, n, k, split, nullptr)) {
      puts(error);
      return 1;
    }
  }
  return cudaDeviceSynchronize() != cudaSuccess;
}
"""


class Check(NamedTuple):
    """One run of the program under one of the sanitizer's tools."""

    tool: str
    tiling: Any
    shapes: list[Shape]
    missing: int = 0  # elements by which A is too short: a control, which the tool has to catch


def split_of(tiling: Any) -> int:
    return getattr(tiling, "split", 1)


def second_lap_shape(tiling: Any) -> Shape:
    """Return a shape with a ragged K that takes every block's ring, or the loop of `Direct`, round again."""
    stages = (LONGEST_RING // 2 + 1) * split_of(tiling)
    return 9, 16, K_PER_STAGE * stages - SMALLEST_K


def build_program(hopper: dict[str, Any], source: str, program: Path) -> None:
    unit = program.with_suffix(".cu")
    unit.write_text(source + MAIN)
    subprocess.run(["nvcc", hopper["ARCHITECTURE"], "-lineinfo", unit, "-o", program], check=True)


def run_check(hopper: dict[str, Any], check: Check, program: Path) -> bool:
    """Run a check, print its outcome, and return whether it passed."""
    command = ["timeout", str(TIMEOUT_SECONDS)]  # which also ends the program, should it hang
    command += ["compute-sanitizer", "--tool", check.tool, "--error-exitcode", str(SANITIZER_EXIT_CODE)]
    command += [str(program), str(split_of(check.tiling)), str(check.missing)]
    for m, n, k in check.shapes:
        command += map(str, (m, n, k, hopper["scratch_bytes"](check.tiling, m, k)))
    done = subprocess.run(command, capture_output=True, text=True, check=False)

    shapes = " ".join(f"{m}x{n}x{k}" for m, n, k in check.shapes)
    label = f"{check.tool}, {check.tiling}, {shapes}"
    if check.missing:
        label += ", with A too short"
        passed = "Invalid __global__ read" in done.stdout
    else:
        passed = done.returncode == 0

    output = (done.stdout + done.stderr).strip()
    if passed:
        summary = output.splitlines()[-1].strip("= ")
        print(f"pass  {label}: {summary}", flush=True)
    else:
        print(f"FAIL  {label}: exit {done.returncode}\n{output}", flush=True)
    return passed


def main() -> int:
    absent = [tool for tool in ("nvcc", "compute-sanitizer") if not shutil.which(tool)]
    if absent:
        sys.exit(f"{' and '.join(absent)} not found: put the CUDA toolkit's bin folder on PATH")
    hopper = runpy.run_path(str(builtin_root() / "variants" / "hopper.py"))
    tilings = [hopper["FEW_ROWS"], *(tiling for tiling in hopper["TILINGS"] if tiling.split in (1, SPLIT))]
    checks = [
        Check(tool, tiling, [SMALLEST, RAGGED, second_lap_shape(tiling)])
        for tool in ("racecheck", "memcheck")
        for tiling in tilings
    ]
    sharing = [hopper["Streamed"](octets=2, wide=wide, split=SPLIT) for wide in (2, 4)]
    checks += [Check(tool, tiling, [MANY_TILES]) for tool in ("racecheck", "memcheck") for tiling in sharing]
    checks.append(Check("memcheck", hopper["FEW_ROWS"], shapes=[SMALLEST], missing=8))
    sources = {hopper["source"](tiling) for tiling in tilings}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        programs = {source: Path(folder) / f"checks{number}" for number, source in enumerate(sources)}
        list(pool.map(lambda source: build_program(hopper, source, programs[source]), sources))
        passed = list(
            pool.map(lambda check: run_check(hopper, check, programs[hopper["source"](check.tiling)]), checks)
        )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
