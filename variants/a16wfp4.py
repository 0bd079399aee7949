#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
"""Hand bfloat16 A to aiter's gemm_a16wfp4_preshuffle, which quantises each tile as it multiplies.

One launch, or two where a long K is split into float32 partial sums. The kernel reads B's shuffled bytes as they are,
with one row for each 16 rows of weights and one for each 32 rows of scales.
"""

import math

import torch
from aiter.ops.triton.gemm.basic.gemm_a16wfp4 import gemm_a16wfp4_preshuffle
from task import input_t, output_t
from torch.utils.weak import WeakIdKeyDictionary

# `harness tune` searches TUNE, and writes each (m, n, k)'s choice into TUNED.
TUNE = {
    "BLOCK_SIZE_M": [4, 8, 16, 32],
    "BLOCK_SIZE_N": [32, 64, 128, 256],
    "BLOCK_SIZE_K": [256, 512],
    "NUM_KSPLIT": [1, 2, 4, 7, 14],
    "num_warps": [4, 8],
    "num_stages": [1, 2],
}
TUNED: dict = {}

COMPUTE_UNITS = 256
K_STEP = 256
PADDED = WeakIdKeyDictionary()  # each layer's padded weights, for as long as its own weights live


def choose_config(m, n, k):
    """Quantising A is most of the work, so a tile has as few rows as the compute units have room for."""
    widths = (256, 128, 64) if m > 32 else (64,)
    block_n = next((width for width in widths if n % width == 0), 32)
    splits = k // 1024 if m <= 32 and k >= 2048 else 1
    workgroups_for_each_row = n // block_n * splits
    room = 2 * COMPUTE_UNITS if splits > 1 else COMPUTE_UNITS  # the tiles of a split K are small enough for two
    block_m = next((rows for rows in (4, 8, 16) if math.ceil(m / rows) * workgroups_for_each_row <= room), 32)
    return {
        "BLOCK_SIZE_M": block_m,
        "BLOCK_SIZE_N": block_n,
        "BLOCK_SIZE_K": 512 if k == 512 else K_STEP,
        "GROUP_SIZE_M": 1,
        "NUM_KSPLIT": splits,
        "num_warps": 8 if m > 32 else 4,
        "num_stages": 2 if k > 512 else 1,  # loads the next step during this one
        "waves_per_eu": 2,
        "matrix_instr_nonkdim": 16,
        "cache_modifier": ".cg",
    }


def weights_and_scales(b_shuffled, b_scales, extra_k):
    """Return B and its scales as the kernel reads them, with `extra_k` zeros appended along K."""
    weights = b_shuffled.view(torch.uint8).view(len(b_shuffled) // 16, -1)
    scales = b_scales.view(torch.uint8).view(len(b_scales) // 32, -1)
    if not extra_k:
        return weights, scales
    if b_shuffled not in PADDED:
        scales = scales.clamp(max=254)  # their padding may be NaN (255), which zeros would not cancel
        PADDED[b_shuffled] = (torch.nn.functional.pad(weights, (0, 8 * extra_k)), scales)
    return PADDED[b_shuffled]


def custom_kernel(data: input_t) -> output_t:
    a, _, _, b_shuffled, b_scales = data
    m, k = a.shape
    n = len(b_shuffled)
    extra = -k % K_STEP
    weights, scales = weights_and_scales(b_shuffled, b_scales, extra)
    if extra:
        a = torch.nn.functional.pad(a, (0, extra))
    config = choose_config(m, n, k + extra) | TUNED.get((m, n, k), {})
    if n % config["BLOCK_SIZE_N"] or (k + extra) % config["BLOCK_SIZE_K"]:
        raise ValueError(f"the tile must divide n = {n} and k = {k + extra}, as the kernel masks neither")
    return gemm_a16wfp4_preshuffle(a, weights, scales, config=config)
