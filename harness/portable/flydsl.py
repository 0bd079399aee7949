"""FlyDSL without ROCm. It compiles for gfx950 by itself, and needs only a linker, AMD's libraries and a HIP runtime."""

import os
import shlex
from functools import partial
from pathlib import Path
from types import ModuleType

import wrapt

from harness.model.targets import MI355X
from harness.paths import cache_root
from harness.portable import toolchain
from harness.portable.cache_fault import writing_cache
from harness.portable.hip import build, runtime

_DEVICE_LIBRARIES = ("ocml.bc", "ockl.bc")


def install(folder: Path) -> None:
    """Prepare for FlyDSL when a variant imports it. `folder` is this worker's alone."""
    wrapt.register_post_import_hook(partial(_prepare, folder), "flydsl")


def _prepare(folder: Path, _flydsl: ModuleType) -> None:
    os.environ["FLYDSL_GPU_ARCH"] = MI355X.arch
    os.environ["ROCM_PATH"] = str(_toolkit_in(folder))
    # What is built or timed here must not reach the caches that FlyDSL uses on a GPU.
    os.environ.setdefault("FLYDSL_RUNTIME_CACHE_DIR", str(cache_root() / "flydsl"))
    os.environ.setdefault("FLYDSL_AUTOTUNE_CACHE_DIR", str(folder / "autotune"))
    runtime.load()  # MLIR loads FlyDSL's runtime past our hook in ctypes, and aborts unless HIP is already there


@writing_cache()
def _toolkit_in(folder: Path) -> Path:
    """Lay out in a folder the parts of ROCm that MLIR looks for, and return the folder."""
    linker = folder / "llvm/bin/ld.lld"
    linker.parent.mkdir(parents=True, exist_ok=True)
    linker.write_text(f'#!/bin/sh\nexec {shlex.join(toolchain.clang().linker)} "$@"\n', encoding="utf-8")
    linker.chmod(0o755)
    bitcode = folder / "amdgcn/bitcode"
    bitcode.mkdir(parents=True, exist_ok=True)
    for name in _DEVICE_LIBRARIES:
        (bitcode / name).unlink(missing_ok=True)
        (bitcode / name).symlink_to(build.amd_files() / "lib" / name)
    return folder
