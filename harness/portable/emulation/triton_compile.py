"""Put a Triton launch before gfx950's compiler."""

import errno
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources

from harness.portable.cache_fault import CacheFault
from harness.portable.emulation.driver import Driver
from harness.portable.emulation.findings import Rejected, on_trial
from harness.portable.emulation.triton_errors import explain

# Whatever replaces this method imports this module first.
stock_run = triton.JITFunction.run

# An autotuner passes over a configuration that fails in one of these ways, and over no other.
DOES_NOT_FIT = (OutOfResources, CompileTimeAssertionFailure)

_bystander = Driver("gfx950")


def check(kernel: Any, args: Sequence[Any], options: dict[str, Any]) -> None:
    """Compile and load with the active driver, which is one of ours. Raises Rejected."""

    def build() -> None:
        stock_run(kernel, *args, grid=None, warmup=True, **options)._init_handles()

    try:
        build()
    except TypeError:
        raise  # arguments that do not match the signature: the caller's traceback says it best
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise CacheFault(f"{error.strerror}, here or in {tempfile.gettempdir()}") from error
        if on_trial() and isinstance(error, DOES_NOT_FIT):
            raise
        place, reason = explain(error, _printed_by(build) if isinstance(error, RuntimeError) else "")
        raise _rejection(error)(f"{place}: gfx950 rejects Triton kernel {kernel.__name__}: {reason}") from None


def _rejection(error: Exception) -> type[Rejected]:
    """Also of the error's own class, so that a submission's `except OutOfResources` works as on an MI355X."""
    if isinstance(error, RuntimeError):
        return Rejected
    return type("Rejected", (Rejected, type(error)), {**vars(error), "__str__": BaseException.__str__})


@contextmanager
def as_gfx950() -> Iterator[None]:
    """Beside a real GPU: inside, Triton compiles for gfx950."""
    real = triton.runtime.driver.active
    triton.runtime.driver.set_active(_bystander)
    try:
        yield
    finally:
        triton.runtime.driver.set_active(real)


def _printed_by(build: Callable[[], None]) -> str:
    """A failed compiler pass raises "PassManager::run failed", and gives the reason only on file descriptor 2."""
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
