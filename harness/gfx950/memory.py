"""The memory that a launch may use.

Each buffer gets an address far from all others, and the arguments are changed to match. An access that runs off one
tensor therefore never lands in another, whatever the host's allocator did.
"""

import ctypes
import hashlib
import mmap
import struct
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from harness.gfx950.code_object import Kernel
from harness.gfx950.interface import CHIPLETS, LINE_BYTES, Region, Touch, Use
from harness.gfx950.timing.traces import TracedRegion

# The addresses that buffers get, which are called places.
_FIRST_PLACE = 0x1000_1000_0000
_SPACING = 1 << 35
_PLACE_COUNT = 1024
_MARGIN = 1 << 33  # An access this near to a buffer is reported as an overrun of it.

LARGEST_BUFFER = _SPACING - 2 * _MARGIN
POINTER = struct.Struct("<Q")

_MOST_REGIONS = 4096
_UNRESERVED_FROM = 1 << 28  # bytes
_MAP_NORESERVE = 0x4000  # Linux's flag, which Python names only from 3.13 on
_WORDS_AT_ONCE = 1 << 16  # that are searched for pointers; their temporaries stay in the cache
_LIKELY_POINTERS = range(1 << 22, 1 << 48)
_ALL_COPIES = 0  # Among the addresses of tracked regions, this stands for those of `add_copy`, which change each run.


class Buffer(NamedTuple):
    """A piece of the caller's memory, such as a tensor's storage."""

    address: int  # by which arguments name it
    size: int
    host: int  # where its bytes are in this process
    name: str = ""

    @property
    def contents(self) -> np.ndarray:
        return np.ctypeslib.as_array((ctypes.c_uint8 * self.size).from_address(self.host))


class Pointer(NamedTuple):
    """A word among a launch's arguments that points into a buffer."""

    offset: int  # in the arguments
    argument: int  # the number of the argument that holds it, counted from 1
    buffer: Buffer
    distance: int  # from the start of the buffer


class Records(NamedTuple):
    """What a launch notes about a region, as `Region` in native/interface.h says. Untouched pages cost nothing."""

    word_histories: np.ndarray
    byte_histories: np.ndarray
    touched: np.ndarray
    original: np.ndarray
    all_loaded: np.ndarray
    cached: np.ndarray
    stamps: np.ndarray


class Footprint(NamedTuple):
    """What a launch did to a buffer."""

    buffer: Buffer
    touched: np.ndarray  # for each byte, the bits of `Touch`
    original: np.ndarray | None  # for each written byte, its value before the launch; None if it was only loaded from

    def written(self) -> np.ndarray:
        """Return a mask of the bytes that were stored or updated."""
        return self.touched > int(Touch.LOADED)


class Written(NamedTuple):
    """Values for some of a region's bytes."""

    region: np.ndarray
    where: np.ndarray
    values: np.ndarray

    def put_back(self) -> None:
        self.region[self.where] = self.values


FindBuffer = Callable[[int], Buffer | None]

# A kernel may store a pointer for a later launch, so a buffer keeps its place for as long as possible.
# The keys are the buffers' own addresses, with the least recently used first.
_place_of: dict[int, int] = {}


def sparse_zeros(count: int, dtype: type[np.generic]) -> np.ndarray:
    """Return zeros of which only the pages that are used take memory. They may exceed the machine's memory."""
    size = count * np.dtype(dtype).itemsize
    if size < _UNRESERVED_FROM:
        return np.zeros(count, dtype)
    return np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE), dtype)


def code_buffer(kernel: Kernel) -> Buffer:
    """Return the kernel's loaded code object, which holds its variables."""
    return Buffer(kernel.code.address, len(kernel.code.image), kernel.code.address, "its own variables")


def pointers_in(kernel: Kernel, arguments: bytes, find: FindBuffer) -> Iterator[Pointer]:
    """Yield the arguments' pointers.

    A pointer may be part of a struct, so every aligned word is tried that does not start in a smaller argument.
    """
    for offset in range(0, len(arguments) - POINTER.size + 1, POINTER.size):
        (word,) = POINTER.unpack_from(arguments, offset)
        if word not in _LIKELY_POINTERS:
            continue
        owners = [argument for argument in kernel.arguments if argument.offset <= offset < argument.end]
        if any(owner.size < POINTER.size for owner in owners):
            continue
        if buffer := _buffer_at(word, find):
            index = kernel.arguments.index(owners[0]) if owners else offset // POINTER.size
            yield Pointer(offset, index + 1, buffer, word - buffer.address)


