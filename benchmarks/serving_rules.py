"""Compare the times under the serving rules with torch's profiler on the same calls. Needs an NVIDIA GPU.

    .venv/bin/python -m benchmarks.serving_rules VARIANT [--shape MxNxK ...]

The other measurement shares no timing code with the harness. It follows aiter's run_perftest: 101 calls on copies of
one input, and the mean of the kernels' own times.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

import harness
from harness.config.variants import built_in_variant
from harness.config.workspace import open_workspace
from harness.model.records import Case, Protocol, shape_label
from harness.portable import install
from harness.problem.loading import built_in_problem
from harness.worker.loading import load_kernel

CALLS = 101
REPEATS = 5
SHAPES = ["1x2112x7168", "16x7168x2048", "32x4096x512", "64x4608x7168", "256x3072x1536"]


def profiled_nanoseconds(variant: str, case: Case) -> float:
    """Return the device time of one call by torch's own summary, as the median of a few profiles."""
    problem = built_in_problem(torch.device("cuda"), Protocol(mode="test", flush="none", rtol=0, atol=0))
    kernel = load_kernel(built_in_variant(variant))
    data = problem.generate(case)
    copies = [tuple(tensor.clone() for tensor in data) for _ in range(CALLS)]
    for copy in copies:
        kernel(copy)
    means = []
    for _ in range(REPEATS):
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
            for copy in copies:
                kernel(copy)
            torch.cuda.synchronize()
        on_device = [row for row in profiler.key_averages() if row.device_type == torch.autograd.DeviceType.CUDA]
        means.append(1e3 * sum(row.self_device_time_total for row in on_device) / CALLS)
    return statistics.median(means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("variant", help="a built-in one")
    parser.add_argument("--shape", action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run.json"
        run = harness.bench(options.variant, shapes=options.shape or SHAPES, mode="serving", rounds=1, out=out)
        install.install("cuda", Path(folder), open_workspace().variants[options.variant].target)
        print("| variant | shape | serving rules, µs | torch's profiler, µs | difference |")
        print("|---|---|---|---|---|")
        for result in run.results:
            assert result.stats, result.message
            ours = result.stats.mean
            theirs = profiled_nanoseconds(result.variant, result.case)
            times = f"{ours / 1e3:.2f} | {theirs / 1e3:.2f} | {ours / theirs - 1:+.1%}"
            print(f"| {result.variant} | {shape_label(result.case)} | {times} |")


if __name__ == "__main__":
    main()
