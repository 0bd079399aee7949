"""The variants of a run, in the order and under the names by which the terminal and the page show them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.estimate_table import EstimatedVariant, estimated_variants
from harness.analysis.labels import verdict_of
from harness.analysis.stats.score import Standing, ranked_time, standings
from harness.model.launches import Estimate
from harness.model.records import FAILURES, Run
from harness.report import wording


@dataclass(frozen=True)
class Entry:
    """One variant, with its measured times and its estimates."""

    standing: Standing
    verdict: str
    passed: bool  # on every case, and in the official evaluator if that ran. Only then can it be the best on a shape.
    estimated: EstimatedVariant | None

    @property
    def timed(self) -> bool:
        """Whether the variant has a measured time on at least one shape."""
        return any(map(ranked_time, self.standing.results))

    @property
    def estimated_score(self) -> Estimate | None:
        return self.estimated.score if self.estimated and self.passed else None

    @property
    def stand_in(self) -> bool:
        """Whether our stand-in did the GEMM, in this run or in the run that an estimate comes from."""
        with_estimates = self.estimated.results if self.estimated else []
        return any(result and result.stand_in for result in (*self.standing.results, *with_estimates))

    @property
    def name(self) -> str:
        """The variant's name, with the mark of a stand-in."""
        return wording.marked(self.standing.variant, self.stand_in)


def entries_of(run: Run, others: Sequence[Run]) -> list[Entry]:
    """Return the variants with a measured score, then those with only an estimated score, and then the others."""
    estimated = {row.variant: row for row in estimated_variants(run, others)}
    rejected = {result.variant for result in run.official if result.status in FAILURES}
    entries = []
    for standing in standings(run):
        verdict = verdict_of(run, standing)
        passed = verdict == "pass" and standing.variant not in rejected
        entries.append(Entry(standing, verdict, passed, estimated.get(standing.variant)))
    return sorted(entries, key=lambda entry: (entry.standing.score or math.inf, estimated_ns(entry), not entry.passed))


def estimated_ns(entry: Entry) -> float:
    """Return the key that sorts variants by their estimated score. Those without one come last."""
    return entry.estimated_score.ns if entry.estimated_score else math.inf
