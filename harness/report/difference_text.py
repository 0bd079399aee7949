"""Describe the difference of two estimates, in the same words for the gate, `watch`, `tune` and `pack`."""

from harness.analysis.difference import Difference
from harness.analysis.estimate_pairs import EstimatePair
from harness.report import estimate_text

LEGEND = (
    f"{estimate_text.MARK} marks an {estimate_text.TITLE}, not a measurement, and the verdicts beside it are "
    "estimates too. A ratio is the second estimate divided by the first. Its range leaves out the errors that both "
    "estimates share, because those cancel."
)


def columns(first: str, second: str) -> tuple[str, ...]:
    """Return the headers of a table of pairs, given the names of its two sides."""
    return f"{first} µs", f"{second} µs", "ratio", "range", "est. verdict"


def cells(pair: EstimatePair) -> list[str]:
    """Return a text for each of the columns."""
    sides = [estimate_text.time(estimate) if estimate else "none" for estimate in (pair.base, pair.new)]
    if not pair.verdict:
        return [*sides, "", "", ""]
    if not pair.difference:
        return [*sides, "", "from another model", pair.verdict]
    return [*sides, _ratio(pair.difference), _span(pair.difference), pair.verdict]


def ratio_and_range(change: Difference) -> str:
    """Format a difference for use in a sentence."""
    return f"{_ratio(change)}, range {_span(change)}"


def _ratio(change: Difference) -> str:
    return f"{estimate_text.MARK}{change.ratio:.3f}"


def _span(change: Difference) -> str:
    return f"{change.low:.3f}–{change.high:.3f}"
