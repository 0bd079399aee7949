"""Fit the estimate's constants, and measure its error on what each fit did not see.

.venv/bin/python -m benchmarks.estimate_fit FOLDER    # as estimate_data.py filled it
"""

import argparse
import dataclasses
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.optimize import least_squares

from harness.analysis.estimate import Chip, estimate, launch_ns
from harness.model.launches import Launch

# The constants that are fitted, with the round numbers from which each fit starts. The others are published figures.
FITTED = {"gap_ns": 1500, "library_ns": 1500, "library_bytes": 1000, "code_byte": 0.3, "line_request": 2, "overlap": 2}
TUNER_NS = 1500  # what aiter's tuner reads beyond the kernel's own time; fitted too, and no part of the model
PULL_TO_START = 0.05  # the weight with which a fit holds each constant near its start
OUTLIER_SCALE = 0.1  # a logarithmic error beyond this counts less and less, so that a wrong label pulls less
TILE_FOLDS = 5
FAR_APART = 1.2  # the ratio of two real times from which the model should get their order right


class Timed(NamedTuple):
    """A real MI355X time, with the launches that the emulator counted for the same call."""

    group: str  # what is left out together: a repository, or a tile of aiter's
    source: str
    shape: str
    ns: float
    launches: list[Launch]

    @property
    def by_tuner(self) -> bool:
        """Whether the time is from aiter's tuner. A repository's name has a slash, and a tile's has none."""
        return "/" not in self.group


class Prediction(NamedTuple):
    real: Timed
    ns: float


Model = Callable[[Timed], float]  # predicts nanoseconds


def model_of(log_factors: np.ndarray) -> tuple[Chip, Model]:
    """Return the chip and the model that scale the starts in FITTED, and last TUNER_NS, by these factors."""
    *factors, tuner_factor = np.exp(log_factors).tolist()
    constants = {name: start * factor for (name, start), factor in zip(FITTED.items(), factors, strict=True)}
    chip = Chip(**constants)
    warm_chip = dataclasses.replace(chip, code_byte=0)  # the tuner repeats one kernel and flushes nothing

    def predict(timed: Timed) -> float:
        if timed.by_tuner:
            return TUNER_NS * tuner_factor + launch_ns(timed.launches[0], warm_chip)
        return estimate(timed.launches, chip).ns

    return chip, predict


def fit(data: Sequence[Timed]) -> tuple[Chip, Model]:
    """Fit the constants. Each repository weighs the same, however many versions it has, and so does aiter's table."""
    origins = ["aiter's table" if timed.by_tuner else timed.group for timed in data]
    sizes = Counter(origins)
    weights = np.array([sizes[origin] ** -0.5 for origin in origins])

    def residuals(log_factors: np.ndarray) -> np.ndarray:
        _, predict = model_of(log_factors)
        errors = np.log([predict(timed) / timed.ns for timed in data])
        softened = np.sign(errors) * np.sqrt(np.sqrt(1 + (errors / OUTLIER_SCALE) ** 2) - 1)
        return np.concatenate([weights * softened, PULL_TO_START * log_factors])

    solution = least_squares(residuals, np.zeros(len(FITTED) + 1), ftol=1e-3)
    return model_of(solution.x)


def shape_medians(data: Sequence[Timed]) -> Model:
    """Return the baseline, which predicts a shape's median time. An unseen shape gets the median of all."""
    times = defaultdict(list)
    for timed in data:
        times[timed.shape].append(timed.ns)
    overall = statistics.median(timed.ns for timed in data)

    def predict(timed: Timed) -> float:
        if timed.shape not in times:
            return overall
        return statistics.median(times[timed.shape])

    return predict


