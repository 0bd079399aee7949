"""Seeded operands, edge values among them, through each arithmetic instruction and through NumPy.

A row is the assembly, the sources' and the result's types, and the meaning. In the assembly D is the result, A, B and C
are the sources, and VCC starts as the low bit of a further operand, which a meaning takes as `v`.
"""

import inspect
import re
import zlib

import numpy as np
import pytest

from tests.gfx950 import formats
from tests.gfx950.assembly import apply, kernels, on_registers

LANES = 1024
i8, u8, i16, u16, i32, u32, i64, u64 = (np.dtype(name) for name in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"))
f16, f32, f64, flag = (np.dtype(name) for name in ("f2", "f4", "f8", "?"))
INTEGERS = {"i16": i16, "u16": u16, "i32": i32, "u32": u32}
FLOATS = {"f16": f16, "f32": f32, "f64": f64}


def big(x):
    """Return an array of Python's integers, which never overflow."""
    return x.astype(object)


def each(function):
    """Return a meaning that calls the function with each lane's operands, as Python's integers."""
    return lambda *operands: np.array([function(*map(int, row)) for row in zip(*operands, strict=True)], object)


def saturated(x, dtype):
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max)


def field(x, start, width, signed):
    """Return `width` bits of x from bit `start` on."""
    value = (x >> start) & ((1 << width) - 1)
    if signed and width and value >> (width - 1):
        return value - (1 << width)
    return value


def permuted(a, b, selectors):
    source = (a << 32 | b).to_bytes(8, "little")
    choices = [*source, *(255 * (source[byte] >> 7) for byte in (1, 3, 5, 7)), 0]
    return int.from_bytes(bytes(choices[s] if s < 13 else 255 for s in selectors.to_bytes(4, "little")), "little")


def dot(bits, signed):
    return each(
        lambda a, b, c: c + sum(field(a, at, bits, signed) * field(b, at, bits, signed) for at in range(0, 32, bits))
    )


def truncated(dtype):
    return lambda a: saturated(np.nan_to_num(np.trunc(a.astype(f64))), dtype).astype(i64)


def fused(a, b, c):
    """The product is exact in float64. The sum is rounded to odd, so that narrowing it rounds only once."""
    product = a.astype(f64) * b
    c = np.float64(c)
    total = product + c
    error = (product - (total - (total - product))) + (c - (total - product))
    inexact = np.isfinite(total) & (error != 0) & (total.view(u64) % 2 == 0)
    return np.where(inexact, np.nextafter(total, error * np.inf), total)


def halves(x, dtype):
    return x.view(dtype).reshape(-1, 2).T


def joined(low, high):
    return np.stack([low, high], 1).view(f"u{2 * low.itemsize}")[:, 0]


def flushed(x):
    return np.where(np.abs(x) < np.finfo(f32).tiny, x * 0, x)


def scale(x):
    """Return the scale that `scaled` makes of these bits."""
    return 2.0 ** ((x >> 23 & 15).astype(i32) - 7)


def scaled(operand):
    """Return assembly that makes the operand a scale from 2^-7 to 2^8, leaving its sign and mantissa as noise."""
    return f"v_and_b32 {operand}, 0x87ffffff, {operand}\n v_add_u32 {operand}, {120 << 23}, {operand}\n"


