"""Fit the estimate's constants, and measure its error on what each fit did not see.

.venv/bin/python -m benchmarks.estimate_fit FOLDER    # as estimate_data.py filled it
"""

import argparse
import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import least_squares

from benchmarks.estimate_errors import Prediction, print_errors, print_pairs, print_ranges
from benchmarks.estimate_times import TUNER, Timed, read_times
from harness.analysis.estimate import PROFILER, CallCosts, estimate
from harness.gfx950.timing.chip import Chip
from harness.gfx950.timing.replay import replay
from harness.model.launches import Launch, Timing
from harness.model.rules import SERVING_LAYERS
from harness.portable.emulation.build import emulator
from harness.portable.emulation.timing import by_cause, when_repeated

# The constants that are fitted, with the round numbers from which each fit starts.
FITTED_ON_CHIP = {
    "streaming": 1,
    "sharing": 0.5,
    "code_fetch": 30,
    "line_lookup": 2,
    "address_queue": 1000,
    "atomic_rate": 1000,
    "clock_drop": 0.5,
}
FITTED_FOR_CALL = {"gap_ns": 2000, "library_bytes_per_ns": 1000}
DISPATCH_NS = 2000  # fitted too, on the times of aiter's tuner
PULL_TO_START = 1  # the weight with which a fit holds each constant near its start
OUTLIER_SCALE = 0.05  # a logarithmic error beyond this counts less and less, so that a wrong label pulls less
STEP = 0.04  # for the derivatives. A smaller one would see only the jitter in the order of the waves.
TUNER_STRIDE = 7  # A fit sees one in this many rows of aiter's table, which is about as many as the submissions have.
TILE_FOLDS = 5


class Model(NamedTuple):
    chip: Chip
    costs: CallCosts
    dispatch_ns: float


def model_of(log_factors: np.ndarray) -> Model:
    """Return the model that scales the starts of the fitted constants by these factors."""
    factors = iter(np.exp(log_factors).tolist())
    chip = Chip(**{name: start * next(factors) for name, start in FITTED_ON_CHIP.items()})
    costs = CallCosts(**{name: start * next(factors) for name, start in FITTED_FOR_CALL.items()})
    return Model(chip, costs, DISPATCH_NS * next(factors))


def launches_on(chip: Chip, timed: Timed) -> list[Launch]:
    """Return a call's launches with their times on this chip."""
    runs = [(traced, chip) for traced in timed.traces]
    if timed.mode == TUNER:
        runs = [when_repeated(traced, chip, SERVING_LAYERS.count) for traced in timed.traces]
    timings = (Timing(by_cause=by_cause(replay(emulator().native, *run))) for run in runs)
    return [launch if launch.kind == "library" else replace(launch, timing=next(timings)) for launch in timed.launches]


def predict(model: Model, timed: Timed, launches: list[Launch]) -> Prediction:
    costs = dataclasses.replace(PROFILER, dispatch_ns=model.dispatch_ns) if timed.mode == TUNER else model.costs
    return Prediction(timed, estimate(launches, costs))


def fit(data: Sequence[Timed]) -> Model:
    """Fit the constants. A repository with many times weighs more than one with few, but less than in proportion."""
    submitted = [timed for timed in data if timed.mode != TUNER]
    seen = submitted + [timed for timed in data if timed.mode == TUNER][::TUNER_STRIDE]
    origins = [TUNER if timed.mode == TUNER else timed.group for timed in seen]
    sizes = Counter(origins)
    weights = np.array([sizes[origin] ** -0.25 for origin in origins])
    weights /= weights.mean()

    @functools.lru_cache(maxsize=len(FITTED_ON_CHIP) + 1)
    def all_launches_on(chip: Chip) -> list[list[Launch]]:
        return [launches_on(chip, timed) for timed in seen]

    def residuals(point: np.ndarray) -> np.ndarray:
        log_factors = point - 1  # scipy's steps are relative, so the search starts from ones
        model = model_of(log_factors)
        calls = zip(seen, all_launches_on(model.chip), strict=True)
        errors = np.log([predict(model, timed, launches).ratio for timed, launches in calls])
        softened = np.sign(errors) * np.sqrt(np.sqrt(1 + (errors / OUTLIER_SCALE) ** 2) - 1)
        return np.concatenate([weights * softened, PULL_TO_START * log_factors])

    start = np.ones(len(FITTED_ON_CHIP) + len(FITTED_FOR_CALL) + 1)
    return model_of(least_squares(residuals, start, diff_step=STEP, ftol=1e-3).x - 1)


def predict_left_out(data: Sequence[Timed], groups: Sequence[str]) -> list[Prediction]:
    """Return the predictions for these groups, from a fit to all other groups."""
    model = fit([timed for timed in data if timed.group not in groups])
    return [predict(model, timed, launches_on(model.chip, timed)) for timed in data if timed.group in groups]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    times = read_times(parser.parse_args().folder)
    data = [timed for timed in times if not timed.is_held_out]
    model = fit(data)
    print(model, flush=True)

    repositories = sorted({timed.group for timed in data if timed.mode != TUNER})
    rows = {repository: predict_left_out(data, [repository]) for repository in repositories}
    submitted = [prediction for predictions in rows.values() for prediction in predictions]
    rows["each in turn"] = submitted
    if tiles := sorted({timed.group for timed in data if timed.mode == TUNER}):
        folds = [predict_left_out(data, tiles[fold::TILE_FOLDS]) for fold in range(TILE_FOLDS)]
        rows["aiter's tiles, a fifth at a time"] = [prediction for fold in folds for prediction in fold]
    if held_out := [timed for timed in times if timed.is_held_out]:
        rows["held out of every fit"] = [predict(model, timed, launches_on(model.chip, timed)) for timed in held_out]
    print_errors(rows)
    print_ranges(submitted)
    print_pairs(submitted)


if __name__ == "__main__":
    main()
