"""FP4 and E8M0 in torch."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from harness.portable import emulation
from harness.portable.aiter import dtypes
from harness.portable.aiter.state import note_call

BLOCK = 32
NAN_SCALE = 0xFF


class Rounding(NamedTuple):
    """How one of aiter's quantisers chooses a block's scale and rounds its values."""

    carry: int = 0x200000  # added to a block's largest magnitude, it carries into the exponent from a mantissa of 1.75
    lowest_scale: int = 0
    ties_away: bool = False


REFERENCE = Rounding()
FP4_UTILS = Rounding(ties_away=True)
HIP = Rounding(carry=0x400000, lowest_scale=92)  # from 1.5, and of a largest magnitude of at least 1e-10


def mxfp4_to_f32(x: Tensor) -> Tensor:
    """Return the float32 values of packed FP4 codes, without any scale."""
    note_call("utility.fp4_utils.mxfp4_to_f32")
    emulation.report_operands([x], [])
    return _decode(x.view(torch.uint8) if x.dtype == dtypes.fp4x2 else x)


def e8m0_to_f32(scale_e8m0_biased: Tensor) -> Tensor:
    """Return the float32 values of scale bytes."""
    note_call("utility.fp4_utils.e8m0_to_f32")
    return _scale_values(scale_e8m0_biased.view(torch.uint8))


def f32_to_mxfp4(x: Tensor) -> Tensor:
    """Return the packed FP4 codes that are nearest to these values, without any scale."""
    note_call("utility.fp4_utils.f32_to_mxfp4")
    emulation.report_operands([x], [])
    if x.shape[-1] % 2:
        raise AssertionError(f"FP4 values are packed in pairs, but the last dimension of {list(x.shape)} is odd")
    return _encode(x.float()).view(dtypes.fp4x2)


def quantise(x: Tensor, rounding: Rounding = REFERENCE) -> tuple[Tensor, Tensor]:
    """Return the packed codes [rows, k/2] and the scale bytes [rows, k/32 rounded up] of x [rows, k], both as uint8."""
    rows, k = x.shape
    blocks = torch.nn.functional.pad(x.float(), (0, -k % BLOCK)).unflatten(1, (-1, BLOCK))
    largest_bits = blocks.abs().amax(2).view(torch.int32)
    exponents = ((largest_bits + rounding.carry) >> 23) & 0xFF
    scales = (exponents - 2).clamp(min=rounding.lowest_scale)  # FP4's largest power of two is 2^2
    inverse_scales = _scale_values(254 - scales)
    packed = _encode(blocks * inverse_scales.unsqueeze(2), rounding.ties_away)
    packed = packed.reshape(rows, blocks.shape[1] * BLOCK // 2)
    return packed[:, : k // 2].contiguous(), scales.to(torch.uint8)


def dequantise(packed: Tensor, scales: Tensor) -> Tensor:
    """Return the float32 values [rows, k] of packed codes [rows, k/2] and scale bytes [rows, k/32]."""
    blocks = _decode(packed).unflatten(1, (-1, BLOCK))
    blocks.mul_(_scale_values(scales).unsqueeze(2))
    return blocks.flatten(1)


def _encode(x: Tensor, ties_away: bool = False) -> Tensor:
    """Round to FP4, and return the codes packed in pairs."""
    magnitude = x.abs().clamp(max=6)
    # FP4 values are 0.5 apart below 2, 1 apart below 4 and then 2 apart.
    binade = (magnitude >= 2).int() + (magnitude >= 4).int()
    steps = magnitude * 2 / (1 << binade)
    # torch's own rounding takes ties to even.
    whole_steps = ((2 * steps).int() + 1) >> 1 if ties_away else steps.round()
    codes = 2 * binade + whole_steps
    nibbles = codes.to(torch.uint8) | (x.signbit().to(torch.uint8) << 3)
    return (nibbles[..., 0::2] | (nibbles[..., 1::2] << 4)).contiguous()


def _decode(packed: Tensor) -> Tensor:
    """Return the float32 values of codes that are packed in pairs."""
    pairs = _value_pairs(packed.device).index_select(0, packed.flatten().int())
    return pairs.view(torch.float32).reshape(*packed.shape[:-1], 2 * packed.shape[-1])


@cache
def _value_pairs(device: torch.device) -> Tensor:
    """Return a table that has each byte's two float32 values in one int64, so that one look-up fetches both."""
    magnitudes = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]
    values = magnitudes + [-magnitude for magnitude in magnitudes]
    pairs = [(values[byte % 16], values[byte // 16]) for byte in range(256)]
    return torch.tensor(pairs, dtype=torch.float32, device=device).view(torch.int64).flatten()


def _scale_values(scales: Tensor) -> Tensor:
    """Return the float32 values of scale bytes."""
    exponents = scales.int()
    # The top mantissa bit makes byte 0 the subnormal 2^-127, and byte 255 NaN.
    top_mantissa_bit = ((exponents == 0) | (exponents == NAN_SCALE)).int() << 22
    return ((exponents << 23) | top_mantissa_bit).view(torch.float32)
