"""Tell the tensors that would be in host memory on a GPU machine from those that would be on the GPU."""

from collections.abc import Iterable
from typing import Any

import torch

from harness import torch_private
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
        torch_private.SHALLOW_COPY_CHECK,
        "__set__",
    ]
)
_INDEXING = frozenset(["__getitem__", "__setitem__", "index_put", "index_put_"])


class HostTensor(torch.Tensor):
    """A tensor that a variant made without a device, moved to the CPU, or computed from host tensors alone."""

    device = CPU
    is_cuda = False

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        """Return a copy on the host. torch's own method would give a GPU tensor."""
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        vars(copy).update(vars(self))  # this holds the mark of a layer's parameter
        return copy

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch_private.no_subclass_torch_function():
            _refuse_mixed_devices(func, args, kwargs)
            result = func(*args, **kwargs)
            inputs = _tensors((args, kwargs))
            if _all_on_host(inputs):
                _mark_results(_tensors(result), inputs)
            elif func == torch.Tensor.data.__set__:  # type: ignore[attr-defined]
                args[0].__class__ = torch.Tensor  # this is how Module.cuda() moves a parameter
        return result


class PinnedTensor(HostTensor):
    """A tensor in pinned memory. For torch's operators it is on the host, but a kernel can reach it."""


def is_host(value: object) -> bool:
    """Return whether this is a tensor whose memory a GPU kernel could not reach. Beside a real GPU, none is."""
    return isinstance(value, HostTensor) and not isinstance(value, PinnedTensor)


def mark_as_host(tensor: torch.Tensor, kind: type[HostTensor] = HostTensor) -> torch.Tensor:
    """Turn a plain tensor into a host tensor in place, and return it."""
    if type(tensor) is torch.Tensor and tensor.is_cpu:
        tensor.__class__ = kind
    return tensor


def pin(tensor: torch.Tensor) -> torch.Tensor:
    """Return a tensor as a pinned one. A host tensor is copied, and a plain one is changed in place."""
    return mark_as_host(copy_to_gpu(tensor), PinnedTensor)


def copy_to_gpu(tensor: torch.Tensor) -> torch.Tensor:
    """Return a copy of a host tensor that counts as the GPU's. Any other tensor comes back as it is."""
    if not _on_host(tensor):
        return tensor
    with torch_private.no_subclass_torch_function():
        return tensor.clone()


def refuse_host_pointers(arguments: Iterable[object]) -> None:
    """Raise what Triton's launcher raises on a GPU for a host tensor among a kernel's arguments."""
    for index, argument in enumerate(arguments):
        if any(is_host(tensor) and tensor.data_ptr() for tensor in _tensors(argument)):
            raise ValueError(f"Pointer argument (at {index}) cannot be accessed from Triton (cpu tensor?)")


def _mark_results(results: list[torch.Tensor], inputs: list[torch.Tensor]) -> None:
    """Mark what an operator computed from host tensors as on the host. A view of a pinned tensor is pinned."""
    pinned = {tensor.untyped_storage().data_ptr() for tensor in inputs if isinstance(tensor, PinnedTensor)}
    for tensor in results:
        if pinned and tensor.untyped_storage().data_ptr() in pinned:
            mark_as_host(tensor, PinnedTensor)
        else:
            mark_as_host(tensor)


def _refuse_mixed_devices(func: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """Raise what a GPU machine raises where an operator is given tensors of both devices."""
    name = getattr(func, "__name__", "")
    tensors = _tensors((args, kwargs))
    if _all_on_host(tensors) or name in _ACROSS_DEVICES or torch_private.is_custom_operator(func):
        return
    # The harness's own helper tensors are on neither device. An extension's calls of torch are the variant's.
    if package_outside(f"{__name__}.", "torch.", "harness.portable.hip.") == "harness":
        return
    if name in _INDEXING:
        _refuse_mixed_indexing(name, args)
        return
    written = _tensors(kwargs.get("out"))
    if _works_in_place(name):
        written += _tensors(args[:1])
    if any(_on_host(tensor) for tensor in written):
        raise RuntimeError(MIXED)
    # A host tensor without dimensions counts as a number.
    if any(_on_host(tensor) and tensor.dim() > 0 for tensor in tensors):
        raise RuntimeError(MIXED)


def _works_in_place(name: str) -> bool:
    """Return whether a method of this name writes to its own tensor, as `add_` and `__iadd__` do."""
    return name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))


def _refuse_mixed_indexing(name: str, args: Any) -> None:
    """Raise what a GPU machine raises for indexing with tensors of both devices.

    A GPU tensor takes indices from the host. Values cross between devices only into a slice, which is a copy.
    """
    target = args[0]
    index_arrays = [index for index in _tensors(args[1:2]) if index.dim() > 0]
    if _on_host(target) and not _all_on_host(index_arrays):
        raise RuntimeError(HOST_INDEXED_BY_GPU)
    scatters = bool(index_arrays) or name.startswith("index_put")
    values = _tensors(args[2:3])
    if scatters and any(value.dim() > 0 and _on_host(value) != _on_host(target) for value in values):
        raise RuntimeError(MIXED)


def _on_host(value: object) -> bool:
    """Return whether torch's operators take this for a host tensor. Unlike `is_host`, that includes pinned ones."""
    return isinstance(value, HostTensor)


def _all_on_host(tensors: list[torch.Tensor]) -> bool:
    return all(_on_host(tensor) for tensor in tensors)


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in torch_private.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
