"""Catch the ways in which a variant builds HIP. Nothing slow is imported until it takes one."""

import ctypes
import functools
import importlib.abc
import importlib.machinery
import re
import subprocess
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from harness.portable.callers import LIBRARIES, package_outside
from harness.portable.hip.source import written_for_amd
from harness.portable.observe import Backend, Unsupported

_EXTENSIONS = "torch.utils.cpp_extension"
_ROCM_LIBRARY = re.compile(r"\blib(amdhip64|hiprtc|amd_comgr|hsa-runtime64|hipblas\w*|rocblas)\.so")
_ROCM_COMPILER = re.compile(r"\s*(?:\S*/)?(hipcc|amdclang(?:\+\+)?)(?:\s|$)|\s*(/opt/rocm\S*/\S+)")


def install(backend: Backend) -> None:
    if _EXTENSIONS in sys.modules:
        _replace_loaders(sys.modules[_EXTENSIONS], backend)
    sys.meta_path.insert(0, _Finder(backend))
    _refuse_torchs_hiprtc(backend)
    _vet_first_argument(ctypes.CDLL, "name", _refuse_rocm_library)
    _vet_first_argument(subprocess.Popen, "args", _refuse_rocm_compiler)


def _replace_loaders(module: ModuleType, backend: Backend) -> None:
    from harness.portable.hip import extension

    vars(module).update(
        load_inline=extension.replace(module.load_inline, backend), load=extension.replace(module.load, backend)
    )
    vars(module)["ROCM_HOME"] = module.ROCM_HOME or "/opt/rocm"  # variants build include paths from it


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name == "hip" and not importlib.machinery.PathFinder.find_spec(name):
            raise Unsupported("hip-python (hiprtc and hipModule)")
        if name != _EXTENSIONS or not (spec := importlib.machinery.PathFinder.find_spec(name, path)):
            return None
        assert spec.loader
        execute = spec.loader.exec_module

        def execute_and_replace(module: ModuleType) -> None:
            execute(module)
            _replace_loaders(module, self._backend)

        vars(spec.loader)["exec_module"] = execute_and_replace
        return spec


def _refuse_torchs_hiprtc(backend: Backend) -> None:
    """torch.cuda._compile_kernel is hiprtc on ROCm, and NVRTC on NVIDIA."""
    real = torch.cuda._compile_kernel

    def compile_kernel(kernel_source: str, *args: Any, **options: Any) -> Any:
        if backend == "cpu" or written_for_amd(kernel_source):
            raise Unsupported("torch.cuda._compile_kernel (hiprtc)")
        return real(kernel_source, *args, **options)

    vars(torch.cuda)["_compile_kernel"] = compile_kernel


def _vet_first_argument(kind: Any, keyword: str, vet: Callable[[Any], None]) -> None:
    construct = kind.__init__

    @functools.wraps(construct)
    def vetted(self: Any, *args: Any, **options: Any) -> None:
        vet(args[0] if args else options.get(keyword))
        construct(self, *args, **options)

    kind.__init__ = vetted


def _refuse_rocm_library(name: Any) -> None:
    if (found := _ROCM_LIBRARY.search(str(name))) and not _called_by_library():
        raise Unsupported(f"{found[0]} through ctypes (hiprtc and hipModule)")


def _refuse_rocm_compiler(command: Any) -> None:
    program = command[0] if isinstance(command, list | tuple) and command else command
    if (found := _ROCM_COMPILER.match(str(program))) and not _called_by_library():
        raise Unsupported(f"running {found[1] or found[2]} directly; use load_inline")


def _called_by_library() -> bool:
    """torch, Triton and we ourselves look for ROCm, and cope with not finding it."""
    return package_outside(f"{__name__}.", "ctypes.", "subprocess.") in LIBRARIES
