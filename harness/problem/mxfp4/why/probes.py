"""Call the kernel on inputs on which a whole kind of mistake does no harm.

If the kernel is right on such inputs, its mistake is of that kind. Each `probe_` function returns that cause, or None.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from harness.diagnosis.mismatch import Mismatch, rms
from harness.diagnosis.probing import Probe
from harness.model.findings import Finding, cause
from harness.problem.mxfp4.formats import BLOCK, NAN_SCALE, dequantise, quantise
from harness.problem.mxfp4.inputs import Inputs, pack
from harness.problem.mxfp4.why.fits import describe_k
from harness.problem.mxfp4.why.sample import UNIT_SCALE, decode

MIN_PARTS_OF_K = 8
LONGEST_STEP = 512  # along K, in any usual kernel
SAME_OUTPUT_TOLERANCE = 0.01


def with_finite_padding(data: Inputs) -> Inputs | None:
    """Return the inputs with 1 in place of NaN in the padding of B's scales, or None if there is no padding."""
    a, b, b_packed, b_shuffled, b_scales = data
    scale_bytes = b_scales.view(torch.uint8)
    is_padding = scale_bytes == NAN_SCALE
    if not is_padding.any():
        return None
    return a, b, b_packed, b_shuffled, scale_bytes.masked_fill(is_padding, UNIT_SCALE).view(b_scales.dtype)


def probe_last_step(data: Inputs, first: Mismatch, probe: Probe) -> Finding | None:
    """Pad K with zeros to a whole number of steps, which leaves the right answer as it is.

    This is for a `first` output of zeros or NaN, which says nothing by itself.
    """
    a, b, *_ = data
    k = a.shape[1]
    padding = -k % LONGEST_STEP
    a = torch.nn.functional.pad(a, (0, padding))
    b = torch.nn.functional.pad(b, (0, padding))
    if not _is_right(probe, pack(a, b)):
        return None
    proof = f"The output is right when K is padded with zeros from {k} to {k + padding}"
    if not first.got.any():
        reason = "is shorter than one step" if k < LONGEST_STEP else "does not fill the last step"
        return cause("k-dropped", f"the output is all zeros, probably because K {reason} of the kernel's loop. {proof}")
    mistake = "the last, partial step of the loop over K goes wrong, perhaps in a load that has no mask"
    return cause("k-part", f"{mistake}. {proof}")


def probe_scales_and_rounding(
    data: Inputs,
    first: Mismatch,
    probe: Probe,
    ruled_out: list[str],
    explain_output: Callable[[Inputs, Mismatch], Finding | None],
) -> Finding | None:
    """Try equal scales in B, an A that needs no rounding, equal scales in A, and then equal scales in both.

    If the last output is wrong too, it goes to `explain_output`, since a mistake with the values stands alone in it.
    """
    a = data[0]
    equal_b_scales = _with_equal_b_scales(data)
    again = probe(equal_b_scales)
    if again.count == 0:
        return cause("b-scales", "B's scales are misread: the output is right when they are all made equal")
    ignores_b_scales = first.informative and _is_same_output(first.got, again.got)
    if ignores_b_scales and _is_same_output(first.got, -probe(_with_a(data, -a)).got):
        return cause("b-stale", "the output changes with A, but not with B_scale_sh: is an earlier B cached by shape?")
    ruled_out.append("B's scales alone (the output is also wrong when they are all equal)")

    a_packed, a_scales = quantise(a)
    rounded_a = dequantise(a_packed, a_scales).bfloat16()
    if _is_right(probe, _with_a(data, rounded_a)):
        return cause(
            "a-quantiser",
            "A is quantised differently from the reference: the output is right for an A that needs no rounding",
        )
    ruled_out.append("A's rounding alone")

    unscaled_a = _unscaled(a_packed)
    if _is_right(probe, _with_a(data, unscaled_a)):
        return cause(
            "a-scales", "A's scales are miscomputed or misread: the output is right when they are all made equal"
        )
    ruled_out.append("A's scales alone")

    all_scales_equal = _with_a(equal_b_scales, unscaled_a)
    mismatch = probe(all_scales_equal)
    if mismatch.count == 0:
        return cause(
            "scales", "the scales of both A and B are misapplied: the output is right when they are all made equal"
        )
    if found := explain_output(all_scales_equal, mismatch):
        return Finding(found.code, f"{found.text} (seen with all scales equal, so they may be misread as well)")
    ruled_out.append("the scales of both")
    return None


