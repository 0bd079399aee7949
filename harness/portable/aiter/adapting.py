"""The changes that a few of a checkout's modules need, where they would ask ROCm or share a file."""

import importlib
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.portable import aiter_files
from harness.portable.aiter import gemm_log, jit
from harness.portable.aiter.state import get_arch, get_cu_num, on_gpu
from harness.portable.observe import Unsupported, warn

_SHARED_MERGE_FOLDER = "/tmp/aiter_configs"


def adapt(module: ModuleType) -> None:
    """Change a module that has just been run, if it is one of those."""
    name = module.__name__
    leaf = name.rpartition(".")[2]
    if name == "aiter.jit.core":
        _adapt_core(module)
    elif name == "csrc.cpp_itfs.utils":  # a second way in which aiter builds C++
        vars(module)["compile_lib"] = _refuse_library
    elif name == "aiter.test_common" and not on_gpu():
        vars(module)["get_trace_perf"] = _no_time
    elif leaf == "chip_info":
        _adapt_chip_info(module)
    elif leaf == "arch_info":  # it asks Triton, which on NVIDIA names the real chip
        vars(module)["get_arch"] = get_arch
    elif leaf == "fp4_utils":
        _warn_of_ties_at_launch(module)
    gemm_log.watch(module)


@contextmanager
def pandas_on_first_use() -> Iterator[None]:
    """Put off this block's import of pandas. It takes longer than all the rest, and only a table's lookup uses it."""
    placeholder = ModuleType("pandas")

    def withdraw() -> None:
        if sys.modules.get("pandas") is placeholder:
            del sys.modules["pandas"]

    def get_attribute(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        withdraw()
        return getattr(importlib.import_module("pandas"), name)

    vars(placeholder)["__getattr__"] = get_attribute
    sys.modules.setdefault("pandas", placeholder)
    try:
        yield
    finally:
        withdraw()


def _no_time(*_args: object, **_options: object) -> float:
    """Stand for the time that aiter's tests read from a GPU's profile, so that they go on to check their results."""
    warn("aiter's tests take their times from a GPU's profiler, so they print nan here", "other")
    return math.nan


def _adapt_chip_info(chip_info: ModuleType) -> None:
    """Answer what aiter would ask `rocminfo`."""
    vars(chip_info).update(get_gfx=get_arch, get_cu_num=get_cu_num, _detect_native=lambda: [get_arch()])


def _refuse_library(_source: str, folder: str, *_args: object, **_options: object) -> None:
    jit.refuse_build(folder)


def _adapt_core(core: ModuleType) -> None:
    vars(core).update(compile_ops=jit.compile_ops, get_module=jit.get_module, build_module=jit.refuse_build)
    if "AITER_CONFIG" in vars(core):
        _merge_tables_privately(core.AITER_CONFIG)


def _merge_tables_privately(config_class: Any) -> None:
    """Make aiter merge its tuning tables in this worker's copy, and not in one file for the whole machine."""
    own_folder = aiter_files.root() / "merged-configs"

    def moved(constant: object) -> object:
        is_folder = isinstance(constant, str) and constant.rstrip("/") == _SHARED_MERGE_FOLDER
        return f"{own_folder}/" if is_folder else constant

    stock_merge = config_class.update_config_files
    code = stock_merge.__code__
    stock_merge.__code__ = code.replace(co_consts=tuple(map(moved, code.co_consts)))

    def merge(config: object, paths: str, *args: object, **options: object) -> str:
        merged = stock_merge(config, paths, *args, **options)
        if merged != paths and not Path(merged).is_relative_to(aiter_files.root()):
            raise Unsupported(f"an aiter that merges its tuning tables into {merged}, which other workers may replace")
        return merged

    config_class.update_config_files = merge


def _warn_of_ties_at_launch(fp4_utils: ModuleType) -> None:
    """If this build's quantiser rounds ties away from zero, make each launch of it say so."""
    kernel = vars(fp4_utils).get("_dynamic_mxfp4_quant_kernel_asm_layout")
    if kernel and "tie breaking up" in kernel.src:
        from harness.portable.aiter.standin.quantisers import warn_of_ties  # this imports Triton

        kernel.add_pre_run_hook(warn_of_ties)
