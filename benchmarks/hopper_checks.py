"""Every tiling of the hopper variant under compute-sanitizer. Needs an H100 or H200, and the CUDA toolkit.

.venv/bin/python benchmarks/hopper_checks.py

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

FOUND_ERRORS, SECONDS = 9, 60
SMALLEST, RAGGED = (1, 16, 64), (67, 208, 320)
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
  const int tiling = atoi(words[1]), missing = atoi(words[2]);
  for (char** shape = words + 3; shape < words + count; shape += 3) {
    const int m = atoi(shape[0]), n = atoi(shape[1]), k = atoi(shape[2]);
    const uint16_t* a = filled<uint16_t>(m * k - missing, 0x3F);
    const uint8_t* weights = filled<uint8_t>(n * k / 2, 0x29);
    const uint8_t* scales = filled<uint8_t>((n + 31) / 32 * ((k + 255) / 256) * 256, 127);
    uint16_t* c = filled<uint16_t>(m * n, 0);
    if (const char* error = multiply(tiling, a, weights, scales, c, m, n, k, nullptr)) return puts(error), 1;
  }
  return cudaDeviceSynchronize() != cudaSuccess;
}
"""


class Check(NamedTuple):
    tool: str
    tiling: int
    shapes: list[Shape]
    missing: int = 0  # elements by which A is too short: a control, which the tool has to catch


def second_lap(tiling: Any) -> Shape:
    """The shortest ragged K that takes every thread block's ring, or the loop of `Direct`, round again."""
    stages = (tiling.ring // 2 + 1) * tiling.split if hasattr(tiling, "ring") else 3
    return 9, 16, 256 * stages - 64


def passes(check: Check, program: Path) -> bool:
    sanitizer = ["compute-sanitizer", "--tool", check.tool, "--error-exitcode", str(FOUND_ERRORS)]
    arguments = map(str, (program, check.tiling, check.missing, *(side for shape in check.shapes for side in shape)))
    command = ["timeout", str(SECONDS), *sanitizer, *arguments]  # which also ends the program, should it hang
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    ok = "Invalid __global__ read" in done.stdout if check.missing else done.returncode == 0
    said = (done.stdout + done.stderr).strip()
    shapes = " ".join("x".join(map(str, shape)) for shape in check.shapes)
    label = f"{check.tool}, tiling {check.tiling}, {shapes}{', with A too short' if check.missing else ''}"
    detail = said.splitlines()[-1].strip("= ") if ok else f"exit {done.returncode}\n{said}"
    print(f"{'pass' if ok else 'FAIL'}  {label}: {detail}", flush=True)
    return ok


def main() -> int:
    if absent := [tool for tool in ("nvcc", "compute-sanitizer") if not shutil.which(tool)]:
        sys.exit(f"{' and '.join(absent)} not found: put the CUDA toolkit's bin folder on PATH")
    hopper = runpy.run_path(str(builtin_root() / "variants" / "hopper.py"))
    checks = [
        Check(tool, index, [SMALLEST, RAGGED, second_lap(tiling)])
        for tool in ("racecheck", "memcheck")
        for index, tiling in enumerate(hopper["TILINGS"])
    ]
    checks.append(Check("memcheck", 0, [SMALLEST], missing=8))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        source, program = Path(folder) / "checks.cu", Path(folder) / "checks"
        source.write_text(hopper["source"]() + MAIN)
        subprocess.run(["nvcc", hopper["ARCHITECTURE"], "-lineinfo", source, "-o", program], check=True)
        verdicts = list(pool.map(lambda check: passes(check, program), checks))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
