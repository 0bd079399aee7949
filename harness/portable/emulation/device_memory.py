"""The emulator's device memory, which is the storages of torch's tensors: find the one that an address belongs to."""

import ctypes
import gc
import mmap
import weakref
from collections.abc import Iterator

import torch

from harness import torch_private
from harness.model.diagnostics import signature
from harness.portable import cuda_on_cpu
from harness.portable.cuda_on_cpu import streams
from harness.portable.observe import Backend, KernelFault

Storage = torch.UntypedStorage
_LIBC = ctypes.CDLL(None)


class DeviceMemory:
    """The storages on the variant's device that have been seen so far, and those that `hipMalloc` has made."""

    def __init__(self) -> None:
        self.device = torch.device("cpu")
        self._known: weakref.WeakSet[Storage] = weakref.WeakSet()
        self._pinned: list[Storage] = []
        self._allocated: dict[int, Storage] = {}

    def pin(self, storage: Storage) -> None:
        """Keep a storage alive until `unpin`.

        Sources keep pointers into temporary tensors, and on a GPU torch's allocator forgives that.
        """
        if storage.device.type == self.device.type:
            self._known.add(storage)
            self._pinned.append(storage)

    def unpin(self) -> None:
        """Let go of all pinned storages."""
        self._pinned.clear()

    def allocate(self, size: int) -> int:
        """Allocate poisoned memory that lasts until `release`, and return its address."""
        with streams.paused():
            storage = Storage(max(size, 1), device=self.device).fill_(0xFF)  # type: ignore[attr-defined]
        self._known.add(storage)
        self._allocated[storage.data_ptr()] = storage
        return storage.data_ptr()

    def release(self, address: int) -> None:
        """Free the memory that `allocate` returned. Any other address is ignored."""
        self._allocated.pop(address, None)

    def owner(self, address: int) -> Storage | None:
        """Return the storage that holds an address, or None if no such storage has been seen."""
        for storage in self._known:
            if holds(storage, address):
                return storage
        return None

    def may_hold(self, address: int) -> bool:
        """Return False if nothing is mapped at an address. That saves a `search` for most plain numbers."""
        if self.device.type != "cpu":
            return True
        page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        return _LIBC.mincore(page, ctypes.c_size_t(1), ctypes.create_string_buffer(1)) == 0

    def search(self) -> None:
        """Look at every live tensor, since a pointer that Python passed as an integer may belong to any of them."""
        self._known.update(storage for storage in _live_storages() if storage.device.type == self.device.type)

    def view(self, address: int, size: int) -> torch.Tensor:
        """Return the bytes at an address as a tensor. An address that is in no tensor is taken to be on the host."""
        if self.owner(address) is None:
            self.search()
        storage = self.owner(address)
        if storage is None:
            return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)
        offset = address - storage.data_ptr()
        if offset + size > storage.nbytes():
            message = f"{size} bytes at offset {offset} do not fit in a tensor of {storage.nbytes()} bytes"
            raise KernelFault(message, signature=signature("outside_tensor", size, offset, storage.nbytes()))
        return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, offset, (size,), (1,))


memory = DeviceMemory()


def install(backend: Backend) -> None:
    """Say on which device the variant's tensors are."""
    memory.device = torch.device(backend)


def holds(storage: Storage, address: int) -> bool:
    """Return whether an address lies inside a storage."""
    return 0 <= address - storage.data_ptr() < storage.nbytes()


def _live_storages() -> Iterator[Storage]:
    """Yield the storage of every live tensor that a kernel could reach."""
    reachable_types = (torch.Tensor, torch.nn.Parameter, cuda_on_cpu.PinnedTensor)
    for candidate in gc.get_objects():
        if type(candidate) in reachable_types and torch_private.has_storage(candidate):
            yield candidate.untyped_storage()
