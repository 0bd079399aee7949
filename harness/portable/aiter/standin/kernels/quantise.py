"""Quantising to MXFP4 in Triton, in portable operations that mean the same on AMD and on NVIDIA."""

import triton
import triton.language as tl

# Added to the bits of a block's largest magnitude, this carries into the exponent from a mantissa of 1.75 up.
REFERENCE_CARRY = tl.constexpr(0x200000)


@triton.jit
def _scale_bytes(blocks, CARRY: tl.constexpr, LOWEST: tl.constexpr = 0):
    """Return the scale byte of each block, from the exponent of its largest magnitude."""
    largest = tl.max(tl.abs(blocks), axis=2, keep_dims=True).to(tl.int32, bitcast=True)
    return tl.maximum((((largest + CARRY) >> 23) & 0xFF) - 2, LOWEST)


@triton.jit
def _power_of_two(biased_exponent):
    return (biased_exponent << 23).to(tl.float32, bitcast=True)


@triton.jit
def _nearest_codes(magnitudes, TIES_AWAY: tl.constexpr):
    """Return the FP4 codes that are nearest to float32 magnitudes. A tie goes to the even code, or away from zero."""
    bits = magnitudes.to(tl.int32, bitcast=True)
    # From 1 up, a code is a float's exponent and the first bit of its mantissa.
    rounds_ties_up = 1 if TIES_AWAY else (bits >> 22) & 1
    from_one = tl.minimum(((bits + 0x1FFFFF + rounds_ties_up) >> 22) - 252, 7)
    # Below 1, the code rises at 0.25 and at 0.75.
    quarter: tl.constexpr = 0x3E800000 if TIES_AWAY else 0x3E800001
    below_one = (bits >= quarter).to(tl.int32) + (bits >= 0x3F400000).to(tl.int32)
    return tl.where(bits < 0x3F800000, below_one, from_one)


