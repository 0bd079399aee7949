"""Measure the CPU time that recording counts and estimating from them adds to an emulated call. Needs no GPU.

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
    """Return the CPU time that one call takes."""
    began = time.process_time()
    call()
    return time.process_time() - began


def call_and_estimate(call: Callable[[], Any]) -> None:
    """Make a call with its launches counted, and estimate its time on an MI355X."""
    with emulation.counted(), TorchCalls():
        call()
    estimate(emulation.take().launches)


def median_seconds(call: Callable[[], Any]) -> tuple[float, float]:
    """Return the median CPU time of a plain call, and of a recorded one. The two take turns."""
    plain = []
    recorded = []
    for _ in range(REPEATS):
        plain.append(cpu_seconds(call))
        recorded.append(cpu_seconds(partial(call_and_estimate, call)))
    return statistics.median(plain), statistics.median(recorded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=VARIANTS)
    parser.add_argument("--shape", default="32x2880x512")
    options = parser.parse_args()
    torch.set_num_threads(1)  # idle threads spin, which would count as CPU time
    total_plain = 0.0
    total_recorded = 0.0
    with tempfile.TemporaryDirectory() as folder:
        install.install("cpu", Path(folder), GFX950, None)
        emulation.watch()
        problem = built_in_problem(torch.device("cpu"), Protocol(mode="test", flush="none", rtol=0, atol=0))
        data = problem.generate({**BUILT_IN.parse_shape(options.shape), "seed": 1})
        for name in options.variants:
            call = partial(load_kernel(built_in_variant(name)), data)
            call()  # compiles
            plain, recorded = median_seconds(call)
            print(f"{name}: {1e3 * plain:.0f} ms a call, {1e3 * recorded:.0f} ms recorded: {recorded / plain - 1:+.0%}")
            total_plain += plain
            total_recorded += recorded
    print(f"together: {total_recorded / total_plain - 1:+.0%}")


if __name__ == "__main__":
    main()
