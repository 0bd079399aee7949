"""The leaderboard's statistics of a list of samples."""

import math
import statistics
from collections.abc import Sequence

from harness.model.records import Round, Stats


def summarise(samples: Sequence[float]) -> Stats:
    """Return the statistics of some samples. One sample has no spread, so its `std` and `err` are None."""
    runs = len(samples)
    mean = math.fsum(samples) / runs
    stats = Stats(runs=runs, mean=mean, best=min(samples), worst=max(samples))
    if runs > 1:
        stats.std = math.dist(samples, [mean] * runs) / math.sqrt(runs - 1)
        stats.err = stats.std / math.sqrt(runs)
    return stats


def summarise_rounds(rounds: Sequence[Round]) -> Stats:
    """Return the statistics of several rounds.

    Each round is one run of the leaderboard's. So each counts alike in `mean`, and `err` covers their spread.
    """
    stats = summarise([sample for taken in rounds for sample in taken.samples])
    if len(rounds) > 1:
        between = summarise([statistics.fmean(taken.samples) for taken in rounds])
        stats.mean = between.mean
        stats.err = max(stats.err or 0, between.err or 0)
    return stats
