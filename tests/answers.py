"""Source for variants that need the right answer, and an estimate, from something beside the kernel under test."""

SHAPE = "4x64x256"

# It defines `answer(data)`, which is one launch of the stand-in's GEMM. k must be a multiple of 256.
ANSWER = """
import torch
from aiter.ops.triton.gemm.basic.gemm_a16wfp4 import gemm_a16wfp4_preshuffle

CONFIG = {
    "BLOCK_SIZE_M": 4, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 256, "GROUP_SIZE_M": 1, "NUM_KSPLIT": 1, "num_warps": 4,
    "num_stages": 1, "waves_per_eu": 2, "matrix_instr_nonkdim": 16, "cache_modifier": None,
}

def answer(data):
    a, _, _, weights, scales = data
    weights = weights.view(torch.uint8).view(len(weights) // 16, -1)
    scales = scales.view(torch.uint8).view(len(scales) // 32, -1)
    return gemm_a16wfp4_preshuffle(a, weights, scales, config=CONFIG)
"""