def probe_parts_of_k(data: Inputs, probe: Probe, ruled_out: list[str]) -> Finding | None:
    """Find the parts of K in which the mistake lies, by setting A to zero outside one part at a time.

    Each row of A keeps a different part, so one call tries as many parts as there are rows. A last call, with zeros in
    the suspect parts only, confirms the result.
    """
    a = data[0]
    m, k = a.shape
    wanted_parts = max(2 * m, MIN_PARTS_OF_K)
    blocks_per_part = _next_power_of_two(math.ceil(k // BLOCK / wanted_parts))
    part_of_k = torch.arange(k) // (blocks_per_part * BLOCK)
    parts = int(part_of_k[-1]) + 1
    is_bad_part = torch.zeros(parts, dtype=torch.bool)
    for first_part in range(0, parts, m):
        part_of_row = (first_part + torch.arange(m)) % parts
        kept = part_of_k == part_of_row[:, None]
        wrong_rows = probe(_with_a(data, a * kept.to(a.device))).wrong.any(1)
        is_bad_part[part_of_row[wrong_rows]] = True
    if is_bad_part.any() and not is_bad_part.all():
        is_bad_k = is_bad_part[part_of_k]
        if _is_right(probe, _with_a(data, a * ~is_bad_k.to(a.device))):
            where = describe_k(is_bad_k)
            return cause("k-part", f"the mistake lies within {where}: the output is right when A is set to 0 there")
    ruled_out.append("one part of K")
    return None


def probe_layouts(data: Inputs, probe: Probe, ruled_out: list[str]) -> Finding | None:
    """Make each row of B, all of B, and then all of A constant. All scales are equal in these inputs.

    Where all values are the same, it does not matter which of them a kernel reads.
    """
    a_packed, _ = quantise(data[0])
    a = _unscaled(a_packed)
    b = _unscaled(data[2])
    # A block of ±4 or ±6 has the scale 1. The first two values of each row choose among the four at random.
    row_values = torch.where(b[:, :1].abs() < 1.5, 4.0, 6.0).copysign(b[:, 1:2])
    constant_rows = row_values.bfloat16().expand_as(b).contiguous()
    if _is_right(probe, pack(a, constant_rows, UNIT_SCALE)):
        return cause(
            "k-order", "A and B are paired wrongly along K: the output is right when each row of B is made constant"
        )
    if _is_right(probe, pack(a, torch.full_like(b, 4), UNIT_SCALE)):
        what = "B's FP4 values are read from the wrong places, or sums go to the wrong columns"
        return cause("b-layout", f"{what}: the output is right when B is made constant")
    if _is_right(probe, pack(torch.full_like(a, 4), b, UNIT_SCALE)):
        what = "A's values are read from the wrong places or misconverted, or sums go to the wrong rows"
        return cause("a-layout", f"{what}: the output is right when A is made constant")
    ruled_out.append("wrong addresses in A alone, or in B alone")
    return None


def _is_right(probe: Probe, data: Inputs) -> bool:
    """Call the kernel on these inputs, and return whether its output is right."""
    return probe(data).count == 0


def _is_same_output(first: Tensor, second: Tensor) -> bool:
    return rms(first - second) < SAME_OUTPUT_TOLERANCE * rms(first)


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _unscaled(packed: Tensor) -> Tensor:
    """Return the FP4 values of packed codes without their scales, as a bfloat16 matrix."""
    return decode(packed.view(torch.uint8)).flatten(1).bfloat16()


def _with_a(data: Inputs, a: Tensor) -> Inputs:
    return a, *data[1:]


def _with_equal_b_scales(data: Inputs) -> Inputs:
    """Return the inputs with B's FP4 values unchanged, and with all of its scales 1."""
    a, _, b_packed, b_shuffled, b_scales = data
    unit_scales = torch.full_like(b_scales.view(torch.uint8), UNIT_SCALE).view(b_scales.dtype)
    return a, _unscaled(b_packed), b_packed, b_shuffled, unit_scales
