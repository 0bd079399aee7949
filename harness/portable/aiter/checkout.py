"""aiter's own Python, from a checkout. It needs no ROCm once it is told the chip and given our compiled operators."""

import importlib
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.portable import aiter_files
from harness.portable.aiter import jit
from harness.portable.aiter.state import get_arch, get_cu_num, on_gpu
from harness.portable.aiter_files import setup
from harness.portable.observe import Unsupported, warn

# aiter.jit.core puts this package's folder on `sys.path`, and imports its modules by their bare names.
JIT_UTILITIES = "aiter.jit.utils"
# The first would import every operator and torch's compiler, which takes seconds. The second looks for ROCm. The third
# would hide each call inside an operator of torch.
_OURS = ("aiter", f"{JIT_UTILITIES}.cpp_extension", f"{JIT_UTILITIES}.torch_guard")
# The real `import aiter` imports the modules in these, so programs reach them as attributes.
_FILLED_BY_THE_PACKAGE = ("aiter.ops", "aiter.jit", JIT_UTILITIES, "aiter.utility")
_SHARED_MERGE_FOLDER = "/tmp/aiter_configs"


def covers(name: str) -> bool:
    """Return whether the module of this name comes from the checkout, and not from us."""
    return setup.checkout is not None and name not in _OURS and not name.startswith("aiter.jit.module_")


def is_jit_utility(name: str) -> bool:
    """Return whether this is the bare name under which aiter.jit.core imports a module that needs ROCm."""
    return name in ("chip_info", "cpp_extension", "torch_guard") and "aiter.jit.core" in sys.modules


def is_in_sources(name: str) -> bool:
    """Return whether this is one of the modules beside aiter's C++, which aiter.jit.core also puts on `sys.path`."""
    return name.startswith("csrc.") and "aiter.jit.core" in sys.modules


def find_spec(name: str) -> ModuleSpec | None:
    """Return the spec of a module in this worker's copy of the checkout, or None if it has no such module."""
    packages = name.split(".")[:-1]
    spec = PathFinder.find_spec(name, [str(aiter_files.root().joinpath(*packages))])
    if spec is not None and isinstance(spec.loader, SourceFileLoader):
        spec.loader = _AdaptingLoader(name, spec.loader.path)
    return spec


# The changes that a few modules need


class _AdaptingLoader(SourceFileLoader):
    """Loads a module of the checkout, and then replaces what would ask ROCm."""

    def exec_module(self, module: ModuleType) -> None:
        if self.name.startswith(f"{JIT_UTILITIES}."):
            importlib.import_module("aiter.jit.core")  # these modules need its `sys.path`
        with _pandas_on_first_use() if self.name == "aiter.ops.gemm_op_a4w4" else nullcontext():
            super().exec_module(module)
        leaf = self.name.rpartition(".")[2]
        if self.name == "aiter.jit.core":
            _adapt_core(module)
        elif self.name == "csrc.cpp_itfs.utils":  # a second way in which aiter builds C++
            vars(module)["compile_lib"] = _refuse_library
        elif self.name in _FILLED_BY_THE_PACKAGE:
            vars(module).setdefault("__getattr__", partial(_submodule, self.name))
        elif self.name == "aiter.test_common" and not on_gpu():
            vars(module)["get_trace_perf"] = _no_time
        elif leaf == "chip_info":
            _adapt_chip_info(module)
        elif leaf == "arch_info":  # it asks Triton, which on NVIDIA names the real chip
            vars(module)["get_arch"] = get_arch
        elif leaf == "fp4_utils":
            _warn_of_ties_at_launch(module)

    def set_data(self, path: str, data: Any, **options: Any) -> None:
        """Keep bytecode only in the worker's copy. `csrc` is a link to the checkout itself."""
        if not self.name.startswith("csrc."):
            super().set_data(path, data, **options)


@contextmanager
def _pandas_on_first_use() -> Iterator[None]:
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


def find_jit_utility(name: str) -> ModuleSpec | None:
    """Return the spec of one of the checkout's `JIT_UTILITIES` under its bare name."""
    spec = find_spec(f"{JIT_UTILITIES}.{name}")
    if spec is None or spec.origin is None:
        return None
    return ModuleSpec(name, _AdaptingLoader(name, spec.origin), origin=spec.origin)


def _submodule(package: str, name: str) -> ModuleType:
    if name.startswith("__") or not name.isidentifier() or not find_spec(f"{package}.{name}"):
        raise AttributeError(f"module '{package}' has no attribute '{name}'")
    return importlib.import_module(f"{package}.{name}")


def _no_time(*_args: object, **_options: object) -> float:
    """Stand for the time that aiter's tests read from a GPU's profile, so that they go on to check their results."""
    warn("aiter's tests time a call by a GPU's profile, so their times are nan here", "other")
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
