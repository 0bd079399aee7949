"""Make a worker ready for a variant that was written for an MI355X."""

import os
from pathlib import Path

from harness.config.aiter import checkout_for_rocm
from harness.portable import (
    aiter,
    cuda_on_cpu,
    emulation,
    flydsl,
    hip,
    missing_software,
    real_aiter,
    scaled_mm,
    triton_adapt,
)
from harness.portable.observe import Backend


def preload(backend: Backend) -> None:
    """Do the slow imports that every worker would repeat. Call this before Triton is imported. It touches no device."""
    if backend == "cpu" and Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # or each large tensor is faulted in 4 KB at a time
    triton_adapt.preload(backend)


def install(backend: Backend, folder: Path, target: str = "gfx950", aiter_source: Path | None = None) -> None:
    """Put in place the stand-ins that a variant written for `target` needs on this back end.

    `folder` is this worker's alone. The builds in it last from run to run, and its `aiter-configs` starts out absent.
    """
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder / "extensions")
    if backend == "rocm":
        real_aiter.isolate(folder / "aiter-configs")
        if aiter_source:
            real_aiter.use_checkout(checkout_for_rocm(aiter_source).package)
    elif target != "gfx950" and backend != "cpu":  # written for this very GPU, or for any
        aiter.install(backend, folder / "aiter-configs", aiter_source)  # a problem's reference may import it
    else:
        _stand_in_for_mi355x(backend, folder, aiter_source)
    triton_adapt.record_autotuning()


def _stand_in_for_mi355x(backend: Backend, folder: Path, aiter_source: Path | None) -> None:
    if backend == "cpu":
        cuda_on_cpu.install()
    emulation.install(backend)
    triton_adapt.install(backend)
    aiter.install(backend, folder / "aiter-configs", aiter_source)
    hip.install(backend)
    flydsl.install(folder / "flydsl")
    scaled_mm.install()
    missing_software.install()
