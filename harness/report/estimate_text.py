"""Describe estimates, in the same words for the terminal and the page."""

from pathlib import PurePath

from harness.model.launches import Estimate
from harness.model.records import Run
from harness.problem.spec import BUILT_IN
from harness.report import wording

TITLE = "MI355X estimate"
NOTE = (
    "Estimated from counts of the emulated machine code, and not measured. The range is the model's error on kernels "
    "that it was not fitted to. Two variants tie if the range of their ratio includes 1."
)
MARK = "≈"
LEGEND = f"{MARK} is an {TITLE} from emulated counts, not a measurement."
RANGE_NOTE = "The range of an estimate is the model's error on kernels that it was not fitted to."
NONE = "no estimate"
MEASURED = "measured on MI355X"
# The tiles of these built-in variants were chosen by their estimates.
TUNED_BY_THE_MODEL = ("hip_mfma", "triton_fused")


def time(estimate: Estimate) -> str:
    """Format an estimate in microseconds, with the mark that tells it from a measured time."""
    return f"{MARK}{wording.microseconds(estimate.ns)}"


def ratio(numerator: Estimate, denominator: Estimate) -> str:
    """Format the ratio of two estimates, which is an estimate too."""
    return f"{MARK}{wording.times(numerator.ns / denominator.ns)}"


def span(estimate: Estimate) -> str:
    """Format the range of an estimate in microseconds."""
    return f"{wording.microseconds(estimate.low)}–{wording.microseconds(estimate.high)}"


def was_tuned_by_the_model(run: Run, variant: str) -> bool:
    """Return whether this is one of those built-in variants, of any release, and not a user's file of that name."""
    if variant not in TUNED_BY_THE_MODEL or run.problem != BUILT_IN.name or not run.plan:
        return False
    return any(
        planned.name == variant and not planned.by_path and PurePath(planned.path).stem == variant
        for planned in run.plan.variants
    )
