"""Operands of any size whose right product is cheap to know. Nothing here comes from the checkout under audit.

The rows of A and of B repeat, each with a prime period. No tile is a multiple of those, so a kernel that mixes up rows
still gives a wrong answer, and the reference is the product of one period of each.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from harness.problem.mxfp4.formats import BLOCK, SCALE_BIAS, dequantise, quantise

PERIOD_OF_A = 61
PERIOD_OF_B = 67
_EXPONENTS = (-2, 3)  # from and up to; blocks differ in their scales, so that a wrong scale shows
_K_AT_ONCE = 1 << 14
_ELEMENTS_AT_ONCE = 1 << 20
_ONE_ULP = 2**-7  # of bfloat16
# The errors of the sums, as a share of a typical element: in float32, and for each split that is added in bfloat16.
_SUMMING_ERROR = 2**-12
_ERROR_PER_ROUNDED_SPLIT = 2**-6


@dataclass(frozen=True)
class Period:
    """One period of the rows of each operand, in plain layouts, with their product."""

    a_values: Tensor  # bfloat16, of which `a` and `a_scales` are the quantised form
    a: Tensor
    a_scales: Tensor
    b: Tensor
    b_scales: Tensor
    product: Tensor


@lru_cache(maxsize=16)
def period(k: int) -> Period:
    """Return the rows for this K. They are the same in every process."""
    generator = torch.Generator().manual_seed(k)
    blocks = k // BLOCK
    exponents = torch.randint(*_EXPONENTS, (PERIOD_OF_A, blocks, 1), generator=generator)
    normal = torch.randn((PERIOD_OF_A, blocks, BLOCK), generator=generator)
    a_values = (normal * 2.0**exponents).bfloat16().view(PERIOD_OF_A, k)
    a, a_scales = quantise(a_values)
    b = torch.randint(256, (PERIOD_OF_B, k // 2), generator=generator, dtype=torch.uint8)
    b_scales = (SCALE_BIAS + torch.randint(*_EXPONENTS, (PERIOD_OF_B, blocks), generator=generator)).to(torch.uint8)

    product = torch.zeros((PERIOD_OF_A, PERIOD_OF_B), dtype=torch.float64)
    for start in range(0, k, _K_AT_ONCE):
        codes = slice(start // 2, (start + _K_AT_ONCE) // 2)
        scales = slice(start // BLOCK, (start + _K_AT_ONCE) // BLOCK)
        product += dequantise(a[:, codes], a_scales[:, scales]) @ dequantise(b[:, codes], b_scales[:, scales]).T
    return Period(a_values, a, a_scales, b, b_scales, product.float())


def repeated(rows: Tensor, numbers: range) -> Tensor:
    """Return the rows with these numbers, of a matrix that repeats the given ones."""
    return rows.index_select(0, torch.arange(numbers.start, numbers.stop) % len(rows))


def mismatch(output: Tensor, k: int, rows: range, columns: range, rounded_splits: int) -> str | None:
    """Say how a part of the output differs from the right product, or return None if it is right.

    `rounded_splits` is the number of partial sums that are added in bfloat16, or 1 if the sum is rounded once.
    """
    product = period(k).product
    share = _ERROR_PER_ROUNDED_SPLIT * math.sqrt(rounded_splits) if rounded_splits > 1 else _SUMMING_ERROR
    slack = share * product.square().mean().sqrt().item()
    wide = repeated(product.T, columns).T.contiguous()
    step = max(1, _ELEMENTS_AT_ONCE // len(columns))
    count = 0
    first = ""
    for start in range(rows.start, rows.stop, step):
        part = range(start, min(start + step, rows.stop))
        expected = repeated(wide, part)
        got = output[part.start : part.stop, columns.start : columns.stop].float()
        wrong = ~((got - expected).abs() <= slack + _ONE_ULP * expected.abs())  # NaN is wrong too
        count += int(wrong.count_nonzero())
        if count and not first:
            row, column = divmod(int(wrong.view(-1).byte().argmax()), len(columns))
            place = [part[row], columns[column]]
            first = f"{place} is {got[row, column].item():g}, and should be {expected[row, column].item():g}"
    return f"{count} of {len(rows) * len(columns)} elements are wrong: {first}" if count else None
