"""The names of a checkout's `aiter` package. Its `__init__.py` is read and not run, so each is imported when used."""

import ast
import importlib
import re
from contextlib import suppress
from functools import cache
from types import ModuleType

from harness.portable import aiter_files
from harness.portable.aiter import checkout


def attribute(name: str) -> object:
    """Return what the real `aiter/__init__.py` has under a name, and import no more than that needs."""
    named, starred = _package_imports()
    if name in named:
        module, original = named[name]
        return getattr(__import__(module, fromlist=[original]), original)
    # Of the modules that define the name, the last wins. Those that only import it all have the same object.
    defines = re.compile(rf"^(def|class) {name}\b|^{name}(:.*)? =", re.MULTILINE)
    imports = re.compile(rf"^(from|import) .*\b{name}\b|^ +(\w+ as )?{name},$", re.MULTILINE)
    mentioning = [module for module in starred if name in _source(module)]
    candidates = [module for module in reversed(mentioning) if defines.search(_source(module))]
    candidates += [module for module in mentioning if imports.search(_source(module))]
    for candidate in candidates:
        exporter = importlib.import_module(candidate)
        if name in _public_names(exporter):
            return getattr(exporter, name)
    if checkout.find_spec(f"aiter.{name}"):
        return importlib.import_module(f"aiter.{name}")
    raise AttributeError(f"module 'aiter' has no attribute '{name}'")


def all_attributes() -> dict[str, object]:
    """Return all that `from aiter import *` gives. This imports every operator."""
    named, starred = _package_imports()
    attributes = {}
    for module in map(importlib.import_module, starred):
        attributes.update({name: getattr(module, name) for name in _public_names(module)})
    for name in named:
        with suppress(ModuleNotFoundError):  # aiter gets by without its optional packages
            attributes[name] = attribute(name)
    return attributes


def _public_names(module: ModuleType) -> list[str]:
    return vars(module).get("__all__") or [name for name in vars(module) if not name.startswith("_")]


@cache
def _package_imports() -> tuple[dict[str, tuple[str, str]], list[str]]:
    """Return what `aiter/__init__.py` imports: each name with its module and its name there, and the `*` modules."""
    imports = [node for node in ast.walk(ast.parse(_source("aiter"))) if isinstance(node, ast.ImportFrom)]
    named = {}
    starred = []
    for node in sorted(imports, key=lambda node: node.lineno):
        if node.level != 1 or node.module is None:  # `from . import x` gives a submodule, which is found as such
            continue
        for alias in node.names:
            if alias.name == "*":
                starred.append(f"aiter.{node.module}")
            else:
                named[alias.asname or alias.name] = (f"aiter.{node.module}", alias.name)
    return named, starred


@cache
def _source(module: str) -> str:
    path = aiter_files.root().joinpath(*module.split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file.read_text(encoding="utf-8") if file.is_file() else ""
