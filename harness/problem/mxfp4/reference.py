"""Compute the right answer. This shares no code with the stand-ins that variants call."""

from collections.abc import Callable
from contextlib import nullcontext

import torch

from harness import torch_private
from harness.problem.mxfp4.formats import BLOCK, LARGEST_INTEGER, as_integers, dequantise, quantise
from harness.problem.mxfp4.inputs import Inputs
from harness.problem.mxfp4.layouts import unshuffle_scales
from harness.problem.replayed import Tensors
from harness.problem.slices import is_on_cpu, joined, one_thread, rows_per_slice

# B is dequantised again for each slice of A, and with this many rows in a slice that costs little beside the product.
FEWEST_ROWS_OF_A = 1024
# Beside a tall slice of A, fewer rows of B than this would leave the product waiting for memory.
FEWEST_ROWS_OF_B = 256
# With a longer k, a sum of products of integers could overflow int32.
LONGEST_INTEGER_K = 2**31 // LARGEST_INTEGER**2


class _Rows:
    """Some rows of a quantised matrix, in the forms in which they can be multiplied."""

    def __init__(self, packed: torch.Tensor, scales: torch.Tensor, try_integers: bool) -> None:
        self._packed = packed
        self._scales = scales
        self._values: torch.Tensor | None = None
        self.integers = None
        k = scales.shape[1] * BLOCK
        if try_integers and is_on_cpu(packed) and torch_private.cpu_multiplies_int8() and k <= LONGEST_INTEGER_K:
            self.integers = as_integers(packed, scales)

    def values(self) -> torch.Tensor:
        if self._values is None:
            self._values = dequantise(self._packed, self._scales)
        return self._values

    def times_transposed(self, other: "_Rows") -> torch.Tensor:
        """Return the product in float64. Where integers can be used, both ways are exact and give the same bits."""
        if self.integers is None or other.integers is None:
            return torch.mm(self.values(), other.values().T)
        rows, row_factors = self.integers
        columns, column_factors = other.integers
        sums = torch_private.int8_product(rows, columns.T).double()
        return sums.mul_(row_factors.unsqueeze(1)).mul_(column_factors)


def multiply(
    a: torch.Tensor, b_packed: torch.Tensor, b_scales_shuffled: torch.Tensor, try_integers: bool = False
) -> Tensors:
    """Return quantised A times quantised B transposed, in a tuple of one as `Replayed` needs it.

    The sums are taken in float64 or in integers, which none of torch's precision flags affects. A and B are sliced by
    rows, so each sum is still taken whole.

    `try_integers` is faster on a CPU, and is for checks only. It branches on values. In a variant's call, that could
    not be captured in a graph, and would count as a wait for the GPU, which hides a race between streams.
    """
    m, k = a.shape
    b_scales = unshuffle_scales(b_scales_shuffled, len(b_packed), k // BLOCK)
    rows = rows_per_slice(a, k)
    rows_of_b = max(rows, min(m, FEWEST_ROWS_OF_B))
    b_slices = list(zip(b_packed.split(rows_of_b), b_scales.split(rows_of_b), strict=True))
    has_small_steps = len(b_slices) > 1 and m < FEWEST_ROWS_OF_B
    rows_of_c = []
    for a_slice in a.split(max(rows, FEWEST_ROWS_OF_A)):
        a_rows = _Rows(*quantise(a_slice), try_integers)
        with one_thread() if has_small_steps else nullcontext():
            all_b_rows = (_Rows(*b_slice, try_integers) for b_slice in b_slices)
            tiles = [a_rows.times_transposed(b_rows).to(torch.bfloat16) for b_rows in all_b_rows]
        rows_of_c.append(joined(tiles, dim=1))
    return (joined(rows_of_c),)


def reference(data: Inputs, product: Callable[..., Tensors] = multiply) -> torch.Tensor:
    """Return the right output for these inputs. `product` is `multiply`, or a faster function with the same result."""
    a, _, b_packed, _, b_scales_shuffled = data
    return product(a, b_packed.view(torch.uint8), b_scales_shuffled.view(torch.uint8))[0]
