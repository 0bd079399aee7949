"""During checks, `torch.empty` and its relatives give poison, so that no answer depends on what the heap held.

Poison is bytes of 0xFF, which are NaN in every float format that has one.
"""

import ctypes
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.utils._device

POISON = 0xFF
_FUNCTIONS = ("empty", "empty_like", "empty_strided", "empty_permuted")
_METHODS = ("new_empty", "new_empty_strided")

_poisoning = False


def install() -> None:
    """The replacements stay for good, because a variant may keep one, and torch.compile would notice a change."""
    torch.utils._device._device_constructors()  # `with torch.device(...)` must go on knowing the real functions
    for owner, names in ((torch, _FUNCTIONS), (torch.Tensor, _METHODS)):
        for name in names:
            setattr(owner, name, _poisoned(getattr(owner, name)))
    keep_scriptable(_FUNCTIONS)
    stock_new, poisoned_new = torch.Tensor.new, _poisoned(torch.Tensor.new)

    def new(tensor: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
        """It takes either sizes or values."""
        takes_sizes = all(isinstance(each, int | torch.Size) for each in args)
        return (poisoned_new if takes_sizes else stock_new)(tensor, *args, **options)

    torch.Tensor.new = new  # type: ignore[method-assign, assignment]


def keep_scriptable(names: Iterable[str]) -> None:
    """TorchScript knows torch's functions by their identity, so it has to be told of those that were replaced."""
    for name in names:
        torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")


@contextmanager
def poisoning() -> Iterator[None]:
    """Inside, new memory is poisoned. That takes time, so no call whose time counts may be made here."""
    global _poisoning
    before, _poisoning = _poisoning, True
    try:
        yield
    finally:
        _poisoning = before


def _poisoned(allocate: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    @functools.wraps(allocate)
    def allocate_poison(*args: Any, **options: Any) -> torch.Tensor:
        tensor = allocate(*args, **options)
        if not torch.compiler.is_compiling() and _poisoning and options.get("out") is None:
            with torch._C.DisableTorchFunction():
                _fill(tensor)
        return tensor

    return allocate_poison


def _fill(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or not tensor.numel():
        return
    storage = tensor.untyped_storage()
    if storage.device.type == "cpu":
        ctypes.memset(storage.data_ptr(), POISON, storage.nbytes())
    elif storage.device.type == "cuda" and not torch.cuda.is_current_stream_capturing():  # a replay may be timed
        torch.tensor([], dtype=torch.uint8, device=storage.device).set_(storage).fill_(POISON)
        torch.cuda.current_stream(storage.device).synchronize()  # the variant may use the tensor on another stream
