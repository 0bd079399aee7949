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

BLOCK = 32
MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def quantise(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """bfloat16 [rows, k] to packed codes [rows, k/2] and scale bytes [rows, k/32], both uint8."""
    if x.dtype != torch.bfloat16:
        raise TypeError(f"MXFP4 is made from bfloat16, not {x.dtype}")
    rows, k = x.shape
    blocks = x.reshape(rows, k // BLOCK, BLOCK)
    largest = _bits(blocks.abs().amax(2))  # on a CPU, three times as fast as `vector_norm`
    scale_bytes, inverse_scales = _scale_tables(x.device)
    scaled = blocks * _look_up(inverse_scales, largest).unsqueeze(2)
    codes = _look_up(_code_table(x.device), _bits(scaled)).reshape(rows, k)
    return torch.add(codes[:, 0::2], codes[:, 1::2], alpha=16), _look_up(scale_bytes, largest)


def dequantise(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Packed codes [rows, k/2] and scale bytes [rows, k/32] to their exact values, float64 [rows, k]."""
    rows, blocks = scales.shape
    pairs, powers = _value_tables(packed.device)
    values = _look_up(pairs, packed.view(torch.uint8).int()).view(torch.bfloat16).reshape(rows, blocks, BLOCK)
    return (values * _look_up(powers, scales.view(torch.uint8).int()).unsqueeze(2)).reshape(rows, blocks * BLOCK)


def _bits(x: torch.Tensor) -> torch.Tensor:
    return x.view(torch.uint16).int()


def _look_up(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """`table[indices]`, in a third of its time on a GPU."""
    return table.index_select(0, indices.reshape(-1)).view(indices.shape)


def _every_magnitude() -> NDArray[np.int64]:
    """By a bfloat16's bits: those of its absolute value as a float32."""
    return (np.arange(1 << 16, dtype=np.int64) & 0x7FFF) << 16


def _powers_of_two(exponents: range) -> torch.Tensor:
    return torch.tensor([2.0**exponent for exponent in exponents], dtype=torch.float64, device="cpu")


@cache
def _scale_tables(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """By a block's largest magnitude: its scale byte, and 1 / scale. A mantissa from 1.75 up counts as 2."""
    biased_exponent = (_every_magnitude() + 0x200000) >> 23
    scale_bytes = (biased_exponent - 2).clip(0, 254).astype(np.uint8)
    inverses = _powers_of_two(range(127, -128, -1)).bfloat16().view(torch.int16).numpy()[scale_bytes]
    return torch.from_numpy(scale_bytes).to(device), torch.from_numpy(inverses).to(device).view(torch.bfloat16)


@cache
def _code_table(device: torch.device) -> torch.Tensor:
    """By a scaled value: the code of the nearest FP4 value, with ties to the even code and the sign kept on zero."""
    values = _every_magnitude().astype(np.int32).view(np.float32)
    codes = np.repeat(np.array([0, 8], np.uint8), 1 << 15)
    for upper in range(1, len(MAGNITUDES)):
        tie = (MAGNITUDES[upper - 1] + MAGNITUDES[upper]) / 2
        codes += values >= tie if upper % 2 == 0 else values > tie
    return torch.from_numpy(codes).to(device)


@cache
def _value_tables(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """By byte: its two FP4 values as a bfloat16 pair in one int32, low nibble first; and its worth as a scale."""
    signed = [*MAGNITUDES, *(-magnitude for magnitude in MAGNITUDES)]
    pairs = torch.tensor([(low, high) for high in signed for low in signed], dtype=torch.bfloat16, device="cpu")
    powers = _powers_of_two(range(-127, 129))
    powers[255] = float("nan")
    return pairs.view(torch.int32).flatten().to(device), powers.to(device)
