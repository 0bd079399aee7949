"""Watch a variant's call: tell `conflicts` what each of torch's operators reads and writes.

That slows every operator down, so only the calls of a variant that creates streams or graphs are watched.
"""

import functools
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from harness import torch_private
from harness.gfx950 import Touch
from harness.portable.cuda_on_cpu.host import HostTensor
from harness.portable.cuda_on_cpu.streams import conflicts
from harness.portable.cuda_on_cpu.streams.conflicts import Extent
from harness.portable.cuda_on_cpu.streams.order import device

_MAKES_STREAMS = re.compile(rb"\bStream\s*\(|StreamCreate|StreamPerThread|CUDAGraph|(hip|cuda)Graph")
_SOURCE_SUFFIXES = (".hip", ".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")

# The first two hold the beginnings of operators' names, and the others whole names.
_NO_KERNEL = ("empty", "new_empty", "resize_", "set_")
_READS_NOTHING = ("new_", "zeros_like", "ones_like", "full_like", "rand")
_READ_BY_HOST = ("item", "is_nonzero", "equal", "allclose", "masked_select", "nonzero", torch_private.READ_SCALAR)
_COPIES = ("clone", "copy_", "to", torch_private.CONVERTING_COPY)

_installed = False
_label: str | None = None


def install() -> None:
    global _installed
    _installed = True


def watched(kernel: Callable[[Any], Any], source: bytes, path: Path) -> Callable[[Any], Any]:
    """Return a variant's function, wrapped so that its calls are checked for races between streams on a CPU."""
    if not _installed:
        return kernel
    expects_streams = any(_MAKES_STREAMS.search(text) for text in _sources_of_variant(source, path.parent))

    @functools.wraps(kernel)
    def call(data: Any) -> Any:
        if expects_streams or device.has_streams:
            with watching():
                return kernel(data)
        device.in_unwatched_call = True
        try:
            return kernel(data)
        finally:
            device.in_unwatched_call = False

    return call


def around_a_call() -> AbstractContextManager[None]:
    """Check a variant's call together with what the caller does before and after it on the default stream."""
    if _installed and device.has_streams:
        return watching()
    return nullcontext()


@contextmanager
def watching() -> Iterator[None]:
    """Check the work that this block starts. As under an evaluator, the device is idle before and after it."""
    if conflicts.is_checking:
        yield
        return
    conflicts.forget()
    try:
        with _checking(True), _Operators():
            yield
    finally:
        conflicts.forget()


def is_checking() -> bool:
    """Return whether the work that starts now is checked."""
    return conflicts.is_checking


@contextmanager
def paused() -> Iterator[None]:
    """Leave this block unchecked, as it is our own bookkeeping and no work for a GPU."""
    with _checking(False):
        yield


@contextmanager
def labelled(label: str) -> Iterator[None]:
    """Give the operators of this block a name in messages, such as that of the HIP function which they stand for."""
    global _label
    before = _label
    _label = label
    try:
        yield
    finally:
        _label = before


def read_by_host(tensor: torch.Tensor) -> None:
    """Note a copy to the host, which waits for the current stream."""
    if isinstance(tensor, HostTensor):
        return
    device.on_host_wait()
    if conflicts.is_checking:
        with torch_private.no_torch_function():
            conflicts.note_work("a copy to the host", _extents_of(_gpu_tensors(tensor), Touch.LOADED))
        device.synchronise(device.current)


@contextmanager
def _checking(on: bool) -> Iterator[None]:
    before = conflicts.is_checking
    conflicts.is_checking = on
    try:
        yield
    finally:
        conflicts.is_checking = before


def _sources_of_variant(source: bytes, folder: Path) -> list[bytes]:
    """Return the variant's source, the modules that it has imported from beside it, and the C++ files they name."""
    python_texts = [source]
    for module in list(sys.modules.values()):
        name = str(vars(module).get("__file__") or "")
        if folder.name not in name:  # A Path for each of torch's modules would take much of a worker's start.
            continue
        file = Path(name)
        if file.parent == folder and file.suffix == ".py" and file.is_file():
            python_texts.append(file.read_bytes())
    cpp_texts = []
    for file in folder.glob("*.*"):
        if file.suffix not in _SOURCE_SUFFIXES or not file.is_file():
            continue
        if any(file.name.encode() in text for text in python_texts):
            cpp_texts.append(file.read_bytes())
    return python_texts + cpp_texts


class _Operators(torch_private.DispatchHook):
    """A dispatch mode that records each of torch's operators as work on the current stream."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile refuses to trace

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch_private.is_higher_order(func):
            return func(*args, **kwargs)
        if func.namespace != "aten":  # watch what a custom operator launches, and not its Python
            with self:
                return torch_private.redispatch(func, "CPU", args, kwargs)
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        if not conflicts.is_checking or name.startswith(_NO_KERNEL) or torch.Tag.inplace_view in func.tags:
            return result
        given = torch_private.arguments_by_name(func, args, kwargs)
        with torch_private.no_torch_function():
            if extents := _touched_by(func, given, result):
                conflicts.note_work(_label or f"torch.{name}", extents)
            if blocks_the_host(name, given):
                device.synchronise(device.current)
        return result


def blocks_the_host(name: str, given: dict[str, Any]) -> bool:
    """Return whether the host waits for the current stream in a call of the operator with this name."""
    if name in _COPIES:
        involves_host = any(isinstance(value, HostTensor) for value in given.values())
        return involves_host and not given.get("non_blocking")
    return name in _READ_BY_HOST and bool(_gpu_tensors(given))


def _touched_by(operator: Any, given: dict[str, Any], result: Any) -> list[Extent]:
    """Return what a call of an operator reads and writes on the GPU. That is nothing if it only makes a view."""
    name = operator.overloadpacket.__name__
    read = []
    written = []
    for parameter in torch_private.schema_of(operator).arguments:
        if parameter.is_write:
            written += _gpu_tensors(given.get(parameter.name))
        else:
            read += _gpu_tensors(given.get(parameter.name))
    input_storages = {tensor.untyped_storage().data_ptr() for tensor in _gpu_tensors(given)}
    outputs = _gpu_tensors(result)
    written += [tensor for tensor in outputs if tensor.untyped_storage().data_ptr() not in input_storages]

    only_reads_to_host = not outputs and name in (*_READ_BY_HOST, *_COPIES)
    if not written and not only_reads_to_host:
        return []
    if name.startswith(_READS_NOTHING):
        read = []
    return _extents_of(read, Touch.LOADED) + _extents_of(written, Touch.STORED)


def _extents_of(tensors: list[torch.Tensor], how: Touch) -> list[Extent]:
    return [Extent.of_tensor(tensor, how) for tensor in tensors]


def _gpu_tensors(values: Any) -> list[torch.Tensor]:
    """Return the dense, non-empty tensors in a nested container that would be on the GPU."""
    tensors = [leaf for leaf in torch_private.tree_leaves(values) if type(leaf) in (torch.Tensor, torch.nn.Parameter)]
    return [tensor for tensor in tensors if tensor.is_cpu and tensor.layout == torch.strided and tensor.numel()]
