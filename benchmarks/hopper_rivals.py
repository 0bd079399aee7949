"""The hopper variant beside Humming and cuBLAS, taking turns in one process. Needs an H100 or H200.

    pip install humming-kernels==0.1.21.post1
    python -m benchmarks.hopper_rivals --data benchmarks/data/hopper-h100.json [--shapes task] [--also OTHER.py]

Every output is checked, and a wrong one makes the exit code 1. Humming and cuBLAS get their weights ready made, and do
not round A to MXFP4: cuBLAS multiplies bfloat16 by bfloat16, and Humming bfloat16 or FP8 by MXFP4, tuned by default.
"""

import argparse
import json
import random
import runpy
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch

from harness.model.records import Limits, Stats
from harness.model.statistics import summarise
from harness.paths import builtin_root
from harness.problem.mxfp4.formats import BLOCK, dequantise
from harness.problem.mxfp4.inputs import Inputs, generate
from harness.problem.mxfp4.kernels import read_once
from harness.problem.mxfp4.layouts import unshuffle_scales
from harness.problem.mxfp4.reference import reference
from harness.running.protocols import SMALLEST_FAST_FLUSH
from harness.worker.device.runtime import Gpu
from harness.worker.timing.sampling import Sampler
from harness.worker.timing.timers import FastTimer

GPU = torch.device("cuda:0")
HOPPER = builtin_root() / "variants" / "hopper.py"
Shape = tuple[int, int, int]
SHAPES: dict[str, list[Shape]] = {
    "task": [(4, 2880, 512), (16, 2112, 7168), (32, 4096, 512), (32, 2880, 512), (64, 7168, 2048), (256, 3072, 1536)],
    # These are layers of DeepSeek-R1, Llama 3.1, Qwen3 and gpt-oss, whole or split over eight GPUs.
    "decode": [
        (1, 7168, 2048),
        (1, 6144, 4096),
        (4, 2304, 16384),
        (8, 10240, 8192),
        (12, 16384, 6656),
        (16, 51200, 5120),
        (24, 2880, 4096),
        (32, 24576, 1536),
        (32, 28672, 8192),
        (40, 7168, 16384),
        (48, 2880, 2880),
        (64, 5120, 2880),
        (64, 13312, 16384),
        (64, 51200, 5120),
    ],
    "between": [(128, 8192, 28672), (256, 9216, 4096)],
    "prefill": [
        (512, 7168, 2304),
        (512, 28672, 4096),
        (1024, 5120, 25600),
        (1536, 7168, 16384),
        (2048, 2112, 7168),
        (2048, 4608, 7168),
        (4096, 1280, 8192),
        (4096, 6144, 4096),
        (8192, 512, 7168),
        (8192, 8192, 8192),
    ],
}
CUBLAS = "cuBLAS bf16"
FLOOR = "read B"
# The error allowed, as a share of the answer's norm. Rounding to bfloat16 costs 0.002, and rounding A to FP8 0.03.
NO_ERROR = 0.0
BFLOAT16_ERROR = 0.01
FP8_ERROR = 0.05

Call = Callable[[], torch.Tensor]


class CheckedKernel(NamedTuple):
    """A kernel that is ready to be called on one shape, with the error of its output."""

    call: Call
    error: float
    allowed_error: float


Kernels = dict[str, CheckedKernel]  # by name


