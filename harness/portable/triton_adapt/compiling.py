"""Compile a Triton kernel for gfx950, and turn the compiler's errors into rejections that name the user's line."""

import errno
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources

from harness.model.diagnostics import signature
from harness.portable import triton_private
from harness.portable.cache_fault import CacheFault
from harness.portable.emulation.findings import Rejected, on_trial
from harness.portable.observe import Unsupported
from harness.portable.triton_adapt.driver import Driver
from harness.portable.triton_adapt.errors import causes, explain

# Whatever replaces this method imports this module first.
stock_run = triton.JITFunction.run

# An autotuner passes over a configuration that fails in one of these ways, and over no other.
DOES_NOT_FIT = (OutOfResources, CompileTimeAssertionFailure)

_driver_beside_gpu = Driver("gfx950")


def compile_and_load(kernel: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """Return the kernel compiled for these arguments, or raise Rejected. The active driver must be one of ours."""

    def build() -> Any:
        compiled = stock_run(kernel, *args, grid=None, warmup=True, **options)
        triton_private.load(compiled)
        return compiled

    try:
        return build()
    except TypeError:
        raise  # arguments that do not match the signature: the caller's traceback says it best
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise CacheFault(f"{error.strerror}, here or in {tempfile.gettempdir()}") from error
        root_cause = causes(error)[-1]
        if isinstance(root_cause, Unsupported):  # the kernel uses something that we lack, and gfx950 may not
            raise root_cause from None
        if on_trial() and isinstance(error, DOES_NOT_FIT):
            raise
        diagnostics = _printed_by(build) if isinstance(error, RuntimeError) else ""
        place, reason = explain(error, diagnostics)
        rejection = _rejection_class(error)
        message = f"{place}: gfx950 rejects Triton kernel {kernel.__name__}: {reason}"
        facts = (error.name, error.required) if isinstance(error, OutOfResources) else (reason,)
        raise rejection(message, signature(kernel.__name__, *facts)) from None


def _rejection_class(error: Exception) -> type[Rejected]:
    """Return a kind of Rejected that is also of the error's class, so that `except OutOfResources` catches it."""
    if isinstance(error, RuntimeError):
        return Rejected
    return type("Rejected", (Rejected, type(error)), {**vars(error), "__str__": BaseException.__str__})


@contextmanager
def as_gfx950() -> Iterator[None]:
    """Make Triton compile for gfx950 and launch in the emulator during this block, on a machine with a real GPU."""
    real = triton.runtime.driver.active
    triton.runtime.driver.set_active(_driver_beside_gpu)
    try:
        yield
    finally:
        triton.runtime.driver.set_active(real)


def _printed_by(build: Callable[[], object]) -> str:
    """Repeat a failed build, and return what it prints.

    A failed compiler pass raises "PassManager::run failed", and gives the reason only on file descriptor 2.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as printed:
        saved = os.dup(2)
        try:
            os.dup2(printed.fileno(), 2)
            with suppress(RuntimeError):
                build()
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        printed.seek(0)
        return printed.read()
