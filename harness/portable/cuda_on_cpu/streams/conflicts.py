"""Compare each piece of work with the work on other streams that may still be running."""

import itertools
import sys
import traceback
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from harness.gfx950 import Touch
from harness.portable.callers import module_of, package_of
from harness.portable.cuda_on_cpu.streams.order import Queue, device
from harness.portable.observe import KernelFault, warn

_PASSING_ON = ("torch.", "triton.", "aiter.", "contextlib.", "harness.portable.", "harness.problem.")
_VERBS = {Touch.LOADED: "reads", Touch.STORED: "writes", Touch.UPDATED: "updates atomically"}


@dataclass(frozen=True)
class Extent:
    """Bytes that were all touched in one way: those from each of `starts`, which are sorted, up to its end."""

    how: Touch
    starts: np.ndarray
    ends: np.ndarray
    owner: "weakref.ref[torch.UntypedStorage] | None"  # once that is freed, its addresses may be another tensor's
    name: str = ""

    @classmethod
    def of_tensor(cls, tensor: torch.Tensor, how: Touch) -> "Extent":
        length, offsets = 1, np.zeros(1, np.int64)
        for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
            if stride == length:
                length *= size
            elif stride:
                offsets = np.add.outer(stride * np.arange(size), offsets).ravel()
        starts = tensor.data_ptr() + np.sort(offsets) * tensor.itemsize
        storage = tensor.untyped_storage()
        # One that cannot be resized only wraps memory that outlives it, such as a kernel's variable.
        return cls(
            how, starts, starts + length * tensor.itemsize, weakref.ref(storage) if storage.resizable() else None
        )

    @classmethod
    def of_launch(
        cls, address: int, touched: np.ndarray, storage: torch.UntypedStorage | None, name: str
    ) -> Iterator["Extent"]:
        """`touched` has the bits of `Touch` for each byte from `address` on."""
        for how in _VERBS:
            edges = address + np.flatnonzero(np.diff(touched & int(how) != 0, prepend=False, append=False))
            if len(edges):
                yield cls(how, edges[::2], edges[1::2], None if storage is None else weakref.ref(storage), name)

    def conflicts_with(self, later: "Extent") -> bool:
        if (self.how == later.how != Touch.STORED) or (self.owner and self.owner() is None):
            return False
        if self.ends[-1] <= later.starts[0] or later.ends[-1] <= self.starts[0]:
            return False
        last_to_start = np.searchsorted(self.starts, later.ends) - 1
        return bool(((last_to_start >= 0) & (self.ends[last_to_start] > later.starts)).any())


class _Work(NamedTuple):
    time: int  # in its queue
    what: str
    place: str | None
    extents: list[Extent]


_done: dict[Queue, list[_Work]] = {}
is_checking = False


def note_work(what: str, extents: Iterable[Extent]) -> None:
    """Record work on the current stream. Raise KernelFault if it races with earlier work on another."""
    if not is_checking:
        return
    queue = device.current
    work = _Work(queue.advance(), what, _caller(), list(extents))
    for other, works in _done.items():
        for earlier in reversed(works):
            if earlier.time <= queue.clock.get(other, 0):
                break
            _check(earlier, other, work, queue)
    _done.setdefault(queue, []).append(work)


def forget() -> None:
    _done.clear()
    device.forget()


def _check(earlier: _Work, other: Queue, work: _Work, queue: Queue) -> None:
    for first, second in itertools.product(earlier.extents, work.extents):
        if first.conflicts_with(second):
            start = f"{work.place}: " if work.place else "the harness's "
            partner = f"{earlier.what} on {other.name}"
            partner = f"{partner} at {earlier.place}" if earlier.place else f"the harness's {partner}"
            tensor = f" of {name}" if (name := second.name or first.name) else ""
            message = (
                f"{start}{work.what} on {queue.name} has a race with {partner}: it {_VERBS[second.how]} bytes{tensor} "
                f"that the other {_VERBS[first.how]}. Nothing orders the two; an event or a wait for the stream is "
                "missing"
            )
            warn(message, "kernel-fault")
            raise KernelFault(message)


def _caller() -> str | None:
    """The line of the variant that asked for the work, or None if the worker did."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        is_mode = frame.f_code.co_name in ("__torch_function__", "__torch_dispatch__")
        if not is_mode and not f"{module_of(frame)}.".startswith(_PASSING_ON):
            return None if package_of(frame) == "harness" else f"{Path(frame.f_code.co_filename).name}:{line}"
    return None