def unshuffled_scales(data: Inputs) -> torch.Tensor:
    _, b, _, _, shuffled_scales = data
    n, k = b.shape
    return unshuffle_scales(shuffled_scales.view(torch.uint8), n, k // BLOCK)


def humming_call(data: Inputs, a_type: str) -> Call:
    """Return a call of Humming's layer on these inputs, with A in this type.

    Left to itself, a layer compiles a kernel for every range of m. This asks for only the one that it would run.
    """
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    a, b, quantised_b, _, _ = data
    m = len(a)
    n, k = b.shape
    layer = HummingLayer(
        n, k, {"quant_method": "mxfp4"}, {"dtype": a_type}, pad_n_to_multiple=128, torch_dtype=torch.bfloat16
    ).to(GPU)
    layer.load_from_tensors({"weight": quantised_b.view(torch.uint8), "weight_scale": unshuffled_scales(data)})
    layer.transform()
    (tuning,) = [config for low, high, config in get_heuristics_config(layer.humming_config) if low < m <= high]
    return partial(layer, a, tuning_config=json.dumps(tuning))


def checked(call: Call, expected: torch.Tensor, allowed_error: float) -> CheckedKernel:
    """Call a kernel once, and return it with its error as a share of the answer's norm."""
    difference = call().double() - expected.double()
    error = float(difference.norm() / expected.double().norm())
    return CheckedKernel(call, error, allowed_error)


def prepare_kernels(data: Inputs, variants: dict[str, Callable[[Inputs], torch.Tensor]]) -> Kernels:
    """Compile and check the variants, Humming and cuBLAS on one shape's inputs."""
    a, b, quantised_b, _, _ = data
    with_unrounded_a = a.double() @ dequantise(quantised_b, unshuffled_scales(data)).T
    kernels = {name: checked(partial(kernel, data), reference(data), NO_ERROR) for name, kernel in variants.items()}
    kernels["Humming, bf16 A"] = checked(humming_call(data, "bfloat16"), with_unrounded_a, BFLOAT16_ERROR)
    kernels["Humming, FP8 A"] = checked(humming_call(data, "float8e4m3"), with_unrounded_a, FP8_ERROR)
    kernels[CUBLAS] = checked(lambda: a @ b.T, a.double() @ b.double().T, BFLOAT16_ERROR)
    return kernels


def time_in_turns(calls: dict[str, Call], timer: FastTimer, samples: int) -> dict[str, Stats]:
    """Warm the calls up, and then take one sample of each in a new random order, until each has enough."""
    samplers = {name: Sampler(Limits.exactly(samples)) for name in calls}
    for call in calls.values():
        call()
    while unfinished := [name for name in calls if not samplers[name].done()]:
        random.shuffle(unfinished)
        for name in unfinished:
            samplers[name].take(partial(timer.time, calls[name]))
    return {name: summarise(sampler.samples) for name, sampler in samplers.items()}


def label(shape: Shape) -> str:
    return "x".join(map(str, shape))


def print_table(title: str, times: dict[str, dict[str, Stats]]) -> None:
    """Print a row for each shape, and then hopper's time as a multiple of each other kernel's."""
    rows = {shape: {name: stats.mean / 1e3 for name, stats in by_kernel.items()} for shape, by_kernel in times.items()}
    names = list(next(iter(rows.values())))
    ratios = {name: [row["hopper"] / row[name] for row in rows.values()] for name in names}
    rows["geomean"] = {name: statistics.geometric_mean(row[name] for row in rows.values()) for name in names}
    rows["hopper's ratio"] = {name: statistics.geometric_mean(ratios[name]) for name in names}
    rows["its worst ratio"] = {name: max(ratios[name]) for name in names}
    print(f"\n{title + ', µs':18}" + "".join(f"{name:>17}" for name in names))
    for heading, row in rows.items():
        print(f"{heading:18}" + "".join(f"{value:17.2f}" for value in row.values()))


def write_data(
    path: Path, versions: dict[str, str], times: dict[str, dict[str, Stats]], kernels_by_shape: dict[str, Kernels]
) -> None:
    errors = {}
    for shape, kernels in kernels_by_shape.items():
        errors[shape] = {name: kernel.error for name, kernel in kernels.items()}
    record = {
        "device": torch.cuda.get_device_name(GPU),
        "versions": versions,
        "flush": "fast",
        "times": times,
        "errors": errors,
    }
    path.write_bytes(msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")


def exit_if_wrong(kernels_by_shape: dict[str, Kernels]) -> None:
    messages = []
    for shape, kernels in kernels_by_shape.items():
        for name, kernel in kernels.items():
            if not kernel.error <= kernel.allowed_error:  # written so, because a NaN is wrong too
                messages.append(f"error: {name} is off by {kernel.error:.3g} of the answer's norm on {shape}")
    if messages:
        sys.exit("\n".join(messages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="write the times here, as JSON in nanoseconds")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="the sets of shapes to time")
    parser.add_argument("--samples", type=int, default=64, help="of each kernel on each shape")
    parser.add_argument("--also", type=Path, nargs="+", default=[], help="more files with a custom_kernel")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("error: this benchmark needs an H100 or H200, and torch finds no GPU")
    versions = {name: version(name) for name in ("torch", "humming-kernels")}

    files = {"hopper": HOPPER} | {path.name: path for path in options.also}
    variants = {name: runpy.run_path(str(path))["custom_kernel"] for name, path in files.items()}
    shapes = [shape for name in options.shapes for shape in SHAPES[name]]
    inputs = {label(shape): generate(*shape, seed, GPU) for seed, shape in enumerate(shapes)}
    with ThreadPoolExecutor() as pool:  # most of the time goes to compiling
        prepared = pool.map(partial(prepare_kernels, variants=variants), inputs.values())
        kernels_by_shape = dict(zip(inputs, prepared, strict=True))

    timer = FastTimer(Gpu(GPU), SMALLEST_FAST_FLUSH)
    times = {}
    for shape, kernels in kernels_by_shape.items():
        _, _, quantised_b, _, _ = inputs[shape]
        calls = {name: kernel.call for name, kernel in kernels.items()}
        calls[FLOOR] = partial(read_once, quantised_b)
        times[shape] = time_in_turns(calls, timer, options.samples)
    for name in options.shapes:
        print_table(name, {label(shape): times[label(shape)] for shape in SHAPES[name]})
    if options.data:
        write_data(options.data, versions, times, kernels_by_shape)
    exit_if_wrong(kernels_by_shape)


if __name__ == "__main__":
    main()
