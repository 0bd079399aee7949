"""Connect a loaded extension to Python: the functions that it offers, and the calls that its C++ makes back.

native/python.cpp, native/tensor.cpp and include/torch call the public methods of `Bridge` by their names. Those methods
are ATen's operators and pybind11's conversions, served by Python's torch.
"""

import ctypes
import math
import operator
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness import torch_private
from harness.portable.cuda_on_cpu.host import copy_to_gpu, is_host, mark_as_host
from harness.portable.cuda_on_cpu.runtime import Stream
from harness.portable.emulation import memory
from harness.portable.observe import Backend, Unsupported, note, raise_pending

# Each parameter's name, with a tuple that holds its default or is empty.
Keywords = tuple[tuple[str, tuple[Any, ...]], ...]


class Bridge:
    """Loads an extension's library. Its functions are then the attributes of `module`."""

    def __init__(self, name: str, library: Path, backend: Backend) -> None:
        self.device = torch.device(backend)
        self.module = ModuleType(name)
        self.module.__file__ = str(library)
        self._library = ctypes.PyDLL(str(library), mode=os.RTLD_NOW)
        self._library.harness_connect.restype = ctypes.py_object
        self._library.harness_invoke.restype = ctypes.py_object
        _result_or_raise(self._library.harness_connect(ctypes.py_object(self)))

    # pybind11

    def define(self, library: str, schema: str, address: int, count: int, keywords: Keywords) -> None:
        """Offer a C++ function on the module, or under `torch.ops` if it belongs to an operator library."""
        qualified_name = schema.partition("(")[0]
        name = qualified_name.rpartition("::")[2].strip()

        def function(*given: Any, **named: Any) -> Any:
            note(f"{self.module.__name__}.{name}", "emulated")
            arguments = ctypes.py_object(_positional_arguments(name, count, keywords, given, named))
            try:
                return _result_or_raise(self._library.harness_invoke(ctypes.c_void_p(address), arguments))
            finally:
                memory.unpin()

        owner = getattr(torch.ops, library) if library else self.module
        if name in vars(self.module):
            vars(owner)[name] = _overloaded(vars(owner)[name], function)
        else:
            vars(owner)[name] = function

    def expect(self, value: Any, kind: str) -> Any:
        """Return an argument as a "bool" or a "Tensor", or raise TypeError as pybind11 would."""
        if kind == "bool" and isinstance(value, int | None):
            return bool(value)
        if kind == "Tensor" and isinstance(value, torch.Tensor):
            return value
        raise TypeError(f"incompatible function arguments: expected {kind}, got {type(value).__name__}")

    def expect_integer(self, value: Any, size: int, signed: bool) -> int:
        """Return an argument as an integer of `size` bytes, or raise TypeError as pybind11 would."""
        number = operator.index(value)
        try:
            number.to_bytes(size, "little", signed=signed)
        except OverflowError:
            raise TypeError(f"incompatible function arguments: {number} does not fit in {size} bytes") from None
        return number

    def encode(self, text: str | bytes) -> bytes:
        return text.encode() if isinstance(text, str) else text

    def ellipsis(self) -> Any:
        return ...

    def slice_of(self, start: int | None, stop: int | None, step: int | None) -> slice:
        return slice(start, stop, step)

    def list_of(self, items: tuple[Any, ...]) -> list[Any]:
        return list(items)

    # ATen

    def method(self, name: str, given: tuple[Any, ...]) -> Any:
        """Call a method of the tensor that is the first of the arguments, and return its result."""
        if name == "data_ptr" and not is_host(given[0]):
            memory.pin(given[0].untyped_storage())
        if name in _METHODS_THAT_DIFFER:
            return self._call(name, _METHODS_THAT_DIFFER[name], given)
        return self._call(name, getattr(torch.Tensor, name), given)

    def function(self, name: str, given: tuple[Any, ...]) -> Any:
        """Call a function of the namespace `at`, and return its result."""
        if name == "from_blob":
            return self._call(name, _from_blob, given)
        return self._call(name, getattr(torch, name), given)

    def options(self, dtype: str | None, on_gpu: bool | None) -> dict[str, Any]:
        """Return the fields of a `TensorOptions` that are set, as an argument for `method` or `function`."""
        options: dict[str, Any] = {}
        if dtype is not None:
            options["dtype"] = getattr(torch, dtype)
        if on_gpu is not None:
            options["on_gpu"] = on_gpu
        return options

    def on_gpu(self, tensor: torch.Tensor) -> bool:
        return tensor.device.type == self.device.type and not is_host(tensor)

    def dtype_index(self, dtype: torch.dtype, known: tuple[str, ...]) -> int:
        """Return the position of a dtype among the names that our headers know."""
        name = str(dtype).removeprefix("torch.")
        if name not in known:
            raise Unsupported(f"{dtype} in our torch headers")
        return known.index(name)

    def current_stream(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.current_stream().cuda_stream
        return Stream.current.cuda_stream

    def _call(self, name: str, function: Any, given: tuple[Any, ...]) -> Any:
        """Call one of torch's functions with the arguments of its C++ form. Options among them become keywords."""
        arguments = []
        options: dict[str, Any] = {}
        for argument in given:
            if isinstance(argument, dict):
                options.update(argument)
            else:
                arguments.append(argument)
        on_gpu = options.pop("on_gpu", None)
        if on_gpu is None and not torch_private.tree_any(torch.is_tensor, arguments):
            on_gpu = False  # with no tensor to follow, C++ makes a new one on the host
        if on_gpu is not None:
            options["device"] = self.device if on_gpu else torch.device("cpu")
        try:
            result = function(*arguments, **options)
        except TypeError as error:  # C++ spells this call otherwise than Python does
            reason = str(error).splitlines()[0]
            raise Unsupported(f"this form of ATen's {name} in our torch headers: {reason}") from None
        if on_gpu is None or self.device.type != "cpu":
            return result
        if on_gpu:
            return copy_to_gpu(result)
        if name == "to":
            result = result.clone()  # torch has handed back the GPU tensor itself
        return mark_as_host(result)


def _positional_arguments(
    name: str, count: int, keywords: Keywords, given: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, ...]:
    """Return a call's arguments in order, with keywords and defaults filled in. There must be `count` of them."""
    arguments = list(given)
    for keyword, default in keywords[len(given) :]:
        if keyword in named:
            arguments.append(named.pop(keyword))
        else:
            arguments.extend(default)
    if named or len(arguments) != count:
        raise TypeError(f"{name}(): incompatible function arguments: it takes {count}")
    return tuple(arguments)


def _overloaded(first: Callable[..., Any], second: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that calls `first`, or `second` if the arguments do not suit that."""

    def either(*given: Any, **named: Any) -> Any:
        try:
            return first(*given, **named)
        except TypeError:
            return second(*given, **named)

    return either


def _result_or_raise(outcome: tuple[Any, BaseException | str | None]) -> Any:
    """Return the result of a call into C++, or raise what went wrong in it. A C++ exception arrives as its message."""
    raise_pending()
    result, error = outcome
    if isinstance(error, str):
        raise RuntimeError(error)
    if error is not None:
        raise error
    return result


def _from_blob(address: int, sizes: tuple[int, ...], dtype: torch.dtype = torch.float32, **_: Any) -> torch.Tensor:
    return memory.view(address, math.prod(sizes) * dtype.itemsize).view(dtype).view(sizes)


def _index_put(tensor: torch.Tensor, index: Any, value: Any) -> torch.Tensor:
    tensor[index] = value
    return tensor


def _view(tensor: torch.Tensor, *shape: Any, dtype: Any = None) -> torch.Tensor:
    return tensor.view(*shape) if shape else tensor.view(dtype)


def _to(tensor: torch.Tensor, non_blocking: bool = False, copy: bool = False, **options: Any) -> torch.Tensor:
    return tensor.to(copy=copy, **options)


# The methods of `at::Tensor` that Python's tensors lack, or have with other parameters.
_METHODS_THAT_DIFFER: dict[str, Callable[..., Any]] = {
    "dtype": operator.attrgetter("dtype"),
    torch_private.VERSION_METHOD: torch_private.version_of,
    "slice": torch.ops.aten.slice,
    "index": operator.getitem,
    "index_put_": _index_put,
    "view": _view,
    "to": _to,
}
