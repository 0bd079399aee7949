"""The memory that a launch may use.

Each buffer gets an address far from all others, and the arguments are changed to match. An access that runs off one
tensor therefore never lands in another, whatever the host's allocator did.
"""

import ctypes
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness.gfx950.code_object import Kernel
from harness.gfx950.counts import CHIPLETS
from harness.gfx950.library import Region
from harness.model.targets import LINE_BYTES

_FIRST, _SPACING, _PLACES = 0x1000_1000_0000, 1 << 35, 1024
_MARGIN = 1 << 33
_MOST_REGIONS = 4096
_POINTERS = range(1 << 22, 1 << 48)


class Buffer(NamedTuple):
    address: int  # by which arguments name it
    size: int
    host: int  # where its bytes are in this process
    name: str = ""


class Records(NamedTuple):
    """What a launch notes about a region, as `Region` in native/machine.h says. Untouched pages cost nothing."""

    writers: np.ndarray
    loaded: np.ndarray
    cached: np.ndarray
    stamps: np.ndarray


FindBuffer = Callable[[int], Buffer | None]

# A kernel may store a pointer for a later launch, so a buffer keeps its place for as long as possible.
_place_of: dict[int, int] = {}


class Memory:
    def __init__(self, find: FindBuffer, runners: int) -> None:
        """`find` is asked for the buffer that holds the byte at an address."""
        self.regions = (Region * _MOST_REGIONS)()
        self.names: list[str] = []
        self.records: list[Records] = []
        self._find, self._runners = find, runners
        self.own_addresses: dict[int, ctypes.Array[ctypes.c_char]] = {}

    def add(self, address: int, size: int, host: int, name: str, margin: int = 0) -> None:
        if all(region.address != address for region in self.regions[: len(self.names)]):
            lines = size // LINE_BYTES + 1
            sizes = (
                (size, np.uint32),
                (size, np.uint8),
                (lines * CHIPLETS, np.uint8),
                (lines * self._runners, np.uint32),
            )
            self.records.append(Records(*(np.zeros(count, dtype) for count, dtype in sizes)))
            self.regions[len(self.names)] = Region(
                address, size, margin, host, *(each.ctypes.data for each in self.records[-1])
            )
            self.names.append(name)

    def own(self, data: bytes, name: str) -> int:
        """A copy of the data, for this launch. Returns its address."""
        copy = ctypes.create_string_buffer(data, len(data))
        self.own_addresses[address := ctypes.addressof(copy)] = copy
        self.add(address, len(data), address, name)
        return address

    def relocate(self, kernel: Kernel, arguments: bytes) -> bytearray:
        moved = bytearray(arguments)
        for offset in range(0, len(arguments) - 7, 8):
            (word,) = struct.unpack_from("<Q", arguments, offset)
            owners = [each for each in kernel.arguments if each.offset <= offset < each.offset + each.size]
            if word in _POINTERS and all(each.size >= 8 for each in owners) and (buffer := self._buffer_at(word)):
                number = kernel.arguments.index(owners[0]) + 1 if owners else offset // 8 + 1
                struct.pack_into("<Q", moved, offset, self._place(buffer, f"argument {number}") + word - buffer.address)
        return moved

    def discover(self, address: int) -> bool:
        """Add the buffer behind an address that the kernel read from memory."""
        known = len(self.names)
        earlier = [start for start, place in _place_of.items() if 0 <= address - place + _MARGIN < _SPACING]
        if known < _MOST_REGIONS and (buffer := self._buffer_at(earlier[0] if earlier else address)):
            if earlier:
                self._place(buffer, "a tensor")
            else:
                self.add(buffer.address, buffer.size, buffer.host, buffer.name or "a tensor")
        return self.region_near(address) is not None

    def region_near(self, address: int) -> tuple[Region, str] | None:
        named = zip(self.regions, self.names, strict=False)
        return next(((r, name) for r, name in named if -r.margin <= address - r.address < r.size + r.margin), None)

    def _buffer_at(self, address: int) -> Buffer | None:
        """A pointer to the end of a buffer is that buffer's, unless it is another's."""
        return self._find(address) or self._find(address - 1)

    def _place(self, buffer: Buffer, name: str) -> int:
        place = _place_of.pop(buffer.address, None)
        if place is None:
            place = (
                _FIRST + len(_place_of) * _SPACING if len(_place_of) < _PLACES else _place_of.pop(next(iter(_place_of)))
            )
        _place_of[buffer.address] = place
        self.add(place, buffer.size, buffer.host, buffer.name or name, _MARGIN)
        return place