def holds_pointer(values: np.ndarray, buffers: Collection[Buffer]) -> bool:
    """Return whether any aligned word among these bytes points at or near the place of one of the buffers."""
    addresses = {buffer.address for buffer in buffers}
    words = values[: len(values) - len(values) % POINTER.size].view(np.uint64)
    lowest = np.uint64(_FIRST_PLACE - _MARGIN)
    span = np.uint64(_PLACE_COUNT * _SPACING)
    for start in range(0, len(words), _WORDS_AT_ONCE):
        part = words[start : start + _WORDS_AT_ONCE]
        if any(_placed_near(word) in addresses for word in np.unique(part[part - lowest < span]).tolist()):
            return True
    return False


class Memory:
    """The regions of one run, and the records that let the run be counted and undone."""

    def __init__(self, find: FindBuffer, host_threads: int, tracked: Collection[int]) -> None:
        """Start without regions. `find` is asked for the buffer that holds the byte at an address.

        The regions at the addresses in `tracked` keep the histories of their loads even before their first write.
        """
        self.regions = (Region * _MOST_REGIONS)()
        self.names: list[str] = []
        self.records: list[Records] = []
        self.has_followed_pointers = False  # whether the kernel used an address that its arguments did not give
        self._find = find
        self._host_threads = host_threads
        self._tracked = tracked
        self._buffers: dict[int, Buffer] = {}  # the memory that outlasts the launch, by the index of its region
        self._line_count = 0
        self._copies: list[ctypes.Array[ctypes.c_char]] = []

    def add_code(self, kernel: Kernel) -> None:
        """Add the kernel's code object at its own address."""
        buffer = code_buffer(kernel)
        self._add_buffer(buffer.address, buffer, buffer.name)

    def add_copy(self, data: bytes, name: str, *, shared_with_host: bool = False) -> int:
        """Add a copy of the data for this run, and return its address.

        Memory that is shared with the host is not checked for races.
        """
        copy = ctypes.create_string_buffer(data, len(data))
        self._copies.append(copy)
        address = ctypes.addressof(copy)
        use = Use.SHARED_WITH_HOST if shared_with_host else self._first_use(_ALL_COPIES)
        self._add(Region(address=address, size=len(data), host=address, use=use), name)
        return address

    def stored_too_late(self) -> list[int]:
        """Return the regions that were written after loads that left no history, as `tracked` names them."""
        late = []
        for index, region in enumerate(self._known_regions()):
            if region.use == Use.STORED_TOO_LATE:
                late.append(region.address if index in self._buffers else _ALL_COPIES)
        return late

    def footprints(self) -> list[Footprint]:
        """Return what the run did to each buffer that it touched."""
        return [self._footprint(index) for index in self._buffers if self.regions[index].use != Use.UNTOUCHED]

    def traced_regions(self) -> list[TracedRegion]:
        """Return what the model of the chip needs to know of each region."""
        traced = []
        for index, region in enumerate(self._known_regions()):
            address = self._buffers[index].address if index in self._buffers else None
            cached = self.records[index].cached
            lines = np.count_nonzero(cached.view(f"u{CHIPLETS}"))
            traced.append(TracedRegion(address, region.first_line, int(lines), int(np.count_nonzero(cached))))
        return traced

    def count(self, how: Touch) -> int:
        """Return the number of the buffers' bytes that were touched in any of these ways."""
        total = 0
        for index in self._buffers:
            use = self.regions[index].use
            touched = self.records[index].touched
            if use == Use.TRACKED:
                total += int(np.count_nonzero(touched & int(how)))
            elif use == Use.ONLY_LOADED and Touch.LOADED in how:
                total += int(np.count_nonzero(touched))
        return total

    def results(self) -> list[Written]:
        """Return the values that the run has written, so that they can be put back after other runs."""
        return [Written(values, written, values[written]) for _, values, written in self._written()]

    def digest(self) -> bytes:
        """Return a hash of all that the launch has changed."""
        digest = hashlib.sha256()
        for index, values, written in sorted(self._written(), key=lambda each: self.regions[each[0]].address):
            if (written & (values != self.records[index].original)).any():
                digest.update(values.data)
        return digest.digest()

    def undo(self) -> None:
        """Give every byte that the run has written its first value again."""
        for index, values, written in self._written():
            np.copyto(values, self.records[index].original, where=written)

    def _written(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield the index of each buffer that may have been written, its bytes, and a mask of those that were."""
        for index, buffer in self._buffers.items():
            if self.regions[index].use == Use.TRACKED:
                yield index, buffer.contents, self._footprint(index).written()

    def _footprint(self, index: int) -> Footprint:
        records = self.records[index]
        is_tracked = self.regions[index].use == Use.TRACKED
        return Footprint(self._buffers[index], records.touched, records.original if is_tracked else None)

    def _known_regions(self) -> list[Region]:
        return self.regions[: len(self.names)]

    def _first_use(self, address: int) -> Use:
        return Use.TRACKED if address in self._tracked else Use.UNTOUCHED

    def _add_buffer(self, address: int, buffer: Buffer, default_name: str, margin: int = 0) -> None:
        """Make the buffer a region at `address`, unless there is one already."""
        if any(region.address == address for region in self._known_regions()):
            return
        name = buffer.name or default_name
        self._buffers[len(self.names)] = buffer._replace(name=name)
        region = Region(
            address=address, size=buffer.size, margin=margin, host=buffer.host, use=self._first_use(address)
        )
        self._add(region, name)

    def _add(self, region: Region, name: str) -> None:
        words = region.size // 4 + 1
        lines = region.size // LINE_BYTES + 1
        records = Records(
            word_histories=sparse_zeros(words, np.uint32),
            byte_histories=sparse_zeros(4 * words, np.uint32),
            touched=sparse_zeros(region.size, np.uint8),
            original=sparse_zeros(region.size, np.uint8),
            all_loaded=sparse_zeros(lines, np.bool_),
            cached=sparse_zeros(lines * CHIPLETS, np.uint8),
            stamps=sparse_zeros(lines * self._host_threads, np.uint32),
        )
        for field, array in records._asdict().items():
            setattr(region, field, array.ctypes.data)
        region.first_line = self._line_count
        self._line_count += lines
        self.regions[len(self.names)] = region
        self.records.append(records)
        self.names.append(name)

    def relocate(self, kernel: Kernel, arguments: bytes) -> bytearray:
        """Add the buffers that the arguments point to, and return the arguments with the buffers' new addresses."""
        moved = bytearray(arguments)
        for pointer in pointers_in(kernel, arguments, self._find):
            place = self._add_at_its_place(pointer.buffer, f"argument {pointer.argument}")
            POINTER.pack_into(moved, pointer.offset, place + pointer.distance)
        return moved

    def discover(self, address: int) -> bool:
        """Add the buffer behind an address that the kernel read from memory. Return whether the address has a region.

        The address is the buffer's own if the host wrote it there, and the buffer's place if an earlier launch did.
        """
        self.has_followed_pointers = True
        if len(self.names) < _MOST_REGIONS:
            placed = _placed_near(address)
            if placed is None:
                if buffer := _buffer_at(address, self._find):
                    self._add_buffer(buffer.address, buffer, "a tensor")
            elif buffer := _buffer_at(placed, self._find):
                self._add_at_its_place(buffer, "a tensor")
        return self.region_near(address) is not None

    def region_near(self, address: int) -> tuple[Region, str] | None:
        """Return the region that has this address within its margins, with its name."""
        for region, name in zip(self.regions, self.names, strict=False):
            if -region.margin <= address - region.address < region.size + region.margin:
                return region, name
        return None

    def _add_at_its_place(self, buffer: Buffer, default_name: str) -> int:
        """Add a buffer at an address far from all others, and return that address."""
        place = _assign_place(buffer.address)
        self._add_buffer(place, buffer, default_name, _MARGIN)
        return place


def _buffer_at(address: int, find: FindBuffer) -> Buffer | None:
    """Return the buffer behind a pointer. A pointer may also be to a buffer's end, unless another starts there."""
    return find(address) or find(address - 1)


def _assign_place(address: int) -> int:
    """Return the place of the buffer at this address. When all are taken, the least recently used one is given away."""
    if address in _place_of:
        place = _place_of.pop(address)
    elif len(_place_of) < _PLACE_COUNT:
        place = _FIRST_PLACE + len(_place_of) * _SPACING
    else:
        least_recent = next(iter(_place_of))
        place = _place_of.pop(least_recent)
    _place_of[address] = place
    return place


def _placed_near(address: int) -> int | None:
    """Return the own address of the buffer whose place this address lies at or near, if there is one."""
    for own_address, place in _place_of.items():
        if 0 <= address - (place - _MARGIN) < _SPACING:
            return own_address
    return None
