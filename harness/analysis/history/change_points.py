"""Find steps and slow drift in a series of times.

All work is on logarithms, in units of the noise from run to run. The noise is read from the differences between
neighbours, so that the changes themselves do not inflate it. Lone spikes are set aside. The series is then cut wherever
two adjacent windows, of any width, differ by more than chance allows. A cut that is large and sharp is a step. Between
the steps, a ramp that fits is a drift.

The library `ruptures` is not used. It has no notion of drift, raises too many false alarms on level series with
outliers, and does not install on Python 3.14. tests/tracking/test_history_changes.py has the required error rates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

THRESHOLD = 0.02  # Smaller changes are not reported.
ALPHA = 0.005  # the chance, for steps and for drift each, that noise alone gives a finding in a series
NOISE_FLOOR = 0.003  # A short series can look calmer than any device is.
SPIKE = 4.0  # A run that is this many times the noise from its level is an outlier.
MIN_SERIES_RUNS = 3  # Two runs cannot tell a change from their own noise.
MIN_STEP_RUNS = 2  # on either side of a step
MIN_DRIFT_RUNS = 5
DRIFT_GRID_POINTS = 12  # the number of places at which a ramp may start or end
FILTER_RADIUS = 2  # A run's level is the median of the runs up to this far away.
OUTLIER_LEVEL_RADIUS = 5  # An outlier is reported against the median of the runs up to this far away.
END_LEVEL_RUNS = 3  # The first or the last run is reported against the median of this many runs beside it.
# A step fits better than a slope by size² · width / 8. Windows are made wide enough for that to reach 12.
SHARPNESS = 8 * 12
MIN_WINDOW = 8
# A cut is placed where a step fits best, so the step has to beat the slope by this factor.
STEP_MARGIN = 1.05
# A place for a step stays in its range unless it fits worse than the best by this much (chi-squared, about 99%).
PLACE_TOLERANCE = 7.0
_MEDIAN_ABSOLUTE_NORMAL = 0.6745  # the median of |x| for a standard normal x

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Kind = Literal["step", "drift", "unconfirmed", "outlier"]


@dataclass(frozen=True)
class Shift:
    """A change from an old level to a new one.

    An `unconfirmed` shift is a jump with only the first or the last run on one side, which may be an outlier too.
    """

    kind: Kind
    before: int  # the last run that surely has the old level
    after: int  # the first run that surely has the new level
    old: float
    new: float


@dataclass(frozen=True)
class _Noise:
    deviation: float  # of the logarithm of one run's time
    freedom: float

    def critical_value(self, tests: int) -> float:
        """Return the value that the largest of so many standardised differences must exceed to be significant."""
        from scipy.special import stdtrit  # Importing SciPy is slow, and most commands never need it.

        return float(-stdtrit(self.freedom, ALPHA / 2 / tests))


class _Fit(NamedTuple):
    """A least-squares fit of `offset + slope * shape`."""

    strength: float  # the size of the slope, in units of its standard error
    offset: float
    slope: float


def find_shifts(times: Sequence[float], threshold: float = THRESHOLD) -> list[Shift]:
    """Return the steps, drifts and unconfirmed jumps that are larger than `threshold`, in order."""
    if len(times) < MIN_SERIES_RUNS:
        return []
    logs = np.log(np.asarray(times, dtype=np.float64))
    noise = _estimate_noise(logs)
    scaled = logs / noise.deviation
    min_size = math.log1p(threshold) / noise.deviation

    kept = np.flatnonzero(np.abs(scaled - _levels(scaled)) <= SPIKE)
    # The difference of two runs has √2 times the noise of one.
    shifts, kept = _split_off_lone_ends(scaled, kept, max(min_size, SPIKE * math.sqrt(2)))
    for shift in _find_steps_and_drifts(scaled[kept], noise, min_size):
        shifts.append(replace(shift, before=int(kept[shift.before]), after=int(kept[shift.after])))
    shifts.sort(key=lambda shift: shift.before)
    return [
        replace(shift, old=math.exp(shift.old * noise.deviation), new=math.exp(shift.new * noise.deviation))
        for shift in shifts
    ]


def find_outliers(times: Sequence[float], threshold: float = THRESHOLD) -> list[Shift]:
    """Return the lone runs that `find_shifts` sets aside. `after` is such a run, and `old` is the level around it."""
    if len(times) < MIN_SERIES_RUNS:
        return []
    logs = np.log(np.asarray(times, dtype=np.float64))
    levels = _levels(logs)
    min_distance = max(SPIKE * _estimate_noise(logs).deviation, math.log1p(threshold))
    outliers = []
    for index in np.flatnonzero(abs(logs - levels) > min_distance).tolist():
        # More runs give a truer level, unless they reach across a large step.
        near = levels[index]
        wide = np.median(logs[max(0, index - OUTLIER_LEVEL_RADIUS) : index + OUTLIER_LEVEL_RADIUS + 1])
        level = wide if abs(wide - near) < abs(logs[index] - near) / 2 else near
        outliers.append(Shift("outlier", index - 1, index, math.exp(level), times[index]))
    return outliers


def _estimate_noise(logs: Floats) -> _Noise:
    """Estimate the noise from the differences between neighbours, leaving out those that are steps or spikes."""
    gaps = np.abs(np.diff(logs)) / math.sqrt(2)
    median_gap = float(np.quantile(gaps, 0.5, method="lower"))
    rough_deviation = max(median_gap / _MEDIAN_ABSOLUTE_NORMAL, NOISE_FLOOR)
    calm = gaps[gaps < SPIKE * rough_deviation]
    deviation = max(math.sqrt(np.mean(calm**2)), NOISE_FLOOR)
    # Neighbouring differences share a run, so each is worth two thirds of a degree of freedom.
    return _Noise(deviation, freedom=1 + 2 * len(calm) / 3)


def _levels(values: Floats) -> Floats:
    """Return the medians of Hampel's filter, which pass over one or two odd runs in a row and keep a step sharp."""
    padded = np.pad(values, FILTER_RADIUS, mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * FILTER_RADIUS + 1)
    return np.median(windows, axis=1)


