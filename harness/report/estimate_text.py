"""Describe estimates, in the same words for the terminal and the page."""

from dataclasses import dataclass

from harness.analysis.estimate import explain
from harness.analysis.estimate_table import EstimatedVariant
from harness.model.launches import Estimate
from harness.model.records import shape_label
from harness.report import wording

TITLE = "MI355X estimate"
NOTE = (
    "Estimated from counts of the emulated machine code, and not measured. The range is the model's error on kernels "
    "that it was not fitted to. Variants whose ranges overlap are ties."
)
MARK = "≈"
LEGEND = f"{MARK} is an {TITLE} from emulated counts, not a measurement. Overlapping ranges are ties."
RANGE_NOTE = "The range of an estimate is the model's error on kernels that it was not fitted to."
NONE = "no estimate"
MEASURED = "measured on MI355X"


@dataclass(frozen=True)
class Bound:
    """The estimated time of one launch, and what limits it."""

    shape: str
    kernel: str
    place: str  # among the call's launches, as in "2 of 3"
    ns: float
    cause: str


def time(estimate: Estimate) -> str:
    """Format an estimate in microseconds, with the mark that tells it from a measured time."""
    return f"{MARK}{wording.microseconds(estimate.ns)}"


def ratio(numerator: Estimate, denominator: Estimate) -> str:
    """Format the ratio of two estimates, which is an estimate too."""
    return f"{MARK}{wording.times(numerator.ns / denominator.ns)}"


def span(estimate: Estimate) -> str:
    """Format the range of an estimate in microseconds."""
    return f"{wording.microseconds(estimate.low)}–{wording.microseconds(estimate.high)}"


def bounds(row: EstimatedVariant, every_launch: bool) -> list[Bound]:
    """Return what limits the variant's launches on each shape: every launch, or only the longest of each call."""
    found = []
    for result in row.results:
        if result is None:
            continue
        shape = shape_label(result.case)
        in_call = []
        for number, launch in enumerate(result.launches, 1):
            ns, cause = explain(launch)
            in_call.append(Bound(shape, launch.name, f"{number} of {len(result.launches)}", ns, cause))
        if every_launch:
            found += in_call
        elif in_call:
            found.append(max(in_call, key=lambda bound: bound.ns))
    return found
