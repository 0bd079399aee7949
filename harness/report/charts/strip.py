"""Reduce a result's samples to a strip of bounded size."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from harness.report.charts.model import Strip

BINS = 14
SHORTEST_BIN = 6  # percent of the fullest bin, so that a single sample gets a bar that can be seen
MAX_POINTS = 120
MAX_ROUND_MARKS = 20


def make_strip(rounds: Sequence[Sequence[float]], mean: float) -> Strip | None:
    """Return the strip of these samples, which are in nanoseconds, or None if there are no samples.

    The strip spans all samples, because it is there to show outliers. `mean` is the result's own mean, in which each
    round counts alike, however many samples it has.
    """
    samples = np.array([sample for round_samples in rounds for sample in round_samples], dtype=np.float64)
    if len(samples) == 0:
        return None
    low = float(samples.min())
    high = float(samples.max())
    heights = np.full(len(samples), 50.0)
    mean_height = 50.0
    if high > low:
        heights = 100 * (samples - low) / (high - low)
        mean_height = 100 * (mean - low) / (high - low)

    if len(samples) == 1:
        xs = [0.0, 100.0]
        ys = [50.0, 50.0]
    else:
        kept = extremes(heights, MAX_POINTS)
        xs = (100 * kept / (len(samples) - 1)).tolist()
        ys = heights[kept].tolist()
    return Strip(xs, ys, _histogram(heights), mean_height, _round_starts(rounds), low, high, len(samples))


def extremes(values: NDArray[np.float64], most: int) -> NDArray[np.intp]:
    """Return the indexes of at most `most` values. Each stretch keeps its lowest and highest, so no spike is lost."""
    if len(values) <= most:
        return np.arange(len(values))
    kept = [0, len(values) - 1]
    for stretch in np.array_split(np.arange(len(values)), most // 2 - 1):
        kept.append(stretch[values[stretch].argmin()])
        kept.append(stretch[values[stretch].argmax()])
    return np.unique(kept)


def _histogram(heights: NDArray[np.float64]) -> list[float]:
    counts, _ = np.histogram(heights, BINS, (0, 100))
    lengths = np.maximum(100 * counts / counts.max(), SHORTEST_BIN)
    return np.where(counts > 0, lengths, 0).tolist()


def _round_starts(rounds: Sequence[Sequence[float]]) -> list[float]:
    """Return the x at which each round after the first starts. Too many rounds get no marks."""
    if len(rounds) > MAX_ROUND_MARKS:
        return []
    *starts, total = accumulate(len(samples) for samples in rounds if samples)
    return [100 * (start - 0.5) / (total - 1) for start in starts]
