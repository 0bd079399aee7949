"""aiter.jit, which builds aiter's C++ with ROCm. Here a compiled function is one of ours, or is unsupported."""

import importlib
import inspect
import logging
import os
from collections.abc import Callable
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any, NoReturn

import torch

from harness.model.targets import MI355X
from harness.portable import aiter_files, callers
from harness.portable.aiter import enums, followed
from harness.portable.aiter.exports import COMPILED, COMPILED_FOR_CTYPES
from harness.portable.aiter.missing import Lacking
from harness.portable.aiter_files import setup
from harness.portable.observe import Unsupported

Function = Callable[..., Any]

logger = logging.getLogger("aiter")
_operators: dict[str, Function] = {}
_registered_with_torch = torch.ops.aiter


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
        asker = callers.package_outside(f"{__name__}.")
        if asker == "torch" or hasattr(_registered_with_torch, name):  # some of aiter goes to torch.library itself
            return getattr(_registered_with_torch, name)
        aiter = importlib.import_module("aiter")
        if setup.checkout:
            function = _registered(aiter, name)
        elif name == "gemm_a4w4" or any(name in functions for functions in COMPILED.values()):
            function = getattr(aiter, name)
        else:
            return Lacking(f"{self.__name__}.{name}")
        operator = partial(function)  # a new object, so that the function itself gets no attribute
        vars(operator)["default"] = operator  # its one overload
        return operator

    def __delattr__(self, name: str) -> None:
        delattr(_registered_with_torch, name)


def _registered(aiter: ModuleType, name: str) -> Function:
    """Return the operator that the checkout registers under a name, once the module that has it is imported."""
    if name not in _operators:
        getattr(aiter, name.lstrip("_"), None)
    operator = _operators.get(name) or getattr(_registered_with_torch, name, None)
    if operator is None:
        raise Unsupported(f"torch.ops.aiter.{name}")
    return operator


def start() -> None:
    """Do to the process what importing the real aiter does."""
    vars(torch.ops)["aiter"] = Operators("torch.ops.aiter")
    os.environ["AITER_ASM_DIR"] = constants.hsa
    # aiter itself logs every shape that it looks up. Here that has to be asked for.
    default_level = "INFO" if constants.logs_tuned_config else "WARNING"
    logger.setLevel(os.environ.get("AITER_LOG_LEVEL", default_level).upper())
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("[aiter] %(message)s"))
    logger.handlers = [handler]
    logger.propagate = False


def get_asm_dir() -> str:
    """Return the folder with the assembly kernels for gfx950."""
    return constants.hsa + MI355X.arch


def get_module(md_name: str) -> ModuleType:
    """Return our version of a module that aiter builds from C++, or raise Unsupported."""
    if md_name in enums.MODULES and setup.checkout:
        return enums.Module(md_name)
    if md_name not in COMPILED:
        _refuse(md_name)
    return importlib.import_module(f"aiter.jit.{md_name}")


def refuse_build(md_name: str, *_args: object, **_options: object) -> NoReturn:
    _refuse(md_name)


def compile_ops(
    _md_name: str, fc_name: str | None = None, *_args: object, ffi_type: str = "pybind", **_options: object
) -> Function:
    """Return a decorator that replaces the declaration of a compiled function with ours, or with a refusal."""

    def bind(declared: Function) -> Function:
        name = fc_name or declared.__name__

        @cache
        def ours() -> Function:
            return _implementation(_md_name, name, ffi_type, inspect.signature(declared))

        @wraps(declared)
        def call(*args: object, **options: object) -> object:
            function = ours()
            followed.check_kernel(_md_name)
            return function(*args, **options)

        _operators[declared.__name__] = call
        return call

    return bind


def _implementation(md_name: str, name: str, ffi_type: str, declared: inspect.Signature) -> Function:
    """Return our version of a compiled function, which takes its arguments as the checkout declares them."""
    if md_name in enums.MODULES:
        return enums.read(name)
    exports = COMPILED_FOR_CTYPES if ffi_type == "ctypes" else COMPILED
    if name not in exports.get(md_name, ()):
        _refuse(name)
    home, _, attribute = exports[md_name][name].partition(":")
    function = getattr(importlib.import_module(home, __package__), attribute)
    known = inspect.signature(function).parameters
    if unknown := [parameter for parameter in declared.parameters if parameter not in known]:
        raise Unsupported(f"aiter's {name} with the parameter {unknown[0]}, which our version of it lacks")

    def call(*args: object, **options: object) -> object:
        bound = declared.bind(*args, **options)
        bound.apply_defaults()
        return function(**bound.arguments)

    return call


def torch_compile_guard(*_args: object, **_options: object) -> Callable[[Function], Function]:
    """Return a decorator that offers a function under `torch.ops.aiter`. A direct call of it stays as it is."""

    def register(function: Function) -> Function:
        _operators[function.__name__] = function
        return function

    return register


def _refuse(name: str, /, *_args: object, **_options: object) -> NoReturn:
    raise Unsupported(f"aiter's {name}, which needs ROCm to build")
