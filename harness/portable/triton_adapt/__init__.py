"""Run a variant's own Triton kernels with AMD's semantics, on a CPU or on NVIDIA.

Triton reads its environment when it is imported. So this module imports it, and the modules that need it, only inside
its functions.
"""

import importlib
import os
from types import ModuleType

from harness.paths import cache_root
from harness.portable.observe import Backend


def preload(backend: Backend) -> None:
    """Do once what is slow, needs no device, and every worker would repeat."""
    _set_environment(backend)
    if backend != "rocm":
        from harness.portable.triton_adapt import cache

        cache.key_by_file_times()
    # An older Triton, as in some of AMD's containers, has this elsewhere. On ROCm its version is not ours to mind.
    triton_cache = importlib.import_module("triton.runtime.cache")
    if hasattr(triton_cache, "triton_key"):
        triton_cache.triton_key()  # on ROCm this hashes the whole compiler
    importlib.import_module("triton.compiler.code_generator")
    if backend != "rocm":
        _import_adapter(backend)


def install(backend: Backend) -> None:
    """Adapt Triton to the back end "cpu" or "cuda". On ROCm, Triton stays as it is."""
    _set_environment(backend)
    _import_adapter(backend).install()


def record_autotuning() -> None:
    """Start recording autotuners' configurations, on any back end. Call this after `install`."""
    from harness.portable.triton_adapt import autotuning

    autotuning.install()


def _import_adapter(backend: Backend) -> ModuleType:
    if backend == "cpu":
        from harness.portable.triton_adapt import cpu

        return cpu
    from harness.portable.triton_adapt import cuda

    return cuda


def _set_environment(backend: Backend) -> None:
    # With this left over from debugging, `triton.jit` would hand kernels to Triton's own interpreter, on any device.
    os.environ.pop("TRITON_INTERPRET", None)
    if backend != "rocm":
        os.environ.pop("TRITON_STORE_BINARY_ONLY", None)  # we read the IR and the assembly
        os.environ["TRITON_CACHE_DIR"] = str(cache_root() / "triton")
        os.environ["TRITON_CACHE_MANAGER"] = f"{__name__}.cache:CheckedCache"
