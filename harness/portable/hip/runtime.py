"""Load our libamdhip64, and pass its calls to the functions of api.py and hiprtc.py that bear their names."""

import ctypes
import inspect
import re
from functools import cache
from typing import Any

from harness.portable.hip import api, build, hiprtc
from harness.portable.hip.build import SONAME
from harness.portable.missing_software import ROCM_LIBRARY
from harness.portable.observe import Unsupported, compiling, has_pending, keep_pending, raise_pending

_OURS = re.compile(r"\blib(amdhip64|hiprtc)\.so")
_LIBRARY_PATH = "library_path"  # not one of HIP's functions: our `dlopen` asks for it

__all__ = ["SONAME", "library_path", "load", "watch_calls"]


@cache
def load() -> ctypes.CDLL:
    """Build and load our libamdhip64, and return it."""
    with compiling("the HIP runtime"):
        library = ctypes.CDLL(str(build.runtime_library()), ctypes.RTLD_GLOBAL)
    callback = ctypes.c_void_p.in_dll(library, "harness_serve")
    callback.value = ctypes.cast(_serve, ctypes.c_void_p).value
    return library


def library_path(name: str) -> str:
    """Return the file to open for a library that a variant names: our runtime for HIP's, and otherwise the name."""
    if _OURS.search(name):
        return load()._name
    return name


def watch_calls(library: Any) -> None:
    """If a `ctypes` library uses our runtime, make its functions raise what went wrong during the call."""
    if not hasattr(library, "harness_serve"):
        return
    plain_function: Any = library._FuncPtr

    class WatchedFunction(plain_function):
        _flags_ = plain_function._flags_
        _restype_ = plain_function._restype_

        def __call__(self, *arguments: Any) -> Any:
            result = super().__call__(*arguments)
            raise_pending()
            return result

    library._FuncPtr = WatchedFunction


@ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
def _serve(called: bytes, words: Any) -> int:
    """Answer a call from C, given the function's name and its arguments. An exception is kept for `raise_pending`."""
    name = called.decode()
    try:
        return _call(name, words)
    except api.HipError as refusal:
        api.set_last_error(refusal.code)
        return refusal.code
    except BaseException as error:
        keep_pending(error)
    if name == _LIBRARY_PATH:
        return api.constant(SONAME + ".absent")
    if "Launch" in name:
        return api.Status.hipSuccess  # a fault is not reported to the caller, whose check might end the process
    return api.Status.hipErrorNotSupported


def _call(name: str, words: Any) -> int:
    """Call the Python function that stands for one of HIP's, and return its result as a word."""
    if name == _LIBRARY_PATH:
        wanted = api.text_at(words[0])
        if rocm_library := ROCM_LIBRARY.search(wanted):
            raise Unsupported(f"loading {rocm_library[0]}, which comes with ROCm")
        return api.constant(library_path(wanted))
    if api.NOTHING_TO_DO.fullmatch(name):
        return api.Status.hipSuccess
    if has_pending() and "Launch" in name:  # no kernel runs after a fault
        return api.Status.hipSuccess
    module = hiprtc if name.startswith("hiprtc") else api
    function = getattr(module, name.lstrip("_"), None)
    if function is None:
        raise Unsupported(f"{name} in our HIP runtime")
    arguments = [words[index] & mask for index, mask in enumerate(_parameter_masks(function))]
    result = function(*arguments)
    return api.Status.hipSuccess if result is None else result


@cache
def _parameter_masks(function: Any) -> list[int]:
    """Return a mask for each parameter. One annotated as `int` has 32 bits, and the rest of its word is undefined."""
    parameters = inspect.signature(function).parameters.values()
    return [2**32 - 1 if parameter.annotation is int else 2**64 - 1 for parameter in parameters]
