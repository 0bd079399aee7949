"""Judge a variant that has no measured time: by its MI355X estimates, and where it has none by counts and resources."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.analysis.difference import Difference, difference
from harness.analysis.estimate_pairs import EstimatePair
from harness.analysis.estimate_table import estimated_score
from harness.analysis.gate.counts import count_remarks, grown_counts
from harness.analysis.gate.resources import judge_resources
from harness.analysis.labels import cases_label
from harness.analysis.stats.compare import Verdict, worst_verdict
from harness.config.limits import DEFAULT_COUNTS, DEFAULT_RESOURCES, with_defaults
from harness.config.settings import CountLimits, ResourceLimits
from harness.config.thresholds import parse_threshold
from harness.model.records import ANSWERED, Ranking, Result, shape_label, shape_of

Pair = tuple[Result, Result]  # one case, in BASE and in NEW
SCORE = "score"  # the label of the score's row
_UNWRITTEN_COUNTS = CountLimits()
_UNWRITTEN_RESOURCES = ResourceLimits()


@dataclass(frozen=True)
class EstimatedVerdict:
    """What the estimates, counts and resources say about one variant."""

    verdict: Verdict | None = None  # None if no shape has an estimate on both sides
    rows: list[EstimatePair] = field(default_factory=list)  # the shapes, and then the score if there are several
    losses: list[str] = field(default_factory=list)  # Any of these makes the variant `heavier`, whatever the verdict.
    remarks: list[str] = field(default_factory=list)  # These only explain.

    @property
    def needs_new_base(self) -> bool:
        """Whether a shape could not be judged, because its estimates come from different versions of the model."""
        return any(row.across_models for row in self.rows)


def judge_estimates(
    base: Sequence[Result],
    new: Sequence[Result],
    counts: CountLimits = _UNWRITTEN_COUNTS,
    resources: ResourceLimits = _UNWRITTEN_RESOURCES,
    ranking: Ranking = "geom",
) -> EstimatedVerdict:
    """Return the verdict on each shape and on the variant, from the cases that both sides answered.

    `counts` and `resources` are the limits as the user wrote them, and always hold. The built-in limits fail only a
    shape that lacks an estimate. On any other they explain the verdict, or leave it undecided.
    """
    all_counts = with_defaults(counts, DEFAULT_COUNTS)
    all_resources = with_defaults(resources, DEFAULT_RESOURCES)
    limit = all_counts.estimate if isinstance(all_counts.estimate, str) else None

    def growth(cases: Sequence[Pair]) -> list[str]:
        return _over_limits(cases, all_counts, all_resources)

    pairs = _answered_pairs(base, new)
    shapes = [pair for pair in pairs if pair[1].set == "benchmark"]
    tests = [pair for pair in pairs if pair[1].set != "benchmark"]
    estimated = [(before, after) for before, after in shapes if before.estimate and after.estimate]
    unestimated = [(before, after) for before, after in shapes if not (before.estimate and after.estimate)]
    remarks = count_remarks(pairs)
    waits = _new_waits(pairs)
    if not any(before.estimate or after.estimate for before, after in shapes):
        return EstimatedVerdict(losses=growth(pairs) + waits, remarks=remarks)

    rows = _rows(shapes, limit, ranking, grew=[False] * len(shapes))
    if rows[-1].verdict != "faster":  # Where the score is clearly faster, counts only explain.
        rows = _rows(shapes, limit, ranking, grew=[bool(growth([pair])) for pair in shapes])
    if unestimated:
        labels = cases_label(after for _, after in unestimated)
        remarks.append(f"a side has no estimate on {labels}, so only counts and resources were judged there")
    if not estimated:
        return EstimatedVerdict(rows=rows, losses=growth(pairs) + waits, remarks=remarks)

    verdict = worst_verdict(row.verdict for row in rows if row.verdict)
    # A test case is never estimated, so it has no verdict of its own. What grew there counts for the variant.
    if verdict == "same" and growth(tests):
        verdict = "undecided"

    broken_limits = _over_limits(estimated + tests, counts, resources) + _over_estimate_limit(rows, counts)
    losses = broken_limits + growth(unestimated) + waits
    if broken_limits:
        remarks.append("a limit that is written under gate.counts or gate.resources holds whatever the estimate says")
    grown = [sentence for sentence in growth(estimated + tests) if sentence not in losses]
    return EstimatedVerdict(verdict, rows, losses, [*_reasons(rows, limit), *_with_lead(verdict, grown), *remarks])


def _answered_pairs(base: Sequence[Result], new: Sequence[Result]) -> list[Pair]:
    """Return the cases that gave a right answer on both sides, in BASE's order."""
    answers = {(result.set, shape_of(result.case)): result for result in new if result.status in ANSWERED}
    pairs = []
    for before in base:
        after = answers.get((before.set, shape_of(before.case)))
        if after and before.status in ANSWERED:
            pairs.append((before, after))
    return pairs


