"""Answer every import of `aiter` and its modules: from the checkout, from `exports`, or as something that we lack."""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType

from harness.portable import aiter_files, callers
from harness.portable.aiter import checkout, jit, missing, package_names
from harness.portable.aiter.exports import MODULES
from harness.portable.aiter.state import host
from harness.portable.aiter_files import setup


class Importer(MetaPathFinder, Loader):
    """Finds all of aiter's modules, and makes those that do not come from the checkout."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if setup.checkout and checkout.is_jit_utility(name):
            return self._find_jit_utility(name)
        if setup.checkout and checkout.is_in_sources(name):
            return checkout.find_spec(name)
        if name.partition(".")[0] != "aiter":
            return None
        if checkout.covers(name):
            return checkout.find_spec(name)
        if setup.checkout and name == "aiter":  # aiter.jit.core asks where the package is
            return ModuleSpec(name, self, origin=_file_of(name), is_package=True)
        parent, _, leaf = name.rpartition(".")
        if name not in MODULES and leaf in MODULES.get(parent, ()):  # it is an attribute, and no module
            return None
        return ModuleSpec(name, self, is_package=True)

    def _find_jit_utility(self, name: str) -> ModuleSpec | None:
        full_name = f"{checkout.JIT_UTILITIES}.{name}"
        if checkout.covers(full_name):
            return checkout.find_jit_utility(name)
        return ModuleSpec(name, self, loader_state=full_name)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        name = spec.loader_state or spec.name
        return ModuleType(name) if name in MODULES else missing.Lacking(name)

    def exec_module(self, module: ModuleType) -> None:
        """Leave a module empty, and fetch each name when it is first asked for, as most of them import Triton."""
        if module.__name__ in MODULES:
            host.exported[module.__name__] = {}
            vars(module)["__getattr__"] = partial(_get_attribute, module)
            vars(module)["__dir__"] = partial(_names, module.__name__)
        if module.__name__ == "aiter":
            jit.start()


def _get_attribute(module: ModuleType, name: str) -> object:
    """Return an attribute of one of our modules that has not been fetched yet."""
    if setup.checkout and module.__name__ == "aiter" and name not in ("logger", "__file__"):
        return _fetch_from_checkout(module, name)
    if name in MODULES[module.__name__]:
        return _fetch_export(module, name)
    if name == "__all__":
        return [public for public in _names(module.__name__) if not public.startswith("_")]
    if name == "__file__" and not _library_asks():
        return _file_of(module.__name__)
    child = f"{module.__name__}.{name}"
    if child in MODULES:
        return importlib.import_module(child)
    return missing.attribute(module.__name__, name)


def _fetch_export(module: ModuleType, name: str) -> object:
    """Import what `exports` gives for a name, put it in the module, and return it."""
    home, _, attribute = MODULES[module.__name__][name].partition(":")
    value = importlib.import_module(home, __package__)
    if attribute:
        value = attrgetter(attribute)(value)
    host.exported[module.__name__][name] = value
    return vars(module).setdefault(name, value)


def _fetch_from_checkout(package: ModuleType, name: str) -> object:
    """Find what the checkout's `aiter` has under a name, put it in our package, and return it."""
    if name == "__all__":
        vars(package).update(package_names.all_attributes() | vars(package))
        return [public for public in vars(package) if not public.startswith("_")]
    if name.startswith("__") or not name.isidentifier():
        raise AttributeError(f"module 'aiter' has no attribute '{name}'")
    return vars(package).setdefault(name, package_names.attribute(name))


def _names(module: str) -> list[str]:
    """Return the names that one of our modules exports, and those of its submodules."""
    if setup.checkout and module == "aiter":
        return list(vars(sys.modules[module]))
    names = list(MODULES[module])
    for other in MODULES:
        parent, _, leaf = other.rpartition(".")
        if parent == module:
            names.append(leaf)
    return names


def _library_asks() -> bool:
    """Return whether a library is asking for an attribute, as `inspect` does when it scans all modules for a file."""
    package = callers.package_outside("harness.portable.aiter.")
    return package in callers.LIBRARIES or package in sys.stdlib_module_names


def _file_of(module: str) -> str:
    """Return the path that a module would have in this worker's aiter folder.

    Variants find aiter's folders from `__file__`, and some rewrite its source, so they must never be shown our own.
    """
    path = aiter_files.root().joinpath(*module.split("."))
    is_package = any(name.startswith(f"{module}.") for name in MODULES)
    return str(path / "__init__.py" if is_package else path.with_suffix(".py"))
