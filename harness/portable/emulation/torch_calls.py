"""List the torch operators that a variant calls among its launches: on a GPU each is a kernel of torch's.

A wait for the GPU is no launch, and no estimate includes it. So it gets a warning, which a gate compares.
"""

from pathlib import Path
from typing import Any, NamedTuple

import torch

from harness import torch_private
from harness.portable import callers
from harness.portable.cuda_on_cpu.streams import blocks_the_host, device
from harness.portable.emulation.findings import counting, report_library
from harness.portable.observe import warn
from harness.torch_private import tree_leaves

_TORCH = Path(torch.__file__).parent
_PORTABLE = Path(__file__).parent.parent
_WORKER = _PORTABLE.parent / "worker"
# Code that only passes a variant's call on. hip/ does so for ATen, hipMemset and hipMemcpy.
_PASSING_ON = (__file__, f"{_TORCH}/", f"{_PORTABLE}/cuda_on_cpu/", f"{_PORTABLE}/hip/")
_MAY_COPY = ("contiguous", "to", "reshape", "flatten")  # under inference_mode these arrive whole, marked as views
# These two hold the beginnings of operators' names.
_READS_NOTHING = ("zero", "fill_", "new_", "ones_like", "full_like", "rand")
_NO_KERNEL = ("empty", "new_empty", "resize_", "set_", torch_private.UNSAFE_VIEW, torch_private.READ_SCALAR)


class TorchCalls(torch_private.DispatchHook):
    """A dispatch mode that records each operator that launches a kernel, with the bytes that it reads and writes."""

    supports_higher_order_operators = True

    def __init__(self, on_gpu: bool = False) -> None:
        super().__init__()
        self._device_key = "CUDA" if on_gpu else "CPU"
        device.on_host_wait = _note_host_wait

    @torch_private.never_compiled
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch_private.is_higher_order(func):
            result = func(*args, **kwargs)
            report_library(f"torch.{func.name()}", tree_leaves(args), tree_leaves(result))
            return result
        if func.namespace != "aten":  # list what a custom operator launches, and not its Python
            with self:
                return torch_private.redispatch(func, self._device_key, args, kwargs)
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        with torch_private.no_torch_function():
            waits = blocks_the_host(name, torch_private.arguments_by_name(func, args, kwargs))
        if waits:
            _note_host_wait()
        if _launches_kernel(func, args, result) and not _caller().file.startswith(f"{_PORTABLE}/"):
            report_library(f"torch.{name}", tree_leaves(_arguments_read(name, args)), tree_leaves(result))
        return result


def _launches_kernel(operator: Any, args: Any, result: Any) -> bool:
    """Return whether a call of an operator does more than allocate a tensor or change its shape."""
    name = operator.overloadpacket.__name__
    if torch.Tag.inplace_view in operator.tags or name.startswith(_NO_KERNEL):
        return False
    if operator.is_view:
        return name in _MAY_COPY and result.data_ptr() != args[0].data_ptr()
    return True


def _arguments_read(name: str, args: Any) -> Any:
    if name.startswith(_READS_NOTHING):
        return ()
    if name == "copy_":
        return args[1:]
    return args


def _note_host_wait() -> None:
    """Give one warning for each line of the variant that waits."""
    if not counting():
        return
    caller = _caller()
    if not caller.file.startswith((f"{_PORTABLE}/", f"{_WORKER}/")):
        place = f"{Path(caller.file).name}:{caller.line}"
        warn(f"{place} waits for the GPU. The estimate leaves that time out", "synchronises")


class _Caller(NamedTuple):
    file: str
    line: int


def _caller() -> _Caller:
    """Return the nearest caller that does more than pass the call on. A stand-in's file lies in portable/."""
    for frame in callers.frames():
        file = callers.file_of(frame)
        if not file.startswith(_PASSING_ON):
            return _Caller(file, frame.f_lineno)
    return _Caller("", 0)
