"""Catch the ways in which a variant reaches ROCm. Nothing slow is imported until it takes one."""

import ctypes
import functools
import os
import subprocess
from collections.abc import Callable
from typing import Any

import wrapt

from harness import torch_private
from harness.portable.callers import LIBRARIES, package_outside
from harness.portable.hip import extension, hipcc, hiprtc, runtime
from harness.portable.hip.source import written_for_amd
from harness.portable.observe import Backend


def install(backend: Backend) -> None:
    wrapt.register_post_import_hook(functools.partial(_intercept_extensions, backend), "torch.utils.cpp_extension")
    torch_private.wrap_compile_kernel(functools.partial(_intercept_compile_kernel, backend))
    _intercept_libraries()
    _intercept_compilers()


def _intercept_extensions(backend: Backend, cpp_extension: Any) -> None:
    cpp_extension.load_inline = extension.replace(cpp_extension.load_inline, backend)
    cpp_extension.load = extension.replace(cpp_extension.load, backend)
    cpp_extension.ROCM_HOME = cpp_extension.ROCM_HOME or "/opt/rocm"  # variants build include paths from it


def _intercept_compile_kernel(backend: Backend, stock_compile: Callable[..., Any]) -> Callable[..., Any]:
    """Return a replacement for torch's run-time compiler of kernels, which is hiprtc on ROCm and NVRTC on NVIDIA."""

    def compile_kernel(kernel_source: str, *args: Any, **options: Any) -> Any:
        if backend == "cpu" or written_for_amd(kernel_source):
            return hiprtc.TorchKernel(kernel_source, *args, **options)
        return stock_compile(kernel_source, *args, **options)

    return compile_kernel


def _intercept_libraries() -> None:
    """Make `ctypes` give a variant our HIP runtime, whether it asks for that or for a library that needs it."""
    stock_load: Any = ctypes.CDLL.__init__

    @functools.wraps(stock_load)
    def load(library: ctypes.CDLL, name: Any, *args: Any, **options: Any) -> None:
        if _called_by_library():
            stock_load(library, name, *args, **options)
            return
        if name:
            name = runtime.library_path(os.fsdecode(name))
        try:
            stock_load(library, name, *args, **options)
        except OSError as error:
            if runtime.SONAME not in str(error):
                raise
            runtime.load()  # for a library that an earlier run built
            stock_load(library, name, *args, **options)
        runtime.watch_calls(library)

    ctypes.CDLL.__init__ = load  # type: ignore[method-assign,assignment]


def _intercept_compilers() -> None:
    """Do the work of hipcc ourselves when a variant starts it through `subprocess` or `os.system`."""
    stock_start: Any = subprocess.Popen.__init__
    stock_system = os.system

    @functools.wraps(stock_start)
    def start(process: Any, args: Any, *more: Any, **options: Any) -> None:
        if hipcc.is_called_by(args) and not _called_by_library():
            args = hipcc.run(args, options.get("cwd") or ".")
            options["shell"] = False
        stock_start(process, args, *more, **options)

    def system(command: str) -> int:
        if not hipcc.is_called_by(command):
            return stock_system(command)
        exit_code = subprocess.call(command, shell=True)
        return exit_code << 8  # where a wait status has it

    subprocess.Popen.__init__ = start  # type: ignore[method-assign,assignment]
    os.system = system  # type: ignore[assignment]


def _called_by_library() -> bool:
    """Return whether torch, Triton or the harness makes the call. They look for ROCm, and cope with not finding it."""
    return package_outside(f"{__name__}.", "harness.portable.missing_software.", "ctypes.", "subprocess.") in LIBRARIES
