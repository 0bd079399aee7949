"""MXFP4: blocks of 32 FP4 (E2M1) values that share one power-of-two scale (E8M0).

A ranked sample quantises a new B, so this has to be quick. A bfloat16 has only 65,536 bit patterns: the rules are
written out once, as tables over all of them, and quantising is two look-ups and a multiplication.

NumPy makes the large tables. torch would start a thread for each core, and those of workers that start side by side
spin against each other for seconds.
"""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from harness.problem.slices import is_on_cpu, one_thread, rows_per_slice

BLOCK = 32
MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # of the FP4 codes 0 to 7
SCALE_BIAS = 127  # A scale byte stands for 2 ** (byte - SCALE_BIAS).
NAN_SCALE = 0xFF  # the one scale byte that stands for NaN

_MOST_SCALE_STEPS = 3  # Twice an FP4 value is an integer, which still fits into int8 after this many doublings.
LARGEST_INTEGER = int(2 * MAGNITUDES[-1]) << _MOST_SCALE_STEPS  # that `as_integers` gives

_FP4_SIGN_BIT = 8
_FP4_MAX_EXPONENT = 2  # The largest FP4 value is 1.5 * 2 ** 2.
_BFLOAT16_PATTERNS = 1 << 16
_FLOAT32_MANTISSA_BITS = 23
_FLOAT32_QUARTER = 0x200000  # Adding this to a float32's bits adds 0.25 to its mantissa.


