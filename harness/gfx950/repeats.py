"""Give a launch the results of an earlier one that ran the same code on the same bytes.

The guards call a variant again and again on one input. The emulator is deterministic, so such a launch would store and
find exactly what the earlier one did. A buffer that it only stores to may hold anything beforehand.

Its buffers may lie elsewhere, unless the launch may know their addresses from an earlier one. It may if it reads or
writes a pointer to one of them, or if it uses state: a buffer that some launch has both loaded from and written.
A small launch must also have the same addresses, as it may do nothing but note one, and is quick to emulate.
"""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xxhash

from harness.gfx950.code_object import Kernel
from harness.gfx950.dispatch import Triple
from harness.gfx950.emulator import Report
from harness.gfx950.findings import LaunchFinding
from harness.gfx950.interface import Touch
from harness.gfx950.memory import POINTER, Buffer, FindBuffer, Footprint, code_buffer, holds_pointer, pointers_in

MOST_KEPT_BYTES = 256 << 20
MOST_KEPT_LAUNCHES = 64
SMALL_LAUNCH_BYTES = 64 << 10  # that it loads and stores
# Keeping a launch takes a few passes over its buffers. That does not pay if the launch used only a small part of them.
_SMALLEST_USED_SHARE = 0.25
_LARGEST_SEARCHED_BUFFER = MOST_KEPT_BYTES  # A larger one that is written is taken for state, to save a pass over it.


class Signature(NamedTuple):
    """All that decides what a launch does, apart from the contents of its buffers."""

    kernel: Kernel
    grid: Triple
    block: Triple
    dynamic_lds: int
    arguments: bytes  # Each pointer is replaced by its distance from the start of its buffer.
    pointers: tuple[tuple[int, int], ...]  # each pointer's offset in the arguments, and the number of its buffer
    buffers: tuple[tuple[int, str], ...]  # the size and the name of each
    has_overlaps: bool  # whether two buffers share memory, so that a store to one changes the other


@dataclass(frozen=True)
class Call:
    """A launch that is about to run."""

    signature: Signature
    buffers: list[Buffer]

    @property
    def addresses(self) -> list[int]:
        return [buffer.address for buffer in self.buffers]

    @classmethod
    def of(
        cls, kernel: Kernel, grid: Triple, block: Triple, arguments: bytes, dynamic_lds: int, find: FindBuffer
    ) -> "Call":
        buffers = [code_buffer(kernel)]
        pointers = []
        without_addresses = bytearray(arguments)
        for pointer in pointers_in(kernel, arguments, find):
            if pointer.buffer not in buffers:
                buffers.append(pointer.buffer)
            pointers.append((pointer.offset, buffers.index(pointer.buffer)))
            POINTER.pack_into(without_addresses, pointer.offset, pointer.distance)
        layout = tuple((buffer.size, buffer.name) for buffer in buffers)
        in_order = sorted(buffers, key=lambda buffer: buffer.host)
        has_overlaps = any(first.host + first.size > second.host for first, second in pairwise(in_order))
        signature = Signature(
            kernel, grid, block, dynamic_lds, bytes(without_addresses), tuple(pointers), layout, has_overlaps
        )
        return cls(signature, buffers)


class _Stored(NamedTuple):
    """What a launch left in one buffer."""

    values: np.ndarray  # all of the buffer's bytes
    where: np.ndarray  # a mask of those that the launch wrote


@dataclass(frozen=True)
class _Effects:
    """What a launch read, wrote and found. The keys are the numbers of its buffers."""

    digests: dict[int, bytes]  # of each buffer that it read from, as that was before the launch
    stored: dict[int, _Stored]
    findings: list[LaunchFinding]
    addresses: list[int] | None  # that its buffers must have in a repeat, or None if any will do

    @property
    def size(self) -> int:
        return sum(values.nbytes + where.nbytes for values, where in self.stored.values())


class Repeats:
    """The effects of the latest launch with each signature."""

    def __init__(self) -> None:
        self._effects: OrderedDict[Signature, _Effects] = OrderedDict()
        self._state: set[tuple[int, int]] = set()  # the address and the size of each buffer that may hold state

    def apply(self, call: Call) -> list[LaunchFinding] | None:
        """Store what the call would store, and return its findings. Return None if it has to be emulated."""
        effects = self._effects.get(call.signature)
        if effects is None or effects.addresses not in (None, call.addresses):
            return None
        if any(_digest(call.buffers[number].contents) != digest for number, digest in effects.digests.items()):
            return None
        for number, (values, where) in effects.stored.items():
            np.copyto(call.buffers[number].contents, values, where=where)
        return effects.findings

    def keep(self, call: Call, report: Report) -> None:
        """Keep the effects of a call that has just been emulated, if they follow from its buffers' contents alone."""
        self._effects.pop(call.signature, None)
        self._state.update(_extent(footprint) for footprint in report.footprints if _may_be_state(footprint))
        if not report.is_repeatable or call.signature.has_overlaps:
            return
        used_bytes = sum(footprint.buffer.size for footprint in report.footprints)
        if report.moved_bytes < _SMALLEST_USED_SHARE * used_bytes:
            return
        uses_state = any(_extent(footprint) in self._state for footprint in report.footprints)
        needs_same_addresses = uses_state or report.moved_bytes < SMALL_LAUNCH_BYTES
        effects = _effects_of(call, report, needs_same_addresses)
        if effects is None:
            return
        self._effects[call.signature] = effects
        while len(self._effects) > MOST_KEPT_LAUNCHES or self._size() > MOST_KEPT_BYTES:
            self._effects.popitem(last=False)

    def _size(self) -> int:
        return sum(effects.size for effects in self._effects.values())


def _effects_of(call: Call, report: Report, needs_same_addresses: bool) -> _Effects | None:
    """Return the effects of a launch, or None if it has read or written the address of one of its buffers."""
    numbers = {buffer.address: number for number, buffer in enumerate(call.buffers)}
    digests = {}
    stored = {}
    for footprint in report.footprints:
        number = numbers[footprint.buffer.address]
        values = footprint.buffer.contents
        before = values
        if footprint.original is not None:
            written = footprint.written()
            stored[number] = _Stored(values.copy(), written)
            if holds_pointer(values, call.buffers):
                return None
            if not _was_touched(footprint, Touch.LOADED | Touch.UPDATED):
                continue
            before = np.where(written, footprint.original, values)
        if holds_pointer(before, call.buffers):
            return None
        digests[number] = _digest(before)
    return _Effects(digests, stored, report.findings, call.addresses if needs_same_addresses else None)


def _extent(footprint: Footprint) -> tuple[int, int]:
    return footprint.buffer.address, footprint.buffer.size


def _may_be_state(footprint: Footprint) -> bool:
    if footprint.original is None:
        return False
    return footprint.buffer.size > _LARGEST_SEARCHED_BUFFER or _was_touched(footprint, Touch.LOADED)


def _was_touched(footprint: Footprint, how: Touch) -> bool:
    """Return whether any byte was touched in any of these ways."""
    return bool(np.bitwise_or.reduce(footprint.touched) & int(how))


def _digest(values: np.ndarray) -> bytes:
    return xxhash.xxh3_128_digest(values.data)
