"""Set the MI355X estimates of two sides beside each other. They are shown, and decide nothing."""

from msgspec import Struct

from harness.analysis.estimate_table import EstimatedVariant, estimated_variants
from harness.analysis.labels import verdict_of
from harness.analysis.stats.score import cases_of, standings
from harness.model.launches import Estimate
from harness.model.records import Run, Shape, shape_label, shape_of


class EstimatePair(Struct, kw_only=True):
    """The estimates of one shape, or of the score. A side has None if it has no estimate or did not pass."""

    label: str
    base: Estimate | None
    new: Estimate | None


def estimate_pairs(base: Run, new: Run, variant: str) -> list[EstimatePair]:
    """Return a pair for each shape of both runs, and one for the score if they have the same several shapes.

    The list is empty if neither side has an estimate.
    """
    base_row = _passing_row(base, variant)
    new_row = _passing_row(new, variant)
    before = _by_shape(base, base_row)
    after = _by_shape(new, new_row)
    pairs = []
    for case in cases_of(new, "benchmark"):
        shape = shape_of(case)
        if shape in before:
            pairs.append(EstimatePair(label=shape_label(case), base=before[shape], new=after[shape]))
    if len(pairs) > 1 and before.keys() == after.keys():
        base_score = base_row.score if base_row else None
        new_score = new_row.score if new_row else None
        pairs.append(EstimatePair(label="score", base=base_score, new=new_score))
    return pairs if any(pair.base or pair.new for pair in pairs) else []


def _passing_row(run: Run, variant: str) -> EstimatedVariant | None:
    """Return the variant's estimates, or None if it has none or did not pass every case."""
    if not any(each.variant == variant and verdict_of(run, each) == "pass" for each in standings(run)):
        return None
    return next((row for row in estimated_variants(run) if row.variant == variant), None)


def _by_shape(run: Run, row: EstimatedVariant | None) -> dict[Shape, Estimate | None]:
    shapes = [shape_of(case) for case in cases_of(run, "benchmark")]
    if row is None:
        return dict.fromkeys(shapes)
    return dict(zip(shapes, row.estimates, strict=True))
