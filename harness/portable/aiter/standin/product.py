"""The product behind every stand-in GEMM: torch on a CPU, one Triton kernel on NVIDIA."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from harness.portable import emulation
from harness.portable.aiter.standin import formats
from harness.portable.aiter.standin.kernels import gemm as kernels
from harness.portable.aiter.standin.layouts import ceil_div
from harness.portable.aiter.standin.operands import Packed
from harness.portable.aiter.state import on_gpu
from harness.portable.observe import Unsupported

# Tiles in flight. With the decoded tile of A, this stays within the 99 KiB of the smallest chips that have bfloat16.
_PREFETCH_BYTES = 64 * 1024


@dataclass(frozen=True)
class Tile:
    """The block sizes that aiter's kernel would use. They shape only the launch on NVIDIA, and never the result."""

    m: int
    n: int
    k: int = 256
    group_m: int = 1


def multiply(
    a: Packed | Tensor, b: Packed, out: Tensor, tile: Tile, chunk: int, *, add: bool = False, alpha: float = 1.0
) -> None:
    """Compute A·Bᵀ over each `chunk` of K, summed in float32 and rounded to `out`'s dtype.

    If `a` is a plain tensor, it is quantised first. Chunk i is stored in out[i] of [chunks, m, n]. With `add`, every
    chunk is added to out [m, n], in that dtype.
    """
    if out.numel() == 0 or not emulation.executing():
        return
    a_tensors = [a.codes.tensor, a.scales.tensor] if isinstance(a, Packed) else [a]
    emulation.report_operands([*a_tensors, b.codes.tensor, b.scales.tensor], [out])
    parts = out.expand(ceil_div(b.k, chunk), *out.shape[-2:])
    if on_gpu():
        launch(a, b, parts, tile, chunk, add, alpha)
        return
    left = a.values() if isinstance(a, Packed) else formats.dequantise(*formats.quantise(a))
    for part, left_chunk, right_chunk in zip(parts, left.split(chunk, 1), b.values().split(chunk, 1), strict=True):
        rounded = (alpha * (left_chunk @ right_chunk.T)).to(out.dtype)
        part.copy_(part + rounded if add else rounded)


def sum_splits(partials: Tensor, out: Tensor) -> None:
    """Add up partial products [splits, m, n] in their own dtype, and store the sum in `out`."""
    if emulation.counting():
        emulation.report_library("aiter's sum of the splits", [partials], [out])
    if not on_gpu():
        out.copy_(sum(partials[1:], partials[0]))
        return
    block = 512
    kernels.sum_splits[(ceil_div(out.numel(), block),)](
        partials, out, *out.stride(), out.shape[1], out.numel(), len(partials), block
    )


def launch(a: Packed | Tensor, b: Packed, parts: Tensor, tile: Tile, chunk: int, add: bool, alpha: float) -> None:
    """Launch the Triton kernel that does the work of `multiply` on NVIDIA."""
    splits, m, n = parts.shape
    if max(m, n) * b.k >= 2**31:
        raise Unsupported("an aiter GEMM on NVIDIA with an operand of 2^31 elements or more")
    if isinstance(a, Packed):
        a_data = _rows(a.codes.tensor, torch.int16)
        a_value_bytes = 0.5
        a_scales_shuffled = a.scales.shuffled
        a_scales = _rows(a.scales.tensor, torch.int32 if a_scales_shuffled else torch.uint8)
        a_scales_stride = a_scales.stride(0)
    else:
        a_data = _rows(a, a.dtype)
        a_value_bytes = a.element_size()
        a_scales_shuffled = False
        a_scales = None
        a_scales_stride = 0
    b_data = _rows(b.codes.tensor, torch.int16)
    b_scales = _rows(b.scales.tensor, torch.uint8)
    settings = _launch_settings(tile, a_value_bytes, min_m=32 if a_scales_shuffled else 16)
    tiles = ceil_div(m, settings["BLOCK_M"]) * ceil_div(n, settings["BLOCK_N"])
    whole_steps = b.k % settings["BLOCK_K"] == 0 and chunk % settings["BLOCK_K"] == 0
    kernels.gemm[tiles, splits](
        a_data, a_scales, b_data, b_scales, parts,
        a_data.stride(0), a_scales_stride, b_data.stride(0), b_scales.stride(0),
        *parts.stride(), m, n, b.k, chunk, float(alpha),
        A_SCALES_SHUFFLED=a_scales_shuffled, B_SHUFFLED=b.codes.shuffled, B_SCALES_SHUFFLED=b.scales.shuffled,
        WHOLE_STEPS=whole_steps, ATOMIC=add, **settings,
    )  # fmt: skip


def _launch_settings(tile: Tile, a_value_bytes: float, min_m: int) -> dict[str, Any]:
    """Return the kernel's settings: the caller's tile, cut to powers of two that registers and shared memory hold."""
    m = _power_of_two_within(tile.m, min_m, 64)
    n = _power_of_two_within(tile.n, 32, 256)
    max_k = 512 if m <= 32 and n <= 128 else 256
    k = _power_of_two_within(tile.k, 256, max_k)
    bytes_per_step = (m * a_value_bytes + n / 2) * k
    stages = int(_PREFETCH_BYTES // bytes_per_step)
    return {
        "BLOCK_M": m,
        "BLOCK_N": n,
        "BLOCK_K": k,
        "GROUP_M": tile.group_m,
        "num_warps": 8 if n >= 128 else 4,
        "num_stages": min(max(stages, 2), 4),
    }


def _power_of_two_within(size: int, low: int, high: int) -> int:
    """Return `size` limited to this range, and rounded down to a power of two."""
    limited = min(max(size, low), high)
    return 1 << (limited.bit_length() - 1)


def _rows(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a tensor as contiguous rows of `dtype`. Only unusual strides need a copy."""
    ratio = dtype.itemsize // tensor.element_size()
    if tensor.stride(1) != 1 or tensor.stride(0) % ratio or tensor.storage_offset() % ratio:
        tensor = tensor.new_empty(tensor.shape).copy_(tensor)
    return tensor.view(dtype)
