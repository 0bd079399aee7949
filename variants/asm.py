#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""Two launches: quantise A straight into the layout that aiter's assembly GEMM reads, then run that GEMM.

A is packed row-major. Its scales are shuffled in tiles of 32 rows by 8 blocks, like B's. K is not split: these
tiles cannot, and those that can add bfloat16 partial sums, which miss the tolerance.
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

# `harness tune` searches TUNE, and writes each (m, n, k)'s choice into TUNED.
TUNE = {"tile_m": [32, 64, 96, 128], "quantise_rows": [2, 4, 8, 16]}
TUNED: dict = {}

K_STEP = 256
PADDED = WeakIdKeyDictionary()  # each layer's padded weights, for as long as its own weights live


def choose_tiling(m, n, k):
    """The smallest tile gives the most workgroups. aiter's tuner chose it on an MI355X for the two largest shapes."""
    return {"tile_m": 32, "quantise_rows": 8} | TUNED.get((m, n, k), {})


def kernel_name(tile_m):
    """The tiles are 128 columns wide: some wider ones write into the next row unless they divide n."""
    name = f"f4gemm_bf16_per1x32Fp4_BpreShuffle_{tile_m}x128"
    return f"_ZN5aiter{len(name)}{name}E"


@triton.jit
def quantise(a_ptr, packed_ptr, scales_ptr, m, k, padded_k, block_m: tl.constexpr, block_k: tl.constexpr):
    """Rows past m and columns past k count as zeros, so every byte that the GEMM reads is written."""
    rows = (tl.program_id(0) * block_m + tl.arange(0, block_m))[:, None]
    columns = (tl.program_id(1) * block_k + tl.arange(0, block_k))[None, :]
    a = tl.load(a_ptr + rows * k + columns, mask=(rows < m) & (columns < k), other=0.0)
    packed, scales = _mxfp4_quant_op(a.to(tl.float32), block_k, block_m, 32)

    pairs = (tl.program_id(1) * (block_k // 2) + tl.arange(0, block_k // 2))[None, :]
    tl.store(packed_ptr + rows * (padded_k // 2) + pairs, packed, mask=rows < m)

    blocks = (tl.program_id(1) * (block_k // 32) + tl.arange(0, block_k // 32))[None, :]
    row_offsets = rows // 32 * padded_k + rows % 16 * 4 + rows // 16 % 2
    block_offsets = blocks // 8 * 256 + blocks % 4 * 64 + blocks // 4 % 2 * 2
    tl.store(scales_ptr + row_offsets + block_offsets, scales)


@cache
def buffers(m, n, k, tile_m, device):
    """Packed A, its scales and the output. The GEMM expects whole tiles in the last two."""
    rows = triton.cdiv(m, tile_m) * tile_m
    return (
        torch.empty((m, k // 2), dtype=torch.uint8, device=device),
        torch.empty((rows, k // 32), dtype=torch.uint8, device=device),
        torch.empty((rows, n), dtype=torch.bfloat16, device=device),
    )


def padded_weights(b_shuffled, b_scales):
    """Append zero blocks up to a whole step."""
    n = len(b_shuffled)
    k = 2 * b_shuffled.shape[1]
    groups = torch.nn.functional.pad(b_shuffled.view(torch.uint8).view(n // 16, 8 * k), (0, 8 * (-k % K_STEP)))
    scales = b_scales.view(torch.uint8).clamp(max=254)  # their padding may be NaN (255), which zeros would not cancel
    return groups.view(n, -1).view(dtypes.fp4x2), scales.view(dtypes.fp8_e8m0)


def custom_kernel(data: input_t) -> output_t:
    a, _, _, b_shuffled, b_scales = data
    m, k = a.shape
    if len(b_shuffled) % 32:
        raise ValueError(
            f"aiter's assembly kernels store 32 columns at a time, which n = {len(b_shuffled)} does not fill"
        )
    if m * k >= 2**31:
        raise ValueError(f"m = {m} and k = {k} are too large for the quantising kernel's 32-bit offsets")
    if k % K_STEP:
        if b_shuffled not in PADDED:
            PADDED[b_shuffled] = padded_weights(b_shuffled, b_scales)
        b_shuffled, b_scales = PADDED[b_shuffled]
    n = len(b_shuffled)
    padded_k = 2 * b_shuffled.shape[1]
    tile_m, quantise_rows = choose_tiling(m, n, k).values()
    a_packed, a_scales, out = buffers(m, n, padded_k, tile_m, a.device)

    grid = (len(a_scales) // quantise_rows, padded_k // K_STEP)
    quantise[grid](a.contiguous(), a_packed, a_scales, m, k, padded_k, quantise_rows, K_STEP)
    a_packed = a_packed.view(dtypes.fp4x2)
    a_scales = a_scales.view(dtypes.fp8_e8m0)
    aiter.gemm_a4w4_asm(a_packed, b_shuffled, a_scales, b_scales, out, kernel_name(tile_m), log2_k_split=0)
    return out[:m]
