"""List the torch operators that a variant calls among its launches: on a GPU each is a kernel of torch's."""

import sys
import traceback
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from harness.portable.dynamo import DispatchHook, never_compiled
from harness.portable.emulation.findings import report_library

_TORCH = Path(torch.__file__).parent
_PORTABLE = Path(__file__).parent.parent
# Code that only passes a variant's call on. hip/ does so for ATen, hipMemset and hipMemcpy.
_PASSING_ON = (__file__, f"{_TORCH}/", f"{_PORTABLE}/cuda_on_cpu/", f"{_PORTABLE}/hip/")
_MAY_COPY = ("contiguous", "to", "reshape", "flatten")  # under inference_mode these arrive whole, marked as views
_READS_NOTHING = ("zero", "fill_", "new_", "ones_like", "full_like", "rand")
_NO_KERNEL = ("empty", "new_empty", "_unsafe_view", "_local_scalar_dense", "resize_", "set_")


class TorchCalls(DispatchHook):
    supports_higher_order_operators = True

    def __init__(self, on_gpu: bool = False) -> None:
        super().__init__()
        self._device = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA if on_gpu else torch._C.DispatchKey.CPU)

    @never_compiled
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.HigherOrderOperator):
            result = func(*args, **(kwargs or {}))
            report_library(f"torch.{func.name()}", tree_leaves(args), tree_leaves(result))
            return result
        if func.namespace != "aten":  # list what a custom operator launches, and not its Python
            with self:
                return func.redispatch(self._device, *args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        result = func(*args, **(kwargs or {}))
        viewed = func.is_view and not (name in _MAY_COPY and result.data_ptr() != args[0].data_ptr())
        only_metadata = viewed or torch.Tag.inplace_view in func.tags or name.startswith(_NO_KERNEL)
        if not only_metadata and not _called_by_stand_in():
            read = () if name.startswith(_READS_NOTHING) else args[1:] if name == "copy_" else args
            report_library(f"torch.{name}", tree_leaves(read), tree_leaves(result))
        return result


def _called_by_stand_in() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if not file.startswith(_PASSING_ON):
            return file.startswith(f"{_PORTABLE}/")
    return False
