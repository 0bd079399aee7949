"""Operations on all the tensors of a tree: an input or output that may nest tuples, lists and dicts."""

import copy
import ctypes
import enum
import numbers
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import torch
import xxhash
from torch.utils.weak import WeakTensorKeyDictionary

from harness import torch_private

# Leaves of these types hide no tensors and no state.
_PLAIN_TYPES = (torch.Tensor, numbers.Number, str, bytes, type(None), torch.dtype, torch.device, torch.Size, enum.Enum)
_INTEGER_TYPE_BY_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_WORD_BYTES = 8
_UNLIKELY_INTEGER = 85  # It takes the place of NaN in a spoiled tensor of integers.
_MAX_CONCATENATED_BYTES = 2**26

# For each tensor of a snapshot that is no copy, the digest of the bits that it had.
_digests = WeakTensorKeyDictionary()


def leaves(tree: Any) -> list[torch.Tensor]:
    """Return the tensors in a tree."""
    if _is_flat(tree):
        return list(tree)
    return [leaf for leaf in torch_private.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def names(tree: Any) -> list[str]:
    """Return how a variant would write each of the tree's tensors, such as `data[0]`, in the order of `leaves`."""
    pairs = torch_private.tree_leaves_with_path(tree)
    return [f"data{torch_private.keystr(path)}" for path, leaf in pairs if isinstance(leaf, torch.Tensor)]


def has_objects(tree: Any) -> bool:
    """Return whether the tree holds an object, such as a module, whose tensors or state `leaves` does not reach."""
    return not all(isinstance(leaf, _PLAIN_TYPES) for leaf in torch_private.tree_leaves(tree))


def clone(tree: Any) -> Any:
    """Return a copy of the tree in new memory. An object that cannot be copied is shared with the original."""
    if _is_flat(tree):
        return tuple(map(_clone_leaf, tree))
    return torch_private.tree_map(_clone_leaf, tree)


def snapshot(tree: Any, not_copied: Collection[int]) -> Any:
    """Return a copy of the tree, against which `changed` can compare it later.

    The tensors at the indexes in `not_copied` must be on a CPU. They share their memory with the tree's, and `changed`
    compares them by a digest. They therefore have their first values only for as long as `changed` finds no change.
    """
    if not not_copied:
        return clone(tree)
    all_tensors = leaves(tree)
    shared = {id(all_tensors[index]): all_tensors[index].detach() for index in not_copied}
    for alias in shared.values():
        _digests[alias] = _digest(alias)
    return torch_private.tree_map(lambda leaf: shared[id(leaf)] if id(leaf) in shared else _clone_leaf(leaf), tree)


def aliases(tree: Any) -> Any:
    """Return the tree with new tensor objects that share the memory of the old ones."""
    if _is_flat(tree):
        return tuple(map(torch.Tensor.detach, tree))
    return torch_private.tree_map_only(torch.Tensor, torch.Tensor.detach, tree)


def overlaps(tensor: torch.Tensor) -> bool:
    """Return whether several of the tensor's elements share their memory, as they do after `expand`."""
    return any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


def same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Return whether two tensors are equal bit for bit. Unlike `torch.equal`, this works for FP4 and for NaN."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if _is_dense_and_aligned(first) and _is_dense_and_aligned(second):
        word = torch.int64 if first.nbytes % _WORD_BYTES == 0 else torch.uint8
        return torch.equal(first.detach().view(-1).view(word), second.detach().view(-1).view(word))
    return torch.equal(_as_integers(first), _as_integers(second))


def same_structure(first: Any, second: Any) -> bool:
    """Return whether two trees differ in nothing but the values of their tensors."""
    if has_objects((first, second)):
        return False
    return _without_values(first) == _without_values(second)


def same_trees(first: Any, second: Any) -> bool:
    """Return whether two trees have the same structure, and tensors that are equal bit for bit."""
    return same_structure(first, second) and not changed(first, second)


def changed(tree: Any, original: Any, ignored: Collection[int] = ()) -> list[int]:
    """Return the indexes, in the order of `leaves`, of the tensors in `tree` that differ from those in `original`."""
    all_pairs = zip(leaves(tree), leaves(original), strict=True)
    pairs = {index: pair for index, pair in enumerate(all_pairs) if index not in ignored}
    if _surely_all_same(list(pairs.values())):
        return []
    return [index for index, (now, before) in pairs.items() if not _is_unchanged(now, before)]


def memory_of(tensor: torch.Tensor) -> memoryview:
    """Return the bytes of a contiguous tensor on a CPU. The tensor must outlive them."""
    assert tensor.is_contiguous()
    return memoryview((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))


def overwrite(target: torch.Tensor, source: torch.Tensor) -> None:
    """Copy the bits of `source` into `target`, without advancing the version counter of `target`."""
    _as_integers(target.data).copy_(_as_integers(source))


def mix(old: Any, new: Any, whole: bool) -> Any:
    """Return `old` with the first tensor that differs taken from `new`, or with all that differ if `whole` is set.

    Return None if no tensor differs, or if the new values could not be written into the old tensors.
    """
    if not same_structure(old, new):
        return None
    different = changed(new, old)
    if not different:
        return None
    if not whole:
        different = different[:1]
    old_tensors = leaves(old)
    new_tensors = leaves(new)
    replacements = {id(old_tensors[index]): new_tensors[index] for index in different}
    if any(overlaps(tensor) for tensor in replacements.values()):
        return None
    return torch_private.tree_map(lambda leaf: replacements.get(id(leaf), leaf), old)


def spoil(output: Any, inputs: Any) -> None:
    """Overwrite a checked output with NaN, so that neither a cache nor the allocator can hand it back as an answer.

    A tensor that shares its memory with one of the inputs is left alone.
    """
    input_addresses = {tensor.untyped_storage().data_ptr() for tensor in leaves(inputs)}
    with torch.inference_mode():
        for tensor in leaves(output):
            if tensor.untyped_storage().data_ptr() not in input_addresses:
                with suppress(NotImplementedError):  # torch cannot fill a packed type.
                    tensor.fill_(float("nan") if tensor.is_floating_point() else _UNLIKELY_INTEGER)


def _is_flat(tree: Any) -> bool:
    """Return whether the tree is a plain tuple of tensors.

    That is the usual input, and every sample goes through it several times, so it has a fast path around pytree.
    """
    return type(tree) is tuple and all(isinstance(item, torch.Tensor) for item in tree)


def _is_unchanged(now: torch.Tensor, before: torch.Tensor) -> bool:
    if before not in _digests:
        return same_bits(now, before)
    return now.shape == before.shape and now.dtype == before.dtype and _digest(now) == _digests[before]


def _digest(tensor: torch.Tensor) -> bytes:
    dense = _as_integers(tensor).contiguous()
    return xxhash.xxh3_128_digest(memory_of(dense))


def _is_dense_and_aligned(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() and tensor.numel() > 1 and tensor.data_ptr() % _WORD_BYTES == 0


def _without_values(tree: Any) -> tuple[object, list[object]]:
    """Return the tree's structure and its leaves, with each tensor reduced to its shape, type and device."""
    flat, structure = torch_private.tree_flatten(tree)
    described = [(leaf.shape, leaf.dtype, leaf.device) if isinstance(leaf, torch.Tensor) else leaf for leaf in flat]
    return structure, described


def _surely_all_same(pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> bool:
    """Return True if one comparison shows that the two tensors of every pair are equal, and False if it cannot.

    This settles the usual case, small unchanged tensors on a GPU, with a single wait for the device.
    """
    if not pairs:
        return False
    _, first_original = pairs[0]
    if first_original.untyped_storage().device.type == "cpu":
        return False
    if any(now.shape != before.shape or now.dtype != before.dtype for now, before in pairs):
        return False
    if sum(now.nbytes for now, _ in pairs) > _MAX_CONCATENATED_BYTES:
        return False
    try:
        words_now = [now.view(-1).view(torch.int64) for now, _ in pairs]
        words_before = [before.view(-1).view(torch.int64) for _, before in pairs]
        return torch.equal(torch.cat(words_now), torch.cat(words_before))
    except RuntimeError:  # The tensors are not dense, do not fill whole words, or lie on several devices.
        return False


def _clone_leaf(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return torch.Tensor.clone(leaf)
    if isinstance(leaf, _PLAIN_TYPES):
        return leaf
    try:
        return copy.deepcopy(leaf)
    except (TypeError, RuntimeError):  # GPU MODE's evaluators also pass on what they cannot copy.
        return leaf


def _as_integers(tensor: torch.Tensor) -> torch.Tensor:
    """Return a view of the tensor's bits as integers of the same width."""
    tensor = tensor.detach()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.view(_INTEGER_TYPE_BY_SIZE[tensor.element_size()])
