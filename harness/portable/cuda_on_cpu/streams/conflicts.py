"""Compare each piece of work with the work on other streams that may still be running."""

import itertools
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from harness.gfx950 import Touch
from harness.model.diagnostics import signature
from harness.portable import callers
from harness.portable.cuda_on_cpu.streams.order import Queue, device
from harness.portable.observe import KernelFault

_PASSING_ON = ("torch.", "triton.", "aiter.", "contextlib.", "harness.portable.", "harness.problem.")
_VERBS = {Touch.LOADED: "reads", Touch.STORED: "writes", Touch.UPDATED: "updates atomically"}


@dataclass(frozen=True)
class Extent:
    """Ranges of bytes that were all touched in one way. Range i runs from `starts[i]` to `ends[i]`, in sorted order."""

    how: Touch
    starts: np.ndarray
    ends: np.ndarray
    owner: "weakref.ref[torch.UntypedStorage] | None"  # once that is freed, its addresses may be another tensor's
    name: str = ""

    @classmethod
    def of_tensor(cls, tensor: torch.Tensor, how: Touch) -> "Extent":
        """Return the bytes of a tensor's elements, without the gaps that its strides leave."""
        run_length = 1
        run_offsets = np.zeros(1, np.int64)
        for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
            if stride == run_length:
                run_length *= size
            elif stride != 0:
                run_offsets = np.add.outer(stride * np.arange(size), run_offsets).ravel()
        starts = tensor.data_ptr() + np.sort(run_offsets) * tensor.itemsize
        ends = starts + run_length * tensor.itemsize
        storage = tensor.untyped_storage()
        # A storage that cannot be resized only wraps memory that outlives it, such as a kernel's variable.
        owner = weakref.ref(storage) if storage.resizable() else None
        return cls(how, starts, ends, owner)

    @classmethod
    def of_launch(
        cls, address: int, touched: np.ndarray, storage: torch.UntypedStorage | None, name: str
    ) -> Iterator["Extent"]:
        """Yield what a launch loaded, stored and updated. `touched` has the bits of `Touch` for each byte."""
        owner = None if storage is None else weakref.ref(storage)
        for how in _VERBS:
            is_touched = (touched & int(how)) != 0
            edges = address + np.flatnonzero(np.diff(is_touched, prepend=False, append=False))
            if len(edges):
                yield cls(how, edges[::2], edges[1::2], owner, name)

    def conflicts_with(self, later: "Extent") -> bool:
        """Return whether the two overlap, and their order matters."""
        if self.how == later.how and self.how != Touch.STORED:  # two loads, or two atomic updates
            return False
        if self.owner is not None and self.owner() is None:
            return False
        if self.ends[-1] <= later.starts[0] or later.ends[-1] <= self.starts[0]:
            return False
        # For each later range, take the last of our ranges that starts before its end, and see if that reaches into it.
        candidates = np.searchsorted(self.starts, later.ends) - 1
        overlaps = (candidates >= 0) & (self.ends[candidates] > later.starts)
        return bool(overlaps.any())


class _Work(NamedTuple):
    queue: Queue
    time: int  # its number in that queue
    what: str
    place: str | None  # None for the harness's own work
    extents: list[Extent]


_done: dict[Queue, list[_Work]] = {}
is_checking = False


def note_work(what: str, extents: Iterable[Extent]) -> None:
    """Record work on the current stream. Raise KernelFault if it races with earlier work on another."""
    if not is_checking:
        return
    queue = device.current
    work = _Work(queue, queue.advance(), what, _calling_line(), list(extents))
    for other_queue, works in _done.items():
        for earlier in reversed(works):
            if earlier.time <= queue.clock.get(other_queue, 0):
                break  # this work, and all before it, is ordered before the new work
            _refuse_race(earlier, work)
    _done.setdefault(queue, []).append(work)


def forget() -> None:
    """Forget all work, as the device is idle."""
    _done.clear()
    device.forget()


def _refuse_race(earlier: _Work, later: _Work) -> None:
    """Raise KernelFault if two pieces of work, which nothing orders, conflict."""
    for first, second in itertools.product(earlier.extents, later.extents):
        if first.conflicts_with(second):
            race = signature("stream_race", later.what, earlier.what, second.name or first.name)
            raise KernelFault(_describe_race(earlier, first, later, second), signature=race, is_race=True)


def _describe_race(earlier: _Work, first: Extent, later: _Work, second: Extent) -> str:
    subject = f"{later.what} on {later.queue.name}"
    subject = f"{later.place}: {subject}" if later.place else f"the harness's {subject}"
    partner = f"{earlier.what} on {earlier.queue.name}"
    partner = f"{partner} at {earlier.place}" if earlier.place else f"the harness's {partner}"
    tensor = second.name or first.name
    memory = f"bytes of {tensor}" if tensor else "bytes"
    return (
        f"{subject} has a race with {partner}: it {_VERBS[second.how]} {memory} that the other {_VERBS[first.how]}. "
        "Nothing orders the two; an event or a wait for the stream is missing"
    )


def _calling_line() -> str | None:
    """Return the line of the variant that asked for the work, or None if the worker did."""
    for frame in callers.frames():
        is_mode = frame.f_code.co_name in ("__torch_function__", "__torch_dispatch__")
        if is_mode or f"{callers.module_of(frame)}.".startswith(_PASSING_ON):
            continue
        if callers.package_of(frame) == "harness":
            return None
        return f"{Path(callers.file_of(frame)).name}:{frame.f_lineno}"
    return None
