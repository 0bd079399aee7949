"""The MXFP4 GEMM, and the sum of its splits.

On gfx950 the packed tiles go to `tl.dot_scaled`. NVIDIA's tensor cores take bfloat16, so there the nibbles are decoded
in registers, and C is computed transposed: the weights are the tall operand, which wgmma reads from registers, and the
few rows of A the narrow one. Packed data is then read as 16-bit words. Nibble i of every word makes plane i, the
columns k with k % 4 == i, and the product is the sum of the four planes' products, so no value moves to another thread.
"""

import triton
import triton.language as tl

from harness.portable.aiter.standin.kernels.quantise import _mxfp4_quant_op, round_to_mxfp4


@triton.jit
def _tile_of(program, tiles_m, tiles_n, GROUP_M: tl.constexpr):
    """Return the row and column of a program's tile. Programs go down GROUP_M rows before moving right."""
    group_programs = GROUP_M * tiles_n
    first_row = program // group_programs * GROUP_M
    height = 1 if GROUP_M == 1 else tl.minimum(tiles_m - first_row, GROUP_M)
    return first_row + program % height, program % group_programs // height


@triton.jit
def _load_runs(
    ptr, stride, first_row, row_count, start, end,
    ROWS: tl.constexpr, BLOCK_K: tl.constexpr, WHOLE_STEPS: tl.constexpr,
    GROUP: tl.constexpr, UNIT: tl.constexpr, ELEMENTS: tl.constexpr, CACHE: tl.constexpr = None,
):  # fmt: skip
    """Load one step along K: a contiguous run from each GROUP of rows, in which UNIT columns take ELEMENTS elements.

    Rows past the edge repeat the last ones, and elements past `end` are zero.
    """
    groups = tl.minimum(first_row // GROUP + tl.arange(0, ROWS // GROUP), (row_count - 1) // GROUP)[:, None]
    offsets = tl.arange(0, BLOCK_K // UNIT * ELEMENTS)[None, :]
    pointers = ptr + start // UNIT * ELEMENTS + (groups * stride + offsets)
    if WHOLE_STEPS:
        runs = tl.load(pointers, cache_modifier=CACHE)
    else:
        runs = tl.load(pointers, mask=offsets < tl.cdiv(end - start, UNIT) * ELEMENTS, other=0, cache_modifier=CACHE)
    return runs


@triton.jit
def _load_packed(
    ptr, stride, scales_ptr, scales_stride, first_row, row_count, start, end,
    ROWS: tl.constexpr, BLOCK_K: tl.constexpr, WHOLE_STEPS: tl.constexpr,
    SHUFFLED: tl.constexpr, SCALES_SHUFFLED: tl.constexpr, CACHE: tl.constexpr = None,
):  # fmt: skip
    """Load one step of an MXFP4 matrix, and return its codes, in bytes or in words, and its scales, both unshuffled."""
    BLOCKS: tl.constexpr = BLOCK_K // 32
    PER_BLOCK: tl.constexpr = 128 // ptr.dtype.element_ty.primitive_bitwidth
    step = (first_row, row_count, start, end)
    if SHUFFLED:
        codes = _load_runs(ptr, stride, *step, ROWS, BLOCK_K, WHOLE_STEPS, 16, 32, 16 * PER_BLOCK, CACHE)
        codes = codes.reshape(ROWS // 16, BLOCKS, 16, PER_BLOCK).permute(0, 2, 1, 3).reshape(ROWS, BLOCKS * PER_BLOCK)
    else:
        codes = _load_runs(ptr, stride, *step, ROWS, BLOCK_K, WHOLE_STEPS, 1, 32, PER_BLOCK, CACHE)

    if not SCALES_SHUFFLED:
        scales = _load_runs(scales_ptr, scales_stride, *step, ROWS, BLOCK_K, WHOLE_STEPS, 1, 32, 1, CACHE)
    elif scales_ptr.dtype.element_ty == tl.int32:  # Triton prefetches nothing of which a thread gets under 4 bytes
        fours = _load_runs(scales_ptr, scales_stride, *step, ROWS, BLOCK_K, WHOLE_STEPS, 32, 256, 64, CACHE)
        fours = fours.reshape(ROWS // 32, BLOCKS // 8, 4, 16).permute(0, 3, 1, 2)[:, None, :, :, None, :]
        fours = tl.broadcast_to(fours, (ROWS // 32, 2, 16, BLOCKS // 8, 2, 4)).reshape(ROWS, BLOCKS)
        byte = tl.arange(0, ROWS)[:, None] // 16 % 2 + tl.arange(0, BLOCKS)[None, :] // 4 % 2 * 2
        scales = (fours >> (8 * byte)) & 0xFF
    else:
        tiles = _load_runs(scales_ptr, scales_stride, *step, ROWS, BLOCK_K, WHOLE_STEPS, 32, 256, 256, CACHE)
        scales = tiles.reshape(ROWS // 32, BLOCKS // 8, 4, 16, 2, 2).permute(0, 5, 3, 1, 4, 2).reshape(ROWS, BLOCKS)
    if SCALES_SHUFFLED and not WHOLE_STEPS:
        scales = tl.where(tl.arange(0, BLOCKS)[None, :] < (end - start) // 32, scales, 0)
    return codes, scales


@triton.constexpr_function
def _decoding_ptx(plane):
    """Return PTX that decodes one nibble of each of two words, and multiplies it by its scale.

    One multiplication copies a nibble to bits 6-9 and 12-15 of its half, and the mask keeps the first copy's exponent
    and mantissa and the second's sign. As a bfloat16, that is the FP4 value times 2^-126.
    """
    shift = 8 * (plane // 2)
    nibble = 4 * (plane % 2)
    return f"""{{
        .reg .b32 bits, unit, zero;
        shr.b32 bits, $1, {shift};
        and.b32 bits, bits, {0x000F000F << nibble};
        mul.lo.u32 bits, bits, {0x1040 >> nibble};
        and.b32 bits, bits, 0x81C081C0;
        mov.b32 unit, 0x7E807E80;
        mov.b32 zero, 0x80008000;
        fma.rn.bf16x2 bits, bits, unit, zero;
        fma.rn.bf16x2 $0, bits, $2, zero;
    }}"""


@triton.jit
def _decode(words, scales, PLANE: tl.constexpr):
    """Return nibble PLANE of each word as a bfloat16, times its scale."""
    return tl.inline_asm_elementwise(_decoding_ptx(PLANE), "=r,r,r", [words, scales], tl.bfloat16, True, 2)


@triton.jit
def _decoded_planes(words, scales, ROWS: tl.constexpr, BLOCK_K: tl.constexpr):
    """Return the four planes of a packed tile, each as bfloat16 [ROWS, BLOCK_K / 4]."""
    # Byte 0 is the subnormal 2^-127. Byte 255, NaN, becomes infinity, which spoils a sum just as surely.
    factor = tl.maximum(scales.to(tl.int32) << 7, 0x40).to(tl.int16).to(tl.bfloat16, bitcast=True)
    factor = tl.broadcast_to(factor[:, :, None], (ROWS, BLOCK_K // 32, 8)).reshape(ROWS, BLOCK_K // 4)
    return (
        _decode(words, factor, 0),
        _decode(words, factor, 1),
        _decode(words, factor, 2),
        _decode(words, factor, 3),
    )


@triton.jit
def _rounded_planes(x, ROWS: tl.constexpr, BLOCK_K: tl.constexpr):
    """Round a tile of floats to MXFP4 values, and return its four planes."""
    even, odd = tl.split(round_to_mxfp4(x, ROWS, BLOCK_K).reshape(ROWS, BLOCK_K // 4, 2, 2))
    plane_0, plane_2 = tl.split(even)
    plane_1, plane_3 = tl.split(odd)
    return plane_0, plane_1, plane_2, plane_3


@triton.jit
def _add_on_nvidia(
    total, a, b, QUANTISE_A: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):  # fmt: skip
    """Return `total` plus one step's B·Aᵀ."""
    if QUANTISE_A:
        a_planes = _rounded_planes(a, BLOCK_M, BLOCK_K)
    else:
        a_codes, a_scales = a
        a_planes = _decoded_planes(a_codes, a_scales, BLOCK_M, BLOCK_K)
    b_codes, b_scales = b
    b_planes = _decoded_planes(b_codes, b_scales, BLOCK_N, BLOCK_K)
    for plane in tl.static_range(4):
        total = tl.dot(b_planes[plane], tl.trans(a_planes[plane]), total)
    return total


@triton.jit
def _add_on_gfx950(total, a, b, QUANTISE_A: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_K: tl.constexpr):
    """Return `total` plus one step's A·Bᵀ."""
    if QUANTISE_A:
        a_codes, a_scales = _mxfp4_quant_op(a, BLOCK_K, BLOCK_M, 32)
    else:
        a_codes, a_scales = a
    b_codes, b_scales = b
    return tl.dot_scaled(a_codes, a_scales, "e2m1", tl.trans(b_codes), b_scales, "e2m1", total)


@triton.jit(do_not_specialize=["m"])
def stand_in_gemm(
    a_ptr, a_scales_ptr, b_ptr, b_scales_ptr, c_ptr,
    a_stride, a_scales_stride, b_stride, b_scales_stride, c_split_stride, c_row_stride, c_stride,
    m, n, k, chunk, alpha,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
    A_SCALES_SHUFFLED: tl.constexpr, B_SHUFFLED: tl.constexpr, B_SCALES_SHUFFLED: tl.constexpr,
    WHOLE_STEPS: tl.constexpr, ATOMIC: tl.constexpr, GFX950: tl.constexpr, B_CACHE: tl.constexpr = None,
):  # fmt: skip
    """Compute one tile of C over one chunk of K. Without `a_scales_ptr`, A is floating point and is quantised here."""
    tile_m, tile_n = _tile_of(tl.program_id(0), tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N), GROUP_M)
    first_m = tile_m * BLOCK_M
    first_n = tile_n * BLOCK_N
    split = tl.program_id(1)
    end = tl.minimum((split + 1) * chunk, k)

    total = tl.zeros((BLOCK_M, BLOCK_N) if GFX950 else (BLOCK_N, BLOCK_M), tl.float32)
    for step in range(tl.cdiv(end - split * chunk, BLOCK_K)):
        start = tl.multiple_of(split * chunk + step * BLOCK_K, BLOCK_K if WHOLE_STEPS else 32)
        if a_scales_ptr is None:
            a = _load_runs(a_ptr, a_stride, first_m, m, start, end, BLOCK_M, BLOCK_K, WHOLE_STEPS, 1, 32, 32)
        else:
            a = _load_packed(
                a_ptr, a_stride, a_scales_ptr, a_scales_stride, first_m, m, start, end,
                BLOCK_M, BLOCK_K, WHOLE_STEPS, False, A_SCALES_SHUFFLED,
            )  # fmt: skip
        b = _load_packed(
            b_ptr, b_stride, b_scales_ptr, b_scales_stride, first_n, n, start, end,
            BLOCK_N, BLOCK_K, WHOLE_STEPS, B_SHUFFLED, B_SCALES_SHUFFLED, B_CACHE,
        )  # fmt: skip
        if GFX950:
            total = _add_on_gfx950(total, a, b, a_scales_ptr is None, BLOCK_M, BLOCK_K)
        else:
            total = _add_on_nvidia(total, a, b, a_scales_ptr is None, BLOCK_M, BLOCK_N, BLOCK_K)

    rows = (first_m + tl.arange(0, BLOCK_M)).to(tl.int64)
    columns = first_n + tl.arange(0, BLOCK_N)
    rows = rows[:, None] if GFX950 else rows[None, :]
    columns = columns[None, :] if GFX950 else columns[:, None]
    pointers = c_ptr + split.to(tl.int64) * c_split_stride + rows * c_row_stride + columns * c_stride
    result = (total * alpha).to(c_ptr.dtype.element_ty)
    if ATOMIC:
        tl.atomic_add(pointers, result, mask=(rows < m) & (columns < n), sem="relaxed")
    else:
        tl.store(pointers, result, mask=(rows < m) & (columns < n))


@triton.jit(do_not_specialize=["m", "splits"])
def stand_in_sum(
    partials_ptr, c_ptr, c_row_stride, c_stride, m, n, splits,
    MAX_SPLITS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Add up one tile of contiguous partial sums [splits, m, n]."""
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    inside = (rows < m) & (columns < n)
    split = tl.arange(0, MAX_SPLITS).to(tl.int64)[:, None, None]
    pointers = partials_ptr + split * m * n + (rows * n + columns)[None, :, :]
    partials = tl.load(pointers, mask=(split < splits) & inside[None, :, :], other=0.0)
    total = tl.sum(partials, axis=0).to(c_ptr.dtype.element_ty)
    tl.store(c_ptr + rows * c_row_stride + columns * c_stride, total, mask=inside)
