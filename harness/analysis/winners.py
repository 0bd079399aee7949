"""Choose the best variant for each case, by measured times or by estimates, and never by a mix of the two."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from harness.analysis.difference import difference
from harness.analysis.estimate_pairs import tied
from harness.analysis.stats.compare import tie
from harness.analysis.stats.noise import noise_for
from harness.analysis.stats.score import cases_of, ranked_time
from harness.model.records import FAILURES, Result, Run, Shape, shape_of

Candidate = TypeVar("Candidate")


@dataclass(frozen=True)
class Margin:
    """How the runner-up compares with the winner."""

    runner_up: Result
    ratio: float  # the runner-up's time over the winner's
    bounds: tuple[float, float] | None  # the range of that ratio, between two estimates
    is_tie: bool  # the noise of the times, or the range of the estimates, allows either order


@dataclass(frozen=True)
class Choice:
    """The winner of one case."""

    winner: Result
    ns: float  # its mean time, or its estimate
    margin: Margin | None  # None if no other variant could be ranked


def ranking_cost(result: Result, by_estimate: bool) -> float | None:
    """Return the nanoseconds that a result is ranked by, or None if it cannot be ranked."""
    if not by_estimate:
        return ranked_time(result)
    if result.estimate and result.status == "pass":
        return result.estimate.ns
    return None


def best_first(
    candidates: Iterable[Candidate], result_of: Callable[[Candidate], Result], by_estimate: bool
) -> list[Candidate]:
    """Return those candidates for one case that can be ranked: the winner, and then the others by their times.

    Among estimates that tie with the lowest, the slow end of the range decides. So a call with kernels that were not
    emulated, whose range is wide, has to win clearly.
    """
    costs = [(cost, each) for each in candidates if (cost := ranking_cost(result_of(each), by_estimate))]
    ranking = [each for _, each in sorted(costs, key=lambda pair: pair[0])]
    if not by_estimate or not ranking:
        return ranking
    estimates = [result_of(each).estimate for each in ranking]
    slow_ends = {place: each.high for place, each in enumerate(estimates) if each and tied(each, estimates[0])}
    winner = ranking.pop(min(slow_ends, key=slow_ends.__getitem__))
    return [winner, *ranking]


def doubtful_variants(run: Run) -> set[str]:
    """Return the variants that failed or were not verified on some case. They may be fast by mistake on the others."""
    results = [*run.results, *run.official]
    return {result.variant for result in results if result.status in (*FAILURES, "unverified")}


def choose_winners(run: Run, by_estimate: bool) -> dict[Shape, Choice]:
    """Return the winner of each benchmark case that has one, in the run's order. A doubtful variant wins nothing."""
    doubtful = doubtful_variants(run)
    by_shape: dict[Shape, list[Result]] = {shape_of(case): [] for case in cases_of(run, "benchmark")}
    for result in run.results:
        if result.set == "benchmark" and result.variant not in doubtful:
            by_shape[shape_of(result.case)].append(result)
    choices = {}
    for shape, results in by_shape.items():
        ranking = best_first(results, lambda result: result, by_estimate)
        if ranking:
            winner, *others = ranking
            margin = _margin(run, winner, others[0], by_estimate) if others else None
            choices[shape] = Choice(winner, _cost(winner, by_estimate), margin)
    return choices


def _cost(result: Result, by_estimate: bool) -> float:
    cost = ranking_cost(result, by_estimate)
    assert cost, "only a result that was ranked has a cost"
    return cost


def _margin(run: Run, winner: Result, runner_up: Result, by_estimate: bool) -> Margin:
    ratio = _cost(runner_up, by_estimate) / _cost(winner, by_estimate)
    if not by_estimate:
        return Margin(runner_up, ratio, None, is_tie=tie([winner], [runner_up], noise_for(run)))
    assert winner.estimate and runner_up.estimate
    change = difference(winner.estimate, runner_up.estimate)
    bounds = (change.low, change.high) if change else None
    return Margin(runner_up, ratio, bounds, is_tie=tied(winner.estimate, runner_up.estimate))
