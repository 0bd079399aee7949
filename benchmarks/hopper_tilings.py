"""How close the hopper variant's choice of tiling comes to the fastest one. Needs an H100 or H200.

    python -m benchmarks.hopper_tilings [--shapes 120] [--seed 1]

On shapes drawn from the sizes of real layers, it times the tilings that are predicted to be fastest. It also fits the
variant's `COSTS` to those times, and prints them. Try new costs with another seed than the one that gave them.
"""

import argparse
import math
import random
import runpy
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import torch
from scipy.optimize import least_squares

from benchmarks.hopper_rivals import GPU, HOPPER, Call, Shape, time_in_turns
from harness.problem.mxfp4.inputs import generate
from harness.running.protocols import SMALLEST_FAST_FLUSH
from harness.worker.device.runtime import Gpu
from harness.worker.timing.timers import FastTimer

ROWS = [1, 4, 8, 12, 16, 24, 32, 40, 48, 64, 96, 128, 192, 256, 384, 512, 1000, 2048, 4096]
WIDTHS = [576, 1024, 1536, 2112, 2880, 3584, 4096, 5120, 6144, 7168, 8192, 11008, 14336, 18432, 24576, 28672, 53248]
DEPTHS = [256, 512, 1024, 1536, 2048, 2880, 3584, 4096, 5120, 7168, 8192, 11008, 14336, 16384]
MOST_PRODUCTS = 2e11  # larger shapes take long, and are no harder to predict
TIMED_TILINGS = 20  # on each shape
SAMPLES = 16


class Time(NamedTuple):
    tiling: Any
    shape: Shape
    microseconds: float


def draw_shapes(count: int, seed: int) -> list[Shape]:
    shapes = [(m, n, k) for m in ROWS for n in WIDTHS for k in DEPTHS if m * n * k <= MOST_PRODUCTS]
    return random.Random(seed).sample(shapes, count)


def time_tilings(hopper: dict[str, Any], shape: Shape, timer: FastTimer) -> list[Time]:
    """Time the chosen tiling, which comes first in the result, and its closest rivals."""
    data = generate(*shape, 1, GPU)
    tilings = [hopper["choose_tiling"](*shape), *hopper["ranked_tilings"](*shape)[:TIMED_TILINGS]]
    by_name = {repr(tiling): tiling for tiling in tilings}
    calls: dict[str, Call] = {name: partial(hopper["multiply"], data, tiling) for name, tiling in by_name.items()}
    stats = time_in_turns(calls, timer, SAMPLES)
    return [Time(tiling, shape, stats[name].mean / 1e3) for name, tiling in by_name.items()]


def fit_costs(hopper: dict[str, Any], kernel: type, times: list[Time]) -> Any:
    """Return the costs of one kernel that bring its predicted times closest to the measured ones."""
    own_times = [time for time in times if isinstance(time.tiling, kernel)]

    def errors(numbers: list[float]) -> list[float]:
        predict = partial(hopper["predicted_microseconds"], costs=hopper["Costs"](*numbers))
        return [math.log(predict(time.tiling, *time.shape) / time.microseconds) for time in own_times]

    fit = least_squares(errors, hopper["COSTS"][kernel], bounds=(0, math.inf), loss="soft_l1", f_scale=0.03)
    return hopper["Costs"](*(round(float(number), 4) for number in fit.x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", type=int, default=120, help="how many shapes to draw")
    parser.add_argument("--seed", type=int, default=1, help="for drawing the shapes")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("error: this benchmark needs an H100 or H200, and torch finds no GPU")
    hopper = runpy.run_path(str(HOPPER))
    with ThreadPoolExecutor() as pool:
        list(pool.map(hopper["build"], {hopper["source"](tiling) for tiling in hopper["TILINGS"]}))

    timer = FastTimer(Gpu(GPU), SMALLEST_FAST_FLUSH)
    all_times = []
    ratios = {}
    for shape in draw_shapes(options.shapes, options.seed):
        times = time_tilings(hopper, shape, timer)
        all_times += times
        ratios[shape] = times[0].microseconds / min(time.microseconds for time in times)

    worst = max(ratios, key=lambda shape: ratios[shape])
    print(f"The chosen tiling takes {statistics.geometric_mean(ratios.values()):.3f} times as long as the fastest.")
    print(f"On the worst shape, {worst}, it takes {ratios[worst]:.3f} times as long.")
    for kernel in hopper["COSTS"]:
        print(f"{kernel.__name__}: {fit_costs(hopper, kernel, all_times)}")


if __name__ == "__main__":
    main()
