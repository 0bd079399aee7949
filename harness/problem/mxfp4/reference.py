"""Compute the right answer. This shares no code with the stand-ins that variants call."""

from collections.abc import Callable
from contextlib import nullcontext

import torch

from harness.problem.mxfp4.formats import BLOCK, dequantise, quantise
from harness.problem.mxfp4.inputs import Inputs
from harness.problem.mxfp4.layouts import unshuffle_scales
from harness.problem.mxfp4.slices import joined, one_thread, rows_per_slice
from harness.problem.replayed import Tensors

# B is dequantised again for each slice of A, and with this many rows in a slice that costs little beside the product.
FEWEST_ROWS_OF_A = 1024
# Beside a tall slice of A, fewer rows of B than this would leave the product waiting for memory.
FEWEST_ROWS_OF_B = 256


def multiply(a: torch.Tensor, b_packed: torch.Tensor, b_scales_shuffled: torch.Tensor) -> Tensors:
    """Return quantised A times quantised B transposed, in a tuple of one as `Replayed` needs it.

    The sums are taken in float64, which none of torch's precision flags affects. A and B are sliced by rows, so
    each sum is still taken whole.
    """
    m, k = a.shape
    b_scales = unshuffle_scales(b_scales_shuffled, len(b_packed), k // BLOCK)
    rows = rows_per_slice(a, k)
    rows_of_b = max(rows, min(m, FEWEST_ROWS_OF_B))
    b_slices = list(zip(b_packed.split(rows_of_b), b_scales.split(rows_of_b), strict=True))
    has_small_steps = len(b_slices) > 1 and m < FEWEST_ROWS_OF_B
    rows_of_c = []
    for a_slice in a.split(max(rows, FEWEST_ROWS_OF_A)):
        a_values = dequantise(*quantise(a_slice))
        with one_thread() if has_small_steps else nullcontext():
            tiles = [torch.mm(a_values, dequantise(*b_slice).T).to(torch.bfloat16) for b_slice in b_slices]
        rows_of_c.append(joined(tiles, dim=1))
    return (joined(rows_of_c),)


def reference(data: Inputs, product: Callable[..., Tensors] = multiply) -> torch.Tensor:
    """Return the right output for these inputs. `product` is `multiply`, or a faster function with the same result."""
    a, _, b_packed, _, b_scales_shuffled = data
    return product(a, b_packed.view(torch.uint8), b_scales_shuffled.view(torch.uint8))[0]
