"""Check whether the fast flush gives the same times as the official flush."""

from dataclasses import dataclass
from statistics import fmean, geometric_mean

from harness.model.records import Mode, Result, shape_label

# The flushes agree if every score differs by at most SCORE_LIMIT, at least SHAPE_SHARE of the shapes differ by at most
# SHAPE_LIMIT, and no shape differs by more than WORST_SHAPE_LIMIT.
SCORE_LIMIT = 0.03
SHAPE_LIMIT = 0.05
SHAPE_SHARE = 0.9
WORST_SHAPE_LIMIT = 0.08


@dataclass(frozen=True)
class FlushPair:
    """One variant and shape under both flushes: mean times in nanoseconds, and wall seconds per kept sample."""

    mode: Mode
    variant: str
    shape: str
    official: float
    fast: float
    official_cost: float
    fast_cost: float
    retaken: int

    @property
    def difference(self) -> float:
        """How much longer the time is under the fast flush, as a share of the official time."""
        return self.fast / self.official - 1


@dataclass(frozen=True)
class Agreement:
    """How far the two flushes differ, over all variants and shapes."""

    pairs: list[FlushPair]
    scores: dict[tuple[Mode, str], float]  # the difference of each geometric mean
    worst_score: float
    worst_shape: float
    share_within: float  # the share of the pairs that differ by at most SHAPE_LIMIT

    @property
    def holds(self) -> bool:
        return (
            self.worst_score <= SCORE_LIMIT
            and self.share_within >= SHAPE_SHARE
            and self.worst_shape <= WORST_SHAPE_LIMIT
        )


def flush_pair(mode: Mode, result: Result) -> FlushPair:
    """Return the pair for a result whose first round used the official flush, and whose second used the fast one."""
    official, fast = result.rounds
    return FlushPair(
        mode=mode,
        variant=result.variant,
        shape=shape_label(result.case),
        official=fmean(official.samples),
        fast=fmean(fast.samples),
        official_cost=(official.seconds or 0) / len(official.samples),
        fast_cost=(fast.seconds or 0) / len(fast.samples),
        retaken=fast.retaken,
    )


def agreement(pairs: list[FlushPair]) -> Agreement:
    """Return how far the flushes differ over these pairs, of which there must be at least one."""
    ratios: dict[tuple[Mode, str], list[float]] = {}
    for pair in pairs:
        ratios.setdefault((pair.mode, pair.variant), []).append(pair.fast / pair.official)
    scores = {key: geometric_mean(values) - 1 for key, values in ratios.items()}
    sizes = [abs(pair.difference) for pair in pairs]
    return Agreement(
        pairs=pairs,
        scores=scores,
        worst_score=max(abs(difference) for difference in scores.values()),
        worst_shape=max(sizes),
        share_within=sum(size <= SHAPE_LIMIT for size in sizes) / len(sizes),
    )


def cost_ratio(pairs: list[FlushPair], mode: Mode) -> float | None:
    """Return how many fast samples take as long as one official sample, or None if no pair has this mode."""
    in_mode = [pair for pair in pairs if pair.mode == mode]
    if not in_mode:
        return None
    return sum(pair.official_cost for pair in in_mode) / sum(pair.fast_cost for pair in in_mode)
