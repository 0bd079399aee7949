"""Score and rank the variants of one run."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, geometric_mean

from harness.errors import Exit
from harness.model.records import FAILURES, Case, CaseSet, Fidelity, Ranking, Result, Run, Shape, Status, shape_of

BASELINE = "baseline"
_WORST_STATUS_FIRST: tuple[Status, ...] = ("fail", "error", "timeout", "unsupported", "unverified", "pass")
_LOWEST_FIDELITY_FIRST: tuple[Fidelity, ...] = ("emulated", "ported", "native")


@dataclass(frozen=True)
class Standing:
    """One variant in one run."""

    variant: str
    results: list[Result]  # empty where an imported run holds only a score
    status: Status  # the worst of its results
    fidelity: Fidelity  # the lowest among the results that passed, or among all if none did
    stand_in: bool  # whether a stand-in ran in place of a library
    score: float | None  # only where every case of the run passed, and none was emulated

    def result(self, case_set: CaseSet, case: Case) -> Result | None:
        """Return the variant's result for a case, or None if it has none."""
        return self._by_case.get((case_set, shape_of(case)))

    @cached_property
    def _by_case(self) -> dict[tuple[CaseSet, Shape], Result]:
        return {(row.set, shape_of(row.case)): row for row in reversed(self.results)}


def ranked_time(result: Result | None) -> float | None:
    """Return the result's mean time if it may be ranked, scored or gated, and otherwise None."""
    if result is None or result.status != "pass" or result.fidelity == "emulated" or result.stats is None:
        return None
    return result.stats.mean if result.stats.mean > 0 else None


def lowest_fidelity(results: Iterable[Result]) -> Fidelity:
    """Return the lowest fidelity among the results: emulated is below ported, and ported is below native."""
    return min((result.fidelity for result in results), key=_LOWEST_FIDELITY_FIRST.index)


def score_of(times: Iterable[float], ranking: Ranking) -> float:
    """Return the score, given the times of the benchmark cases in their order."""
    if ranking == "last":
        return list(times)[-1]
    return fmean(times) if ranking == "mean" else geometric_mean(times)


def cases_of(run: Run, case_set: CaseSet) -> list[Case]:
    """Return the cases of a set in running order, including those that an incomplete run did not reach."""
    planned = run.plan.cases.get(case_set, []) if run.plan else []
    found = [result.case for result in run.results if result.set == case_set]
    return list({shape_of(case): case for case in (*planned, *found)}.values())


def standings(run: Run) -> list[Standing]:
    """Return the variants that have a score, the fastest first, and then the others in the order in which they ran."""
    by_variant: dict[str, list[Result]] = {}
    for result in run.results:
        by_variant.setdefault(result.variant, []).append(result)
    expected = len(cases_of(run, "test")) + len(cases_of(run, "benchmark"))
    unsorted = [_standing(name, results, expected, run.protocol.ranking_by) for name, results in by_variant.items()]
    for imported in run.scores:
        has_score = imported.status == "pass" and (imported.score or 0) > 0
        score = imported.score if has_score else None
        unsorted.append(Standing(imported.variant, [], imported.status, "native", stand_in=False, score=score))
    return sorted(unsorted, key=lambda standing: standing.score or math.inf)


def best_times(run: Run) -> dict[Shape, float]:
    """Return the lowest ranked time of each benchmark shape."""
    best: dict[Shape, float] = {}
    for result in run.results:
        if time := ranked_time(result):
            shape = shape_of(result.case)
            best[shape] = min(time, best.get(shape, time))
    return best


def exit_code(run: Run) -> Exit:
    """Return the run's exit code. Only a complete run in which every case passed is OK.

    A variant for another chip is skipped without harm, unless it was asked for by name or nothing else could run.
    """
    statuses = {result.status for result in run.results} | {score.status for score in run.scores}
    if statuses.intersection(FAILURES):
        return Exit.FAILED
    if "pass" not in statuses or not run.complete:
        return Exit.NO_VERDICT
    if any(result.status != "pass" and not result.skipped for result in run.results):
        return Exit.NO_VERDICT
    named = {variant.name for variant in run.plan.variants if variant.named} if run.plan else set()
    for standing in standings(run):
        if standing.results and standing.status == "unsupported" and standing.variant in named:
            return Exit.NO_VERDICT
    return Exit.OK


def largest_error(results: Iterable[Result]) -> float | None:
    """Return the largest error of any output: NaN if a wrong element was not finite, or None if none was compared."""
    rows = list(results)
    if any(row.not_finite for row in rows):
        return math.nan
    return max((row.max_error for row in rows if row.max_error is not None), default=None)


def _standing(name: str, results: list[Result], expected: int, ranking: Ranking) -> Standing:
    """Return one variant's standing in a run that has `expected` cases."""
    # A variant may refuse an edge case's shape. That does not count against it, unless it refuses every shape.
    not_refused = [result for result in results if result.code != "shape-refused"] or results
    status = min((result.status for result in not_refused), key=_WORST_STATUS_FIRST.index)
    passed = [result for result in results if result.status == "pass"]
    benchmarks = [result for result in passed if result.set == "benchmark"]
    times = [time for result in benchmarks if (time := ranked_time(result))]
    passed_every_case = len(passed) == len(results) == expected
    timed_every_benchmark = len(benchmarks) > 0 and len(times) == len(benchmarks)
    return Standing(
        variant=name,
        results=results,
        status=status,
        fidelity=lowest_fidelity(benchmarks or passed or results),
        stand_in=any(result.stand_in for result in benchmarks or results),
        score=score_of(times, ranking) if passed_every_case and timed_every_benchmark else None,
    )
