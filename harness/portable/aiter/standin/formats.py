"""FP4 and E8M0 in torch."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from harness.portable import emulation
from harness.portable.aiter import dtypes
from harness.portable.aiter.state import note

BLOCK = 32
NAN_SCALE = 0xFF


class Rounding(NamedTuple):
    carry: int = 0x200000  # added to a block's largest magnitude, it carries into the exponent from a mantissa of 1.75
    lowest_scale: int = 0
    ties_away: bool = False


REFERENCE = Rounding()
FP4_UTILS = Rounding(ties_away=True)
HIP = Rounding(carry=0x400000, lowest_scale=92)  # from 1.5, and of a largest magnitude of at least 1e-10


def mxfp4_to_f32(x: Tensor) -> Tensor:
    note("utility.fp4_utils.mxfp4_to_f32")
    emulation.report_operands([x], [])
    return _values(x.view(torch.uint8) if x.dtype == dtypes.fp4x2 else x)


def e8m0_to_f32(scale_e8m0_biased: Tensor) -> Tensor:
    note("utility.fp4_utils.e8m0_to_f32")
    return _worth(scale_e8m0_biased.view(torch.uint8))


def f32_to_mxfp4(x: Tensor) -> Tensor:
    note("utility.fp4_utils.f32_to_mxfp4")
    emulation.report_operands([x], [])
    if x.shape[-1] % 2:
        raise AssertionError(f"FP4 values are packed in pairs, but the last dimension of {list(x.shape)} is odd")
    return _pack(x.float()).view(dtypes.fp4x2)


def quantise(x: Tensor, rounding: Rounding = REFERENCE) -> tuple[Tensor, Tensor]:
    """[rows, k] to packed codes [rows, k/2] and scale bytes [rows, k/32 rounded up], both uint8."""
    rows, k = x.shape
    blocks = torch.nn.functional.pad(x.float(), (0, -k % BLOCK)).unflatten(1, (-1, BLOCK))
    exponents = ((blocks.abs().amax(2).view(torch.int32) + rounding.carry) >> 23) & 0xFF
    scales = (exponents - 2).clamp(min=rounding.lowest_scale)
    packed = _pack(blocks * _worth(254 - scales).unsqueeze(2), rounding.ties_away)
    return packed.reshape(rows, blocks.shape[1] * BLOCK // 2)[:, : k // 2].contiguous(), scales.to(torch.uint8)


def dequantise(packed: Tensor, scales: Tensor) -> Tensor:
    """Packed codes [rows, k/2] and scale bytes [rows, k/32] to float32 [rows, k]."""
    return _values(packed).unflatten(1, (-1, BLOCK)).mul_(_worth(scales).unsqueeze(2)).flatten(1)


def _pack(x: Tensor, ties_away: bool = False) -> Tensor:
    """FP4 values are 0.5 apart below 2, 1 apart below 4 and then 2 apart, and torch rounds ties to even."""
    size = x.abs().clamp(max=6)
    binade = (size >= 2).int() + (size >= 4).int()
    steps = size * 2 / (1 << binade)
    codes = 2 * binade + (((2 * steps).int() + 1) >> 1 if ties_away else steps.round())
    nibbles = codes.to(torch.uint8) | (x.signbit().to(torch.uint8) << 3)
    return (nibbles[..., 0::2] | (nibbles[..., 1::2] << 4)).contiguous()


def _values(packed: Tensor) -> Tensor:
    pairs = _value_pairs(packed.device).index_select(0, packed.flatten().int())
    return pairs.view(torch.float32).reshape(*packed.shape[:-1], 2 * packed.shape[-1])


@cache
def _value_pairs(device: torch.device) -> Tensor:
    """By byte: its two float32 values in one int64, so that one look-up fetches both."""
    values = [sign * size for sign in (1.0, -1.0) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]
    pairs = [(values[byte % 16], values[byte // 16]) for byte in range(256)]
    return torch.tensor(pairs, dtype=torch.float32, device=device).view(torch.int64).flatten()


def _worth(scales: Tensor) -> Tensor:
    """The top mantissa bit makes byte 0 the subnormal 2^-127, and byte 255 NaN."""
    exponents = scales.int()
    return ((exponents << 23) | (((exponents == 0) | (exponents == NAN_SCALE)).int() << 22)).view(torch.float32)