def quantise(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Quantise bfloat16 [rows, k], and return packed codes [rows, k/2] and scale bytes [rows, k/32], both uint8."""
    if x.dtype != torch.bfloat16:
        raise TypeError(f"MXFP4 is made from bfloat16, not {x.dtype}")
    rows, k = x.shape
    step = rows_per_slice(x, k)
    if rows <= step:
        return _quantise_slice(x)
    packed = x.new_empty((rows, k // 2), dtype=torch.uint8)
    scales = x.new_empty((rows, k // BLOCK), dtype=torch.uint8)
    with one_thread():
        for start in range(0, rows, step):
            part = slice(start, start + step)
            packed[part], scales[part] = _quantise_slice(x[part])
    return packed, scales


def _quantise_slice(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    rows, k = x.shape
    blocks = x.reshape(rows, k // BLOCK, BLOCK)
    magnitudes = blocks.abs()
    if is_on_cpu(x):
        magnitudes = magnitudes.float()  # A CPU finds the largest float32 several times as fast.
    largest = _bits(magnitudes.amax(2).to(torch.bfloat16))
    scale_bytes, inverse_scales = _scale_tables(x.device)
    scaled = blocks * _look_up(inverse_scales, largest).unsqueeze(2)
    codes = _look_up(_code_table(x.device), _bits(scaled)).reshape(rows, k)
    return _pack(codes), _look_up(scale_bytes, largest)


def _pack(codes: torch.Tensor) -> torch.Tensor:
    """Put two codes into each byte. An even k is the low nibble, and an odd k the high one."""
    if is_on_cpu(codes):  # A CPU is slow on every other byte.
        pairs = codes.view(torch.int16)
        return (pairs | (pairs >> 4)).to(torch.uint8)
    return torch.add(codes[:, 0::2], codes[:, 1::2], alpha=16)


def dequantise(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Return the exact values, as float64 [rows, k], of packed codes [rows, k/2] and scale bytes [rows, k/32]."""
    rows, blocks = scales.shape
    pairs, powers = _value_tables(packed.device)
    values = _look_up(pairs, packed.view(torch.uint8).int()).view(torch.bfloat16).reshape(rows, blocks, BLOCK)
    factors = _look_up(powers, scales.view(torch.uint8).int())
    return (values * factors.unsqueeze(2)).reshape(rows, blocks * BLOCK)


def as_integers(packed: torch.Tensor, scales: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor] | None:
    """Return the values that `dequantise` gives as int8 [rows, k], with a float64 factor for each row.

    Return None if the scales of a row lie too far apart for that, or if one is NaN. The tensors must be on a CPU.
    """
    rows, blocks = scales.shape
    scale_bytes = scales.view(torch.uint8).int()
    lowest = scale_bytes.amin(1)
    steps = scale_bytes - lowest.unsqueeze(1)
    if steps.max() > _MOST_SCALE_STEPS or scale_bytes.max() == NAN_SCALE:
        return None
    indices = packed.view(torch.uint8).reshape(rows, blocks, BLOCK // 2).int()
    indices += steps.unsqueeze(2) * 256
    integers = _look_up(_integer_table(), indices).view(torch.int8).reshape(rows, blocks * BLOCK)
    _, powers = _value_tables(torch.device("cpu"))
    return integers, _look_up(powers, lowest) / 2


def _bits(x: torch.Tensor) -> torch.Tensor:
    """Return the bit patterns of bfloat16 values, as indexes into a table."""
    return x.view(torch.uint16).int()


def _look_up(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Return `table[indices]`. On a GPU, this takes a third of the time that indexing does."""
    return table.index_select(0, indices.reshape(-1)).view(indices.shape)


def _every_magnitude() -> NDArray[np.int64]:
    """Return a table from the bits of each bfloat16 to the bits of its absolute value as a float32."""
    without_sign = np.arange(_BFLOAT16_PATTERNS, dtype=np.int64) & 0x7FFF
    return without_sign << 16


def _powers_of_two(exponents: range) -> torch.Tensor:
    return torch.tensor([2.0**exponent for exponent in exponents], dtype=torch.float64, device="cpu")


@cache
def _scale_tables(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Return two tables from the bits of a block's largest magnitude: to its scale byte, and to 1 / scale.

    A mantissa from 1.75 up counts as the next power of two.
    """
    biased_exponent = (_every_magnitude() + _FLOAT32_QUARTER) >> _FLOAT32_MANTISSA_BITS
    scale_bytes = (biased_exponent - _FP4_MAX_EXPONENT).clip(0, NAN_SCALE - 1).astype(np.uint8)
    inverse_by_byte = _powers_of_two(range(SCALE_BIAS, SCALE_BIAS - NAN_SCALE, -1)).bfloat16()
    inverses = inverse_by_byte.view(torch.int16).numpy()[scale_bytes]  # NumPy has no bfloat16, so it moves the bits.
    return torch.from_numpy(scale_bytes).to(device), torch.from_numpy(inverses).to(device).view(torch.bfloat16)


@cache
def _code_table(device: torch.device) -> torch.Tensor:
    """Return a table from the bits of a scaled value to the code of the nearest FP4 value.

    A tie goes to the even code, and a zero keeps its sign.
    """
    magnitudes = _every_magnitude().astype(np.int32).view(np.float32)
    # The second half of the bit patterns is negative. Each midpoint that a magnitude passes adds 1 to its code.
    codes = np.repeat(np.array([0, _FP4_SIGN_BIT], np.uint8), _BFLOAT16_PATTERNS // 2)
    for upper_code in range(1, len(MAGNITUDES)):
        midpoint = (MAGNITUDES[upper_code - 1] + MAGNITUDES[upper_code]) / 2
        if upper_code % 2 == 0:
            codes += magnitudes >= midpoint
        else:
            codes += magnitudes > midpoint
    return torch.from_numpy(codes).to(device)


@cache
def _value_tables(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Return two tables from a byte: to the two FP4 values that it packs, and to its value as a scale.

    The FP4 values are two bfloat16 in one int32, with the low nibble's first.
    """
    pairs = torch.tensor(_packed_pairs(), dtype=torch.bfloat16, device="cpu")
    powers = _powers_of_two(range(-SCALE_BIAS, 256 - SCALE_BIAS))
    powers[NAN_SCALE] = float("nan")
    return pairs.view(torch.int32).flatten().to(device), powers.to(device)


@cache
def _integer_table() -> torch.Tensor:
    """Return a table from 256 * steps + a byte to the two FP4 values that it packs, times 2 ** (steps + 1).

    The values are two int8 in one int16, with the low nibble's first.
    """
    factors = 2 << np.arange(_MOST_SCALE_STEPS + 1)
    pairs = np.multiply.outer(factors, _packed_pairs()).astype(np.int8)
    return torch.from_numpy(pairs.view(np.int16).reshape(-1))


def _packed_pairs() -> list[tuple[float, float]]:
    """Return the values of the low and the high nibble of each byte."""
    signed = [*MAGNITUDES, *(-magnitude for magnitude in MAGNITUDES)]
    return [(low, high) for high in signed for low in signed]
