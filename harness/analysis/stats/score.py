"""Scores and ranks within one run."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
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
    stand_in: bool
    score: float | None  # only where every case of the run passed, and none was emulated

    def result(self, case_set: CaseSet, case: Case) -> Result | None:
        wanted = shape_of(case)
        return next((row for row in self.results if row.set == case_set and shape_of(row.case) == wanted), None)


def ranked_time(result: Result | None) -> float | None:
    """The mean, if it may be ranked, scored or gated."""
    if result is None or result.status != "pass" or result.fidelity == "emulated" or result.stats is None:
        return None
    return result.stats.mean if result.stats.mean > 0 else None


def lowest_fidelity(results: Iterable[Result]) -> Fidelity:
    return min((result.fidelity for result in results), key=_LOWEST_FIDELITY_FIRST.index)


def score_of(times: Iterable[float], ranking: Ranking) -> float:
    """From the times of the benchmark cases, in their order."""
    if ranking == "last":
        return list(times)[-1]
    return fmean(times) if ranking == "mean" else geometric_mean(times)


def cases_of(run: Run, case_set: CaseSet) -> list[Case]:
    """The cases of a set in running order, with those that an incomplete run did not reach."""
    planned = run.plan.cases.get(case_set, []) if run.plan else []
    found = [result.case for result in run.results if result.set == case_set]
    return list({shape_of(case): case for case in (*planned, *found)}.values())


def standings(run: Run) -> list[Standing]:
    """Scored variants, the fastest first, then the others in the order they ran."""
    by_variant: dict[str, list[Result]] = {}
    for result in run.results:
        by_variant.setdefault(result.variant, []).append(result)
    expected = len(cases_of(run, "test")) + len(cases_of(run, "benchmark"))
    unsorted = [_standing(name, results, expected, run.protocol.ranking_by) for name, results in by_variant.items()]
    for only in run.scores:
        score = only.score if only.status == "pass" and (only.score or 0) > 0 else None
        unsorted.append(Standing(only.variant, [], only.status, "native", False, score))
    return sorted(unsorted, key=lambda standing: standing.score or float("inf"))


def best_times(run: Run) -> dict[Shape, float]:
    """The lowest ranked time of each benchmark shape."""
    best: dict[Shape, float] = {}
    for result in run.results:
        if time := ranked_time(result):
            shape = shape_of(result.case)
            best[shape] = min(time, best.get(shape, time))
    return best


def exit_code(run: Run) -> Exit:
    """Only a pass is OK. A variant for another chip is skipped, unless it was named or nothing else could run."""
    statuses = {result.status for result in run.results} | {only.status for only in run.scores}
    if statuses.intersection(FAILURES):
        return Exit.FAILED
    if "pass" not in statuses or not run.complete:
        return Exit.NO_VERDICT
    if any(result.status != "pass" and not result.skipped for result in run.results):
        return Exit.NO_VERDICT
    named = {variant.name for variant in run.plan.variants if variant.named} if run.plan else set()
    if any(each.status == "unsupported" and each.variant in named for each in standings(run) if each.results):
        return Exit.NO_VERDICT
    return Exit.OK


def largest_error(results: Iterable[Result]) -> float | None:
    """NaN where a wrong element was not finite, and None where no output was compared."""
    rows = list(results)
    if any(row.not_finite for row in rows):
        return math.nan
    return max((row.max_error for row in rows if row.max_error is not None), default=None)


def _standing(name: str, results: list[Result], expected: int, ranking: Ranking) -> Standing:
    asked = [result for result in results if result.code != "shape-refused"] or results
    status = min((result.status for result in asked), key=_WORST_STATUS_FIRST.index)
    passed = [result for result in results if result.status == "pass"]
    timed = [result for result in passed if result.set == "benchmark"]
    fidelity = lowest_fidelity(timed or passed or results)
    times = [time for result in timed if (time := ranked_time(result))]
    whole = len(passed) == len(results) == expected and len(times) == len(timed) > 0
    stand_in = any(result.stand_in for result in timed or results)
    return Standing(name, results, status, fidelity, stand_in, score_of(times, ranking) if whole else None)
