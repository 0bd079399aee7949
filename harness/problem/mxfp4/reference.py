"""Compute the right answer. This shares no code with the stand-ins that variants call."""

from collections.abc import Callable

import torch

from harness.problem.mxfp4.formats import BLOCK, dequantise, quantise
from harness.problem.mxfp4.inputs import Inputs
from harness.problem.mxfp4.layouts import unshuffle_scales
from harness.problem.replayed import Tensors


def multiply(a: torch.Tensor, b_packed: torch.Tensor, b_scales_shuffled: torch.Tensor) -> Tensors:
    """Return quantised A times quantised B transposed, in a tuple of one as `Replayed` needs it.

    The sums are taken in float64, which none of torch's precision flags affects.
    """
    b_scales = unshuffle_scales(b_scales_shuffled, len(b_packed), a.shape[1] // BLOCK)
    product = torch.mm(dequantise(*quantise(a)), dequantise(b_packed, b_scales).T)
    return (product.to(torch.bfloat16),)


def reference(data: Inputs, product: Callable[..., Tensors] = multiply) -> torch.Tensor:
    """Return the right output for these inputs. `product` is `multiply`, or a faster function with the same result."""
    a, _, b_packed, _, b_scales_shuffled = data
    return product(a, b_packed.view(torch.uint8), b_scales_shuffled.view(torch.uint8))[0]
