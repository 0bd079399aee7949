"""The leaderboard's statistics of a list of samples."""

import math
import statistics
from collections.abc import Sequence

from harness.model.records import Round, Stats


def summarise(samples: Sequence[float]) -> Stats:
    """One sample has no spread, so its `std` and `err` are None."""
    runs = len(samples)
    mean = math.fsum(samples) / runs
    stats = Stats(runs=runs, mean=mean, best=min(samples), worst=max(samples))
    if runs > 1:
        stats.std = math.dist(samples, [mean] * runs) / math.sqrt(runs - 1)
        stats.err = stats.std / math.sqrt(runs)
    return stats


def summarise_rounds(rounds: Sequence[Round]) -> Stats:
    """Each round is one run of the leaderboard's, so each counts alike, and `err` covers what differs between them."""
    stats = summarise([sample for taken in rounds for sample in taken.samples])
    if len(means := [statistics.fmean(taken.samples) for taken in rounds]) > 1:
        between = summarise(means)
        stats.mean, stats.err = between.mean, max(stats.err or 0, between.err or 0)
    return stats
