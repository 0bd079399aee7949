"""Tell the tensors that would be in host memory on a GPU machine from those that would be on the GPU."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.portable.callers import package_outside

CPU = torch.device("cpu")
MIXED = "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
HOST_INDEXED_BY_GPU = "indices should be either on cpu or on the same device as the indexed tensor (cpu)"

# These copy between devices, or look only at the shape or type of their other tensor.
_ACROSS_DEVICES = frozenset(
    [
        "copy_",
        "to",
        "tensor_split",
        "type_as",
        "view_as",
        "reshape_as",
        "expand_as",
        "resize_as_",
        "is_same_size",
        "is_set_to",
        "new_tensor",
        "result_type",
        "broadcast_tensors",
        "_has_compatible_shallow_copy_type",
        "__set__",
    ]
)
_INDEXING = frozenset(["__getitem__", "__setitem__", "index_put", "index_put_"])


class HostTensor(torch.Tensor):
    """A tensor that a variant made without a device, or moved to the CPU. So is what is computed from such alone."""

    device = CPU
    is_cuda = False

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        """torch's own would make the copy on the wrong side."""
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copy).update(vars(self))  # this holds the mark of a layer's parameter
        return copy

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            _refuse_mixed_devices(func, args, kwargs or {})
            result = func(*args, **(kwargs or {}))
            given = _tensors((args, kwargs))
            if all(map(_on_host, given)):
                pinned = {each.untyped_storage().data_ptr() for each in given if isinstance(each, PinnedTensor)}
                for tensor in _tensors(result):
                    is_view_of_pinned = pinned and tensor.untyped_storage().data_ptr() in pinned
                    mark_as_host(tensor, PinnedTensor if is_view_of_pinned else HostTensor)
            elif func == torch.Tensor.data.__set__:  # type: ignore[attr-defined]
                args[0].__class__ = torch.Tensor  # as Module.cuda() moves a parameter
        return result


class PinnedTensor(HostTensor):
    """For torch's operators it is on the host, but a kernel can reach it."""


def _refuse_mixed_devices(func: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """Raise what a GPU machine raises where an operator is given tensors of both devices."""
    name, tensors = getattr(func, "__name__", ""), _tensors((args, kwargs))
    module = getattr(func, "__module__", None) or ""
    is_custom_operator = module.startswith("torch._ops.") and module != "torch._ops.aten"
    if all(map(_on_host, tensors)) or name in _ACROSS_DEVICES or is_custom_operator:
        return
    # The harness's own helper tensors are on neither device. An extension's calls of torch are the variant's.
    if package_outside(f"{__name__}.", "torch.", "harness.portable.hip.") == "harness":
        return
    if name in _INDEXING:
        _refuse_mixed_indexing(name, args)
        return
    in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    written = _tensors((args[:1] if in_place else (), kwargs.get("out")))
    # A host tensor without dimensions counts as a number.
    if any(map(_on_host, written)) or any(_on_host(tensor) and tensor.dim() for tensor in tensors):
        raise RuntimeError(MIXED)


def _refuse_mixed_indexing(name: str, args: Any) -> None:
    """A GPU tensor takes indices from the host. Values cross between devices only into a slice, which is a copy."""
    target, indices, values = args[0], _tensors(args[1:2]), _tensors(args[2:3])
    index_arrays = [index for index in indices if index.dim()]
    if _on_host(target) and not all(map(_on_host, index_arrays)):
        raise RuntimeError(HOST_INDEXED_BY_GPU)
    scatters = bool(index_arrays) or name.startswith("index_put")
    if scatters and any(value.dim() and _on_host(value) != _on_host(target) for value in values):
        raise RuntimeError(MIXED)


def is_host(value: object) -> bool:
    """Whether this is a tensor whose memory a GPU kernel could not reach. Never true beside a real GPU."""
    return isinstance(value, HostTensor) and not isinstance(value, PinnedTensor)


def _on_host(value: object) -> bool:
    return isinstance(value, HostTensor)


def mark_as_host(tensor: torch.Tensor, kind: type[HostTensor] = HostTensor) -> torch.Tensor:
    if type(tensor) is torch.Tensor and tensor.is_cpu:
        tensor.__class__ = kind
    return tensor


def pin(tensor: torch.Tensor) -> torch.Tensor:
    return mark_as_host(copy_to_gpu(tensor), PinnedTensor)


def copy_to_gpu(tensor: torch.Tensor) -> torch.Tensor:
    if not _on_host(tensor):
        return tensor
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.clone()


def refuse_host_pointers(arguments: Iterable[object]) -> None:
    """Raise what Triton's launcher raises on a GPU for a host tensor among a kernel's arguments."""
    for index, argument in enumerate(arguments):
        if any(is_host(tensor) and tensor.data_ptr() for tensor in _tensors(argument)):
            raise ValueError(f"Pointer argument (at {index}) cannot be accessed from Triton (cpu tensor?)")


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
