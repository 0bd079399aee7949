"""Put new inputs at the addresses and ids of old ones, as the allocators do now and then in a ranked run.

Memory that a variant still holds, through a tensor or a view of it, is never handed out again, here as there.
"""

import gc
import sys
import weakref
from typing import Any

import torch

from harness import torch_private
from harness.problem import tensors


def recycled(retired: list[Any], values: Any) -> Any | None:
    """Return `values` in the tensors of an earlier input, or None if the variant holds all of those tensors.

    `retired` has that input as its one item, and must be the caller's only reference to it.
    """
    if not tensors.same_structure(retired[0], values):
        return None
    free = _unheld(retired)
    if len(free) < len(tensors.leaves(values)):
        gc.collect()
        free = _unheld(retired)
    if not free:
        return None
    old = retired.pop()

    def refill(tensor: Any, new: Any) -> Any:
        if id(tensor) not in free:
            return tensors.clone(new)
        tensors.overwrite(tensor, new)
        # By a weak reference or an attribute, a variant can tell a new tensor from an old one of the same id.
        return tensor.data if weakref.getweakrefcount(tensor) or vars(tensor) else tensor

    refilled = torch_private.tree_map(refill, old, values)
    same_objects = all(a is b for a, b in zip(tensors.leaves(refilled), tensors.leaves(old), strict=True))
    return old if same_objects else refilled


def _unheld(retired: list[Any]) -> set[int]:
    """Return the ids of the retired tensors that the variant does not hold, directly or through a container.

    Reference counts depend on how they are taken. So a new list with a new tensor is counted in the same way, and shows
    the counts of what nobody else holds.
    """
    retired.append([torch.empty(1)])
    counted = [(node, _holders(node)) for node in _nodes(retired)]
    del retired[1:]
    _, holders_of_free_tensor = counted.pop()
    _, holders_of_free_container = counted.pop()
    for node, holders in counted:
        if not isinstance(node, torch.Tensor) and holders != holders_of_free_container:
            return set()
    return {id(node) for node, holders in counted if holders == holders_of_free_tensor and not tensors.overlaps(node)}


def _nodes(container: Any) -> list[Any]:
    """Return the tensors and containers inside a container, each container before its items."""
    found: list[Any] = []
    items = container.values() if isinstance(container, dict) else container
    for item in items:
        if isinstance(item, torch.Tensor):
            found.append(item)
        elif isinstance(item, tuple | list | dict) and tensors.leaves(item):
            found += [item, *_nodes(item)]
    return found


def _holders(node: Any) -> tuple[int, ...]:
    """Return the counts of all references to a container, or to a tensor and its memory."""
    if isinstance(node, tuple | list | dict):
        return (sys.getrefcount(node),)
    storage = node.untyped_storage()
    tensors_on_it = torch_private.storage_user_count(node, storage)
    return (
        sys.getrefcount(node),
        torch_private.native_reference_count(node),
        tensors_on_it,
        sys.getrefcount(storage),
        weakref.getweakrefcount(storage),
    )
