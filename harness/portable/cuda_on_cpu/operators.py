"""Register a variant's GPU kernel for a `torch.library` operator as the CPU kernel, which its tensors reach."""

import functools
from typing import Any

import torch

from harness import torch_private
from harness.portable.callers import package_outside
from harness.portable.cuda_on_cpu.queries import note_emulated, replace


def install() -> None:
    stock_impl = torch.library.Library.impl
    have_gpu_kernel: set[tuple[str, str]] = set()

    @functools.wraps(stock_impl)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        operator = (library.ns, str(op_name).rpartition("::")[2])
        if key == "CUDA" and not _torch_registers():
            have_gpu_kernel.add(operator)
            options["allow_override"] = True
            stock_impl(library, op_name, _noting_emulation(fn), "CPU", **options)
        elif key == "CPU" and operator in have_gpu_kernel:
            return  # it would take the place of the GPU kernel
        else:
            stock_impl(library, op_name, fn, dispatch_key, **options)

    replace(torch.library.Library, impl=impl)


def _noting_emulation(kernel: Any) -> Any:
    def call(*args: Any, **options: Any) -> Any:
        note_emulated()
        return kernel(*args, **options)

    return call


def _torch_registers() -> bool:
    """Return whether torch is registering a kernel of its own, and not one that it was given."""
    return package_outside(f"{__name__}.", *torch_private.LIBRARY_MODULES) == "torch"
