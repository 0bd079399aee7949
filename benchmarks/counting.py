"""What recording a call's counts and estimating from them adds to an emulated call, in CPU time. Needs no GPU.

`harness bench` makes at least two emulated calls of each shape and records one, so it grows by at most half this share.
The tallies that the emulator itself keeps are in both times.

.venv/bin/python -m benchmarks.counting [--shape MxNxK] [VARIANT ...]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from harness.analysis.estimate import estimate
from harness.config.variants import built_in_variant
from harness.model.records import Protocol
from harness.model.targets import GFX950
from harness.portable import emulation, install
from harness.portable.emulation.torch_calls import TorchCalls
from harness.problem.loading import built_in_problem
from harness.problem.spec import BUILT_IN
from harness.worker.loading import load_kernel

REPEATS = 9
VARIANTS = ["baseline", "asm", "ck", "triton_fused", "hip_mfma", "a16wfp4"]


def cpu_seconds(call: Callable[[], Any]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def counted(call: Callable[[], Any]) -> None:
    with emulation.counted(), TorchCalls():
        call()
    estimate(emulation.take().launches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=VARIANTS)
    parser.add_argument("--shape", default="32x2880x512")
    options = parser.parse_args()
    torch.set_num_threads(1)  # idle threads spin, which would count as CPU time
    sums = [0.0, 0.0]
    with tempfile.TemporaryDirectory() as folder:
        install.install("cpu", Path(folder), GFX950, None)
        emulation.watch()
        problem = built_in_problem(torch.device("cpu"), Protocol(mode="test", flush="none", rtol=0, atol=0))
        data = problem.generate({**BUILT_IN.parse_shape(options.shape), "seed": 1})
        for name in options.variants:
            call = partial(load_kernel(built_in_variant(name)), data)
            call()  # compiles
            turns = [(cpu_seconds(call), cpu_seconds(partial(counted, call))) for _ in range(REPEATS)]
            plain, recorded = map(statistics.median, zip(*turns, strict=True))
            print(f"{name}: {1e3 * plain:.0f} ms a call, {1e3 * recorded:.0f} ms recorded: {recorded / plain - 1:+.0%}")
            sums = [sums[0] + plain, sums[1] + recorded]
    print(f"together: {sums[1] / sums[0] - 1:+.0%}")


if __name__ == "__main__":
    main()
