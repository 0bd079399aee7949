"""Kernels that measure two floors: no GEMM is quicker than an empty launch, or than reading its weights once."""

import torch
import triton
import triton.language as tl

WORDS_PER_PROGRAM = 1024


@triton.jit
def _nothing():
    pass


@triton.jit
def _read(words_ptr, sums_ptr, count, block: tl.constexpr):
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    total = tl.sum(tl.load(words_ptr + offsets, mask=offsets < count, other=0))
    tl.store(sums_ptr + tl.program_id(0), total)


def launch_nothing() -> None:
    """Launch one program of an empty kernel."""
    _nothing[(1,)]()


def read_once(weights: torch.Tensor) -> torch.Tensor:
    """Read the weights as 32-bit words, and return each program's sum, so that the compiler cannot drop the loads."""
    words = weights.view(torch.uint8).view(torch.int32)
    sums = words.new_empty(triton.cdiv(words.numel(), WORDS_PER_PROGRAM))
    _read[(len(sums),)](words, sums, words.numel(), WORDS_PER_PROGRAM)
    return sums
