"""A variant's own Triton kernels, with AMD's semantics, on a CPU or on NVIDIA. Importing this imports no Triton."""

import importlib
import os

from harness.paths import cache_root
from harness.portable.observe import Backend


def preload(backend: Backend) -> None:
    """Do once what is slow, needs no device, and every worker would repeat."""
    _set_environment(backend)
    if backend != "rocm":
        importlib.import_module(f"{__name__}.cache").key_by_file_times()
    # An older Triton, as in some of AMD's containers, has this elsewhere. On ROCm its version is not ours to mind.
    if triton_key := getattr(importlib.import_module("triton.runtime.cache"), "triton_key", None):
        triton_key()  # on ROCm this hashes the whole compiler
    importlib.import_module("triton.compiler.code_generator")
    if backend != "rocm":
        importlib.import_module(f"{__name__}.{backend}")


def install(backend: Backend) -> None:
    """For "cpu" and "cuda". On ROCm, Triton stays as it is."""
    _set_environment(backend)
    importlib.import_module(f"{__name__}.{backend}").install()


def _set_environment(backend: Backend) -> None:
    # With this left over from debugging, `triton.jit` would hand kernels to Triton's own interpreter, on any device.
    os.environ.pop("TRITON_INTERPRET", None)
    if backend != "rocm":
        os.environ.pop("TRITON_STORE_BINARY_ONLY", None)  # we read the IR and the assembly
        os.environ["TRITON_CACHE_DIR"] = str(cache_root() / "triton")
        os.environ["TRITON_CACHE_MANAGER"] = f"{__name__}.cache:CheckedCache"
