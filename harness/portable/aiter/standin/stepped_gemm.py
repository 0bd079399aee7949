"""What aiter's ASM and CK GEMMs share: K advances by 256. Splits are added to a zeroed output by 16-bit atomics."""

import torch
from torch import Tensor

from harness.portable import emulation
from harness.portable.aiter.standin import product
from harness.portable.aiter.standin.layouts import ceil_div, pad
from harness.portable.aiter.standin.operands import by_row_strides, destination
from harness.portable.aiter.standin.product import Tile
from harness.portable.aiter.state import note_operands
from harness.portable.observe import suspect

K_STEP = 256
SPLIT_K = "split-K in aiter's ASM kernels adds 16-bit partial sums, which usually misses the tolerance"


def multiply(
    a_codes: Tensor,
    b_codes: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    out: Tensor,
    tile: Tile,
    splits: int,
    b_shuffled: bool = True,
    alpha: float = 1.0,
    bias: Tensor | None = None,
) -> None:
    """Store alpha * A·Bᵀ + bias in `out`. With several splits, the product is added to what `out` holds."""
    k = 2 * a_codes.shape[1]
    a = by_row_strides("A", a_codes, a_scales, k, shuffled=False)
    b = by_row_strides("B", b_codes, b_scales, k, shuffled=b_shuffled)
    written = destination("aiter's GEMM", out, (a.rows, b.rows), (out.stride(0), 1))
    chunk = pad(ceil_div(k, splits), K_STEP)
    if chunk < k:
        suspect(SPLIT_K)
    sums = written if bias is None else torch.empty_like(written, dtype=torch.float32)
    note_operands([*a.tensors, *b.tensors], [written])
    if not emulation.executing():
        return
    with emulation.trial():  # our kernel's counts say nothing about AMD's
        product.multiply(a, b, sums, tile, chunk, add=splits > 1, alpha=alpha)
    if bias is not None:
        written.copy_(sums + bias)
