"""A run's MI355X estimates by variant, with their ties, and with real times of the same code where there are any."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.analysis.comparable import code_identity
from harness.analysis.stats.score import Standing, cases_of, ranked_time, score_of, standings
from harness.model.launches import Estimate
from harness.model.records import Case, Ranking, Result, Run, shape_of
from harness.model.targets import MI355X, gpu_model


@dataclass
class EstimatedVariant:
    variant: str
    results: list[Result | None]  # for each benchmark case, the one that holds its estimate
    measured: list[float | None]  # for each, the time of the same code on an MI355X
    score: Estimate | None  # only if the variant passed, and every case has an estimate
    measured_score: float | None
    ties: list[str] = field(default_factory=list)  # the variants whose score's range overlaps with its own

    @property
    def estimates(self) -> list[Estimate | None]:
        return [result.estimate if result else None for result in self.results]


def on_mi355x(run: Run) -> bool:
    return gpu_model(run.environment.device) is MI355X


def estimated_variants(run: Run, others: Sequence[Run] = ()) -> list[EstimatedVariant]:
    """The lowest score first. Of `others`, the newest first, an MI355X's run takes estimates, and any other times."""
    lenders = [
        (other, standing)
        for other in others
        if on_mi355x(other) != on_mi355x(run)
        and (other.problem, other.protocol.mode) == (run.problem, run.protocol.mode)
        for standing in standings(other)
    ]
    cases = cases_of(run, "benchmark")
    rows = [_row(run, standing, cases, lenders) for standing in standings(run)]
    rows = sorted(
        (row for row in rows if any(row.results)), key=lambda row: row.score.ns if row.score else float("inf")
    )
    for row in rows:
        row.ties = [other.variant for other in rows if other is not row and overlap(row.score, other.score)]
    return rows


def estimated_score(estimates: Sequence[Estimate], ranking: Ranking) -> Estimate:
    ns, low, high = (score_of([getattr(each, end) for each in estimates], ranking) for end in ("ns", "low", "high"))
    return Estimate(ns=ns, low=low, high=high, model=estimates[0].model)


def overlap(one: Estimate | None, other: Estimate | None) -> bool:
    return bool(one and other and one.low <= other.high and other.low <= one.high)


def _row(run: Run, standing: Standing, cases: list[Case], lenders: list[tuple[Run, Standing]]) -> EstimatedVariant:
    source = _source(run, standing)
    alike = [(run, standing), *(each for each in lenders if source and _source(*each) == source)]

    def same_code(case: Case, real: bool) -> list[Result]:
        own = standing.result("benchmark", case)
        found = (its.result("benchmark", case) for other, its in alike if on_mi355x(other) == real)
        return [row for row in found if row and row.status == "pass" and row.params == (own.params if own else {})]

    results = [next((row for row in same_code(case, False) if row.estimate), None) for case in cases]
    measured = [next(filter(None, map(ranked_time, same_code(case, True))), None) for case in cases]
    estimates = [row.estimate for row in results if row and row.estimate]
    score, ranking = None, run.protocol.ranking_by
    if standing.status == "pass" and cases and len(estimates) == len(cases):
        score = estimated_score(estimates, ranking)
    if cases and all(measured):
        return EstimatedVariant(standing.variant, results, measured, score, score_of(filter(None, measured), ranking))
    only_scores = (
        its.score
        for other, its in alike
        if on_mi355x(other) and not its.results and not code_identity(standing.results).params
        if {*map(shape_of, cases_of(other, "benchmark"))} == {*map(shape_of, cases)}
    )
    return EstimatedVariant(standing.variant, results, measured, score, next(only_scores, None))


def _source(run: Run, standing: Standing) -> str | None:
    only = (each.source_sha256 for each in run.scores if each.variant == standing.variant)
    return code_identity(standing.results).source_sha256 or next(only, None)
