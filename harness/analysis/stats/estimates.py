"""Estimate the logarithm of a time or a ratio from rounds, with its standard error.

The samples of one process are not independent, so only whole rounds count as observations.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

# For every this many rounds, the highest and the lowest one are set aside. One disturbed process must not widen an
# interval for good.
ROUNDS_PER_TRIM = 8
_MAX_LOG = 50.0  # Bounds are clamped to this, so that a very wide interval cannot overflow.


@dataclass(frozen=True)
class LogEstimate:
    """An estimate of a logarithm."""

    value: float
    error: float  # its standard error
    freedom: float  # the degrees of freedom of the error; infinite where the error is assumed

    def __sub__(self, other: "LogEstimate") -> "LogEstimate":
        """Return the difference of two independent estimates, with the Welch-Satterthwaite degrees of freedom."""
        error = math.hypot(self.error, other.error)
        inverse_freedom = 0.0
        if error:
            inverse_freedom = sum((side.error / error) ** 4 / side.freedom for side in (self, other))
        freedom = 1 / inverse_freedom if inverse_freedom else math.inf
        return LogEstimate(self.value - other.value, error, freedom)

    def bounds(self, risk: float) -> tuple[float, float]:
        """Return a confidence interval of the time or ratio itself, and not of its logarithm.

        The truth lies beyond each bound with the chance `risk`.
        """
        margin = -_t_quantile(self.freedom, risk) * self.error
        low = max(self.value - margin, -_MAX_LOG)
        high = min(self.value + margin, _MAX_LOG)
        return math.exp(low), math.exp(high)


def centre(values: Sequence[float]) -> LogEstimate:
    """Return the trimmed mean of two or more values, with Yuen's standard error. Untrimmed, that is Student's."""
    trimmed = len(values) // ROUNDS_PER_TRIM
    kept = sorted(values)[trimmed : len(values) - trimmed]
    # Yuen's error takes each trimmed value to be the nearest value that was kept.
    winsorised = [kept[0]] * trimmed + kept + [kept[-1]] * trimmed
    mean = fmean(winsorised)
    spread = math.hypot(*(value - mean for value in winsorised))
    freedom = len(kept) - 1
    return LogEstimate(fmean(kept), spread / math.sqrt(len(kept) * freedom), freedom)


def _t_quantile(freedom: float, chance: float) -> float:
    """Return the value below which Student's t lies with this chance."""
    if math.isinf(freedom):
        return NormalDist().inv_cdf(chance)
    from scipy.special import stdtrit  # Importing this takes longer than all the rest of `harness compare`.

    return float(stdtrit(freedom, chance))