def _split_off_lone_ends(values: Floats, kept: Indexes, min_size: float) -> tuple[list[Shift], Indexes]:
    """Return an unconfirmed shift for each end that is far from both runs beside it, and `kept` without those ends.

    The filter cannot judge the first and the last run, and one that stands apart would distort the fits.
    """
    shifts = []
    if len(kept) > 2 and np.abs(values[kept[-3:-1]] - values[kept[-1]]).min() > min_size:
        last = int(kept[-1])
        kept = kept[:-1]
        level = float(np.median(values[kept[-END_LEVEL_RUNS:]]))
        shifts.append(Shift("unconfirmed", int(kept[-1]), last, level, values[last]))
    if len(kept) > 2 and np.abs(values[kept[1:3]] - values[kept[0]]).min() > min_size:
        first = int(kept[0])
        kept = kept[1:]
        level = float(np.median(values[kept[:END_LEVEL_RUNS]]))
        shifts.append(Shift("unconfirmed", first, int(kept[0]), values[first], level))
    return shifts, kept


def _find_steps_and_drifts(values: Floats, noise: _Noise, min_size: float) -> list[Shift]:
    """Return the steps in a series without outliers, and then the drift, if any, of each stretch between them."""
    # Each place is tested with windows of several widths, which count as two tests.
    places = max(1, len(values) - 2 * MIN_STEP_RUNS + 1)
    bounds = _segment(values, noise.critical_value(2 * places))
    bounds = _keep_sharp_cuts(values, bounds, min_size)
    shifts = [_step(values, start, cut, stop) for start, cut, stop in zip(bounds, bounds[1:], bounds[2:], strict=False)]
    for start, stop in pairwise(bounds):
        if drift := _drift(values, start, stop, noise, min_size):
            shifts.append(drift)
    return shifts


def _contrasts(values: Floats, width: int) -> Floats:
    """Return, for each place from MIN_STEP_RUNS on, the standardised difference of the windows before and after it."""
    sums = np.concatenate([[0], np.cumsum(values - values[0])])
    places = np.arange(MIN_STEP_RUNS, len(values) - MIN_STEP_RUNS + 1)
    runs_before = np.minimum(places, width)
    runs_after = np.minimum(len(values) - places, width)
    mean_before = (sums[places] - sums[places - runs_before]) / runs_before
    mean_after = (sums[places + runs_after] - sums[places]) / runs_after
    return np.abs(mean_after - mean_before) / np.sqrt(1 / runs_before + 1 / runs_after)


