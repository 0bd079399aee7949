"""Tabulate a run's MI355X estimates by variant, with their ties and any measured times of the same code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.analysis.comparable import code_identity
from harness.analysis.estimate import costs_under
from harness.analysis.estimate_pairs import tied
from harness.analysis.stats.score import Standing, cases_of, ranked_time, score_of, standings
from harness.model.launches import Estimate
from harness.model.records import Case, Ranking, Result, Run, shape_of
from harness.model.targets import MI355X, gpu_model


@dataclass
class EstimatedVariant:
    """One row of the table of estimates."""

    variant: str
    results: list[Result | None]  # for each benchmark case, the result that holds its estimate
    measured: list[float | None]  # for each benchmark case, the time of the same code on an MI355X
    score: Estimate | None  # only if the variant passed, and every case has an estimate
    measured_score: float | None
    ties: list[str] = field(default_factory=list)  # the variants whose score the model cannot tell from its own

    @property
    def estimates(self) -> list[Estimate | None]:
        return [result.estimate if result else None for result in self.results]


class _VariantInRun(NamedTuple):
    run: Run
    standing: Standing

    @property
    def source_sha256(self) -> str | None:
        """The hash of the variant's file, from its results or else from a score that was imported without any."""
        if from_results := code_identity(self.standing.results).source_sha256:
            return from_results
        for score in self.run.scores:
            if score.variant == self.standing.variant:
                return score.source_sha256
        return None


def on_mi355x(run: Run) -> bool:
    """Return whether the run was measured on an MI355X."""
    return gpu_model(run.environment.device) is MI355X


def estimated_variants(run: Run, others: Sequence[Run] = ()) -> list[EstimatedVariant]:
    """Return a row for each of the run's variants that has an estimate, with the lowest score first.

    `others` are further runs, the newest first. A run on an MI355X takes its estimates from those that ran elsewhere,
    and a run elsewhere takes measured times from those that ran on an MI355X.
    """
    counterparts = []
    for other in others:
        same_task = other.problem == run.problem and other.protocol.mode == run.protocol.mode
        same_timer = costs_under(other.protocol.rules) == costs_under(run.protocol.rules)  # A profile may have either.
        if same_task and same_timer and on_mi355x(other) != on_mi355x(run):
            counterparts += [_VariantInRun(other, standing) for standing in standings(other)]
    cases = cases_of(run, "benchmark")
    rows = [_row(_VariantInRun(run, standing), cases, counterparts) for standing in standings(run)]
    rows = [row for row in rows if any(row.results)]
    rows.sort(key=lambda row: row.score.ns if row.score else math.inf)
    for row in rows:
        row.ties = [other.variant for other in rows if other is not row and tied(row.score, other.score)]
    return rows


def estimated_score(estimates: Sequence[Estimate], ranking: Ranking) -> Estimate:
    """Return the score of the cases' estimates. Its range runs from the score of their lows to that of their highs."""
    ns = score_of([estimate.ns for estimate in estimates], ranking)
    return Estimate(
        ns=ns,
        low=score_of([estimate.low for estimate in estimates], ranking),
        high=score_of([estimate.high for estimate in estimates], ranking),
        model=estimates[0].model,
        stand_in=any(estimate.stand_in for estimate in estimates),
        by_cause={cause: share * ns for cause, share in _shares_of_score(estimates, ranking).items()},
    )


def _shares_of_score(estimates: Sequence[Estimate], ranking: Ranking) -> dict[str, float]:
    """Return each cause's share of the score. There are none if an estimate that counts has no causes."""
    scored = estimates[-1:] if ranking == "last" else estimates
    if not all(estimate.by_cause for estimate in scored):
        return {}
    # In a geometric mean every case weighs the same. In an arithmetic one a case weighs as much as its time.
    weights = [1.0 if ranking == "geom" else estimate.ns for estimate in scored]
    shares: dict[str, float] = {}
    for estimate, weight in zip(scored, weights, strict=True):
        for cause, ns in estimate.by_cause.items():
            shares[cause] = shares.get(cause, 0) + ns / estimate.ns * weight / sum(weights)
    return shares


def _row(own: _VariantInRun, cases: list[Case], counterparts: list[_VariantInRun]) -> EstimatedVariant:
    same_source = [own]
    if source := own.source_sha256:
        same_source += [other for other in counterparts if other.source_sha256 == source]
    on_chip = [entry for entry in same_source if on_mi355x(entry.run)]
    elsewhere = [entry for entry in same_source if not on_mi355x(entry.run)]

    results = []
    measured = []
    for case in cases:
        estimated = [result for result in _passes_of_same_code(own, elsewhere, case) if result.estimate]
        times = [time for result in _passes_of_same_code(own, on_chip, case) if (time := ranked_time(result))]
        results.append(estimated[0] if estimated else None)
        measured.append(times[0] if times else None)

    ranking = own.run.protocol.ranking_by
    estimates = [result.estimate for result in results if result and result.estimate]
    score = None
    if own.standing.status == "pass" and cases and len(estimates) == len(cases):
        score = estimated_score(estimates, ranking)
    measured_score: float | None
    if cases and all(measured):
        measured_score = score_of(filter(None, measured), ranking)
    else:
        measured_score = _imported_score(own, on_chip, cases)
    return EstimatedVariant(own.standing.variant, results, measured, score, measured_score)


def _passes_of_same_code(own: _VariantInRun, same_source: list[_VariantInRun], case: Case) -> list[Result]:
    """Return the results in `same_source` that passed this case with the same tuned parameters as `own` had."""
    own_result = own.standing.result("benchmark", case)
    params = own_result.params if own_result else {}
    results = [entry.standing.result("benchmark", case) for entry in same_source]
    return [result for result in results if result and result.status == "pass" and result.params == params]


def _imported_score(own: _VariantInRun, same_source: list[_VariantInRun], cases: list[Case]) -> float | None:
    """Return the first score in `same_source` that comes without results and is over exactly these cases.

    Such a score is that of the file as it stands, so it does not apply if `own` ran with tuned parameters.
    """
    if code_identity(own.standing.results).params:
        return None
    shapes = {shape_of(case) for case in cases}
    for run, standing in same_source:
        if not standing.results and {shape_of(case) for case in cases_of(run, "benchmark")} == shapes:
            return standing.score
    return None
