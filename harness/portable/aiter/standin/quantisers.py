"""aiter's three MXFP4 quantisers, which differ in their rounding and in how they lay out the scales."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from harness.portable import emulation
from harness.portable.aiter import dtypes
from harness.portable.aiter.dtypes import QuantType
from harness.portable.aiter.standin import formats
from harness.portable.aiter.standin.formats import BLOCK, Rounding
from harness.portable.aiter.standin.kernels import quantise as kernels
from harness.portable.aiter.standin.layouts import ceil_div, pad, uninitialised_scales
from harness.portable.aiter.standin.operands import destination
from harness.portable.aiter.state import note, on_gpu
from harness.portable.cuda_on_cpu import refuse_host_pointers
from harness.portable.observe import Unsupported, suspect, warn

Quantised = tuple[Tensor, Tensor]


def dynamic_mxfp4_quant(x: Tensor, scaling_mode: str = "even") -> Quantised:
    """The official reference's quantiser. It returns uint8, and the scales are column-major."""
    note("ops.triton.quant.dynamic_mxfp4_quant")
    m, blocks = _scale_shape(x, scaling_mode)
    packed, scales = _codes_for(x), uninitialised_scales(blocks, m, x.device).T
    _quantise_into(x, packed, scales, formats.REFERENCE)
    return packed, scales


def padded_mxfp4_quant(x: Tensor, scaling_mode: str = "even", shuffle: bool = False) -> Quantised:
    """fp4_utils.dynamic_mxfp4_quant. Its scales are padded, shuffled or not, and their pitch forgets the padding."""
    note("utility.fp4_utils.dynamic_mxfp4_quant")
    blame_ties()
    m, blocks = _scale_shape(x, scaling_mode)
    packed, scales = _codes_for(x), uninitialised_scales(pad(m, 256), pad(blocks, 8), x.device)
    _quantise_into(x, packed, scales, formats.FP4_UTILS, (pad(m, 32), pad(blocks, 8), blocks) if shuffle else None)
    return packed.view(dtypes.fp4x2), scales.view(dtypes.fp8_e8m0)


def blame_ties(*_args: object, **_named: object) -> None:
    suspect(
        "aiter's fp4_utils quantiser, which is also behind get_triton_quant, rounds ties away from zero in the "
        "leaderboard's build, and the reference rounds them to even. Use aiter.ops.triton.quant, or set aiter_source "
        "to a checkout of a later build (from 2026-03-17)"
    )


def per_1x32_f4_quant_triton(
    x: Tensor, scale: Tensor | None = None, quant_dtype: torch.dtype = dtypes.fp4x2, shuffle: bool = False
) -> Quantised:
    _require_fp4(quant_dtype)
    if scale is not None:
        warn("aiter's Triton per_1x32 quantiser ignores `scale`", "portability")
    return import_module("aiter.utility.fp4_utils").dynamic_mxfp4_quant(x, shuffle=shuffle)


def per_1x32_f4_quant_hip(
    x: Tensor, scale: Tensor | None = None, quant_dtype: torch.dtype = dtypes.fp4x2, shuffle: bool = False
) -> Quantised:
    _require_fp4(quant_dtype)
    if scale is not None:
        raise ValueError("aiter's HIP per_1x32 quantiser computes its scales, and takes no `scale`")
    m, blocks = _scale_shape(x, "even")
    scales = uninitialised_scales(*((pad(m, 256), pad(blocks, 8)) if shuffle else (m, blocks)), x.device)
    dynamic_per_group_scaled_quant_fp4(packed := _codes_for(x), x, scales, shuffle_scale=shuffle)
    return packed.view(dtypes.fp4x2), scales.view(dtypes.fp8_e8m0)


