"""aiter.jit, which builds aiter's C++ with ROCm. Here a compiled function is one of ours, or is unsupported."""

import importlib
import logging
import os
from collections.abc import Callable
from functools import partial, update_wrapper
from types import ModuleType
from typing import Any, NoReturn

import torch

from harness.model.targets import MI355X
from harness.portable import aiter_files
from harness.portable.aiter.exports import COMPILED
from harness.portable.aiter.missing import Lacking
from harness.portable.aiter_files import setup
from harness.portable.observe import Unsupported

Function = Callable[..., Any]

logger = logging.getLogger("aiter")
_operators: dict[str, Function] = {}


class Constants:
    """The constants of aiter.jit.core. Each is computed when it is first imported."""

    @property
    def root(self) -> str:
        return str(aiter_files.root())

    @property
    def csrc(self) -> str:
        return f"{self.root}/csrc"

    @property
    def hsa(self) -> str:
        return f"{self.root}/hsa/"

    @property
    def tuned_table(self) -> str:
        return f"{self.root}/{aiter_files.TUNED_TABLE}"

    @property
    def logs_tuned_config(self) -> int:
        return int(os.environ.get("AITER_LOG_TUNED_CONFIG", "0"))


constants = Constants()


class Operators(ModuleType):
    """`torch.ops.aiter`, through which variants reach aiter's calls without its Python wrappers."""

    def __getattr__(self, name: str) -> Function:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "gemm_a4w4" or any(name in functions for functions in COMPILED.values()):
            function = getattr(importlib.import_module("aiter"), name)
        elif name in _operators:
            function = _operators[name]
        elif setup.checkout:
            raise Unsupported(f"torch.ops.aiter.{name}")
        else:
            return Lacking(f"{self.__name__}.{name}")
        operator = partial(function)  # a new object, so that the function itself gets no attribute
        vars(operator)["default"] = operator  # its one overload
        return operator


def start() -> None:
    """Do to the process what importing the real aiter does."""
    vars(torch.ops)["aiter"] = Operators("torch.ops.aiter")
    os.environ["AITER_ASM_DIR"] = constants.hsa


def get_asm_dir() -> str:
    """Return the folder with the assembly kernels for gfx950."""
    return constants.hsa + MI355X.arch


def get_module(md_name: str) -> ModuleType:
    """Return our version of a module that aiter builds from C++, or raise Unsupported."""
    if md_name not in COMPILED:
        _refuse(md_name)
    return importlib.import_module(f"aiter.jit.{md_name}")


def compile_ops(_md_name: str, fc_name: str | None = None, *_args: object, **_options: object) -> Function:
    """Return a decorator that replaces the declaration of a compiled function with ours, or with a refusal."""

    def bind(declared: Function) -> Function:
        name = fc_name or declared.__name__
        if name not in COMPILED.get(_md_name, ()):
            return update_wrapper(partial(_refuse, name), declared)
        ours = getattr(get_module(_md_name), name)
        return update_wrapper(partial(ours), declared)

    return bind


def torch_compile_guard(*_args: object, **_options: object) -> Callable[[Function], Function]:
    """Return a decorator that offers a function under `torch.ops.aiter`. A direct call of it stays as it is."""

    def register(function: Function) -> Function:
        _operators[function.__name__] = function
        return function

    return register


def _refuse(name: str, /, *_args: object, **_options: object) -> NoReturn:
    raise Unsupported(f"aiter's {name}, which needs ROCm to build")