def integer_rows():
    for name, t in INTEGERS.items():
        exact = {"add": lambda a, b: big(a) + b, "sub": lambda a, b: big(a) - b}
        for operation, meaning in exact.items():
            yield f"v_{operation}_{name} D, A, B", (t, t), t, meaning
            yield f"v_{operation}_{name} D, A, B clamp", (t, t), t, lambda a, b, f=meaning, t=t: saturated(f(a, b), t)
        yield f"v_min_{name} D, A, B", (t, t), t, lambda a, b: np.minimum(a, b)
        yield f"v_max_{name} D, A, B", (t, t), t, lambda a, b: np.maximum(a, b)
        for operation, rank in (("min3", 0), ("med3", 1), ("max3", 2)):
            yield f"v_{operation}_{name} D, A, B, C", (t, t, t), t, lambda a, b, c, at=rank: np.sort([a, b, c], 0)[at]
    for name, t in {**INTEGERS, "i64": i64, "u64": u64}.items():
        tests = {
            "eq": np.equal,
            "ne": np.not_equal,
            "lt": np.less,
            "le": np.less_equal,
            "gt": np.greater,
            "ge": np.greater_equal,
        }
        for test, meaning in tests.items():
            yield f"v_cmp_{test}_{name} vcc, A, B", (t, t), flag, lambda a, b, f=meaning: f(a, b)
    for bits, unsigned, signed in ((16, u16, i16), (32, u32, i32), (64, u64, i64)):
        yield f"v_lshlrev_b{bits} D, A, B", (u16, unsigned), unsigned, lambda a, b, n=bits: big(b) << big(a % n)
        yield f"v_lshrrev_b{bits} D, A, B", (u16, unsigned), unsigned, lambda a, b, n=bits: big(b) >> big(a % n)
        yield f"v_ashrrev_i{bits} D, A, B", (u16, signed), signed, lambda a, b, n=bits: big(b) >> big(a % n)
    for text, meaning in {
        "v_not_b32 D, A": lambda a: ~a,
        "v_bfrev_b32 D, A": each(lambda a: int(f"{a:032b}"[::-1], 2)),
        "v_ffbh_u32 D, A": each(lambda a: 32 - a.bit_length() if a else -1),
        "v_ffbl_b32 D, A": each(lambda a: (a & -a).bit_length() - 1),
        "v_subrev_u32 D, A, B": lambda a, b: b - a,
        "v_and_b32 D, A, B": lambda a, b: a & b,
        "v_or_b32 D, A, B": lambda a, b: a | b,
        "v_xor_b32 D, A, B": lambda a, b: a ^ b,
        "v_xnor_b32 D, A, B": lambda a, b: ~(a ^ b),
        "v_mul_lo_u32 D, A, B": lambda a, b: a * b,
        "v_mul_hi_u32 D, A, B": lambda a, b: big(a) * big(b) >> 32,
        "v_mul_hi_i32 D, A, B": lambda a, b: big(a.view(i32)) * big(b.view(i32)) >> 32,
        "v_mul_u32_u24 D, A, B": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
        "v_mul_hi_i32_i24 D, A, B": each(lambda a, b: field(a, 0, 24, True) * field(b, 0, 24, True) >> 32),
        "v_mad_i32_i24 D, A, B, C": each(lambda a, b, c: field(a, 0, 24, True) * field(b, 0, 24, True) + c),
        "v_mad_u32_u16 D, A, B, C op_sel:[1,0,0,0]": lambda a, b, c: (a >> 16) * (b & 0xFFFF) + c,
        "v_bcnt_u32_b32 D, A, B": each(lambda a, b: a.bit_count() + b),
        "v_bfm_b32 D, A, B": each(lambda a, b: (1 << a % 32) - 1 << b % 32),
        "v_bfe_u32 D, A, B, C": each(lambda a, b, c: field(a, b % 32, c % 32, False)),
        "v_bfe_i32 D, A, B, C": each(lambda a, b, c: field(field(a, 0, 32, True), b % 32, c % 32, True)),
        "v_bfi_b32 D, A, B, C": lambda a, b, c: a & b | ~a & c,
        "v_add3_u32 D, A, B, C": lambda a, b, c: a + b + c,
        "v_or3_b32 D, A, B, C": lambda a, b, c: a | b | c,
        "v_xad_u32 D, A, B, C": lambda a, b, c: (a ^ b) + c,
        "v_and_or_b32 D, A, B, C": lambda a, b, c: a & b | c,
        "v_lshl_or_b32 D, A, B, C": lambda a, b, c: a << b % 32 | c,
        "v_lshl_add_u32 D, A, B, C": lambda a, b, c: (a << b % 32) + c,
        "v_add_lshl_u32 D, A, B, C": lambda a, b, c: a + b << c % 32,
        "v_alignbit_b32 D, A, B, C": each(lambda a, b, c: (a << 32 | b) >> c % 32),
        "v_alignbyte_b32 D, A, B, C": each(lambda a, b, c: (a << 32 | b) >> 8 * (c % 4)),
        "v_and_b32 C, 0x0f0f0f0f, C\n v_perm_b32 D, A, B, C": each(lambda a, b, c: permuted(a, b, c & 0x0F0F0F0F)),
        "v_bitop3_b32 D, A, B, C bitop3:0x6c": lambda a, b, c: b ^ a & c,
        "v_bitop3_b32 D, A, B, C bitop3:0x2": lambda a, b, c: ~a & ~b & c,
        "v_sad_u8 D, A, B, C": each(
            lambda a, b, c: c + sum(abs((a >> n & 255) - (b >> n & 255)) for n in (0, 8, 16, 24))
        ),
        "v_dot2_i32_i16 D, A, B, C": dot(16, True),
        "v_dot4_u32_u8 D, A, B, C": dot(8, False),
        "v_dot8_i32_i4 D, A, B, C": dot(4, True),
        "v_mov_b32 D, C\n v_dot4c_i32_i8 D, A, B": dot(8, True),
        "v_cndmask_b32 D, A, B, vcc": lambda a, b, v: np.where(v, b, a),
        "v_cndmask_b32 D, -A, |B|, vcc": lambda a, b, v: np.where(v, b & 0x7FFFFFFF, a ^ 0x80000000),
        "v_addc_co_u32 D, vcc, A, B, vcc": lambda a, b, v: a + b + v,
        "v_subbrev_co_u32 D, vcc, A, B, vcc": lambda a, b, v: b - a - v,
        "v_add_u32 D, -16, A": lambda a: a - 16,
        "v_add_u32 D, 0x12345678, A": lambda a: a + 0x12345678,
        "v_mov_b32 D, A\n s_mov_b64 exec, vcc\n v_mov_b32 D, B": lambda a, b, v: np.where(v, b, a),
        "v_mov_b32 D, 0\n v_cmpx_lt_u32 vcc, A, B\n v_mov_b32 D, 1": lambda a, b: a < b,
        # Parts of registers.
        "v_add_u16 D, A, B": lambda a, b: a + b & 0xFFFF,
        "v_mov_b32 D, C\n v_add_i16 D, A, B op_sel:[1,0,1]": lambda a, b, c: (a >> 16) + b << 16 | c & 0xFFFF,
        "v_add_u32_sdwa D, A, sext(B) dst_sel:DWORD src0_sel:BYTE_2 src1_sel:WORD_1": lambda a, b: (
            (a >> 16 & 255) + (b.view(i32) >> 16).view(u32)
        ),
        "v_mov_b32 D, B\n v_mov_b32_sdwa D, A dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE": lambda a, b: (
            b & 0xFFFF00FF | (a & 255) << 8
        ),
        "v_mov_b32_sdwa D, A dst_sel:BYTE_1 dst_unused:UNUSED_SEXT": lambda a: a.astype(i8).astype(i32) << 8,
        "v_mov_b32_sdwa D, A dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:BYTE_3": lambda a: a >> 24 << 16,
        "v_pk_add_u16 D, A, B op_sel:[1,0] op_sel_hi:[0,1]": lambda a, b: joined(
            halves(a, u16)[1] + halves(b, u16)[0], halves(a, u16)[0] + halves(b, u16)[1]
        ),
        "v_pk_sub_i16 D, A, B clamp": lambda a, b: joined(
            *saturated(halves(a, i16).astype(i32) - halves(b, i16), i16).astype(i16)
        ),
        "v_pk_max_i16 D, A, B": lambda a, b: joined(*np.maximum(halves(a, i16), halves(b, i16))),
        "v_pk_lshlrev_b16 D, 3, A op_sel_hi:[0,1]": lambda a: joined(*(halves(a, u16) << 3)),
        "v_cvt_pk_i16_i32 D, A, B": lambda a, b: joined(*saturated(np.stack([a, b]).view(i32), i16).astype(i16)),
    }.items():
        yield text, (u32,) * sum(bool(re.search(rf"\b{name}\b", text)) for name in "ABC"), u32, meaning
    yield "v_add_co_u32 D, vcc, A, B", (u32, u32), flag, lambda a, b: a + b < a
    yield "v_subb_co_u32 D, vcc, A, B, vcc", (u32, u32), flag, lambda a, b, v: big(a) < big(b) + big(v)
    yield "v_mad_u64_u32 D, vcc, A, B, C", (u32, u32, u64), u64, lambda a, b, c: big(a) * big(b) + big(c)
    yield "v_mad_i64_i32 D, vcc, A, B, C", (i32, i32, i64), i64, lambda a, b, c: big(a) * big(b) + big(c)
    yield "v_lshl_add_u64 D, A, 3, B", (u64, u64), u64, lambda a, b: (a << 3) + b
    yield "v_lshl_add_u64 D, A, 0, -2", (u64,), u64, lambda a: a - 2


