"""Take some wrong rows and columns of an output, with the operands that made them.

The output that a mistake would give is predicted only for such a sample, which is far quicker than for the whole.
"""

from functools import cached_property

import torch
from torch import Tensor

from harness.diagnosis.mismatch import Mismatch
from harness.problem.mxfp4.formats import BLOCK, NAN_SCALE, SCALE_BIAS, dequantise, quantise
from harness.problem.mxfp4.inputs import Inputs
from harness.problem.mxfp4.layouts import unshuffle_scales

UNIT_SCALE = SCALE_BIAS  # the scale byte that stands for 1


class Operands:
    """The inputs on the CPU, with the packed ones as bytes, and with A quantised as it should be."""

    def __init__(self, data: Inputs) -> None:
        a, b, b_packed, b_shuffled, b_scales_shuffled = data
        self.a = a.cpu()
        self.b = b.cpu()
        self.b_packed = b_packed.view(torch.uint8).cpu()
        self.b_shuffled = b_shuffled.view(torch.uint8).cpu()
        self.b_scales_shuffled = b_scales_shuffled.view(torch.uint8).cpu()
        self.n, self.k = self.b.shape
        self.blocks = self.k // BLOCK
        self.a_packed, self.a_scales = quantise(self.a)
        self.b_scales = unshuffle_scales(self.b_scales_shuffled, self.n, self.blocks).contiguous()


class Sample:
    """Some rows of A, some rows of B, and the elements of the output at which they cross.

    `a_codes` and `b_codes` are FP4 values without their scales, `a` and `b` are the same values scaled, and `raw_a` is
    A before quantising. All of these are float32 [rows, blocks, 32]. Scales are bytes, [rows, blocks].
    """

    def __init__(self, operands: Operands, whole: Mismatch, rows: int, elements: int) -> None:
        """Sample up to `rows` wrong rows, and enough wrong columns to give about `elements` elements."""
        self.operands = operands
        self.rows, self.columns = whole.sample_rows_and_columns(rows, elements)
        self.mismatch = whole.part(self.rows, self.columns)
        self.raw_a = operands.a[self.rows].float().unflatten(1, (-1, BLOCK))
        self.a_codes = decode(operands.a_packed[self.rows])
        self.b_codes = decode(operands.b_packed[self.columns])
        self.a_scales = operands.a_scales[self.rows]
        self.b_scales = operands.b_scales[self.columns]
        self.a = scaled(self.a_codes, self.a_scales)
        self.b = scaled(self.b_codes, self.b_scales)

    @cached_property
    def partials(self) -> Tensor:
        """What each block adds to each element, as [rows, columns, blocks]."""
        return torch.einsum("rji,cji->rcj", self.a, self.b).contiguous()

    @cached_property
    def _unscaled_partials(self) -> Tensor:
        return torch.einsum("rji,cji->rcj", self.a_codes, self.b_codes).contiguous()

    def product(self, a: Tensor | None = None, b: Tensor | None = None) -> Tensor:
        """Return the output that these values would give in place of A's or B's."""
        if a is None:
            a = self.a
        if b is None:
            b = self.b
        return a.flatten(1) @ b.flatten(1).T

    def with_scales(self, a: Tensor | None = None, b: Tensor | None = None) -> Tensor:
        """Return the output that these scale bytes would give in place of A's or B's."""
        if a is None:
            a = self.a_scales
        if b is None:
            b = self.b_scales
        return (self._unscaled_partials * scale_values(a)[:, None] * scale_values(b)).sum(2)

    def unexplained(self, predicted: Tensor) -> float:
        """Return the share of the error that a prediction leaves, once it is rounded to bfloat16 like the output."""
        return self.mismatch.unexplained(predicted.bfloat16().float())

    def explained_by(self, predicted: Tensor) -> bool:
        """Return whether a prediction explains the output, once it is rounded to bfloat16 like the output."""
        return self.mismatch.explained_by(predicted.bfloat16().float())


def decode(packed: Tensor) -> Tensor:
    """Return the FP4 values of packed codes [rows, k/2] without any scale, as float32 [rows, blocks, 32]."""
    blocks = packed.shape[1] * 2 // BLOCK
    unit_scales = torch.full((len(packed), blocks), UNIT_SCALE, dtype=torch.uint8, device=packed.device)
    return dequantise(packed.contiguous(), unit_scales).float().unflatten(1, (-1, BLOCK))


def scale_values(scales: Tensor) -> Tensor:
    """Return the power of two, or the NaN, that each scale byte stands for."""
    return torch.where(scales == NAN_SCALE, torch.nan, torch.exp2(scales.float() - SCALE_BIAS))


def scaled(codes: Tensor, scales: Tensor) -> Tensor:
    """Return FP4 values [rows, blocks, 32] multiplied by their scales, which are bytes [rows, blocks]."""
    return codes * scale_values(scales)[..., None]
