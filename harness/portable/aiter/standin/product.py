"""Launch the one Triton kernel that is behind every stand-in GEMM."""

from dataclasses import dataclass, field
from typing import Any

import torch
import triton
from torch import Tensor
from triton.errors import TritonError

from harness.portable import emulation
from harness.portable.aiter.standin.kernels import gemm as kernels
from harness.portable.aiter.standin.layouts import ceil_div
from harness.portable.aiter.standin.operands import Packed
from harness.portable.aiter.state import on_gpu
from harness.portable.aiter_files import needs_checkout
from harness.portable.observe import Unsupported

# Tiles in flight. With the decoded tile of A, this stays within the 99 KiB of the smallest chips that have bfloat16.
_PREFETCH_BYTES = 64 * 1024
# On gfx950, all calls without a Triton config share these settings, and so one compiled kernel.
_FIXED_SETTINGS = {
    "BLOCK_M": 32,
    "BLOCK_N": 128,
    "BLOCK_K": 256,
    "GROUP_M": 1,
    "num_stages": 1,
    "matrix_instr_nonkdim": 16,
}


@dataclass(frozen=True)
class Tile:
    """The block sizes that aiter's kernel would use. They shape only the launch, and never the result."""

    m: int
    n: int
    k: int = 256
    group_m: int = 1
    options: dict[str, Any] = field(default_factory=dict)  # the rest of a caller's Triton config, for gfx950


def multiply(
    a: Packed | Tensor, b: Packed, out: Tensor, tile: Tile, chunk: int, *, add: bool = False, alpha: float = 1.0
) -> None:
    """Compute A·Bᵀ over each `chunk` of K, summed in float32 and rounded to `out`'s dtype.

    If `a` is a plain tensor, it is quantised first. Chunk i is stored in out[i] of [chunks, m, n]. With `add`, every
    chunk is added to out [m, n], in that dtype.
    """
    if out.numel() == 0:
        return
    parts = out.expand(ceil_div(b.k, chunk), *out.shape[-2:])
    splits, m, n = parts.shape
    if max(m, n) * b.k >= 2**31:
        raise Unsupported("a stand-in for an aiter GEMM with an operand of 2^31 elements or more")
    gfx950 = not on_gpu()
    code_type = torch.uint8 if gfx950 else torch.int16
    if isinstance(a, Packed):
        a_data = _rows(a.codes.tensor, code_type)
        a_value_bytes = 0.5
        a_scales_shuffled = a.scales.shuffled
        a_scales = _rows(a.scales.tensor, torch.int32 if a_scales_shuffled and not gfx950 else torch.uint8)
        a_scales_stride = a_scales.stride(0)
    else:
        a_data = _rows(a, a.dtype)
        a_value_bytes = a.element_size()
        a_scales_shuffled = False
        a_scales = None
        a_scales_stride = 0
    b_data = _rows(b.codes.tensor, code_type)
    b_scales = _rows(b.scales.tensor, torch.uint8)
    if gfx950:
        settings = _gfx950_settings(tile)
    else:
        settings = _nvidia_settings(tile, a_value_bytes, min_m=32 if a_scales_shuffled else 16)
    tiles = ceil_div(m, settings["BLOCK_M"]) * ceil_div(n, settings["BLOCK_N"])
    whole_steps = b.k % settings["BLOCK_K"] == 0 and chunk % settings["BLOCK_K"] == 0
    try:
        kernels.stand_in_gemm[tiles, splits](
            a_data, a_scales, b_data, b_scales, parts,
            a_data.stride(0), a_scales_stride, b_data.stride(0), b_scales.stride(0),
            *parts.stride(), m, n, b.k, chunk, float(alpha),
            A_SCALES_SHUFFLED=a_scales_shuffled, B_SHUFFLED=b.codes.shuffled, B_SCALES_SHUFFLED=b.scales.shuffled,
            WHOLE_STEPS=whole_steps, ATOMIC=add, GFX950=gfx950, **settings,
        )  # fmt: skip
    except (emulation.Rejected, TritonError) as error:  # that is no verdict on aiter's own kernel
        raise needs_checkout("a config with which our stand-in for aiter's GEMM does not compile") from error


def sum_splits(partials: Tensor, out: Tensor) -> None:
    """Add up partial products [splits, m, n], and store the sum in `out`."""
    splits, m, n = partials.shape
    rows, columns = (1, 512) if on_gpu() else (16, 64)  # on gfx950, as many workgroups as aiter launches
    kernels.stand_in_sum[ceil_div(m, rows), ceil_div(n, columns)](
        partials, out, *out.stride(), m, n, splits, triton.next_power_of_2(splits), rows, columns
    )


def _gfx950_settings(tile: Tile) -> dict[str, Any]:
    """Return the kernel's settings, which are exactly the caller's if it gave a Triton config."""
    if not tile.options:
        return _FIXED_SETTINGS
    return {"BLOCK_M": tile.m, "BLOCK_N": tile.n, "BLOCK_K": tile.k, "GROUP_M": tile.group_m, **tile.options}


def _nvidia_settings(tile: Tile, a_value_bytes: float, min_m: int) -> dict[str, Any]:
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