def predict_left_out(data: list[Timed], groups: Sequence[str]) -> tuple[list[Prediction], list[Prediction]]:
    """Return the model's predictions for these groups, and the baseline's. Both are made from the other groups."""
    seen = [timed for timed in data if timed.group not in groups]
    unseen = [timed for timed in data if timed.group in groups]
    _, model = fit(seen)
    baseline = shape_medians([timed for timed in seen if timed.by_tuner == unseen[0].by_tuner])
    by_model = [Prediction(timed, model(timed)) for timed in unseen]
    by_baseline = [Prediction(timed, baseline(timed)) for timed in unseen]
    return by_model, by_baseline


def median_error(predictions: Sequence[Prediction]) -> str:
    errors = [abs(prediction.ns / prediction.real.ns - 1) for prediction in predictions]
    return f"{statistics.median(errors):.1%}"


def share_in_order(predictions: Sequence[Prediction]) -> str:
    """Return how many pairs are predicted in the right order, of those whose real times on a shape are far apart."""
    in_order = []
    for first, second in itertools.combinations(predictions, 2):
        faster, slower = sorted((first, second), key=lambda prediction: prediction.real.ns)
        if first.real.shape == second.real.shape and slower.real.ns >= FAR_APART * faster.real.ns:
            in_order.append(faster.ns < slower.ns)
    if not in_order:
        return "none"
    return f"{statistics.mean(in_order):.1%} of {len(in_order)}"


def error_cells(title: str, by_model: Sequence[Prediction], by_baseline: Sequence[Prediction]) -> str:
    """Return a row of the table, without its last column."""
    return f"| {title} | {len(by_model)} | {median_error(by_model)} | {median_error(by_baseline)} |"


def leave_out_repositories(data: list[Timed]) -> list[Prediction]:
    """Print a row for each repository that is left out of the fit, and one for all. Return the model's predictions."""
    all_by_model = []
    all_by_baseline = []
    for repository in sorted({timed.group for timed in data if not timed.by_tuner}):
        by_model, by_baseline = predict_left_out(data, [repository])
        print(f"{error_cells(repository, by_model, by_baseline)} {share_in_order(by_model)} |")
        all_by_model += by_model
        all_by_baseline += by_baseline
    print(f"{error_cells('each in turn', all_by_model, all_by_baseline)} {share_in_order(all_by_model)} |")
    return all_by_model


def leave_out_tiles(data: list[Timed]) -> None:
    """Print the row for aiter's table, whose tiles are left out of the fit in TILE_FOLDS parts."""
    tiles = sorted({timed.group for timed in data if timed.by_tuner})
    if not tiles:
        return
    all_by_model = []
    all_by_baseline = []
    for fold in range(TILE_FOLDS):
        by_model, by_baseline = predict_left_out(data, tiles[fold::TILE_FOLDS])
        all_by_model += by_model
        all_by_baseline += by_baseline
    print(error_cells("aiter's tiles, a fifth at a time", all_by_model, all_by_baseline) + " |")


def print_spread(predictions: Sequence[Prediction], with_library: bool) -> None:
    """Print by what factor the predictions miss, among the calls that use a library or among those that do not."""
    factors = []
    for real, predicted_ns in predictions:
        uses_library = any(launch.kind == "library" for launch in real.launches)
        if uses_library == with_library:
            factors.append(max(predicted_ns / real.ns, real.ns / predicted_ns))
    within = f"9 in 10 are within a factor of {np.quantile(factors, 0.9):.2f}, and all within {max(factors):.2f}"
    print(f"Of {len(factors)} times {'with' if with_library else 'without'} library calls, {within}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data = []
    for file in sorted(parser.parse_args().folder.glob("*.json")):
        data += msgspec.json.decode(file.read_bytes(), type=list[Timed])
    chip, _ = fit(data)
    print(chip)
    print("| left out | times | median error | baseline's | far pairs in order |\n|---|---|---|---|---|")
    predictions = leave_out_repositories(data)
    leave_out_tiles(data)
    print_spread(predictions, with_library=False)
    print_spread(predictions, with_library=True)


if __name__ == "__main__":
    main()
