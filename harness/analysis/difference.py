"""Say how two estimates differ. Most of what the two share cancels, so a difference has a range of its own."""

import math
from typing import Literal

from msgspec import Struct

from harness.analysis.estimate import STAND_IN_RANGE
from harness.model.launches import Estimate

# For nine in ten real pairs of different code, the logarithm of the real ratio is off from the estimated one by at most
# sqrt(SMALLEST_SPREAD ** 2 + SPREAD ** 2 * distance).
SMALLEST_SPREAD = 0.04
SPREAD = 0.23

Direction = Literal["faster", "slower"]


class Difference(Struct, kw_only=True):
    """The estimated time of new code over that of its base. It is no measurement."""

    ratio: float
    low: float
    high: float

    @property
    def direction(self) -> Direction | None:
        """Whether the new code is faster or slower, or None if the range allows both."""
        if self.high < 1:
            return "faster"
        if self.low > 1:
            return "slower"
        return None


def difference(base: Estimate, new: Estimate) -> Difference | None:
    """Return the difference of two estimates, or None if they come from different versions of the model."""
    if base.model != new.model:
        return None
    ratio = new.ns / base.ns
    if not base.by_cause or not new.by_cause:  # Nothing says what the two share.
        return Difference(ratio=ratio, low=new.low / base.high, high=new.high / base.low)
    moved = distance(base, new)
    if not moved:
        return Difference(ratio=ratio, low=ratio, high=ratio)
    factor = math.exp(math.hypot(SMALLEST_SPREAD, SPREAD * math.sqrt(moved)))
    if base.stand_in or new.stand_in:  # A change may do something else to aiter's kernel than to ours.
        factor *= STAND_IN_RANGE
    return Difference(ratio=ratio, low=ratio / factor, high=ratio * factor)


def distance(base: Estimate, new: Estimate) -> float:
    """Return how much time has come or gone, cause by cause, as a share of the two times' mean.

    It is 0 for the same code. It is large for kernels that spend their time differently, even if their totals agree.
    """
    causes = sorted(base.by_cause.keys() | new.by_cause.keys())
    moved_ns = sum(abs(new.by_cause.get(cause, 0) - base.by_cause.get(cause, 0)) for cause in causes)
    return moved_ns / ((base.ns + new.ns) / 2)
