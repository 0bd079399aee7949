"""Who asks about the GPU, and what they are told."""

import sys
from collections.abc import Callable
from typing import Any

import torch

from harness.portable.callers import LIBRARIES, package_of
from harness.portable.observe import asks_for_chip, note

GPU = torch.device("cuda", 0)


def rely() -> None:
    note("torch.cuda", "emulated")


def variant_asks() -> bool:
    """Whether the caller of the function that calls this is a variant."""
    return package_of(sys._getframe(2)) not in LIBRARIES


def answer(value: Any, truth: Callable[..., Any] | None = None, names_chip: bool = False) -> Callable[..., Any]:
    """A function that returns `value`. With `truth`, only to a variant. `names_chip` if another GPU would differ."""

    def ask(*args: Any, **kwargs: Any) -> Any:
        if variant_asks():
            rely()
            if names_chip:
                asks_for_chip()
        elif truth:
            return truth(*args, **kwargs)
        return value

    return ask


def replace(owner: Any, **members: Any) -> None:
    for name, member in members.items():
        setattr(owner, name, member)