@triton.jit
def _quantise(
    x, ROWS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
    CARRY: tl.constexpr, LOWEST: tl.constexpr, TIES_AWAY: tl.constexpr,
):  # fmt: skip
    """Return a tile's packed codes and scale bytes. No scale byte is below LOWEST."""
    blocks = tl.reshape(x.to(tl.float32), (ROWS, WIDTH // BLOCK, BLOCK))
    scales = _scale_bytes(blocks, CARRY, LOWEST)
    codes = _nearest_codes(tl.abs(blocks) * _power_of_two(254 - scales), TIES_AWAY)
    codes |= (blocks.to(tl.int32, bitcast=True) >> 28) & 8
    even, odd = tl.split(tl.reshape(codes, (ROWS, WIDTH // 2, 2)))
    return (even | (odd << 4)).to(tl.uint8), tl.reshape(scales, (ROWS, WIDTH // BLOCK)).to(tl.uint8)


@triton.jit
def round_to_mxfp4(x, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    """Return the values that quantising and dequantising would give, in bfloat16, without making the codes.

    A scaled value lies in the binade that starts at 1, 2 or 4 (those below 1 count as in the first), where FP4 values
    are half that start apart. Adding 2^22 times the start makes float32's own rounding pick the nearest, ties to even.
    """
    blocks = tl.reshape(x.to(tl.float32), (ROWS, WIDTH // 32, 32))
    scales = _scale_bytes(blocks, REFERENCE_CARRY)
    scaled = tl.minimum(tl.maximum(blocks * _power_of_two(254 - scales), -6.0), 6.0)
    binade_start = tl.maximum((scaled.to(tl.int32, bitcast=True) & 0x7F800000).to(tl.float32, bitcast=True), 1.0)
    rounder = binade_start * (1.5 * 2**22)  # the half keeps a negative sum in the rounder's own binade
    factor = tl.maximum(scales << 23, 0x400000).to(tl.float32, bitcast=True)
    return tl.reshape((((scaled + rounder) - rounder) * factor).to(tl.bfloat16), (ROWS, WIDTH))


@triton.jit
def _mxfp4_quant_op(x, BLOCK_SIZE_N, BLOCK_SIZE_M, MXFP4_QUANT_BLOCK_SIZE):
    """Return a tile's packed codes and scale bytes. As in aiter, the width comes before the height."""
    return _quantise(x, BLOCK_SIZE_M, BLOCK_SIZE_N, MXFP4_QUANT_BLOCK_SIZE, REFERENCE_CARRY, 0, False)


@triton.jit(do_not_specialize=["scale_stride", "m", "stored_rows", "stored_blocks", "pitch"])
def stand_in_quantise(
    x_ptr, packed_ptr, scales_ptr,
    x_row_stride, x_stride, packed_row_stride, packed_stride, scale_row_stride, scale_stride,
    m, k, stored_rows, stored_blocks, pitch,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, SHUFFLE: tl.constexpr,
    CARRY: tl.constexpr, LOWEST: tl.constexpr, TIES_AWAY: tl.constexpr,
):  # fmt: skip
    """Quantise this program's tile. Shuffled scales take `pitch` bytes a row, and are padded with 127."""
    tile = tl.program_id(1)
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    columns = (tile * WIDTH + tl.arange(0, WIDTH))[None, :]
    x = tl.load(x_ptr + rows * x_row_stride + columns * x_stride, mask=(rows < m) & (columns < k), other=0.0)
    packed, scales = _quantise(x, ROWS, WIDTH, 32, CARRY, LOWEST, TIES_AWAY)

    pairs = (tile * (WIDTH // 2) + tl.arange(0, WIDTH // 2))[None, :]
    tl.store(packed_ptr + rows * packed_row_stride + pairs * packed_stride, packed, mask=(rows < m) & (pairs < k // 2))

    blocks = (tile * (WIDTH // 32) + tl.arange(0, WIDTH // 32))[None, :]
    real = (rows < m) & (blocks * 32 < k)
    if SHUFFLE:
        offsets = rows // 32 * 32 * pitch + rows % 16 * 4 + rows // 16 % 2
        offsets += blocks // 8 * 256 + blocks % 4 * 64 + blocks // 4 % 2 * 2
        stored = (rows < stored_rows) & (blocks < stored_blocks)
        tl.store(scales_ptr + offsets, tl.where(real, scales, 127), mask=stored)
    else:
        tl.store(scales_ptr + rows * scale_row_stride + blocks * scale_stride, scales, mask=real)


@triton.jit
def _dynamic_mxfp4_quant_kernel_asm_layout(
    x_ptr, x_fp4_ptr, bs_ptr,
    stride_x_m, stride_x_n, stride_x_fp4_m, stride_x_fp4_n, stride_bs_m, stride_bs_n,
    M: tl.constexpr, N: tl.constexpr, scaleN: tl.constexpr, scaleM_pad: tl.constexpr, scaleN_pad: tl.constexpr,
    BLOCK_SIZE: tl.constexpr, MXFP4_QUANT_BLOCK_SIZE: tl.constexpr, SCALING_MODE: tl.constexpr, SHUFFLE: tl.constexpr,
):  # fmt: skip
    """Quantise one block of BLOCK_SIZE rows in each program. As in aiter, the scales' pitch leaves the padding out."""
    tl.static_assert(MXFP4_QUANT_BLOCK_SIZE == 32, "an MXFP4 block has 32 values")
    stand_in_quantise(
        x_ptr, x_fp4_ptr, bs_ptr,
        stride_x_m, stride_x_n, stride_x_fp4_m, stride_x_fp4_n, stride_bs_m, stride_bs_n,
        M, N, scaleM_pad, scaleN_pad, scaleN,
        BLOCK_SIZE, 32, SHUFFLE, REFERENCE_CARRY, 0, True,
    )  # fmt: skip
