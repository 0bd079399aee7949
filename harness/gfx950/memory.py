"""The memory that a launch may use.

Each buffer gets an address far from all others, and the arguments are changed to match. An access that runs off one
tensor therefore never lands in another, whatever the host's allocator did.
"""

import ctypes
import hashlib
import struct
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from harness.gfx950.code_object import Kernel
from harness.gfx950.counts import CHIPLETS
from harness.gfx950.library import Region, Touch, Use
from harness.model.targets import LINE_BYTES

_FIRST, _SPACING, _PLACES = 0x1000_1000_0000, 1 << 35, 1024
_MARGIN = 1 << 33
_MOST_REGIONS = 4096
_POINTERS = range(1 << 22, 1 << 48)
_OWN = 0  # among the addresses of tracked regions, stands for all that belong to one run


class Buffer(NamedTuple):
    address: int  # by which arguments name it
    size: int
    host: int  # where its bytes are in this process
    name: str = ""


class Records(NamedTuple):
    """What a launch notes about a region, as `Region` in native/machine.h says. Untouched pages cost nothing."""

    histories: np.ndarray
    touched: np.ndarray
    original: np.ndarray
    cached: np.ndarray
    stamps: np.ndarray


class Footprint(NamedTuple):
    """What a launch did to a buffer."""

    buffer: Buffer
    touched: np.ndarray  # for each byte, the bits of `Touch`


class Written(NamedTuple):
    """Values for some of a region's bytes."""

    region: np.ndarray
    where: np.ndarray
    values: np.ndarray

    def put_back(self) -> None:
        self.region[self.where] = self.values


FindBuffer = Callable[[int], Buffer | None]

# A kernel may store a pointer for a later launch, so a buffer keeps its place for as long as possible.
_place_of: dict[int, int] = {}


class Memory:
    def __init__(self, find: FindBuffer, runners: int, tracked: Collection[int]) -> None:
        """`find` is asked for the buffer that holds the byte at an address.

        The regions at the addresses in `tracked` keep the histories of their loads even before their first write.
        """
        self.regions = (Region * _MOST_REGIONS)()
        self.names: list[str] = []
        self.records: list[Records] = []
        self._find, self._runners, self._tracked = find, runners, tracked
        self._buffers: dict[int, Buffer] = {}  # by the index of their region; those that outlast the launch
        self._copies: list[ctypes.Array[ctypes.c_char]] = []

    def add_code(self, address: int, size: int) -> None:
        self._add_buffer(address, Buffer(address, size, address), "its own variables")

    def own(self, data: bytes, name: str, *, shared_with_host: bool = False) -> int:
        """A copy of the data, for this launch. Returns its address. What the host shares is not checked for races."""
        self._copies.append(ctypes.create_string_buffer(data, len(data)))
        address = ctypes.addressof(self._copies[-1])
        use = Use.SHARED_WITH_HOST if shared_with_host else Use.TRACKED if _OWN in self._tracked else Use.UNTOUCHED
        self._add(Region(address, len(data), 0, address, use=use), name)
        return address

    def stored_too_late(self) -> list[int]:
        """Return the regions that were written after loads that left no history, as `tracked` names them."""
        late = (index for index in range(len(self.names)) if self.regions[index].use == Use.STORED_TOO_LATE)
        return [self.regions[index].address if index in self._buffers else _OWN for index in late]

    def footprints(self) -> list[Footprint]:
        used = (index for index in self._buffers if self.regions[index].use != Use.UNTOUCHED)
        return [Footprint(self._buffers[index], self.records[index].touched) for index in used]

    def count(self, how: Touch) -> int:
        """Return the number of the buffers' bytes that were touched in any of these ways."""
        total = 0
        for index in self._buffers:
            use, touched = self.regions[index].use, self.records[index].touched
            if use == Use.TRACKED:
                total += int(np.count_nonzero(touched & int(how)))
            elif use == Use.ONLY_LOADED and Touch.LOADED in how:
                total += int(np.count_nonzero(touched))
        return total

    def results(self) -> list[Written]:
        return [Written(values, written, values[written]) for _, values, written in self._written()]

    def digest(self) -> bytes:
        """Return a hash of all that the launch has changed."""
        digest = hashlib.sha256()
        for index, values, written in sorted(self._written(), key=lambda each: self.regions[each[0]].address):
            if (written & (values != self.records[index].original)).any():
                digest.update(values.data)
        return digest.digest()

    def undo(self) -> None:
        for index, values, written in self._written():
            np.copyto(values, self.records[index].original, where=written)

    def _written(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield the index of each buffer that may have been written, its bytes, and a mask of those that were."""
        for index, buffer in self._buffers.items():
            if self.regions[index].use == Use.TRACKED:
                values = np.ctypeslib.as_array((ctypes.c_uint8 * buffer.size).from_address(buffer.host))
                yield index, values, self.records[index].touched > int(Touch.LOADED)

    def _add_buffer(self, address: int, buffer: Buffer, name: str, margin: int = 0) -> None:
        if all(region.address != address for region in self.regions[: len(self.names)]):
            self._buffers[len(self.names)] = buffer._replace(name=buffer.name or name)
            use = Use.TRACKED if address in self._tracked else Use.UNTOUCHED
            self._add(Region(address, buffer.size, margin, buffer.host, use=use), buffer.name or name)

    def _add(self, region: Region, name: str) -> None:
        lines = region.size // LINE_BYTES + 1
        records = Records(
            histories=np.zeros(region.size, np.uint32),
            touched=np.zeros(region.size, np.uint8),
            original=np.empty(region.size, np.uint8),
            cached=np.zeros(lines * CHIPLETS, np.uint8),
            stamps=np.zeros(lines * self._runners, np.uint32),
        )
        for field, array in records._asdict().items():
            setattr(region, field, array.ctypes.data)
        self.regions[len(self.names)] = region
        self.records.append(records)
        self.names.append(name)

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
                self._add_buffer(buffer.address, buffer, "a tensor")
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
        self._add_buffer(place, buffer, name, _MARGIN)
        return place
