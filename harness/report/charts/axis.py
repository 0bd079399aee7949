"""Choose the limits and the ticks of an axis."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

# This many labels fit a chart at phone width.
MAX_TICKS = 5


@dataclass(frozen=True)
class Axis:
    label: str  # includes the unit
    low: float
    high: float
    ticks: dict[float, str]  # the label of each tick, by its value
    logarithmic: bool = False

    def clamp(self, value: float) -> float:
        """Return the value, or the nearer end of the axis if the value lies outside it."""
        return min(max(value, self.low), self.high)

    def percent(self, value: float) -> float:
        """Return how far along the axis a value lies, from 0 to 100."""
        value = self.clamp(value)
        if self.logarithmic:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(100 * share, 2)


def from_zero(label: str, values: Iterable[float]) -> Axis:
    """Return a linear axis from zero to a little past the largest value."""
    largest = max(values, default=0)
    if largest <= 0:
        return _linear(label, 0, 1)
    return _linear(label, 0, 1.04 * largest)


def around(label: str, values: Sequence[float], least_span: float) -> Axis:
    """Return a linear axis close around the values. `least_span` keeps noise from looking like an event."""
    middle = (max(values) + min(values)) / 2
    span = max(max(values) - min(values), least_span)
    return _linear(label, middle - 0.58 * span, middle + 0.58 * span)


def logarithmic(label: str, values: Sequence[float], margin: float = 1.6) -> Axis:
    """Return a logarithmic axis that reaches `margin` times past the values, with the finest round ticks that fit."""
    low = min(values) / margin
    high = max(values) * margin
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for multiples in ((1, 2, 5), (1, 3), (1,)):
        candidates = [multiple * 10.0**power for power in powers for multiple in multiples]
        ticks = [tick for tick in candidates if low <= tick <= high]
        if len(ticks) <= MAX_TICKS:
            break
    if len(ticks) < 2:  # The span is too narrow for round multiples of powers of ten.
        ticks = list(_linear(label, low, high).ticks)
    stride = math.ceil(len(ticks) / MAX_TICKS)
    return Axis(label, low, high, {tick: _tick_label(tick) for tick in ticks[::stride]}, logarithmic=True)


def _linear(label: str, low: float, high: float) -> Axis:
    candidates = MaxNLocator(MAX_TICKS - 1, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    ticks = [float(tick) for tick in candidates if low <= tick <= high]
    return Axis(label, low, high, {tick: _tick_label(tick) for tick in ticks})


def _tick_label(tick: float) -> str:
    """Write long numbers as 200k or 1.5M, because they would touch each other on a narrow chart."""
    if tick >= 1e6:
        return f"{tick / 1e6:g}M"
    if tick >= 1e4:
        return f"{tick / 1e3:g}k"
    rounded = round(tick, 12) + 0.0  # Adding zero turns -0.0 into 0.0.
    return f"{rounded:g}"
