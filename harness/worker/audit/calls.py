"""Call the checkout's own wrappers, on operands that its own shuffles have laid out."""

import importlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from harness.gfx950.memory import sparse_zeros
from harness.model.aiter_tables import CONFIG_LOADER
from harness.model.audit import Family, Size
from harness.model.probes import MODULES
from harness.portable.aiter import ck_gemm
from harness.problem.mxfp4.formats import BLOCK
from harness.worker.audit.operands import period, repeated

SHUFFLED_ROWS = 256  # Both shuffles move bytes only within a group of so many rows.
_WEIGHT_ROWS = 16  # that Triton's kernels take as one row of shuffled weights
_SCALE_ROWS = 32  # the same for shuffled scales


@dataclass(frozen=True)
class Call:
    """One of aiter's wrappers, with the layouts that it takes."""

    family: Family
    function: str
    quantises_a: bool = False
    shuffled: Literal["nothing", "scales", "all"] = "nothing"
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(MODULES[self.family])

    @property
    def is_triton(self) -> bool:
        return self.family not in ("asm", "ck")

    @property
    def lookup(self) -> str:
        """The name by which the wrapper calls its loader."""
        return CONFIG_LOADER if self.is_triton else "get_GEMM_config"


CALLS = {
    "asm": Call("asm", "gemm_a4w4", shuffled="all"),
    "asm_plain_b": Call("asm", "gemm_a4w4", shuffled="scales", options={"bpreshuffle": False}),
    "ck": Call("ck", "gemm_a4w4", shuffled="all"),
    "afp4wfp4": Call("afp4wfp4", "gemm_afp4wfp4"),
    "afp4wfp4_shuffled_scales": Call("afp4wfp4", "gemm_afp4wfp4_preshuffled_scales", shuffled="scales"),
    "afp4wfp4_preshuffle": Call("afp4wfp4_preshuffle", "gemm_afp4wfp4_preshuffle", shuffled="all"),
    "a16wfp4": Call("a16wfp4", "gemm_a16wfp4", quantises_a=True),
    "a16wfp4_atomic": Call(
        "a16wfp4", "gemm_a16wfp4", quantises_a=True, options={"atomic_add": True, "dtype": torch.float32}
    ),
    "a16wfp4_preshuffle": Call("a16wfp4_preshuffle", "gemm_a16wfp4_preshuffle", quantises_a=True, shuffled="all"),
}


@dataclass(frozen=True)
class Operands:
    """The tensors of one call. There are no scales of A where the kernel quantises it."""

    a: Tensor
    b: Tensor
    a_scales: Tensor | None
    b_scales: Tensor


class _LookedUp(BaseException):
    """Ends a wrapper as soon as its loader has answered."""


def chosen_settings(call: Call, shape: Size) -> dict[str, Any] | None:
    """Return what the wrapper's loader gives it for a shape. The wrapper gets tensors without data, and stops there."""
    module = call.module
    stock = getattr(module, call.lookup)
    answers = []

    def look_up(*arguments: object, **options: object) -> None:
        setattr(module, call.lookup, stock)  # aiter's loader keeps its table on itself, and finds that by this name.
        answers.append(stock(*arguments, **options))
        raise _LookedUp

    def shaped(rows: int, columns: int) -> Tensor:
        return torch.empty((rows, columns), dtype=torch.uint8, device="meta")

    m, n, k = shape
    a = shaped(m, k if call.quantises_a else k // 2)
    b = shaped(n, k // 2)
    if call.is_triton and call.shuffled == "all":
        b = shaped(n // _WEIGHT_ROWS, k // 2 * _WEIGHT_ROWS)
    operands = Operands(a, b, None if call.quantises_a else shaped(m, k // BLOCK), shaped(n, k // BLOCK))
    with patch.object(module, call.lookup, look_up), suppress(_LookedUp):
        _call(call, operands)
    if not answers:
        raise AttributeError(f"{call.function} did not call {call.lookup}")
    return answers[0][0] if isinstance(answers[0], tuple) else answers[0]


def multiply(call: Call, settings: dict[str, Any], operands: Operands) -> Tensor:
    """Call the wrapper as a user does, with its loader made to answer with these settings for any shape."""

    def look_up(*_arguments: object, **_options: object) -> object:
        return (dict(settings), True) if call.is_triton else dict(settings)

    # In older commits CK's host code has a lookup of its own.
    with patch.object(call.module, call.lookup, look_up), patch.object(ck_gemm, "get_GEMM_config", look_up):
        return _call(call, operands)


def _call(call: Call, operands: Operands) -> Tensor:
    tensors = [tensor for tensor in vars(operands).values() if tensor is not None]
    return getattr(call.module, call.function)(*tensors, **call.options)


def lay_out(call: Call, shape: Size, corner_only: bool = False) -> Operands:
    """Return the operands in the call's layouts. With `corner_only` all but their last rows are zeros in no memory."""
    m, n, k = shape
    rows = period(k)
    a_rows = _last_group(m) if corner_only else range(m)
    b_rows = _last_group(n) if corner_only else range(n)

    a = _after_zeros(repeated(rows.a_values if call.quantises_a else rows.a, a_rows), a_rows.start)
    b = repeated(rows.b, b_rows)
    if call.shuffled == "all":
        b = importlib.import_module("aiter.ops.shuffle").shuffle_weight(b, layout=(16, 16))
    b = _after_zeros(b, b_rows.start)
    a_scales = None
    if not call.quantises_a:
        is_shuffled = call.shuffled != "nothing" and (m >= _SCALE_ROWS or not call.is_triton)
        a_scales = _scales(call, rows.a_scales, a_rows, is_shuffled)
    b_scales = _scales(call, rows.b_scales, b_rows, call.shuffled != "nothing")

    if not call.is_triton:
        return Operands(a.view(torch.float4_e2m1fn_x2), b.view(torch.float4_e2m1fn_x2), a_scales, b_scales)
    if call.shuffled == "all":
        b = b.view(n // _WEIGHT_ROWS, -1)
    return Operands(a, b, a_scales, b_scales)


def _scales(call: Call, one_period: Tensor, numbers: range, is_shuffled: bool) -> Tensor:
    scales = repeated(one_period, numbers)
    if is_shuffled:
        scales = importlib.import_module("aiter.utility.fp4_utils").e8m0_shuffle(scales)
    scales = _after_zeros(scales, numbers.start)
    if not call.is_triton:
        return scales.view(torch.float8_e8m0fnu)
    return scales.view(len(scales) // _SCALE_ROWS, -1) if is_shuffled else scales


def _last_group(rows: int) -> range:
    return range((rows - 1) // SHUFFLED_ROWS * SHUFFLED_ROWS, rows)


def _after_zeros(tail: Tensor, zero_rows: int) -> Tensor:
    if not zero_rows:
        return tail
    whole = _sparse_tensor((zero_rows + len(tail), tail.shape[1]), tail.dtype)
    whole[zero_rows:] = tail
    return whole


def _sparse_tensor(sizes: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(sparse_zeros(math.prod(sizes) * dtype.itemsize, np.uint8)).view(dtype).view(sizes)


@contextmanager
def sparse_outputs() -> Iterator[None]:
    """Make the tensors that a wrapper allocates take memory only where a kernel writes."""

    def sparse(stock: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def allocate(*arguments: Any, **options: Any) -> Tensor:
            like = stock(*arguments, **{**options, "device": "meta"})
            return _sparse_tensor(tuple(like.shape), like.dtype)

        return allocate

    with patch.object(torch, "empty", sparse(torch.empty)), patch.object(torch, "zeros", sparse(torch.zeros)):
        yield
