"""Matrix products in every format, and gfx950's FP4 conversions as inline assembly."""

import pytest
import torch
import triton
import triton.language as tl

from harness.problem.mxfp4.formats import dequantise, quantise
from tests.portable.test_triton_language import normal, same, zeros
from tests.portable.triton_worker import in_worker

pytestmark = pytest.mark.triton

FORMATS = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "bf16": torch.bfloat16, "fp16": torch.float16}


@triton.jit
def tile(pointer, width: tl.constexpr):
    return pointer + tl.arange(0, 32)[:, None] * width + tl.arange(0, width)[None, :]


@triton.jit
def product(a, b, out):
    tl.store(tile(out, 32), tl.dot(tl.load(tile(a, 64)), tl.load(tile(b, 64)).T))


@in_worker("cpu", "gpu")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float8_e4m3fn, torch.int8], ids=str)
def test_dot(dtype):
    a, b = ((normal(2, 32, 64) * 3).round() + (2**-12 if dtype == torch.float32 else 0)).to(dtype)
    out = zeros(32, 32)
    product[(1,)](a, b, out)
    assert (out - a.double() @ b.double().T).abs().max() < 5e-4  # tf32 would lose the 2^-12


@triton.jit
def scaled_product(a, a_scales, b, b_scales, out, a_format: tl.constexpr, b_format: tl.constexpr):
    a = tl.load(tile(a, 64 if a_format == "e2m1" else 128))
    b = tl.load(tile(b, 64 if b_format == "e2m1" else 128)).T
    if a_scales is not None:
        a_scales = tl.load(tile(a_scales, 4))
    ones = tl.full((32, 32), 1.0, tl.float32)
    tl.store(tile(out, 32), tl.dot_scaled(a, a_scales, a_format, b, tl.load(tile(b_scales, 4)), b_format, ones))


def operand(format_, x):
    """Return a matrix in a format of `dot_scaled`: its data, its scales, and the values that they stand for."""
    packed, scales = quantise(x.bfloat16())
    if format_ == "e2m1":
        return packed.view(torch.uint8), scales.view(torch.uint8), dequantise(packed, scales).double()
    data = (x * 2).round().to(FORMATS[format_])
    if data.itemsize == 2:
        return data, None, data.double()
    scales = scales.view(torch.uint8)
    return data.view(torch.uint8), scales, data.double() * (scales.double() - 127).exp2().repeat_interleave(32, 1)


@in_worker("cpu", "gpu")
@pytest.mark.parametrize("formats", ["e2m1 e2m1", "e4m3 e2m1", "e2m1 e5m2", "bf16 e2m1", "fp16 e4m3"])
def test_dot_scaled(formats):
    (a, a_scales, a_values), (b, b_scales, b_values) = map(operand, formats.split(), normal(2, 32, 128))
    b_scales[3, 1] = 255
    b_values[3] = torch.nan
    out = zeros(32, 32)
    scaled_product[(1,)](a, a_scales, b, b_scales, out, *formats.split())
    same(out, a_values @ b_values.T + 1)


@triton.jit
def packed_along_n(a, b, scales, out):
    rows = tl.arange(0, 128)[:, None]
    half = tl.arange(0, 64)[None, :]
    a = tl.load(a + rows * 64 + half)
    b = tl.load(b + rows * 64 + half)
    scales = tl.load(scales + rows * 4 + tl.arange(0, 4)[None, :])
    sums = tl.dot_scaled(a, scales, "e2m1", b, scales, "e2m1", rhs_k_pack=False)
    tl.store(out + rows * 128 + tl.arange(0, 128)[None, :], sums)


@in_worker("cpu")
def test_dot_scaled_with_pairs_along_n():
    packed, scales, values = operand("e2m1", normal(128, 128))
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).flatten(1).T
    out = zeros(128, 128)
    packed_along_n[(1,)](packed, (codes[:, ::2] | codes[:, 1::2] << 4).contiguous(), scales, out)
    same(out, values @ values.T)


@triton.jit
def convert(source, scales, out, form: tl.constexpr):
    x = tl.load(tile(source, 32))
    scale_bits = tl.load(tile(scales, 1)).to(tl.uint32) << 23 | 0x600000  # the instruction must ignore the mantissa
    scale = scale_bits.to(tl.float32, bitcast=True)
    even, odd = tl.split(x.reshape(32, 16, 2))
    if form == "f32":
        operands = [even.to(tl.float32), odd.to(tl.float32), scale]
        bits = tl.inline_asm_elementwise(
            "v_cvt_scalef32_pk_fp4_f32 $0, $1, $2, $3", "=v,v,v,v", operands, tl.uint16, True, 1
        )
    else:
        pair = even.to(tl.uint16, bitcast=True) | odd.to(tl.uint16, bitcast=True).to(tl.uint32) << 16
        text: tl.constexpr = f"s_nop 0\n v_cvt_scalef32_pk_fp4_{form} $0, $2, $3 op_sel:[0,0,0,1] ; the third byte"
        bits = tl.inline_asm_elementwise(text, "=v,0,v,v", [0x11223344, pair, scale], tl.uint32, is_pure=True, pack=1)
        bits = (bits ^ 0x11003344) // 0x10000 + (bits & 0xFF00FFFF != 0x11003344)
    tl.store(tile(out, 16), bits)


@in_worker("cpu", "sm_90", "gpu")
@pytest.mark.parametrize("form", ["bf16", "f32", "f16"])
def test_fp4_conversion_follows_the_reference(form):
    x = (normal(32, 32) * torch.logspace(-2, 2, 32, device="cuda")[:, None]).bfloat16()
    x[0, :16] = torch.tensor([sign * tie for sign in (1, -1) for tie in (0.0, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5)])
    x[1, 0] = 6.9
    x[2] = 0
    if form == "f16":
        x = x.half()
    packed, scales = (part.view(torch.uint8) for part in quantise(x.bfloat16()))
    out = zeros(32, 16, dtype=torch.uint8)
    convert[(1,)](x, scales, out, form)
    same(out, packed)


@triton.jit
def assemble(out, text: tl.constexpr):
    x = tl.arange(0, 64).to(tl.float32)
    tl.store(out + tl.arange(0, 64), tl.inline_asm_elementwise(text, "=v,v", [x], tl.int32, is_pure=True, pack=1))


@in_worker("cpu", "sm_90")
def test_the_bytes_that_a_conversion_leaves_alone_are_not_zero():
    out = zeros(64, dtype=torch.int32)
    assemble[(1,)](out, "v_cvt_scalef32_pk_fp4_f32 $0, $1, 0, 2.0")
    same(out[:8] & 255, [0, 1, 2, 3, 4, 4, 5, 6])
    assert (out[1:8] >> 8).all()  # what the register held


@in_worker("cpu", "sm_90", "gpu")
def test_any_amd_assembly_runs():
    out = zeros(64, dtype=torch.int32)
    assemble[(1,)](out, "v_bfrev_b32 $0, $1")
    same(out[:3], [0, 0x1FC, 2])