def _verdict(change: Difference | None, limit: str | None, grew: bool) -> Verdict:
    """Return the verdict on a difference. `grew` says that a count or a resource grew past its allowance."""
    if change is None:  # The estimates come from different versions of the model.
        return "undecided"
    if change.direction == "slower" and _is_past(change, limit):
        return "slower"
    if change.direction == "faster":
        return "faster"
    if grew or _is_past(change, limit):
        return "undecided"
    return "same"


def _is_past(change: Difference | None, limit: str | None) -> bool:
    if change is None or limit is None:
        return False
    return change.ratio > 1 + parse_threshold(limit)


def _rows(shapes: Sequence[Pair], limit: str | None, ranking: Ranking, grew: Sequence[bool]) -> list[EstimatePair]:
    """Return a row for each shape, and then one for the score if there are several."""
    rows = [_shape_row(pair, limit, has_grown) for pair, has_grown in zip(shapes, grew, strict=True)]
    if len(rows) > 1:
        rows.append(_score_row(rows, limit, ranking))
    return rows


def _shape_row(pair: Pair, limit: str | None, grew: bool) -> EstimatePair:
    before, after = pair
    row = EstimatePair(label=shape_label(after.case), base=before.estimate, new=after.estimate, case=after.case)
    if row.base and row.new:
        row.difference = difference(row.base, row.new)
        row.verdict = _verdict(row.difference, limit, grew)
    return row


def _score_row(shapes: list[EstimatePair], limit: str | None, ranking: Ranking) -> EstimatePair:
    """Return the row of the score. A side has a score only if it has an estimate on every shape."""
    base = [row.base for row in shapes if row.base]
    new = [row.new for row in shapes if row.new]
    score = EstimatePair(
        label=SCORE,
        base=estimated_score(base, ranking) if len(base) == len(shapes) else None,
        new=estimated_score(new, ranking) if len(new) == len(shapes) else None,
    )
    if not score.base or not score.new:
        return score
    if all(row.difference for row in shapes):
        score.difference = difference(score.base, score.new)
    score.verdict = _verdict(score.difference, limit, grew=any(row.verdict == "undecided" for row in shapes))
    return score


def _over_limits(pairs: Sequence[Pair], counts: CountLimits, resources: ResourceLimits) -> list[str]:
    """Return a sentence for each resource and count that got worse by more than its limit."""
    change = judge_resources(pairs, resources)
    if change.doubts:  # The counts of different compilers do not compare either.
        return change.losses
    return change.losses + grown_counts(pairs, counts)


def _new_waits(pairs: Sequence[Pair]) -> list[str]:
    """Return a sentence if more lines of the call wait for the GPU, which costs time that no estimate includes."""

    def waiting_lines(result: Result) -> int:
        return list(result.coded_warnings.values()).count("synchronises")

    cases = [after for before, after in pairs if waiting_lines(after) > waiting_lines(before)]
    return [f"the call now waits for the GPU at a further line, on {cases_label(cases)}"] if cases else []


def _over_estimate_limit(rows: list[EstimatePair], written: CountLimits) -> list[str]:
    """Return a sentence for the shapes that pass the user's own limit on the estimate without being clearly slower."""
    if not isinstance(written.estimate, str):
        return []
    over = _unclear_growth(rows, written.estimate)
    if not over:
        return []
    return [f"the estimate grew past its limit on {_labels(over)} (gate.counts.estimate: {written.estimate})"]


def _unclear_growth(rows: list[EstimatePair], limit: str | None) -> list[EstimatePair]:
    """Return the rows whose estimate grew past the limit, while its range allows no change."""
    return [row for row in rows if row.verdict == "undecided" and _is_past(row.difference, limit)]


def _reasons(rows: list[EstimatePair], limit: str | None) -> list[str]:
    """Return a sentence for each kind of verdict that its ratio does not explain."""
    reasons = []
    if across_models := [row for row in rows if row.across_models]:
        reasons.append(
            f"the estimates on {_labels(across_models)} come from different versions of the model, "
            "and cannot be compared. Run BASE again with this harness, and NEW too if it is a stored run"
        )
    if unclear := _unclear_growth(rows, limit):
        reasons.append(
            f"the estimate grew by more than {limit} on {_labels(unclear)}, but that is within the model's error"
        )
    slower = [row for row in rows if row.difference and row.difference.direction == "slower"]
    if slower and limit is None:
        reasons.append(f"it is estimated slower on {_labels(slower)}, but gate.counts.estimate sets no limit")
    return reasons


def _with_lead(verdict: Verdict, grown: list[str]) -> list[str]:
    """Return the sentences that say what grew, after one that says what they mean for the verdict."""
    if not grown:
        return []
    if verdict == "faster":
        return ["it is estimated faster in spite of these changes:", *grown]
    if verdict == "slower":
        return ["these changes may explain why it is estimated slower:", *grown]
    return ["the estimate cannot rule out that these changes cost time:", *grown]


def _labels(rows: Sequence[EstimatePair]) -> str:
    """List the shapes among the rows. The score is named only if it stands alone."""
    return ", ".join(row.label for row in rows if row.label != SCORE) or "the score"
