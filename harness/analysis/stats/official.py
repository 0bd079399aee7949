"""Compare our results with those of the problem's own evaluator."""

from dataclasses import dataclass

from harness.analysis.stats.score import ranked_time, score_of, standings
from harness.errors import Exit
from harness.model.records import ANSWERED, Result, Run, shape_of


@dataclass(frozen=True)
class Pair:
    """Our result and the evaluator's, for one variant and case."""

    ours: Result
    theirs: Result

    @property
    def agree(self) -> bool | None:
        """Whether both found the answer right, or neither did. This is None if the evaluator did not reach the case."""
        if self.theirs.status == "unsupported":
            return None
        return (self.ours.status in ANSWERED) == (self.theirs.status == "pass")


def pairs_by_variant(run: Run) -> dict[str, list[Pair]]:
    """Return each variant's pairs, for the cases that the evaluator has a result for."""
    theirs = {(row.variant, row.set, shape_of(row.case)): row for row in run.official}
    pairs: dict[str, list[Pair]] = {}
    for row in run.results:
        if other := theirs.get((row.variant, row.set, shape_of(row.case))):
            pairs.setdefault(row.variant, []).append(Pair(row, other))
    return pairs


def scores(run: Run, variant: str) -> tuple[float | None, float | None]:
    """Return a variant's score from our times, and its score from the evaluator's. A side without one gives None."""
    our_score = next(standing.score for standing in standings(run) if standing.variant == variant)
    theirs = [pair.theirs for pair in pairs_by_variant(run)[variant]]
    if any(result.status not in ("pass", "unsupported") for result in theirs):
        return our_score, None
    times = [ranked_time(result) for result in theirs if result.set == "benchmark"]
    if run.protocol.ranking_by == "last":
        times = times[-1:]
    if not times or not all(times):
        return our_score, None
    return our_score, score_of(filter(None, times), run.protocol.ranking_by)


def official_exit_code(run: Run) -> Exit:
    """Return the exit code that the evaluator's results call for.

    If the evaluator fails a case, the run fails. If it breaks down or passes nothing, there is no verdict.
    """
    statuses = {row.status for row in run.official}
    if "fail" in statuses:
        return Exit.FAILED
    if "error" in statuses or "timeout" in statuses or "pass" not in statuses:
        return Exit.NO_VERDICT
    return Exit.OK
