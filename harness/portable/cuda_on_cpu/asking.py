"""Who asks about the GPU, and what they are told."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from harness.portable.callers import LIBRARIES, package_of
from harness.portable.observe import note

GPU = torch.device("cuda", 0)


def rely() -> None:
    note("torch.cuda", "emulated")


def variant_asks() -> bool:
    """Whether the caller of the function that calls this is a variant."""
    return package_of(sys._getframe(2)) not in LIBRARIES


def answer(value: Any, truth: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A function that returns `value`. With `truth`, only to a variant."""

    def ask(*args: Any, **kwargs: Any) -> Any:
        if variant_asks():
            rely()
        elif truth:
            return truth(*args, **kwargs)
        return value

    return ask


def replace(owner: Any, **members: Any) -> None:
    for name, member in members.items():
        setattr(owner, name, member)
