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

from harness.portable.dynamo import never_compiled

POISON = 0xFFFFFFFF
# NaN is harmless to a maximum, and -1 to a flag that is awaited until it is 1. These words are not.
OTHER_POISONS = {0x7B7B7B7B: "large numbers", 1: "integers of 1"}
# `empty_like`, `new_empty` and the others end in one of these.
_ALLOCATORS = (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default)
_QUANTISED = (torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4)
_KEY_PREFIXES = {None: "", torch.strided: "", torch.sparse_coo: "Sparse"}

_words: list[int] = []  # one for each `poisoning` that is open


@contextmanager
def poisoning(word: int = POISON) -> Iterator[None]:
    """Inside, new memory is filled with this word. That takes time, so no call whose time counts may be made here."""
    library = None if _words else _replace_allocators()
    _words.append(word)
    try:
        yield
    finally:
        if library:
            library._destroy()
        _words.pop()


def _replace_allocators() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that its own kernel is replaced
        for allocator in _ALLOCATORS:
            library.impl(allocator, partial(_allocate, allocator), "BackendSelect")
    return library


@never_compiled
def _allocate(allocator: Any, *args: Any, **options: Any) -> torch.Tensor:
    """Takes the place of the step in which torch chooses a back end for a new tensor."""
    device_type = options["device"].type if options.get("device") else "cpu"
    kind = "Quantized" if options.get("dtype") in _QUANTISED else _KEY_PREFIXES.get(options.get("layout"), "SparseCsr")
    key = getattr(torch._C.DispatchKey, kind + torch._C._dispatch_key_for_device(device_type))
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        tensor = allocator.redispatch(torch._C.DispatchKeySet(key), *args, **options)
        if not kind and tensor.numel():
            _fill(tensor, device_type)
    return tensor


def _fill(tensor: torch.Tensor, device_type: str) -> None:
    on_gpu = device_type == "cuda"
    if device_type == "meta" or (on_gpu and torch.cuda.is_current_stream_capturing()):  # a replay may be timed
        return
    storage, word = tensor.untyped_storage(), _words[-1]
    content = tensor.new_empty(0, dtype=torch.uint8).set_(storage)
    whole = storage.nbytes() // 4 * 4
    content[:whole].view(torch.int32).fill_(ctypes.c_int32(word).value)
    content[whole:].fill_(word & 0xFF)
    if on_gpu:
        torch.cuda.current_stream(storage.device).synchronize()  # the variant may use the tensor on another stream
