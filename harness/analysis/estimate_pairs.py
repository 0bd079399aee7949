"""Set two MI355X estimates beside each other, with their difference and a verdict."""

from msgspec import Struct

from harness.analysis.difference import Difference, difference
from harness.analysis.stats.compare import Verdict
from harness.model.launches import Estimate
from harness.model.records import Case, case_label

SAME_WITHIN = 1.02  # Two candidates are the same if the whole range of their ratio lies within this factor of 1.


class EstimatePair(Struct, kw_only=True):
    """The estimates of one shape, or of the score. A side has None if it has no estimate or did not pass."""

    label: str
    base: Estimate | None
    new: Estimate | None
    difference: Difference | None = None  # None unless both sides have an estimate, from one version of the model
    verdict: Verdict | None = None  # None unless both sides have an estimate
    case: Case | None = None  # only in a gate, and None for the score

    @property
    def title(self) -> str:
        """The label, after the name of the shape's layer if it has one."""
        return case_label(self.case) if self.case else self.label

    @property
    def across_models(self) -> bool:
        """Whether the two estimates come from different versions of the model."""
        return self.verdict is not None and self.difference is None


def candidate_pair(label: str, base: Estimate, new: Estimate) -> EstimatePair:
    """Return how one candidate compares with another. Unlike in a gate, neither is trusted, and no limit applies."""
    change = difference(base, new)
    return EstimatePair(label=label, base=base, new=new, difference=change, verdict=_verdict(change))


def tied(one: Estimate | None, other: Estimate | None) -> bool:
    """Return whether both estimates exist, and the model cannot tell which of the two is faster."""
    if one is None or other is None:
        return False
    return _verdict(difference(one, other)) in ("same", "undecided")


def _verdict(change: Difference | None) -> Verdict:
    if change is None:
        return "undecided"
    if change.direction:
        return change.direction
    if change.low >= 1 / SAME_WITHIN and change.high <= SAME_WITHIN:
        return "same"
    return "undecided"
