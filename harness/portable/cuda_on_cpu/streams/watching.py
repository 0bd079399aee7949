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
from torch.utils._pytree import tree_leaves

from harness.gfx950 import Touch
from harness.portable.cuda_on_cpu.host import HostTensor
from harness.portable.cuda_on_cpu.streams import conflicts
from harness.portable.cuda_on_cpu.streams.conflicts import Extent
from harness.portable.cuda_on_cpu.streams.order import device
from harness.portable.dynamo import DispatchHook

_MAKES_STREAMS = re.compile(rb"\bStream\s*\(|StreamCreate|StreamPerThread|CUDAGraph|(hip|cuda)Graph")
_SOURCE_SUFFIXES = (".hip", ".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")

_NO_KERNEL = ("empty", "new_empty", "resize_", "set_")
_READS_NOTHING = ("new_", "zeros_like", "ones_like", "full_like", "rand")
_READ_BY_HOST = ("_local_scalar_dense", "item", "is_nonzero", "equal", "allclose", "masked_select", "nonzero")
_COPIES = ("clone", "copy_", "to", "_to_copy")

_installed = False
_label: str | None = None


def install() -> None:
    global _installed
    _installed = True


def watched(kernel: Callable[[Any], Any], source: bytes, path: Path) -> Callable[[Any], Any]:
    """Return a variant's function, wrapped so that its calls are checked for races between streams on a CPU."""
    if not _installed:
        return kernel
    expects_streams = any(map(_MAKES_STREAMS.search, _texts(source, path.parent)))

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
    return watching() if _installed and device.has_streams else nullcontext()


@contextmanager
def watching() -> Iterator[None]:
    """Check the work that is started inside. As under an evaluator, the device is idle before and after."""
    if conflicts.is_checking:
        yield
        return
    conflicts.forget()
    try:
        with _checking(True), _Operators():
            yield
    finally:
        conflicts.forget()


@contextmanager
def paused() -> Iterator[None]:
    """What runs inside is our own bookkeeping, and no work for a GPU."""
    with _checking(False):
        yield


@contextmanager
def labelled(label: str) -> Iterator[None]:
    """The operators inside stand for a function of HIP, and messages name that."""
    global _label
    before, _label = _label, label
    try:
        yield
    finally:
        _label = before


def read_by_host(tensor: torch.Tensor) -> None:
    """Note a copy to the host, which waits for the current stream."""
    if conflicts.is_checking and not isinstance(tensor, HostTensor):
        with torch._C.DisableTorchFunction():
            conflicts.note_work(
                "a copy to the host", (Extent.of_tensor(each, Touch.LOADED) for each in _on_gpu(tensor))
            )
        device.synchronise(device.current)


@contextmanager
def _checking(on: bool) -> Iterator[None]:
    before, conflicts.is_checking = conflicts.is_checking, on
    try:
        yield
    finally:
        conflicts.is_checking = before


def _texts(source: bytes, folder: Path) -> list[bytes]:
    """The variant's source, the modules that it has imported from beside it, and the C++ files that these name."""
    files = (Path(file) for module in list(sys.modules.values()) if (file := vars(module).get("__file__")))
    beside = (file for file in files if file.parent == folder and file.suffix == ".py" and file.is_file())
    texts = [source, *(file.read_bytes() for file in beside)]
    sources = (file for file in folder.glob("*.*") if file.suffix in _SOURCE_SUFFIXES and file.is_file())
    return texts + [file.read_bytes() for file in sources if any(file.name.encode() in text for text in texts)]


class _Operators(DispatchHook):
    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile refuses to trace

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            return func(*args, **kwargs)
        if func.namespace != "aten":  # watch what a custom operator launches, and not its Python
            with self:
                return func.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **kwargs)
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        if conflicts.is_checking and not name.startswith(_NO_KERNEL) and torch.Tag.inplace_view not in func.tags:
            given = dict(zip((parameter.name for parameter in func._schema.arguments), args, strict=False)) | kwargs
            with torch._C.DisableTorchFunction():
                if extents := _extents(func, given, result):
                    conflicts.note_work(_label or f"torch.{name}", extents)
                if _blocks_the_host(name, given):
                    device.synchronise(device.current)
        return result


def _blocks_the_host(name: str, given: dict[str, Any]) -> bool:
    if name in _COPIES:
        return any(isinstance(value, HostTensor) for value in given.values()) and not given.get("non_blocking")
    return name in _READ_BY_HOST and bool(_on_gpu(given))


def _extents(func: Any, given: dict[str, Any], result: Any) -> list[Extent]:
    """What an operator reads and writes on the GPU. One that only makes a view gives nothing."""
    parameters = func._schema.arguments
    written = _on_gpu([given.get(parameter.name) for parameter in parameters if parameter.is_write])
    read = _on_gpu([given.get(parameter.name) for parameter in parameters if not parameter.is_write])
    known = {tensor.untyped_storage().data_ptr() for tensor in _on_gpu(given)}
    outputs = _on_gpu(result)
    written += [tensor for tensor in outputs if tensor.untyped_storage().data_ptr() not in known]
    name = func.overloadpacket.__name__
    if not written and (outputs or name not in (*_READ_BY_HOST, *_COPIES)):
        return []
    if name.startswith(_READS_NOTHING):
        read = []
    return [
        *(Extent.of_tensor(tensor, Touch.LOADED) for tensor in read),
        *(Extent.of_tensor(tensor, Touch.STORED) for tensor in written),
    ]


def _on_gpu(values: Any) -> list[torch.Tensor]:
    tensors = (value for value in tree_leaves(values) if type(value) in (torch.Tensor, torch.nn.Parameter))
    return [tensor for tensor in tensors if tensor.is_cpu and tensor.layout == torch.strided and tensor.numel()]