def dynamic_per_group_scaled_quant_fp4(
    out: Tensor,
    input: Tensor,
    scales: Tensor,
    group_size: int = 32,
    shuffle_scale: bool = True,
    num_rows: Tensor | None = None,
    num_rows_factor: int = 1,
) -> None:
    """aiter's HIP quantiser. It writes both outputs from their addresses on, whatever their shapes."""
    note(call := "dynamic_per_group_scaled_quant_fp4", out, input, scales)
    k = input.shape[-1]
    if k % group_size or not out.is_contiguous() or input.dtype not in (torch.bfloat16, torch.float16):
        raise RuntimeError(f"{call} needs a 16-bit input in whole groups of {group_size}, and a contiguous output")
    if group_size != BLOCK or num_rows is not None or (shuffle_scale and k % 256):
        raise Unsupported(f"aiter.{call} with num_rows, another group size, or shuffled scales at k = {k}")
    suspect("aiter's HIP quantiser rounds a scale up from a mantissa of 1.5, and the reference from 1.75")
    m, blocks = input.numel() // k, k // BLOCK
    packed = destination(call, out.view(torch.uint8), (m, k // 2), (k // 2, 1))
    written = destination(call, scales.view(torch.uint8), (pad(m, 32) if shuffle_scale else m, blocks), (blocks, 1))
    x = input.as_strided((m, k), (input.stride(-2), 1))
    _quantise_into(x, packed, written, formats.HIP, (m, blocks, blocks) if shuffle_scale else None)


def get_triton_quant(qType: QuantType) -> Callable[..., Any]:
    return _choose("get_triton_quant", QuantType(qType), per_1x32_f4_quant_triton)


def get_hip_quant(qType: QuantType) -> Callable[..., Any]:
    return _choose("get_hip_quant", QuantType(qType), per_1x32_f4_quant_hip)


def _choose(getter: str, kind: QuantType, mxfp4: Callable[..., Any]) -> Callable[..., Any]:
    def other(x: Tensor, *_args: object, **_options: object) -> tuple[Tensor, None]:
        if kind == QuantType.No:
            return x, None
        if kind == QuantType.per_128x128:
            raise NotImplementedError(f"aiter.{getter} has no quantiser for QuantType.{kind.name}")
        raise Unsupported(f"aiter.{getter}(QuantType.{kind.name})")

    return mxfp4 if kind == QuantType.per_1x32 else other


def _require_fp4(quant_dtype: torch.dtype) -> None:
    if quant_dtype != dtypes.fp4x2:
        raise AssertionError(f"QuantType.per_1x32 makes fp4x2, not {quant_dtype}")


def _scale_shape(x: Tensor, scaling_mode: str) -> tuple[int, int]:
    refuse_host_pointers([x])
    m, k = x.shape
    if k // 2 % 2:
        raise AssertionError(f"K/2 must be even to quantise, and K is {k}")
    if scaling_mode != "even":
        warn(f"aiter's quantisers ignore scaling_mode={scaling_mode!r}", "portability")
    return m, ceil_div(k, BLOCK)


def _codes_for(x: Tensor) -> Tensor:
    return torch.empty((len(x), x.shape[1] // 2), dtype=torch.uint8, device=x.device)


def _quantise_into(
    x: Tensor, packed: Tensor, scales: Tensor, rounding: Rounding, shuffle: tuple[int, int, int] | None = None
) -> None:
    """`shuffle` has the rows and blocks to store, of which the padding gets 127, and the bytes that a row takes."""
    emulation.report_operands([x], [packed, scales])
    m, k = x.shape
    stored_rows, stored_blocks, pitch = shuffle or (m, 0, 0)
    if on_gpu():
        height, width = 8, 256
        kernels.quantise_tile[ceil_div(stored_rows, height), ceil_div(k, width)](
            x, packed, scales, *x.stride(), *packed.stride(), *scales.stride(),
            m, k, stored_rows, stored_blocks, pitch, height, width, bool(shuffle), *rounding,
        )  # fmt: skip
        return
    packed[:], plain = formats.quantise(x, rounding)
    if not shuffle:
        scales[:m, : plain.shape[1]] = plain
        return
    row, block = torch.arange(stored_rows)[:, None], torch.arange(stored_blocks)
    offsets = row // 32 * 32 * pitch + row % 16 * 4 + row // 16 % 2
    offsets = offsets + block // 8 * 256 + block % 4 * 64 + block // 4 % 2 * 2
    padding = (0, stored_blocks - plain.shape[1], 0, stored_rows - m)
    scales.view(-1)[offsets] = torch.nn.functional.pad(plain, padding, value=127)


asm_layout_kernel = kernels._dynamic_mxfp4_quant_kernel_asm_layout
asm_layout_kernel.add_pre_run_hook(blame_ties)
