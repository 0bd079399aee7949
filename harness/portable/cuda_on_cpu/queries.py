"""Build the replacements for torch's questions about the GPU, which answer a variant differently from a library."""

from collections.abc import Callable
from typing import Any

import torch

from harness.portable.callers import variant_is_caller
from harness.portable.observe import asks_for_chip, note

GPU = torch.device("cuda", 0)


def note_emulated() -> None:
    """Record that the variant relies on a GPU that is not there, which makes its result emulated."""
    note("torch.cuda", "emulated")


def answer(value: Any, truth: Callable[..., Any] | None = None, names_chip: bool = False) -> Callable[..., Any]:
    """Return a function that takes any arguments and returns `value`.

    With `truth`, only a variant gets `value`, and any other caller gets what `truth` returns. `names_chip` says that
    another GPU would give another answer.
    """

    def query(*args: Any, **kwargs: Any) -> Any:
        if variant_is_caller():
            note_emulated()
            if names_chip:
                asks_for_chip()
        elif truth:
            return truth(*args, **kwargs)
        return value

    return query


def replace(owner: Any, **members: Any) -> None:
    """Set these attributes of a module or a class."""
    for name, member in members.items():
        setattr(owner, name, member)
