"""Work on a large matrix a few rows at a time, so that the temporary tensors stay small."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

# On a CPU, the temporaries of a slice stay in the cache, which makes the work several times as fast.
CPU_SLICE_ELEMENTS = 2**19
# On a GPU every slice costs launches, so only matrices that would strain its memory are sliced.
GPU_SLICE_ELEMENTS = 2**26


def is_on_cpu(tensor: torch.Tensor) -> bool:
    """Return whether the tensor is known to be in the host's memory. `tensor.device` may pretend to be a GPU."""
    if torch.compiler.is_compiling():  # A variant may compile the reference, and a storage cannot be traced.
        return False
    return tensor.untyped_storage().device.type == "cpu"


def rows_per_slice(tensor: torch.Tensor, k: int) -> int:
    """Return how many rows of `k` elements to take at a time on this tensor's device."""
    elements = CPU_SLICE_ELEMENTS if is_on_cpu(tensor) else GPU_SLICE_ELEMENTS
    return max(1, elements // k)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to one CPU thread. On a busy machine, threads would spin against each other after each small step."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def joined(slices: Sequence[torch.Tensor], dim: int = 0) -> torch.Tensor:
    """Return the slices as one tensor. A single slice is not copied."""
    if len(slices) == 1:
        return slices[0]
    return torch.cat(list(slices), dim)
