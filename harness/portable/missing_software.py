"""Software that the leaderboard has and this machine lacks. Needing it makes a case unsupported, and never wrong."""

import ctypes
import functools
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.portable.callers import LIBRARIES, frame_outside, package_of
from harness.portable.observe import Backend, Unsupported, lack

_NEED_ROCM = ("_mlir", "amdsmi", "flydsl", "hipblaslt", "iris", "rocdsl")
_INSTALLABLE = ("einops", "pandas", "pybind11", "tinygrad")
# What the NVIDIA boards' submissions build on, by the name that is imported.
_ON_OTHER_BOARDS = (
    "cuda",
    "cuda.bindings",
    "cuda.core",
    "cuda.tile",
    "cupy",
    "cutlass",
    "helion",
    "nvmath",
    "tinygrad",
)
_OTHER_CHIP = re.compile(r"no kernel image is available|not supported on \.target '?sm_\w+")
ROCM_LIBRARY = re.compile(r"lib(hipblas|rocblas|amd_comgr|hsa-runtime|rocm_smi|amd_smi)\w*")
_ROCM_TOOL = re.compile(r"\b(rocminfo|rocm-smi|amd-smi|hipconfig|rocm_agent_enumerator|amdgpu-arch|rocprof\w*)\b")
_NO_GPU = re.compile(
    "Cannot initialize CUDA without|not compiled with CUDA|not linked with support for cuda|Found no NVIDIA driver"
    "|No CUDA GPUs are available|Cannot access accelerator device"
)


def install() -> None:
    """An import or a library that fails is recorded at once, so that a fallback after it cannot earn a pass."""
    sys.meta_path.append(_LastResort())
    stock = ctypes.CDLL.__init__

    @functools.wraps(stock)
    def load(library: ctypes.CDLL, name: Any, *args: Any, **options: Any) -> None:
        try:
            stock(library, name, *args, **options)
        except OSError:
            if (found := ROCM_LIBRARY.search(str(name))) and _importer() is not None:
                raise Unsupported(f"loading {found[0]}, which comes with ROCm") from None
            raise

    ctypes.CDLL.__init__ = load  # type: ignore[method-assign, assignment]


class _LastResort(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if name in _INSTALLABLE and _importer() is not None:
            raise Unsupported(_importing(name))
        if name in _NEED_ROCM and _importer() not in (None, "aiter"):  # aiter gets by without these
            raise Unsupported(_importing(name))


def _importing(name: str) -> str:
    if name in _INSTALLABLE:
        return f"importing {name}, which the leaderboard has (run `pip install {name}`)"
    return f"importing {name}, which the leaderboard has and which needs ROCm"


def _importer() -> str | None:
    """The package that asks, unless it is an installed library: those look for many that they do not need."""
    frame = frame_outside("harness.portable.callers.", f"{__name__}.", "importlib.", "_frozen_importlib", "ctypes.")
    installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(frame.f_code.co_filename).parts)
    return None if installed or package_of(frame) in LIBRARIES else package_of(frame)


def excuse(error: BaseException, backend: Backend) -> None:
    """For an error that the variant let through. One that it catches, as around a look at `rocm-smi`, does no harm."""
    # An installed package may import one of these too, and another version of FlyDSL may lack a module.
    if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] in (*_NEED_ROCM, *_INSTALLABLE):
        lack(_importing(str(error.name)))
    if backend == "rocm":
        return
    if backend == "cpu" and _NO_GPU.search(str(error)):
        lack("this use of torch's GPU support on a CPU")
    elif isinstance(error, FileNotFoundError | subprocess.CalledProcessError):
        command = error.filename if isinstance(error, FileNotFoundError) else error.cmd
        if (tool := _ROCM_TOOL.search(str(command))) and not shutil.which(tool[0]):
            lack(f"running {tool[0]}, which comes with ROCm")


def excuse_on_other_boards(error: BaseException) -> None:
    """For a variant of a problem folder that is not AMD's: a library or a chip that its board has."""
    if isinstance(error, ModuleNotFoundError) and error.name in _ON_OTHER_BOARDS:
        lack(f"importing {error.name}, which is not installed")
    elif found := _OTHER_CHIP.search(str(error)):
        lack(f"code for another GPU than this one ({found[0]})")
