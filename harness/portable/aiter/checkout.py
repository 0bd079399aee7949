"""Find and load aiter's own Python in this worker's copy of a checkout."""

import importlib
import sys
from contextlib import nullcontext
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from harness.portable import aiter_files
from harness.portable.aiter import adapting
from harness.portable.aiter_files import setup

# aiter.jit.core puts this package's folder on `sys.path`, and imports its modules by their bare names.
JIT_UTILITIES = "aiter.jit.utils"
# The first would import every operator and torch's compiler, which takes seconds. The second looks for ROCm. The third
# would hide each call inside an operator of torch.
_OURS = ("aiter", f"{JIT_UTILITIES}.cpp_extension", f"{JIT_UTILITIES}.torch_guard")
# The real `import aiter` imports the modules in these, so programs reach them as attributes.
_FILLED_BY_THE_PACKAGE = ("aiter.ops", "aiter.jit", JIT_UTILITIES, "aiter.utility")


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
    elif spec is not None and spec.loader is None:
        spec.loader = _FolderLoader()
    return spec


def find_jit_utility(name: str) -> ModuleSpec | None:
    """Return the spec of one of the checkout's `JIT_UTILITIES` under its bare name."""
    spec = find_spec(f"{JIT_UTILITIES}.{name}")
    if spec is None or spec.origin is None:
        return None
    return ModuleSpec(name, _AdaptingLoader(name, spec.origin), origin=spec.origin)


class _AdaptingLoader(SourceFileLoader):
    """Loads a module of the checkout, and then replaces what would ask ROCm."""

    def exec_module(self, module: ModuleType) -> None:
        if self.name.startswith(f"{JIT_UTILITIES}."):
            importlib.import_module("aiter.jit.core")  # these modules need its `sys.path`
        with adapting.pandas_on_first_use() if self.name == "aiter.ops.gemm_op_a4w4" else nullcontext():
            super().exec_module(module)
        adapting.adapt(module)
        _offer_submodules(module)

    def set_data(self, path: str, data: Any, **options: Any) -> None:
        """Keep bytecode only in the worker's copy. `csrc` is a link to the checkout itself."""
        if not self.name.startswith("csrc."):
            super().set_data(path, data, **options)


class _FolderLoader(Loader):
    """Loads a package that has no `__init__.py`."""

    def exec_module(self, module: ModuleType) -> None:
        _offer_submodules(module)


def _offer_submodules(module: ModuleType) -> None:
    if module.__name__ in _FILLED_BY_THE_PACKAGE:
        vars(module).setdefault("__getattr__", partial(_submodule, module.__name__))


def _submodule(package: str, name: str) -> ModuleType:
    if name.startswith("__") or not name.isidentifier() or not find_spec(f"{package}.{name}"):
        raise AttributeError(f"module '{package}' has no attribute '{name}'")
    return importlib.import_module(f"{package}.{name}")
