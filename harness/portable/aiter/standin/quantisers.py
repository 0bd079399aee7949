"""aiter's MXFP4 quantisers, which differ in their rounding and in how they lay out the scales."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harness.portable import emulation
from harness.portable.aiter import dtypes
from harness.portable.aiter.dtypes import QuantType
from harness.portable.aiter.standin.kernels import quantise as kernels
from harness.portable.aiter.standin.layouts import BLOCK, ceil_div, pad, uninitialised_scales
from harness.portable.aiter.standin.operands import destination
from harness.portable.aiter.state import note_call, note_operands
from harness.portable.cuda_on_cpu import refuse_host_pointers
from harness.portable.observe import Unsupported, suspect, warn

Quantised = tuple[Tensor, Tensor]  # packed codes, and scales


class _Rounding(NamedTuple):
    """How a quantiser chooses a block's scale."""

    carry: int  # added to the bits of a block's largest magnitude, it carries into the exponent from some mantissa up
    lowest_scale: int


_REFERENCE = _Rounding(kernels.REFERENCE_CARRY.value, lowest_scale=0)
_HIP = _Rounding(carry=0x400000, lowest_scale=92)  # from 1.5, and of a largest magnitude of at least 1e-10


def dynamic_mxfp4_quant(x: Tensor, scaling_mode: str = "even") -> Quantised:
    """Quantise as the official reference does. Both results are uint8, and the scales are column-major."""
    note_call("ops.triton.quant.dynamic_mxfp4_quant")
    m, blocks = _scale_shape(x, scaling_mode)
    packed = _empty_codes(x)
    scales = uninitialised_scales(blocks, m, x.device).T
    _quantise_into(x, packed, scales, _REFERENCE)
    return packed, scales


def warn_of_ties(*_args: object, **_named: object) -> None:
    """Name fp4_utils' rounding as a likely cause of a wrong answer. This also serves as a kernel's pre-run hook."""
    suspect(
        "aiter's fp4_utils quantiser, which get_triton_quant also uses, rounds ties away from zero in the harness's "
        "default version of aiter. The reference rounds them to even. Use aiter.ops.triton.quant, or set "
        "aiter_source to a checkout from 2026-03-17 or later"
    )


def per_1x32_f4_quant_triton(
    x: Tensor, scale: Tensor | None = None, quant_dtype: torch.dtype = dtypes.fp4x2, shuffle: bool = False
) -> Quantised:
    """Quantise with fp4_utils' quantiser, which only a checkout has."""
    _require_fp4(quant_dtype)
    if scale is not None:
        warn("aiter's Triton per_1x32 quantiser ignores `scale`", "portability")
    return import_module("aiter.utility.fp4_utils").dynamic_mxfp4_quant(x, shuffle=shuffle)


def per_1x32_f4_quant_hip(
    x: Tensor, scale: Tensor | None = None, quant_dtype: torch.dtype = dtypes.fp4x2, shuffle: bool = False
) -> Quantised:
    """Quantise into new tensors with aiter's HIP quantiser."""
    _require_fp4(quant_dtype)
    if scale is not None:
        raise ValueError("aiter's HIP per_1x32 quantiser computes its scales, and takes no `scale`")
    m, blocks = _scale_shape(x, "even")
    if shuffle:
        scales = uninitialised_scales(pad(m, 256), pad(blocks, 8), x.device)
    else:
        scales = uninitialised_scales(m, blocks, x.device)
    packed = _empty_codes(x)
    dynamic_per_group_scaled_quant_fp4(packed, x, scales, shuffle_scale=shuffle)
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
    """Quantise as aiter's HIP kernel does. It writes both outputs from their addresses on, whatever their shapes."""
    call = "dynamic_per_group_scaled_quant_fp4"
    note_call(call, out, input, scales)
    k = input.shape[-1]
    if k % group_size or not out.is_contiguous() or input.dtype not in (torch.bfloat16, torch.float16):
        raise RuntimeError(f"{call} needs a 16-bit input in whole groups of {group_size}, and a contiguous output")
    if group_size != BLOCK or num_rows is not None or (shuffle_scale and k % 256):
        raise Unsupported(f"aiter.{call} with num_rows, another group size, or shuffled scales at k = {k}")
    suspect("aiter's HIP quantiser rounds a scale up from a mantissa of 1.5, and the reference from 1.75")
    m = input.numel() // k
    blocks = k // BLOCK
    scale_rows = pad(m, 32) if shuffle_scale else m
    packed = destination(call, out.view(torch.uint8), (m, k // 2), (k // 2, 1))
    written_scales = destination(call, scales.view(torch.uint8), (scale_rows, blocks), (blocks, 1))
    x = input.as_strided((m, k), (input.stride(-2), 1))
    _quantise_into(x, packed, written_scales, _HIP, shuffle_scale)


def get_triton_quant(qType: QuantType) -> Callable[..., Any]:
    return _quantiser_for("get_triton_quant", QuantType(qType), per_1x32_f4_quant_triton)


def get_hip_quant(qType: QuantType) -> Callable[..., Any]:
    return _quantiser_for("get_hip_quant", QuantType(qType), per_1x32_f4_quant_hip)


def _quantiser_for(getter: str, kind: QuantType, mxfp4: Callable[..., Any]) -> Callable[..., Any]:
    """Return the quantiser of a kind. One that we lack raises only when it is called."""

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
    """Check a quantiser's input, and return its numbers of rows and of blocks in a row."""
    refuse_host_pointers([x])
    m, k = x.shape
    if k // 2 % 2:
        raise AssertionError(f"K/2 must be even to quantise, and K is {k}")
    if scaling_mode != "even":
        warn(f"aiter's quantisers ignore scaling_mode={scaling_mode!r}", "portability")
    return m, ceil_div(k, BLOCK)


def _empty_codes(x: Tensor) -> Tensor:
    return torch.empty((len(x), x.shape[1] // 2), dtype=torch.uint8, device=x.device)


def _quantise_into(x: Tensor, packed: Tensor, scales: Tensor, rounding: _Rounding, shuffle: bool = False) -> None:
    """Quantise `x` into `packed` and `scales`. Without `shuffle`, the scales are stored by their strides."""
    note_operands([x], [packed, scales])
    if not emulation.executing():
        return
    m, k = x.shape
    blocks = ceil_div(k, BLOCK)
    height = 8
    width = 256
    with emulation.trial():  # our kernel's counts say nothing about aiter's
        kernels.stand_in_quantise[ceil_div(m, height), ceil_div(k, width)](
            x, packed, scales, *x.stride(), *packed.stride(), *scales.stride(),
            m, k, m, blocks, blocks, height, width, shuffle, *rounding, TIES_AWAY=False,
        )  # fmt: skip


asm_layout_kernel = kernels._dynamic_mxfp4_quant_kernel_asm_layout
asm_layout_kernel.add_pre_run_hook(warn_of_ties)
