"""During checks, `torch.empty` and its relatives give poison, so that no answer depends on what the heap held.

Poison is bytes of 0xFF, which are NaN in every float format that has one. It is put in below Python, in torch's
dispatcher. So it also reaches C++ extensions, torch.compile and TorchScript see nothing of it, and it is gone
altogether from a call that is timed.
"""

import ctypes
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from harness import torch_private

POISON = 0xFFFFFFFF
# NaN is harmless to a maximum, and -1 to a flag that is awaited until it is 1. These words are not.
OTHER_POISONS = {0x7B7B7B7B: "large numbers", 1: "integers of 1"}
# `empty_like`, `new_empty` and the others end in one of these.
_ALLOCATORS = (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default)
_QUANTISED = (torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4)

_words: list[int] = []  # one for each `poisoning` that is open


@contextmanager
def poisoning(word: int = POISON) -> Iterator[None]:
    """Fill the memory that is allocated in this block with a word. That takes time, so time no call in the block."""
    is_outermost = not _words
    library = _replace_allocators() if is_outermost else None
    _words.append(word)
    try:
        yield
    finally:
        if library is not None:
            torch_private.unregister(library)
        _words.pop()


def _replace_allocators() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that its own kernel is replaced
        for allocator in _ALLOCATORS:
            library.impl(allocator, partial(_allocate, allocator), "BackendSelect")
    return library


@torch_private.never_compiled
def _allocate(allocator: Any, *args: Any, **options: Any) -> torch.Tensor:
    """Allocate a tensor and poison it. This replaces the step in which torch chooses a back end for a new tensor."""
    device_type = options["device"].type if options.get("device") else "cpu"
    prefix = _dispatch_key_prefix(options.get("dtype"), options.get("layout"))
    dispatch_key = prefix + torch_private.dispatch_key_of(device_type)
    with torch_private.no_torch_function(), torch_private.no_torch_dispatch():
        tensor = torch_private.redispatch(allocator, dispatch_key, args, options)
        is_dense = not prefix
        if is_dense and tensor.numel():
            _fill(tensor, device_type)
    return tensor


def _dispatch_key_prefix(dtype: torch.dtype | None, layout: torch.layout | None) -> str:
    """Return what precedes the device in the name of a tensor's dispatch key, as "Sparse" does in "SparseCPU"."""
    if dtype in _QUANTISED:
        return "Quantized"
    if layout in (None, torch.strided):
        return ""
    if layout == torch.sparse_coo:
        return "Sparse"
    return "SparseCsr"


def _fill(tensor: torch.Tensor, device_type: str) -> None:
    if device_type == "meta":
        return
    on_gpu = device_type == "cuda"
    if on_gpu and torch.cuda.is_current_stream_capturing():  # a replay of the graph may be timed
        return
    word = _words[-1]
    storage = tensor.untyped_storage()
    content = tensor.new_empty(0, dtype=torch.uint8).set_(storage)
    end_of_words = storage.nbytes() // 4 * 4
    content[:end_of_words].view(torch.int32).fill_(ctypes.c_int32(word).value)
    content[end_of_words:].fill_(word & 0xFF)
    if on_gpu:
        torch.cuda.current_stream(storage.device).synchronize()  # the variant may use the tensor on another stream