def float_rows():
    for name, t in FLOATS.items():
        for operation, meaning in {"trunc": np.trunc, "floor": np.floor, "ceil": np.ceil, "rndne": np.rint}.items():
            yield f"v_{operation}_{name} D, A", (t,), t, lambda a, f=meaning: f(a)
        yield f"v_add_{name} D, -A, |B|", (t, t), t, lambda a, b: np.abs(b) - a
        yield f"v_mul_{name} D, A, B", (t, t), t, lambda a, b: a * b
        yield f"v_mul_{name} D, -0.5, A", (t,), t, lambda a: a * -0.5
        yield f"v_add_{name} D, A, B clamp", (t, t), t, lambda a, b: np.where(a + b > 0, np.minimum(a + b, 1), 0)
        yield (
            f"v_max_{name} D, A, B",
            (t, t),
            t,
            lambda a, b: np.where(a == b, np.where(np.signbit(a), b, a), np.fmax(a, b)),
        )
        yield (
            f"v_min_{name} D, A, B",
            (t, t),
            t,
            lambda a, b: np.where(a == b, np.where(np.signbit(a), a, b), np.fmin(a, b)),
        )
        yield f"v_ldexp_{name} D, A, B", (t, i8), t, lambda a, b: np.ldexp(a, b.astype(i32))
        yield f"v_frexp_mant_{name} D, A", (t,), t, lambda a: np.frexp(a)[0]
        flush = flushed if t == f32 else np.asarray
        yield f"v_rcp_{name} D, A", (t,), t, lambda a, flush=flush: flush(1 / flush(a))
        yield f"v_sqrt_{name} D, A", (t,), t, lambda a, flush=flush: np.sqrt(flush(a))
        yield f"v_mov_b32 v4, 0x204\n v_cmp_class_{name} vcc, A, v4", (t,), flag, lambda a: np.isinf(a)
        yield (
            f"v_mov_b32 v4, 0x90\n v_cmp_class_{name} vcc, A, v4",
            (t,),
            flag,
            lambda a: (a != 0) & (np.abs(a) < np.finfo(a.dtype).tiny),
        )
        tests = {"eq": np.equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
        for test, meaning in {**tests, "lg": lambda a, b: (a < b) | (a > b)}.items():
            yield f"v_cmp_{test}_{name} vcc, A, B", (t, t), flag, lambda a, b, f=meaning: f(a, b)
            yield f"v_cmp_n{test}_{name} vcc, A, B", (t, t), flag, lambda a, b, f=meaning: ~f(a, b)
        yield f"v_cmp_u_{name} vcc, A, B", (t, t), flag, lambda a, b: np.isnan(a) | np.isnan(b)
    yield "v_fma_f16 D, A, B, C", (f16,) * 3, f16, fused
    yield "v_fma_f32 D, A, -B, C", (f32,) * 3, f32, lambda a, b, c: fused(a, -b, c)
    yield "v_mov_b32 D, C\n v_fmac_f32 D, A, B", (f32,) * 3, f32, fused
    yield "v_fmamk_f32 D, A, 0x40400000, B", (f32,) * 2, f32, lambda a, b: fused(a, 3, b)
    yield "v_fmaak_f32 D, A, B, 0x40400000", (f32,) * 2, f32, lambda a, b: fused(a, b, 3)
    yield "v_subrev_f32 D, A, B", (f32,) * 2, f32, lambda a, b: b - a
    yield "v_sub_f32 D, A, B mul:4", (f32,) * 2, f32, lambda a, b: (a - b) * 4
    yield "v_max3_f32 D, |A|, |B|, |C|", (f32,) * 3, f32, lambda a, b, c: np.fmax.reduce(np.abs([a, b, c]))
    yield "v_maximum3_f32 D, |A|, |B|, |C|", (f32,) * 3, f32, lambda a, b, c: np.abs([a, b, c]).max(0)
    yield (
        "v_med3_f32 D, |A|, |B|, |C|",
        (f32,) * 3,
        f32,
        lambda a, b, c: np.where(
            np.isnan(np.abs([a, b, c])).any(0), np.fmin.reduce(np.abs([a, b, c])), np.sort(np.abs([a, b, c]), 0)[1]
        ),
    )
    yield "v_cvt_f32_i32 D, A\n v_exp_f32 D, D", (i8,), f32, lambda a: flushed(np.ldexp(np.float32(1), a.astype(i32)))
    yield "v_ldexp_f32 D, 1.0, A\n v_log_f32 D, D", (i8,), f32, lambda a: np.where(a < -126, -np.inf, a)
    yield (
        "v_pk_mul_f32 D, A, B op_sel:[1,0] op_sel_hi:[0,0] neg_hi:[0,1]",
        (u64, u64),
        (f32, 2),
        lambda a, b: halves(a, f32)[::-1] * halves(b, f32)[0] * np.array([[1], [-1]], f32),
    )
    yield "v_pk_add_f32 D, A, 2.0 op_sel_hi:[1,0]", (u64,), (f32, 2), lambda a: halves(a, f32) + 2
    yield (
        "v_pk_fma_f16 D, A, B, C",
        (u32,) * 3,
        (f16, 2),
        lambda a, b, c: fused(halves(a, f16), halves(b, f16), halves(c, f16)),
    )
    yield "v_pk_mov_b32 D, A, B op_sel:[1,0]", (u64, u64), u64, lambda a, b: a >> 32 | b << 32
    yield (
        "v_fma_mix_f32 D, A, B, C op_sel:[1,0,0] op_sel_hi:[1,1,0]",
        (u32, f16, f32),
        f32,
        lambda a, b, c: fused(halves(a, f16)[1], b, c),
    )
    yield DIVISION, (f32, f32), f32, lambda a, b: a / b


# What the compiler writes for A / B.
DIVISION = """v_div_scale_f32 v3, s[20:21], B, B, A
    v_rcp_f32 v4, v3
    v_div_scale_f32 v5, vcc, A, B, A
    v_fma_f32 v6, -v3, v4, 1.0
    v_fmac_f32 v4, v6, v4
    v_mul_f32 v6, v5, v4
    v_fma_f32 v7, -v3, v6, v5
    v_fmac_f32 v6, v7, v4
    v_fma_f32 v3, -v3, v6, v5
    v_div_fmas_f32 v3, v3, v4, v6
    v_div_fixup_f32 D, v3, B, A"""


def conversion_rows():
    types = {**INTEGERS, **FLOATS}
    for pair in [
        "f32_i32",
        "f32_u32",
        "f64_i32",
        "f64_u32",
        "f16_i16",
        "f16_u16",
        "f32_f64",
        "f64_f32",
        "f32_f16",
        "f16_f32",
    ]:
        to, source = pair.split("_")
        yield f"v_cvt_{pair} D, A", (types[source],), types[to], lambda a: a
        if source in INTEGERS:
            yield f"v_cvt_{source}_{to} D, A", (types[to],), types[source], truncated(types[source])
    yield "v_cvt_f32_ubyte2 D, A", (u32,), f32, lambda a: a >> 16 & 255
    yield "v_cvt_f32_bf16 D, A", (u16,), f32, formats.from_bf16
    yield "v_cvt_pk_f16_f32 D, A, B", (f32, f32), (f16, 2), lambda a, b: np.stack([a, b])
    yield (
        "v_cvt_pk_bf16_f32 D, A, B\n v_lshlrev_b32 D, 16, D",
        (f32, f32),
        f32,
        lambda a, b: np.where(np.isnan(a), a, formats.from_bf16(formats.to_bf16(a))),
    )
    finite = "v_med3_f32 A, A, v8, v9\n v_med3_f32 B, B, v8, v9\n"
    limits = "v_mov_b32 v8, 0xc0e00000\n v_mov_b32 v9, 0x40e00000\n" + finite

    def limited(x):
        return np.clip(np.nan_to_num(x, nan=-7), -7, 7)

    def codes(name, a, b, c, shift):
        return formats.nearest(name, limited(a) / scale(c)) | formats.nearest(name, limited(b) / scale(c)) << shift

    yield (
        f"{limits}{scaled('C')} v_mov_b32 D, -1\n v_cvt_scalef32_pk_fp4_f32 D, A, B, C op_sel:[0,0,1,0]",
        (f32, f32, u32),
        u32,
        lambda a, b, c: 0xFFFF00FF | codes("fp4", a, b, c, 4) << 8,
    )
    yield (
        f"{scaled('B')} v_cvt_scalef32_pk_f32_fp4 D, A, B op_sel:[0,1,0]",
        (u32, u32),
        (f32, 2),
        lambda a, b: formats.table("fp4")[[a >> 16 & 15, a >> 20 & 15]] * scale(b),
    )
    for name in ("fp8", "bf8"):
        saturate = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1\n"
        yield (
            f"v_cvt_f32_{name}_sdwa D, A src0_sel:BYTE_1",
            (u32,),
            f32,
            lambda a, name=name: formats.table(name)[a >> 8 & 255],
        )
        yield (
            f"{scaled('B')} v_cvt_scalef32_pk_f32_{name} D, A, B op_sel:[1,0,0]",
            (u32, u32),
            (f32, 2),
            lambda a, b, name=name: formats.table(name)[[a >> 16 & 255, a >> 24]] * scale(b),
        )
        yield (
            f"{saturate}{limits}{scaled('C')} v_cvt_scalef32_pk_{name}_f32 D, A, B, C",
            (f32, f32, u32),
            u16,
            lambda a, b, c, name=name: codes(name, a, b, c, 8),
        )
    yield (
        "v_mov_b32 v8, 0x44000000\n v_cvt_pk_fp8_f32 D, v8, 1.0",
        (),
        u16,
        lambda: np.full(LANES, 0x387F),
    )  # 512 is NaN


def scalar_rows():
    """Each wave does the scalar instruction for its lanes one by one, and SCC goes in and out as VCC does."""
    for text, meaning, condition in [
        ("s_add_u32", lambda a, b: a + b, lambda a, b: a + b < a),
        ("s_subb_u32", lambda a, b, v: a - b - v, lambda a, b, v: big(a) < big(b) + big(v)),
        ("s_add_i32", lambda a, b: a + b, lambda a, b: big(a.view(i32)) + big(b.view(i32)) != (a + b).view(i32)),
        ("s_min_i32", lambda a, b: np.minimum(a.view(i32), b.view(i32)), lambda a, b: a.view(i32) < b.view(i32)),
        ("s_andn2_b32", lambda a, b: a & ~b, lambda a, b: a & ~b != 0),
        ("s_ashr_i32", lambda a, b: a.view(i32) >> (b % 32).view(i32), None),
        ("s_mul_hi_i32", lambda a, b: big(a.view(i32)) * big(b.view(i32)) >> 32, lambda a, b, v: v == 1),
        ("s_cselect_b32", lambda a, b, v: np.where(v, a, b), None),
        ("s_bfe_u32", each(lambda a, b: field(a, b % 32, b >> 16 & 127, False)), None),
        ("s_lshl3_add_u32", lambda a, b: (a << 3) + b, lambda a, b: (big(a) << 3) + big(b) >= 2**32),
        ("s_pack_lh_b32_b16", lambda a, b: a & 0xFFFF | b & 0xFFFF0000, None),
    ]:
        loop = f"""s_mov_b32 m0, 0
            1: v_readlane_b32 s20, A, m0
            v_readlane_b32 s21, B, m0
            s_bitcmp1_b64 vcc, m0
            {text} s22, s20, s21
            s_cselect_b32 s23, 1, 0
            v_writelane_b32 D, s22, m0
            v_writelane_b32 v3, s23, m0
            s_add_u32 m0, m0, 1
            s_cmpk_lt_u32 m0, 64
            s_cbranch_scc1 1b
            v_cmp_ne_u32 vcc, 0, v3"""
        yield loop, (u32, u32), u32, meaning
        if condition:
            yield loop, (u32, u32), flag, condition


ROWS = [*integer_rows(), *float_rows(), *conversion_rows(), *scalar_rows()]


def operand(dtype, random):
    """Return a value for each lane. A third each are any bits at all, of ordinary size, and at the type's edges."""
    values = random.integers(0, 256, LANES * dtype.itemsize, u8).view(dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        edges = [0.0, -0.0, 1, -1, 0.5, 1.5, 2.5, np.inf, -np.inf, np.nan, limits.max, limits.tiny, limits.tiny / 4]
        values = np.where(np.isnan(values), dtype.type(np.nan), values)
        ordinary = np.round(random.normal(0, 3, LANES) * 16) / 16
    else:
        limits = np.iinfo(dtype)
        edges = [0, 1, limits.min, limits.max, limits.max // 2]
        ordinary = random.integers(0, 40, LANES)
    kinds = random.integers(0, 3, LANES)
    return np.choose(kinds, [values, ordinary.astype(dtype), random.choice(np.array(edges, dtype), LANES)])


def words(values, random):
    """Return the values as two registers. An integer of 8 bits is extended, and one of 16 has noise above it."""
    if values.itemsize == 1:
        values = values.astype(i32)
    bits = values.view(f"u{values.itemsize}").astype(u64)
    if values.itemsize == 2:
        bits |= random.integers(0, 1 << 16, LANES, u64) << 16
    return halves(bits, u32)


@pytest.fixture(scope="module")
def assembled():
    def body(text, sources, result):
        types = dict(zip("ABC", sources, strict=False))
        types["D"] = np.dtype(result)
        for name, first in {"A": 10, "B": 12, "C": 14, "D": 16}.items():
            is_pair = name in types and types[name].itemsize == 8
            text = re.sub(rf"\b{name}\b", f"v[{first}:{first + 1}]" if is_pair else f"v{first}", text)
        return on_registers(f"v_cmp_ne_u32 vcc, 0, v18\n{text}\n s_mov_b64 exec, -1\n v_cndmask_b32 v18, 0, 1, vcc", 9)

    return kernels([body(*row[:3]) for row in ROWS])


def instruction_under_test(text):
    """Return the instruction that a row is about: the last one, or the fifth in the loop of a scalar row."""
    instructions = re.findall(r"[sv]_\w+.*", text)
    return instructions[4] if "1b" in text else instructions[-1]


@pytest.mark.parametrize("index", range(len(ROWS)), ids=[instruction_under_test(text) for text, *_ in ROWS])
def test_an_instruction_agrees_with_numpy(assembled, index):
    text, sources, result, meaning = ROWS[index]
    random = np.random.default_rng(zlib.crc32(text.encode()))
    operands = [operand(dtype, random) for dtype in sources]
    carry = random.integers(0, 2, LANES, u32)
    registers = np.zeros((9, LANES), u32)
    registers[8] = carry
    for at, values in enumerate(operands):
        registers[2 * at : 2 * at + 2] = words(values, random)
    after = apply(assembled[index], registers)

    takes_carry = "v" in inspect.signature(meaning).parameters
    with np.errstate(all="ignore"):
        expected = meaning(*operands, carry) if takes_carry else meaning(*operands)
        dtype, count = result if isinstance(result, tuple) else (result, 1)
        expected = np.reshape(expected, (count, LANES))
        expected = (big(expected) % 2**64).astype(u64).astype(dtype) if dtype.kind in "iu" else expected.astype(dtype)
    got = after[8:] != 0 if dtype == flag else joined(*after[6:8]).view(dtype).reshape(LANES, -1).T[:count]
    wrong = (got != expected) | (np.signbit(got) != np.signbit(expected))
    wrong = (wrong & ~(np.isnan(got) & np.isnan(expected))).any(0)
    assert not wrong.any(), (
        [values[wrong][:3] for values in operands],
        got[:, wrong][:, :3],
        expected[:, wrong][:, :3],
    )


@pytest.mark.parametrize("name", ["fp6", "bf6"])
def test_six_bit_floats_are_packed_and_unpacked_32_at_a_time(name):
    values = np.random.default_rng(6).normal(0, 8, (32, 64)).astype(f32)
    text = f"""v_cvt_scalef32_2xpk16_{name}_f32 v[42:47], v[10:25], v[26:41], 2.0
        v_cvt_scalef32_pk32_f32_{name} v[10:41], v[42:47], 4.0"""
    registers = np.concatenate([values[::2], values[1::2], np.zeros((6, 64), f32)]).view(u32)
    after = apply(on_registers(text, 38), registers)
    codes = formats.nearest(name, values / 2)
    assert (after[32:] == formats.pack(codes, 6)).all()
    assert (after[:32].view(f32) == formats.table(name)[codes] * 4).all()
