"""Every private name of Triton that the harness uses. When a new Triton breaks the harness, look here first."""

from collections.abc import Callable
from typing import Any

from triton.runtime.autotuner import Autotuner


def wrap_autotuner_trial(wrapper: Callable[..., Any]) -> None:
    """Route the method with which an autotuner times one configuration through `wrapper`.

    The wrapper gets the method that it replaces, then the autotuner, then the kernel's arguments, and `config` as a
    keyword. It returns the configuration's times, which are infinite if the configuration does not fit.
    """
    inner = Autotuner._bench

    def trial(tuner: Any, /, *args: Any, **options: Any) -> Any:
        return wrapper(inner, tuner, *args, **options)

    Autotuner._bench = trial


def load(compiled: Any) -> None:
    """Load a compiled kernel with the active driver. Raise OutOfResources if it does not fit that driver's GPU."""
    compiled._init_handles()


def keep_loaded(compiled: Any) -> None:
    """Keep a loaded kernel with the driver that loaded it, whichever driver is active when it is launched."""
    compiled._init_handles = lambda: None


def accepts_dtype(name: str) -> bool:
    """Return whether a kernel takes tensors of the torch dtype of this name. Variants add names to Triton's table."""
    from triton._utils import type_canonicalisation_dict  # not at the top, as ROCm may have an older Triton

    return name in type_canonicalisation_dict
