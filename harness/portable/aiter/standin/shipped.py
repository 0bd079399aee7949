"""The settings in the Triton configs of the leaderboard's aiter that can change an answer on the task's shapes."""

# For each config file, this maps the largest M of an entry, or 0 for any M, to (BLOCK_SIZE_K, NUM_KSPLIT).
STEPS_AND_SPLITS = {
    "GEMM-A16WFP4": {0: (512, 1)},
    "GEMM-A16WFP4-N=7168-K=2048": {32: (512, 4), 64: (512, 1), 0: (256, 1)},
    "GEMM-A16WFP4_PRESHUFFLED": {0: (512, 1)},
    "GEMM-A16WFP4_PRESHUFFLED-N=2112-K=7168": {256: (512, 14), 0: (256, 1)},
    "GEMM-AFP4WFP4": {16: (256, 16), 0: (256, 1)},
    "GEMM-AFP4WFP4-N=2112-K=7168": {32: (256, 14), 64: (1024, 1), 128: (512, 1), 4096: (256, 1), 0: (128, 1)},
    "GEMM-AFP4WFP4-N=3072-K=1536": {256: (512, 1), 2048: (256, 1), 0: (128, 1)},
    "GEMM-AFP4WFP4-N=7168-K=2048": {16: (512, 1), 64: (1024, 1), 128: (512, 1), 256: (256, 1), 0: (512, 1)},
    "GEMM-AFP4WFP4_PRESHUFFLED": {0: (256, 1)},
    "GEMM-AFP4WFP4_PRESHUFFLED-N=2112-K=7168": {8: (512, 7), 32: (512, 14), 64: (512, 7), 256: (1024, 1), 0: (256, 1)},
    "GEMM-AFP4WFP4_PRESHUFFLED-N=3072-K=1536": {256: (512, 1), 0: (256, 1)},
    "GEMM-AFP4WFP4_PRESHUFFLED-N=4096-K=512": {0: (512, 1)},
}


def may_have_other_file(n: int, k: int) -> bool:
    """Return whether aiter may ship a file for this N and K that is not listed above."""
    if (n, k) == (7168, 2048):
        return False
    return n >= 8192 or n in (512, 1280, 2304, 2560, 4608, 5120, 7168)
