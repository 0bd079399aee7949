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

from harness.portable.callers import LIBRARIES, file_of, frame_outside, package_of
from harness.portable.observe import Backend, Unsupported, lack

_NEED_ROCM = ("_mlir", "amdsmi", "hipblaslt", "iris", "rocdsl")
_OPTIONAL_TO_AITER = (*_NEED_ROCM, "flydsl")  # aiter gets by without these
_INSTALLABLE = ("einops", "flydsl", "pandas", "pybind11", "tinygrad")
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
    """Record a missing module or ROCm library when it is asked for, so that a fallback after it cannot earn a pass."""
    sys.meta_path.append(_MissingModules())
    stock_load = ctypes.CDLL.__init__

    @functools.wraps(stock_load)
    def load(library: ctypes.CDLL, name: Any, *args: Any, **options: Any) -> None:
        try:
            stock_load(library, name, *args, **options)
        except OSError:
            rocm_library = ROCM_LIBRARY.search(str(name))
            if rocm_library and _importing_package() is not None:
                raise Unsupported(f"loading {rocm_library[0]}, which comes with ROCm") from None
            raise

    ctypes.CDLL.__init__ = load  # type: ignore[method-assign, assignment]


class _MissingModules(MetaPathFinder):
    """The last finder on `sys.meta_path`, which is asked only for modules that no other has found."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if name not in _INSTALLABLE and name not in _NEED_ROCM:
            return
        importer = _importing_package()
        if importer is not None and not (importer == "aiter" and name in _OPTIONAL_TO_AITER):
            raise Unsupported(_describe_import(name))


def _describe_import(name: str) -> str:
    if name.partition(".")[0] == "flydsl" and name != "flydsl":
        return f"importing {name}, which the installed version of FlyDSL lacks"
    if name in _INSTALLABLE:
        return f"importing {name}, which is not installed (run `pip install {name}`)"
    return f"importing {name}, which needs ROCm"


def _importing_package() -> str | None:
    """Return the package that asks for a module or a shared library.

    Return None for an installed library, as libraries look for much that they do not need.
    """
    frame = frame_outside(f"{__name__}.", "importlib.", "_frozen_importlib", "ctypes.")
    folders = Path(file_of(frame)).parts
    if "site-packages" in folders or "dist-packages" in folders or package_of(frame) in LIBRARIES:
        return None
    return package_of(frame)


def excuse(error: BaseException, backend: Backend) -> None:
    """Make the case unsupported if the error that ended it comes from software that this machine lacks.

    This is for an error that the variant let through. One that it catches, as around a call of `rocm-smi`, is harmless.
    """
    if isinstance(error, ModuleNotFoundError):
        # An installed package may import one of these too, and another version of FlyDSL may lack a module.
        package = (error.name or "").partition(".")[0]
        if package in _NEED_ROCM or package in _INSTALLABLE:
            lack(_describe_import(str(error.name)))
    if backend == "rocm":
        return
    if backend == "cpu" and _NO_GPU.search(str(error)):
        lack("this use of torch's GPU support on a CPU")
    elif isinstance(error, FileNotFoundError):
        _excuse_missing_tool(error.filename)
    elif isinstance(error, subprocess.CalledProcessError):
        _excuse_missing_tool(error.cmd)


def _excuse_missing_tool(command: object) -> None:
    tool = _ROCM_TOOL.search(str(command))
    if tool and not shutil.which(tool[0]):
        lack(f"running {tool[0]}, which comes with ROCm")


def excuse_on_other_boards(error: BaseException) -> None:
    """Make the case unsupported if it needs a library or a GPU that one of the NVIDIA boards has."""
    if isinstance(error, ModuleNotFoundError) and error.name in _ON_OTHER_BOARDS:
        lack(f"importing {error.name}, which is not installed")
    elif found := _OTHER_CHIP.search(str(error)):
        lack(f"code for another GPU than this one ({found[0]})")
