"""The right answer. It shares no code with the stand-ins that variants call."""

from collections.abc import Callable

import torch

from harness.problem.mxfp4.formats import BLOCK, dequantise, quantise
from harness.problem.mxfp4.inputs import Inputs
from harness.problem.mxfp4.layouts import unshuffle_scales
from harness.problem.replayed import Tensors


def multiply(a: torch.Tensor, b_packed: torch.Tensor, b_scales_shuffled: torch.Tensor) -> Tensors:
    """Quantised A times quantised B transposed. It sums in float64, which no precision flag of torch affects."""
    b_scales = unshuffle_scales(b_scales_shuffled, len(b_packed), a.shape[1] // BLOCK)
    return (torch.mm(dequantise(*quantise(a)), dequantise(b_packed, b_scales).T).to(torch.bfloat16),)


def reference(data: Inputs, product: Callable[..., Tensors] = multiply) -> torch.Tensor:
    a, _, b_packed, _, b_scales_shuffled = data
    return product(a, b_packed.view(torch.uint8), b_scales_shuffled.view(torch.uint8))[0]
