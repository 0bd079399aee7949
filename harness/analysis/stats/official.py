"""Our results beside those of the problem's own evaluator."""

from dataclasses import dataclass

from harness.analysis.stats.score import ranked_time, score_of, standings
from harness.errors import Exit
from harness.model.records import ANSWERED, Result, Run, shape_of


@dataclass(frozen=True)
class Pair:
    ours: Result
    theirs: Result

    @property
    def agree(self) -> bool | None:
        """None where the evaluator did not reach the case."""
        if self.theirs.status == "unsupported":
            return None
        return (self.ours.status in ANSWERED) == (self.theirs.status == "pass")


def pairs_by_variant(run: Run) -> dict[str, list[Pair]]:
    theirs = {(row.variant, row.set, shape_of(row.case)): row for row in run.official}
    pairs: dict[str, list[Pair]] = {}
    for row in run.results:
        if other := theirs.get((row.variant, row.set, shape_of(row.case))):
            pairs.setdefault(row.variant, []).append(Pair(row, other))
    return pairs


def scores(run: Run, variant: str) -> tuple[float | None, float | None]:
    """Ours, and the same score of the evaluator's times."""
    ours = next(standing.score for standing in standings(run) if standing.variant == variant)
    rows = [pair.theirs for pair in pairs_by_variant(run)[variant]]
    times = [ranked_time(row) for row in rows if row.set == "benchmark"]
    needed = times[-1:] if run.protocol.ranking_by == "last" else times
    if not needed or not all(needed) or any(row.status not in ("pass", "unsupported") for row in rows):
        return ours, None
    return ours, score_of(filter(None, needed), run.protocol.ranking_by)


def official_exit_code(run: Run) -> Exit:
    """An evaluator that fails a case fails the run. One that breaks down where we pass leaves no verdict."""
    statuses = {row.status for row in run.official}
    if "fail" in statuses:
        return Exit.FAILED
    return Exit.NO_VERDICT if statuses & {"error", "timeout"} or "pass" not in statuses else Exit.OK
