#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""The task's own recipe, which the other variants are measured against.

Quantise A, pad and shuffle its scales, and let aiter's gemm_a4w4 choose a kernel: four launches. Shapes that those
kernels get wrong are padded first. None of the task's shapes is.
"""

import aiter
import torch
from aiter import dtypes
from aiter.ops.triton.quant import dynamic_mxfp4_quant
from aiter.utility.fp4_utils import e8m0_shuffle
from task import input_t, output_t
from torch.utils.weak import WeakIdKeyDictionary

K_STEP = 256
WIDE_TILE = 256
PADDED = WeakIdKeyDictionary()  # each layer's padded weights, for as long as its own weights live


def may_get_wide_tile(m, n):
    """aiter's tiles of 256 columns write into the next row if they do not divide n. It chooses them only here."""
    return m > 256 or n % 64 or not 192 <= n <= 16384


def padded_weights(b_shuffled, b_scales, extra_n, extra_k):
    """Append zero rows and blocks."""
    n = len(b_shuffled)
    groups = torch.nn.functional.pad(b_shuffled.view(torch.uint8).view(n // 16, -1), (0, 8 * extra_k, 0, extra_n // 16))
    scales = b_scales.view(torch.uint8).clamp(max=254)  # their padding may be NaN (255), which zeros would not cancel
    return groups.view(n + extra_n, -1).view(dtypes.fp4x2), scales.view(dtypes.fp8_e8m0)


def multiply(a, b_shuffled, b_scales):
    a_packed, a_scales = dynamic_mxfp4_quant(a)
    return aiter.gemm_a4w4(
        a_packed.view(dtypes.fp4x2),
        b_shuffled,
        e8m0_shuffle(a_scales).view(dtypes.fp8_e8m0),
        b_scales,
        dtype=dtypes.bf16,
        bpreshuffle=True,
    )


def custom_kernel(data: input_t) -> output_t:
    a, _, _, b_shuffled, b_scales = data
    m, k = a.shape
    n = len(b_shuffled)
    extra_n = -n % WIDE_TILE if may_get_wide_tile(m, n) else 0
    extra_k = -k % K_STEP
    if not extra_n and not extra_k:
        return multiply(a, b_shuffled, b_scales)
    padded_a = torch.nn.functional.pad(a, (0, extra_k))
    by_extra_n = PADDED.setdefault(b_shuffled, {})
    if extra_n not in by_extra_n:
        by_extra_n[extra_n] = padded_weights(b_shuffled, b_scales, extra_n, extra_k)
    padded_b, padded_scales = by_extra_n[extra_n]
    return multiply(padded_a, padded_b, padded_scales)[:, :n].contiguous()
