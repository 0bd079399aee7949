"""Test whether two sides that shared their workers changed each other's times, which would cancel out of their ratio.

Each worker times its first side alone before it loads the second. That gives two more ways to estimate the ratio of
the sides on their own, and both have to agree with the shared ratio:

- Within the workers: the shared ratio, plus what NEW's presence cost BASE, less what BASE's presence cost NEW.
- Between the workers: NEW alone over BASE alone. This has all the noise of two processes, but it also shows a library
  that keeps what the first side gave it.

Times here are logarithms, so a ratio is a difference. A "gap" is by how much one of these estimates exceeds the shared
ratio, which is the slowdown that sharing hides.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, variance
from typing import NamedTuple

from harness.analysis.stats.estimates import LogEstimate
from harness.analysis.stats.score import ranked_time, score_of
from harness.model.records import Case, Ranking, Result, Shape, shape_of
from harness.model.sharing import SharedRound

# This is each estimate's chance of a false "sure" at one look, which costs only slower and noisier separate workers.
SURE_RISK = 0.002
SUSPECT_RISK = 0.05
# The standard deviations are never taken to be lower than these, since a few rounds that agree better do so by chance.
MIN_DEVIATION_WITHIN = 0.002
MIN_DEVIATION_BETWEEN = 0.005
MIN_ROUNDS_PER_ORDER = 2  # Fewer rounds do not show their own noise.
# With too few rounds, a gap must exceed these. On an H100, a worker's memory layout alone moves times nearly as much.
ROUGH_SCORE_GAP = 0.015
ROUGH_SHAPE_GAP = 0.05
# The same code differs by less than these from one process to a later one.
LATER_SCORE_GAP = 0.04
LATER_SHAPE_GAP = 0.08


class _Times(NamedTuple):
    """The times of one round: the first side alone, and then both sides in turns."""

    alone: float
    base: float
    new: float


class _Outcome(NamedTuple):
    sure: bool  # The sides surely changed each other's times.
    suspect: bool  # A slowdown may be hidden.


def interference(
    rounds: Sequence[SharedRound], threshold: Callable[[Case | None], float], by: Ranking
) -> tuple[bool, set[Shape]]:
    """Return whether the sides surely interfered, and the shapes on which interference may hide a slowdown.

    Each shape is tested, and then the score. `threshold` gives the threshold of a case, or for None of the score.
    """
    cases = {shape_of(row.case): row.case for taken in rounds for row in taken.results[0]}
    times_by_round = [(taken.first, _times_by_shape(taken)) for taken in rounds]
    groups: list[tuple[list[Shape], Case | None]] = [([shape], case) for shape, case in cases.items()]
    groups.append((list(cases), None))

    sure = False
    suspect_shapes: set[Shape] = set()
    for shapes, case in groups:
        base_first: list[_Times] = []
        new_first: list[_Times] = []
        for first_side, times in times_by_round:
            if times.keys() >= set(shapes):
                same_order = base_first if first_side == 0 else new_first
                same_order.append(_log_scores([times[shape] for shape in shapes], by))
        if not base_first and not new_first:
            continue
        limit = math.log1p(threshold(case))
        if min(len(base_first), len(new_first)) < MIN_ROUNDS_PER_ORDER:
            outcome = _rough_test(base_first, new_first, limit, ROUGH_SHAPE_GAP if case else ROUGH_SCORE_GAP)
        else:
            outcome = _statistical_test(base_first, new_first, limit, tests=len(cases) if case else 1)
        if outcome.sure:
            sure = True
        if outcome.suspect:
            suspect_shapes.update(shapes)
    return sure, suspect_shapes


def slowed_since(earlier: Sequence[Result], now: Mapping[Shape, Result]) -> set[Shape]:
    """Return the shapes on which the same code takes longer than in an earlier process, by more than processes differ.

    Only the first round of `now` counts, in which the other side was loaded first. The second would halve the gap.
    """
    earlier_times = {shape_of(row.case): ranked_time(row) for row in earlier if row.set == "benchmark"}
    gaps = {}
    for shape, row in now.items():
        earlier_time = earlier_times.get(shape)
        if earlier_time and row.rounds and ranked_time(row):
            gaps[shape] = math.log(fmean(row.rounds[0].samples) / earlier_time)
    if gaps and fmean(gaps.values()) > LATER_SCORE_GAP:
        return set(gaps)
    return {shape for shape, gap in gaps.items() if gap > LATER_SHAPE_GAP}


def _rough_test(base_first: list[_Times], new_first: list[_Times], limit: float, min_gap: float) -> _Outcome:
    """Judge the gap within the workers by its size alone. This can raise a suspicion, but is never sure."""
    gap = 0.0
    if base_first:
        gap += fmean(times.base - times.alone for times in base_first)
    if new_first:
        gap += fmean(times.alone - times.new for times in new_first)
    shared_ratio = _shared_ratio(base_first + new_first)
    return _Outcome(sure=False, suspect=shared_ratio + gap > limit and gap > min_gap)


def _statistical_test(base_first: list[_Times], new_first: list[_Times], limit: float, tests: int) -> _Outcome:
    """Judge both gaps against the spread of their rounds. The risks are divided among `tests` such tests."""
    shared_ratio = _shared_ratio(base_first + new_first)
    cost_to_base = [times.base - times.alone for times in base_first]
    cost_to_new = [times.new - times.alone for times in new_first]
    within = _difference(cost_to_base, cost_to_new, MIN_DEVIATION_WITHIN)
    new_alone_less_ratio = [times.alone - shared_ratio for times in new_first]
    base_alone = [times.alone for times in base_first]
    between = _difference(new_alone_less_ratio, base_alone, MIN_DEVIATION_BETWEEN)

    sure = False
    suspect = False
    for gap in (within, between):
        if abs(gap.value) > limit and _is_significant(gap, SURE_RISK / tests):
            sure = True
        if gap.value > 0 and shared_ratio + gap.value > limit and _is_significant(gap, SUSPECT_RISK / tests):
            suspect = True
    return _Outcome(sure, suspect)


def _shared_ratio(rounds: list[_Times]) -> float:
    return fmean(times.new - times.base for times in rounds)


def _times_by_shape(taken: SharedRound) -> dict[Shape, _Times]:
    """Return the mean times of one round in nanoseconds, by shape."""
    return {
        shape_of(base.case): _Times(fmean(alone.samples), fmean(base.rounds[0].samples), fmean(new.rounds[0].samples))
        for alone, base, new in zip(taken.alone, *taken.results, strict=True)
    }


def _log_scores(shapes: list[_Times], by: Ranking) -> _Times:
    """Return the logarithms of the scores over several shapes' times."""
    return _Times(
        alone=math.log(score_of([times.alone for times in shapes], by)),
        base=math.log(score_of([times.base for times in shapes], by)),
        new=math.log(score_of([times.new for times in shapes], by)),
    )


def _difference(first: list[float], second: list[float], min_deviation: float) -> LogEstimate:
    """Return the difference of two means, with Student's standard error from their pooled variance.

    With two rounds on each side, Welch's separate variances would leave next to no degrees of freedom.
    """
    freedom = len(first) + len(second) - 2
    pooled = sum((len(values) - 1) * variance(values) for values in (first, second)) / freedom
    error = math.sqrt(max(pooled, min_deviation**2) * (1 / len(first) + 1 / len(second)))
    return LogEstimate(fmean(first) - fmean(second), error, freedom)


def _is_significant(gap: LogEstimate, risk: float) -> bool:
    low, high = gap.bounds(risk)
    return not low <= 1 <= high