def _segment(values: Floats, critical_value: float) -> list[int]:
    """Cut the series by binary segmentation, and return the bounds of its segments, with 0 and its length.

    Narrow windows find a regression that was soon fixed, and wide windows find a small step.
    """
    bounds = [0, len(values)]
    waiting = [(0, len(values))]
    while waiting:
        start, stop = waiting.pop()
        if stop - start < 2 * MIN_STEP_RUNS:
            continue
        widths = [2**power for power in range(1, (stop - start).bit_length() + 1)]
        contrasts = np.array([_contrasts(values[start:stop], width) for width in widths])
        significant = contrasts.max(axis=0) > critical_value
        if significant.any():
            # A window wider than a short regression fits as well beside it, so all widths vote on the place.
            votes = np.where(significant, (contrasts**2).sum(axis=0), 0)
            cut = start + MIN_STEP_RUNS + int(votes.argmax())
            bounds.append(cut)
            waiting += [(start, cut), (cut, stop)]
    return sorted(bounds)


def _windows_around(values: Floats, start: int, cut: int, stop: int) -> tuple[Floats, Floats]:
    """Return the runs before and after a cut: as few as it takes to tell a step of its size from a slope."""
    size = float(values[cut:stop].mean() - values[start:cut].mean())
    width = max(MIN_WINDOW, math.ceil(SHARPNESS / max(size**2, 1e-6)))  # The floor avoids a division by zero.
    return values[max(start, cut - width) : cut], values[cut : min(stop, cut + width)]


def _keep_sharp_cuts(values: Floats, bounds: list[int], min_size: float) -> list[int]:
    """Return `bounds` without the cuts that are small or lie on a slope.

    The worst cut is dropped first, since dropping one changes the windows of its neighbours.
    """
    bounds = list(bounds)

    def merit(index: int) -> float:
        """Return a number that is negative if this bound should be dropped."""
        if index in (0, len(bounds) - 1):
            return math.inf
        before, after = _windows_around(values, bounds[index - 1], bounds[index], bounds[index + 1])
        both = np.concatenate([before, after])
        size = abs(float(after.mean() - before.mean()))
        as_step = size**2 / (1 / len(before) + 1 / len(after))
        as_slope = _fit(both, np.arange(len(both), dtype=np.float64)).strength ** 2
        return min(size - min_size, as_step - STEP_MARGIN * as_slope)

    merits = [merit(index) for index in range(len(bounds))]
    while min(merits) < 0:
        worst = merits.index(min(merits))
        del bounds[worst]
        del merits[worst]
        merits[worst - 1] = merit(worst - 1)
        merits[worst] = merit(worst)
    return bounds


def _step(values: Floats, start: int, cut: int, stop: int) -> Shift:
    """Return the step at a cut. Its range covers all the places that fit nearly as well as the best one."""
    before, after = _windows_around(values, start, cut, stop)
    fits = _contrasts(np.concatenate([before, after]), len(values)) ** 2
    first_place = cut - len(before) + MIN_STEP_RUNS
    likely_places = first_place + np.flatnonzero(fits >= fits.max() - PLACE_TOLERANCE)
    return Shift("step", int(likely_places[0]) - 1, int(likely_places[-1]), float(before.mean()), float(after.mean()))


def _fit(values: Floats, shape: Floats) -> _Fit:
    centred = shape - shape.mean()
    spread = float((centred**2).sum())
    slope = float((centred * values).sum()) / spread
    offset = float(values.mean() - slope * shape.mean())
    return _Fit(abs(slope) * math.sqrt(spread), offset, slope)


def _drift(values: Floats, start: int, stop: int, noise: _Noise, min_size: float) -> Shift | None:
    """Return the ramp that fits a stretch best, or None if it is too small or could be chance.

    A ramp is level before and after its rise, and its ends lie on a grid.
    """
    places = np.arange(start, stop, dtype=np.float64)
    grid = np.unique(np.linspace(start, stop - 1, DRIFT_GRID_POINTS).round().astype(int)).tolist()
    ramps = []
    for first, last in combinations(grid, 2):
        if last - first + 1 >= MIN_DRIFT_RUNS:
            shape = np.clip((places - first) / (last - first), 0, 1)
            ramps.append((_fit(values[start:stop], shape), first, last))
    if not ramps:
        return None
    fit, first, last = max(ramps)
    if fit.strength < noise.critical_value(len(ramps)) or abs(fit.slope) < min_size:
        return None
    return Shift("drift", first, last, fit.offset, fit.offset + fit.slope)
