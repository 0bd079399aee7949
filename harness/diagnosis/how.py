"""Find how the wrong values relate to the right ones."""

import math

import torch

from harness.diagnosis.mismatch import MIN_EVIDENCE, Mismatch, rms
from harness.model.findings import Finding, cause, pattern

SLIGHT_ERROR = 0.01  # as a share of a typical element
_MIN_ZERO_SHARE = 0.25  # Zeros are worth mentioning once they are more than this share of the wrong elements.
# The wrong values count as unrelated to the right ones if there are this many, and they correlate less than this.
_MIN_CORRELATED_ELEMENTS = 64
_UNRELATED_BELOW = 0.2
_MAX_UNEXPLAINED_BY_FACTOR = 0.3  # as a share of the error
# A fitted factor is reported as -1, or as a power of two, if it is this close to one.
_NEGATION_TOLERANCE = 0.005
_POWER_TOLERANCE = 0.002
_MAX_PLAIN_POWER = 3  # A factor up to 2^3 is written as a plain number.


def characterise(mismatch: Mismatch) -> list[Finding]:
    """Return patterns that say what the wrong values look like. None of them names a cause."""
    wrong = mismatch.only_wrong()
    total = len(wrong.got)
    nans = int(wrong.got.isnan().sum())
    infinities = int(wrong.got.isinf().sum())
    zeros = int((wrong.got == 0).sum())
    found = []
    if nans or infinities:
        kinds = " or ".join(name for name, count in (("NaN", nans), ("infinite", infinities)) if count)
        found.append(pattern("not-finite", f"{_how_many_are(nans + infinities, total)} {kinds}"))
    if zeros > total * _MIN_ZERO_SHARE:
        found.append(pattern("zeros", f"{_how_many_are(zeros, total)} zero"))
    if found:
        return found
    if mismatch.relative_error < SLIGHT_ERROR:
        return [
            pattern(
                "slight", f"the values are only slightly off, by {mismatch.relative_error:.2%} of a typical element"
            )
        ]
    if total >= _MIN_CORRELATED_ELEMENTS:
        correlation = float(torch.corrcoef(torch.stack([wrong.got, wrong.expected]).double())[0, 1])
        if abs(correlation) < _UNRELATED_BELOW:
            return [pattern("unrelated", "the wrong values do not correlate with the right ones")]
    return []


def find_factor_or_offset(mismatch: Mismatch) -> Finding | None:
    """Return a cause if one factor or offset explains all wrong elements, or one factor for each row or column does."""
    wrong = mismatch.only_wrong()
    factor = float((wrong.got.double() * wrong.expected).sum() / wrong.expected.double().square().sum())
    if factor != 0 and math.isfinite(factor):
        predicted = wrong.expected * factor
        if _is_near(wrong.got, predicted) and wrong.unexplained(predicted) < _MAX_UNEXPLAINED_BY_FACTOR:
            return factor_cause(factor)
    offset = float((wrong.got - wrong.expected).median())
    if wrong.explained_by(wrong.expected + offset):
        return cause("offset", f"the values are the right ones plus {offset:.3g}")
    return _find_row_factors(mismatch, "row") or _find_row_factors(mismatch.transposed(), "column")


def find_wrong_type(mismatch: Mismatch) -> Finding | None:
    """Return a cause if the values are right, but were stored as float16 or passed through an integer type."""
    if not mismatch.informative:
        return None
    wrong = mismatch.only_wrong()
    read_as_float16 = wrong.got.bfloat16().view(torch.float16).float()
    if mismatch.close(read_as_float16, wrong.expected).all():
        return cause("wrong-type", "the right values are stored as float16, in an output that is read as bfloat16")
    all_whole = torch.equal(mismatch.got, mismatch.got.round())
    if all_whole and ((wrong.got - wrong.expected).abs() <= 1).all() and (wrong.expected % 1 != 0).any():
        return cause("wrong-type", "the right values are cut to whole numbers: they pass through an integer type")
    return None


def factor_cause(factor: float) -> Finding:
    """Return the cause which says that the values are `factor` times the right ones."""
    if abs(factor + 1) < _NEGATION_TOLERANCE:
        return cause("factor", "the sign is wrong: the values are the right ones, negated")
    power = round(math.log2(abs(factor)))
    is_power_of_two = abs(abs(factor) / 2.0**power - 1) < _POWER_TOLERANCE
    if is_power_of_two and abs(power) > _MAX_PLAIN_POWER:
        sign = "-" if factor < 0 else ""
        shown = f"{sign}2^{power}"
    else:
        shown = f"{factor:.3g}"
    return cause("factor", f"the values are {shown} times the right ones")


def _find_row_factors(mismatch: Mismatch, noun: str) -> Finding | None:
    """Return a cause if each wrong row is the right one times a factor. `noun` is what the message calls a row."""
    wrong_rows = mismatch.wrong.any(1)
    got = mismatch.got[wrong_rows].double()
    expected = mismatch.expected[wrong_rows].double()
    factors = (got * expected).sum(1, keepdim=True) / expected.square().sum(1, keepdim=True)
    if got.shape[1] < MIN_EVIDENCE or not factors.all():
        return None
    rows = Mismatch(got, expected, mismatch.rtol, mismatch.atol)
    if _is_near(got / factors, expected) and rows.explained_by(expected * factors):
        span = f"{float(factors.min()):.3g} to {float(factors.max()):.3g}"
        return cause("factor", f"each wrong {noun} is the right one times a factor of its own, from {span}")
    return None


def _is_near(got: torch.Tensor, predicted: torch.Tensor) -> bool:
    """Return whether `got` is near the prediction, relative to the prediction's own size.

    The size of the right output would not do, since any tiny output is near a tiny multiple of the right one.
    """
    return rms(got - predicted) <= SLIGHT_ERROR * rms(predicted)


def _how_many_are(count: int, total: int) -> str:
    return "the wrong elements are all" if count == total else f"{count} of the {total} wrong elements are"
