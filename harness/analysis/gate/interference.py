"""Whether two sides that shared their workers changed each other's times, which would cancel out of their ratio.

Each worker times its first side alone before it loads the second. So there are two more ways to the ratio of the sides
on their own, and both have to agree with the shared one:

- within the workers: the shared ratio, plus what NEW's presence cost BASE, less what BASE's cost NEW;
- between the workers: NEW alone over BASE alone. That has all the noise of two processes, but it also shows a library
  that keeps what the first side gave it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, variance
from typing import NamedTuple

from harness.analysis.stats.estimates import Uncertain
from harness.analysis.stats.score import ranked_time, score_of
from harness.model.records import Case, Ranking, Result, Shape, shape_of
from harness.model.sharing import SharedRound

RISK = 0.002  # of each way's false alarm at a look, which costs only the slower and noisier rounds apart
DOUBT = 0.05
LATER_SCORE, LATER_SHAPE = 0.04, 0.08
QUIETEST_WITHIN, QUIETEST_BETWEEN = 0.002, 0.005  # standard deviations: a few rounds that agree better do so by chance
ROUGH_SCORE, ROUGH_SHAPE = 0.015, 0.05  # on an H100, one worker's memory layout alone moves times by nearly this much


class _Times(NamedTuple):
    alone: float
    base: float
    new: float


def interference(
    rounds: Sequence[SharedRound], threshold: Callable[[Case | None], float], by: Ranking
) -> tuple[bool, set[Shape]]:
    """Whether they surely did, and the shapes on which a slowdown may be hidden in that way."""
    cases = {shape_of(row.case): row.case for taken in rounds for row in taken.results[0]}
    table = [(taken.first, _by_shape(taken)) for taken in rounds]
    groups = [([shape], case) for shape, case in cases.items()]
    sure, unsure = False, set[Shape]()
    for shapes, case in [*groups, (list(cases), None)]:
        orders: tuple[list[_Times], list[_Times]] = ([], [])
        for first, times in table:
            if times.keys() >= set(shapes):
                columns = zip(*(times[shape] for shape in shapes), strict=True)
                orders[first].append(_Times(*(math.log(score_of(column, by)) for column in columns)))
        if not any(orders):
            continue
        shared, limit = fmean(each.new - each.base for order in orders for each in order), math.log1p(threshold(case))
        if min(map(len, orders)) < 2:  # too few to show their own noise
            hidden = [each.base - each.alone for each in orders[0]], [each.alone - each.new for each in orders[1]]
            gap = sum(fmean(values) for values in hidden if values)
            unsure.update(shapes if shared + gap > limit and gap > (ROUGH_SHAPE if case else ROUGH_SCORE) else [])
            continue
        costs = [each.base - each.alone for each in orders[0]], [each.new - each.alone for each in orders[1]]
        levels = [each.alone - shared for each in orders[1]], [each.alone for each in orders[0]]
        within, between = _difference(*costs, QUIETEST_WITHIN), _difference(*levels, QUIETEST_BETWEEN)
        tests = len(groups) if case else 1
        sure |= any(abs(gap.value) > limit and _apart(gap, RISK / tests) for gap in (within, between))
        if any(
            gap.value > 0 and shared + gap.value > limit and _apart(gap, DOUBT / tests) for gap in (within, between)
        ):
            unsure.update(shapes)
    return sure, unsure


def slowed_since(earlier: Sequence[Result], now: Mapping[Shape, Result]) -> set[Shape]:
    """The shapes on which the same code takes longer than in an earlier process, by more than processes differ.

    Only its first round counts, in which the other side was loaded before it. The second would halve the gap.
    """
    first = {shape: fmean(row.rounds[0].samples) for shape, row in now.items() if row.rounds and ranked_time(row)}
    before = {shape_of(row.case): ranked_time(row) for row in earlier if row.set == "benchmark"}
    gaps = {shape: math.log(new / old) for shape, new in first.items() if (old := before.get(shape))}
    everywhere = bool(gaps) and fmean(gaps.values()) > LATER_SCORE
    return {shape for shape, gap in gaps.items() if everywhere or gap > LATER_SHAPE}


def _by_shape(taken: SharedRound) -> dict[Shape, _Times]:
    return {
        shape_of(base.case): _Times(*(fmean(each.samples) for each in (alone, base.rounds[0], new.rounds[0])))
        for alone, base, new in zip(taken.alone, *taken.results, strict=True)
    }


def _difference(first: list[float], second: list[float], quietest: float) -> Uncertain:
    """Student's, with one variance for both: with two rounds each, Welch's would have next to no degrees of freedom."""
    freedom = len(first) + len(second) - 2
    pooled = sum((len(values) - 1) * variance(values) for values in (first, second)) / freedom
    error = math.sqrt(max(pooled, quietest**2) * (1 / len(first) + 1 / len(second)))
    return Uncertain(fmean(first) - fmean(second), error, freedom)


def _apart(gap: Uncertain, risk: float) -> bool:
    low, high = gap.bounds(risk)
    return not low <= 1 <= high
