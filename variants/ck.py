#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""Two launches: quantise A straight into the layout that aiter's Composable Kernel GEMM reads, then run that GEMM.

CK is called directly, because gemm_a4w4 would choose an assembly kernel for the task's shapes. All of aiter's
instances step K by 256 and refuse a K of fewer than three steps. For such a K, one more launch pads new weights.
"""

from functools import cache

import aiter
import torch
import triton
import triton.language as tl
from aiter import dtypes
from aiter.ops.triton.quant import _mxfp4_quant_op
from task import input_t, output_t
from torch.utils.weak import WeakIdKeyDictionary

# The rows of the tile of each of aiter's instances, by its id.
TILE_ROWS = [64] * 4 + [96] * 4 + [128] * 4 + [64, 96] + [32] * 4 + [256] * 2

# `harness tune` searches TUNE, and writes each (m, n, k)'s choice into TUNED.
TUNE = {"instance": [0, 1, 4, 8, 12, 13, 14, 15], "quantise_rows": [2, 4, 8, 16]}
TUNED: dict = {}

COMPUTE_UNITS = 256
K_STEP = 256
MIN_K = 3 * K_STEP
WIDEST_TILE = 512
PADDED = WeakIdKeyDictionary()  # each layer's padded weights, for as long as its own weights live


def choose_tiling(m, n, k):
    """Take a taller tile only where there are still enough tiles for every compute unit. All three are 128 wide."""
    columns = triton.cdiv(n, 128)
    if triton.cdiv(m, 128) * columns >= 2 * COMPUTE_UNITS and m >= 128:
        instance = 8
    elif triton.cdiv(m, 64) * columns >= COMPUTE_UNITS and m >= 64:
        instance = 12
    else:
        instance = 14
    return {"instance": instance, "quantise_rows": 8} | TUNED.get((m, n, k), {})


@triton.jit
def quantise(a_ptr, packed_ptr, scales_ptr, m, k, padded_k, block_m: tl.constexpr, block_k: tl.constexpr):
    """Rows past m and columns past k count as zeros, so every byte that the GEMM reads is written."""
    rows = (tl.program_id(0) * block_m + tl.arange(0, block_m))[:, None]
    columns = (tl.program_id(1) * block_k + tl.arange(0, block_k))[None, :]
    a = tl.load(a_ptr + rows * k + columns, mask=(rows < m) & (columns < k), other=0.0)
    packed, scales = _mxfp4_quant_op(a.to(tl.float32), block_k, block_m, 32)

    pairs = (tl.program_id(1) * (block_k // 2) + tl.arange(0, block_k // 2))[None, :]
    tl.store(packed_ptr + rows * (padded_k // 2) + pairs, packed)

    blocks = (tl.program_id(1) * (block_k // 32) + tl.arange(0, block_k // 32))[None, :]
    row_offsets = rows // 32 * padded_k + rows % 16 * 4 + rows // 16 % 2
    block_offsets = blocks // 8 * 256 + blocks % 4 * 64 + blocks // 4 % 2 * 2
    tl.store(scales_ptr + row_offsets + block_offsets, scales)


@triton.jit
def pad(b_ptr, scales_ptr, new_b_ptr, new_scales_ptr, k, padded_k, scales_k, step: tl.constexpr):
    """Copy one step along K of 32 rows of B. Shuffled, 16 rows take 8 bytes for each k, and 32 rows' scales one."""
    group = tl.program_id(0)
    halves = (2 * group + tl.arange(0, 2))[:, None]
    offsets = (tl.program_id(1) * 8 * step + tl.arange(0, 8 * step))[None, :]
    codes = tl.load(b_ptr + halves * 8 * k + offsets, mask=offsets < 8 * k, other=0)
    tl.store(new_b_ptr + halves * 8 * padded_k + offsets, codes)

    places = tl.program_id(1) * step + tl.arange(0, step)
    scales = tl.load(scales_ptr + group * scales_k + places, mask=places < scales_k, other=0)
    # The scales' own padding may be NaN (255), which zeros would not cancel.
    tl.store(new_scales_ptr + group * padded_k + places, tl.minimum(scales, 254))


def padded_weights(b_shuffled, b_scales, padded_k):
    """Append zero blocks."""
    n = len(b_shuffled)
    k = 2 * b_shuffled.shape[1]
    rows = triton.cdiv(n, WIDEST_TILE) * WIDEST_TILE  # CK reads whole tiles, and drops the columns past n
    new_b = torch.empty((rows, padded_k // 2), dtype=torch.uint8, device=b_shuffled.device)[:n]
    new_scales = torch.empty((rows, padded_k // 32), dtype=torch.uint8, device=b_shuffled.device)
    old = (b_shuffled.view(torch.uint8), b_scales.view(torch.uint8))
    pad[n // 32, padded_k // K_STEP](*old, new_b, new_scales, k, padded_k, 32 * b_scales.shape[1], K_STEP)
    return new_b.view(dtypes.fp4x2), new_scales.view(dtypes.fp8_e8m0)


@cache
def buffers(rows, n, k, device):
    """Return packed A, its scales and the output. CK expects whole tiles of rows in all three."""
    return (
        torch.empty((rows, k // 2), dtype=torch.uint8, device=device),
        torch.empty((rows, k // 32), dtype=torch.uint8, device=device),
        torch.empty((rows, n), dtype=torch.bfloat16, device=device),
    )


def custom_kernel(data: input_t) -> output_t:
    a, _, _, b_shuffled, b_scales = data
    m, k = a.shape
    n = len(b_shuffled)
    padded_k = max(triton.cdiv(k, K_STEP) * K_STEP, MIN_K)
    if n % 32:
        raise ValueError(f"CK reads the scales of 32 rows of B at a time, which n = {n} does not fill")
    if max(m, n // 2) * padded_k >= 2**31:
        raise ValueError(f"{m}x{n}x{k} is too large for these kernels' 32-bit offsets")
    if padded_k > k:
        if b_shuffled not in PADDED:
            PADDED[b_shuffled] = padded_weights(b_shuffled, b_scales, padded_k)
        b_shuffled, b_scales = PADDED[b_shuffled]
    instance, quantise_rows = choose_tiling(m, n, k).values()
    rows = triton.cdiv(m, TILE_ROWS[instance]) * TILE_ROWS[instance]
    a_packed, a_scales, out = buffers(rows, n, padded_k, a.device)

    grid = (rows // quantise_rows, padded_k // K_STEP)
    quantise[grid](a.contiguous(), a_packed, a_scales, m, k, padded_k, quantise_rows, K_STEP)
    aiter.gemm_a4w4_blockscale_tune(
        a_packed.view(dtypes.fp4x2), b_shuffled, a_scales.view(dtypes.fp8_e8m0), b_scales, out, instance, 0
    )
    return out[:m]
