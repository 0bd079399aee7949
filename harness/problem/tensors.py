"""Operations on all the tensors of a nested input or output."""

import copy
import enum
import numbers
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import torch
from torch.utils import _pytree as pytree

_PLAIN = (torch.Tensor, numbers.Number, str, bytes, type(None), torch.dtype, torch.device, torch.Size, enum.Enum)
_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_UNLIKELY_WHOLE_NUMBER = 85
_JOINED_BYTES = 2**26


def leaves(tree: Any) -> list[torch.Tensor]:
    if _is_flat(tree):
        return list(tree)
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def names(tree: Any) -> list[str]:
    """How a variant would write each of `leaves`."""
    pairs = pytree.tree_leaves_with_path(tree)
    return [f"data{pytree.keystr(path)}" for path, leaf in pairs if isinstance(leaf, torch.Tensor)]


def has_objects(tree: Any) -> bool:
    """Whether something in it, such as a module, may have tensors or state that `leaves` does not reach."""
    return not all(isinstance(leaf, _PLAIN) for leaf in pytree.tree_leaves(tree))


def clone(tree: Any) -> Any:
    return tuple(map(_clone, tree)) if _is_flat(tree) else pytree.tree_map(_clone, tree)


def aliases(tree: Any) -> Any:
    """The same memory, in new tensor objects."""
    detach = torch.Tensor.detach
    return tuple(map(detach, tree)) if _is_flat(tree) else pytree.tree_map_only(torch.Tensor, detach, tree)


def same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Works for FP4 and for NaN, which `torch.equal` does not."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if all(each.is_contiguous() and each.numel() > 1 and each.data_ptr() % 8 == 0 for each in (first, second)):
        word = torch.int64 if first.nbytes % 8 == 0 else torch.uint8
        return torch.equal(first.detach().view(-1).view(word), second.detach().view(-1).view(word))
    return torch.equal(_bits(first), _bits(second))


def same_trees(first: Any, second: Any) -> bool:
    if not same_frame(first, second):
        return False
    return not changed(first, second)


def changed(tree: Any, original: Any, ignored: Collection[int] = ()) -> list[int]:
    """The places among the `leaves` where a tree differs from the one that it began as."""
    every = enumerate(zip(leaves(tree), leaves(original), strict=True))
    pairs = {index: pair for index, pair in every if index not in ignored}
    return [] if _all_same([*pairs.values()]) else [index for index, pair in pairs.items() if not same_bits(*pair)]


def overwrite(target: torch.Tensor, source: torch.Tensor) -> None:
    """In place, and unseen by the tensor's version counter."""
    _bits(target.data).copy_(_bits(source))


def mix(old: Any, new: Any, whole: bool) -> Any:
    """`old` with the first tensor that differs in `new`, or with all. None if there is none, or it would not fit."""
    if not same_frame(old, new) or not (different := changed(new, old)):
        return None
    before, after = leaves(old), leaves(new)
    swaps = {id(before[index]): after[index] for index in (different if whole else different[:1])}
    if any(overlaps(tensor) for tensor in swaps.values()):
        return None
    return pytree.tree_map(lambda leaf: swaps.get(id(leaf), leaf), old)


def spoil(output: Any, inputs: Any) -> None:
    """Overwrite a checked output with NaN, so that neither a cache nor the allocator can hand it back as an answer."""
    kept = {tensor.untyped_storage().data_ptr() for tensor in leaves(inputs)}
    with torch.inference_mode():
        for tensor in leaves(output):
            if tensor.untyped_storage().data_ptr() not in kept:
                with suppress(NotImplementedError):  # torch cannot fill a packed type
                    tensor.fill_(float("nan") if tensor.is_floating_point() else _UNLIKELY_WHOLE_NUMBER)


def _is_flat(tree: Any) -> bool:
    """The usual input, which every sample goes through several times."""
    return type(tree) is tuple and all(isinstance(item, torch.Tensor) for item in tree)


def _all_same(pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> bool:
    """The usual answer for small tensors on a GPU, with one wait for the device. False also where it cannot tell."""
    if not pairs or pairs[0][1].untyped_storage().device.type == "cpu":
        return False
    if any(now.shape != before.shape or now.dtype != before.dtype for now, before in pairs):
        return False
    if sum(now.nbytes for now, _ in pairs) > _JOINED_BYTES:
        return False
    try:
        words = [[tensor.view(-1).view(torch.int64) for tensor in side] for side in zip(*pairs, strict=True)]
        return torch.equal(*map(torch.cat, words))
    except RuntimeError:  # not dense, not whole words, or on several devices
        return False


def _clone(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return torch.Tensor.clone(leaf)
    if isinstance(leaf, _PLAIN):
        return leaf
    try:
        return copy.deepcopy(leaf)
    except (TypeError, RuntimeError):  # the evaluators, too, hand on what they cannot copy
        return leaf


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    real = torch.view_as_real(tensor.detach().resolve_conj()) if tensor.is_complex() else tensor.detach()
    return real.view(_WORDS[real.element_size()])


def overlaps(tensor: torch.Tensor) -> bool:
    """Whether several of its elements share their memory, as after `expand`."""
    return any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


def same_frame(first: Any, second: Any) -> bool:
    """Whether two trees differ in nothing but the values of their tensors."""

    def frame(tree: Any) -> tuple[object, list[object]]:
        flat, structure = pytree.tree_flatten(tree)
        return structure, [
            (leaf.shape, leaf.dtype, leaf.device) if isinstance(leaf, torch.Tensor) else leaf for leaf in flat
        ]

    return not has_objects((first, second)) and frame(first) == frame(second)
