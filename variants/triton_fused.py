#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""One Triton kernel that quantises each tile of A in registers and feeds it to tl.dot_scaled. It needs no aiter.

It computes C transposed, so that the weights are the tall operand and the few rows of A the narrow one. B and its
scales are read in their shuffled layouts, in which a tile is a few long runs of bytes. Where the tiles of C are too few
to fill the chip, K is split into float32 partial sums that a second kernel adds.

On gfx950 the chip's own instruction rounds A. Neighbouring workgroups, which go to different chiplets, take different
columns of C, so that the chiplets' L2 caches mostly fetch different parts of B.
"""

from functools import cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from task import input_t, output_t

# `harness tune` searches TUNE, and writes each (m, n, k)'s choice into TUNED.
TUNE = {
    "block_m": [4, 8, 16, 32, 64],
    "block_n": [32, 64, 128, 256],
    "block_k": [256, 512],
    "steps_per_split": [1, 2, 4, 0],
    "num_warps": [2, 4, 8],
    "num_stages": [1, 2],
}
TUNED: dict = {}

COMPUTE_UNITS = 256


class Tiling(NamedTuple):
    block_m: int
    block_n: int  # a multiple of 32 and
    block_k: int  # of 256: the shuffled scales come in tiles of that size
    steps_per_split: int = 0  # 0 leaves K whole
    num_warps: int = 4
    num_stages: int = 1  # with 2, the next step of K is loaded during this one


def gfx950_tiling(m, n, k):
    """The largest tile that keeps most compute units busy, since each column of tiles quantises A again."""
    split = m <= 32 and k > 2048
    splits = triton.cdiv(k, 512) if split else 1
    for block_m, block_n in ((32, 128), (16, 128), (16, 64), (16, 32)):
        if block_m < m + 16 and triton.cdiv(m, block_m) * triton.cdiv(n, block_n) * splits >= COMPUTE_UNITS * 3 // 4:
            break
    block_m = min(block_m, max(triton.next_power_of_2(m), 4))
    if k > 512 and block_m >= 16 and block_n == 128:  # Only a large tile gains from loading the next step early.
        return Tiling(block_m, block_n, 256, steps_per_split=2 if split else 0, num_stages=2)
    return Tiling(block_m, block_n, 512, steps_per_split=int(split))


def hopper_tiling(m, k):
    """The tiles for 16x2112x7168 and 64x7168x2048 are the winners of `harness tune` on an H100."""
    if m <= 32:
        return Tiling(16, 128, 256, steps_per_split=2) if k > 2048 else Tiling(8, 64, 512)
    return Tiling(64, 128, 256, steps_per_split=4 if m <= 64 else 0, num_warps=8)


@cache
def target():
    return triton.runtime.driver.active.get_current_target()


@cache
def choose_tiling(m, n, k):
    tiling = hopper_tiling(m, k) if target().backend == "cuda" else gfx950_tiling(m, n, k)
    return tiling._replace(**TUNED.get((m, n, k), {}))


@tl.core.extern
def convert_pair(word, even, odd, scale, byte, _semantic=None):
    """v_cvt_scalef32_pk_fp4_f32 into one byte of a word. LLVM adds its wait states, unlike for inline assembly."""
    types = (tl.int32, tl.float32, tl.float32, tl.float32, tl.int32)
    intrinsic = {types: ("llvm.amdgcn.cvt.scalef32.pk.fp4.f32", tl.int32)}
    return tl.core.extern_elementwise("", "", [word, even, odd, scale, byte], intrinsic, True, _semantic=_semantic)


@triton.jit
def split_in_four(x):
    """x[:, i::4] for each i."""
    first_and_third, second_and_fourth = tl.split(x.reshape(x.shape[0], 4, 2, 2))
    first, third = tl.split(first_and_third)
    second, fourth = tl.split(second_and_fourth)
    return first, second, third, fourth


@triton.jit
def pack_on_gfx950(blocks, scales):
    """The chip divides by the scale and rounds. Four conversions fill a register, which is then taken as bytes."""
    even, odd = tl.split(blocks.reshape(blocks.shape[0], 16, 2))
    evens = split_in_four(even)
    odds = split_in_four(odd)
    scale = (scales << 23).to(tl.float32, bitcast=True)
    word = evens[0].to(tl.int32, bitcast=True)  # any register will do, as all four bytes are replaced
    for byte in tl.static_range(4):
        word = convert_pair(word, evens[byte], odds[byte], scale, byte)
    return tl.join(tl.join(word, word >> 16), tl.join(word >> 8, word >> 24)).to(tl.uint8)


@triton.jit
def pack_in_software(blocks, scales):
    """The same bytes, on a GPU that has no such instruction."""
    scaled = tl.minimum(tl.abs(blocks) * ((254 - scales) << 23).to(tl.float32, bitcast=True), 6.0)

    # From 0, 2 and 4 on, FP4 values are 0.5, 1 and 2 apart. Adding a power of two whose last mantissa bit is worth
    # that much rounds to the nearest, ties to even, and leaves the number of such steps in the low bits.
    exponents = tl.maximum(scaled.to(tl.int32, bitcast=True) >> 23, 127)
    rounded = scaled + ((exponents + 22) << 23).to(tl.float32, bitcast=True)
    codes = (rounded.to(tl.int32, bitcast=True) + 2 * exponents - 254) & 7
    signs = (blocks.to(tl.int32, bitcast=True) >> 28) & 8

    even, odd = tl.split((codes | signs).reshape(blocks.shape[0], 16, 2))
    return (even | (odd << 4)).to(tl.uint8)


@triton.jit
def quantise(a, block_m: tl.constexpr, block_k: tl.constexpr, gfx950: tl.constexpr):
    """Packed FP4 codes [block_m, block_k / 2] and scale bytes [block_m, block_k / 32], by the reference's rule."""
    blocks = a.to(tl.float32).reshape(block_m * block_k // 32, 32)
    # A lane holds 8 values. Between lanes, comparing their bits as integers takes fewer instructions.
    in_lane = tl.max(tl.abs(blocks).reshape(blocks.shape[0], 4, 8), axis=2).to(tl.int32, bitcast=True)
    largest = tl.max(in_lane, axis=1, keep_dims=True)
    scales = tl.maximum(((largest + 0x200000) >> 23) - 2, 0)  # a mantissa from 1.75 up carries into the exponent
    packed = pack_on_gfx950(blocks, scales) if gfx950 else pack_in_software(blocks, scales)
    return packed.reshape(block_m, block_k // 2), scales.reshape(block_m, block_k // 32).to(tl.uint8)


@triton.jit
def fused_gemm(
    a_ptr, b_ptr, scales_ptr, out_ptr, m,
    n: tl.constexpr, k: tl.constexpr, steps: tl.constexpr,
    block_m: tl.constexpr, block_n: tl.constexpr, block_k: tl.constexpr, gfx950: tl.constexpr,
):  # fmt: skip
    """One tile of out[split], over `steps` steps along K. Rows past the edge repeat the last, and are not stored."""
    tile_n = tl.program_id(0)
    tile_m = tl.program_id(1)
    split = tl.program_id(2)
    padded_k: tl.constexpr = (k + 255) // 256 * 256
    rows = tile_m * block_m + tl.arange(0, block_m)
    weight_groups = tl.minimum(tile_n * (block_n // 16) + tl.arange(0, block_n // 16), n // 16 - 1)
    scale_groups = tl.minimum(tile_n * (block_n // 32) + tl.arange(0, block_n // 32), (n - 1) // 32)

    # A column of K takes 8 bytes in a group of 16 weight rows, and 1 byte in a group of 32 scale rows.
    columns = tl.arange(0, block_k)[None, :]
    weight_bytes = tl.arange(0, 8 * block_k)[None, :]
    a_ptrs = a_ptr + tl.minimum(rows, m - 1)[:, None] * k + columns
    b_ptrs = b_ptr + weight_groups[:, None] * (8 * k) + weight_bytes
    scale_ptrs = scales_ptr + scale_groups[:, None] * padded_k + columns

    total = tl.zeros((block_n, block_m), tl.float32)
    for step in range(steps):
        start = (split * steps + step) * block_k
        if k % (steps * block_k) == 0:
            a = tl.load(a_ptrs + start)
            b = tl.load(b_ptrs + 8 * start)
            b_scales = tl.load(scale_ptrs + start)
        else:
            a = tl.load(a_ptrs + start, mask=columns < k - start, other=0.0)
            b = tl.load(b_ptrs + 8 * start, mask=weight_bytes < 8 * (k - start), other=0)
            b_scales = tl.load(scale_ptrs + start, mask=columns < padded_k - start, other=0)
            b_scales = tl.where(b_scales == 255, 0, b_scales)  # padding may be NaN, which zeros would not cancel

        b = b.reshape(block_n // 16, block_k // 32, 16, 16).permute(0, 2, 1, 3).reshape(block_n, block_k // 2)
        b_scales = b_scales.reshape(block_n // 32, block_k // 256, 4, 16, 2, 2).permute(0, 5, 3, 1, 4, 2)
        b_scales = b_scales.reshape(block_n, block_k // 32)
        a_packed, a_scales = quantise(a, block_m, block_k, gfx950)
        total = tl.dot_scaled(b, b_scales, "e2m1", a_packed.trans(1, 0), a_scales, "e2m1", total, fast_math=True)

    out_columns = (tile_n * block_n + tl.arange(0, block_n))[:, None]
    out_ptrs = out_ptr + (split * m + rows[None, :]) * n + out_columns
    tl.store(out_ptrs, total.to(out_ptr.dtype.element_ty), mask=(rows[None, :] < m) & (out_columns < n))


@triton.jit
def add_splits(partials_ptr, out_ptr, size, splits: tl.constexpr, block: tl.constexpr):
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    total = tl.zeros((block,), tl.float32)
    for split in tl.static_range(splits):
        total += tl.load(partials_ptr + split * size + offsets, mask=offsets < size, other=0.0)
    tl.store(out_ptr + offsets, total.to(tl.bfloat16), mask=offsets < size)


def custom_kernel(data: input_t) -> output_t:
    a, _, _, b_shuffled, b_scales = data
    m, k = a.shape
    n = len(b_shuffled)
    tiling = choose_tiling(m, n, k)
    steps = tiling.steps_per_split or triton.cdiv(k, tiling.block_k)
    splits = triton.cdiv(k, steps * tiling.block_k)
    if max(m * k, n * k // 2, splits * m * n) >= 2**31:
        raise ValueError(f"{m}x{n}x{k} is too large for this kernel's 32-bit offsets")

    out = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
    partials = out if splits == 1 else torch.empty((splits, m, n), dtype=torch.float32, device=a.device)
    fused_gemm[triton.cdiv(n, tiling.block_n), triton.cdiv(m, tiling.block_m), splits](
        a.contiguous(), b_shuffled.view(torch.uint8), b_scales.view(torch.uint8), partials, m,
        n, k, steps, tiling.block_m, tiling.block_n, tiling.block_k, target().arch == "gfx950",
        num_warps=tiling.num_warps, num_stages=tiling.num_stages,
        matrix_instr_nonkdim=16,  # without it, Triton 3.6 gives a tile of 64x8 another MFMA, and the wrong scales
    )  # fmt: skip
    if splits > 1:
        add_splits[(triton.cdiv(m * n, 512),)](partials, out, m * n, splits, 512)
    return out
