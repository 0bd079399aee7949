"""The hopper variant beside Humming and cuBLAS, taking turns in one process. Needs an H100 or H200.

    pip install humming-kernels==0.1.21.post1
    python -m benchmarks.hopper_rivals --data benchmarks/data/hopper-h100.json [--also OTHER.py]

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
SHAPES = [(4, 2880, 512), (16, 2112, 7168), (32, 4096, 512), (32, 2880, 512), (64, 7168, 2048), (256, 3072, 1536)]
CUBLAS, FLOOR = "cuBLAS bf16", "read B"
# The error allowed, as a share of the answer's norm. Rounding to bfloat16 costs 0.002, and rounding A to FP8 0.03.
EXACT, BFLOAT16, FP8 = 0.0, 0.01, 0.05

Call = Callable[[], torch.Tensor]


class Entrant(NamedTuple):
    call: Call
    error: float
    allowed: float


def plain_scales(data: Inputs) -> torch.Tensor:
    n, k = data[1].shape
    return unshuffle_scales(data[4].view(torch.uint8), n, k // BLOCK)


def humming(data: Inputs, a_type: str) -> Call:
    """Left to itself, a layer compiles a kernel for every range of m. This asks for the one that it would run."""
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    a, (n, k) = data[0], data[1].shape
    layer = HummingLayer(
        n, k, {"quant_method": "mxfp4"}, {"dtype": a_type}, pad_n_to_multiple=128, torch_dtype=torch.bfloat16
    ).to(GPU)
    layer.load_from_tensors({"weight": data[2].view(torch.uint8), "weight_scale": plain_scales(data)})
    layer.transform()
    [tuning] = [config for low, high, config in get_heuristics_config(layer.humming_config) if low < len(a) <= high]
    return partial(layer, a, tuning_config=json.dumps(tuning))


def entrant(call: Call, expected: torch.Tensor, allowed: float) -> Entrant:
    return Entrant(call, float((call().double() - expected.double()).norm() / expected.double().norm()), allowed)


def entrants(data: Inputs, variants: dict[str, Callable[[Inputs], torch.Tensor]]) -> dict[str, Entrant]:
    a, b = data[:2]
    unrounded = a.double() @ dequantise(data[2], plain_scales(data)).T
    return {
        **{name: entrant(partial(kernel, data), reference(data), EXACT) for name, kernel in variants.items()},
        "Humming, bf16 A": entrant(humming(data, "bfloat16"), unrounded, BFLOAT16),
        "Humming, FP8 A": entrant(humming(data, "float8e4m3"), unrounded, FP8),
        CUBLAS: entrant(lambda: a @ b.T, a.double() @ b.double().T, BFLOAT16),
    }


def time_in_turns(calls: dict[str, Call], timer: FastTimer, samples: int) -> dict[str, Stats]:
    series = {name: Sampler(Limits.exactly(samples)) for name in calls}
    for call in calls.values():
        call()
    while unfinished := [name for name in calls if not series[name].done()]:
        for name in random.sample(unfinished, len(unfinished)):
            series[name].take(partial(timer.time, calls[name]))
    return {name: summarise(taken.samples) for name, taken in series.items()}


def print_table(times: dict[str, dict[str, Stats]]) -> None:
    means = {name: [shape[name].mean / 1e3 for shape in times.values()] for name in next(iter(times.values()))}
    rows = {name: [*row, statistics.geometric_mean(row)] for name, row in means.items()}
    rows["hopper / cuBLAS"] = [ours / theirs for ours, theirs in zip(rows["hopper"], rows[CUBLAS], strict=True)]
    print(f"{'µs':18}" + "".join(f"{label:>15}" for label in (*times, "geomean")))
    for name, row in rows.items():
        print(f"{name:18}" + "".join(f"{value:15.3f}" for value in row))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="write the times here, as JSON in nanoseconds")
    parser.add_argument("--samples", type=int, default=150, help="of each kernel on each shape")
    parser.add_argument("--also", type=Path, nargs="+", default=[], help="more files with a custom_kernel")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("error: this benchmark needs an H100 or H200, and torch finds no GPU")
    versions = {name: version(name) for name in ("torch", "humming-kernels")}

    files = {"hopper": builtin_root() / "variants" / "hopper.py"} | {path.name: path for path in options.also}
    variants = {name: runpy.run_path(str(path))["custom_kernel"] for name, path in files.items()}
    inputs = {"x".join(map(str, shape)): generate(*shape, seed, GPU) for seed, shape in enumerate(SHAPES)}
    with ThreadPoolExecutor() as pool:  # most of the time goes to compiling
        fields = dict(zip(inputs, pool.map(partial(entrants, variants=variants), inputs.values()), strict=True))
    timer, times = FastTimer(Gpu(GPU), SMALLEST_FAST_FLUSH), {}
    for shape, field in fields.items():
        calls = {name: one.call for name, one in field.items()} | {FLOOR: partial(read_once, inputs[shape][2])}
        times[shape] = time_in_turns(calls, timer, options.samples)
    print_table(times)
    if options.data:
        errors = {shape: {name: one.error for name, one in field.items()} for shape, field in fields.items()}
        setting = {"device": torch.cuda.get_device_name(GPU), "versions": versions, "flush": "fast"}
        record = msgspec.json.encode(setting | {"times": times, "errors": errors})
        options.data.write_bytes(msgspec.json.format(record, indent=1) + b"\n")
    if wrong := [
        f"error: {name} is off by {one.error:.3g} of the answer's norm on {shape}"
        for shape, field in fields.items()
        for name, one in field.items()
        if not one.error <= one.allowed
    ]:
        sys.exit("\n".join(wrong))


if __name__ == "__main__":
    main()
