"""Which tensor an address belongs to."""

import ctypes
import gc
import mmap
import weakref
from collections.abc import Iterator

import torch

from harness.portable import cuda_on_cpu
from harness.portable.cuda_on_cpu import streams
from harness.portable.observe import Backend

Storage = torch.UntypedStorage
_LIBC = ctypes.CDLL(None)


class DeviceMemory:
    def __init__(self) -> None:
        self.device = torch.device("cpu")
        self._known: weakref.WeakSet[Storage] = weakref.WeakSet()
        self._pinned: list[Storage] = []
        self._allocated: dict[int, Storage] = {}

    def pin(self, storage: Storage) -> None:
        """Keep it until `unpin`. Sources keep pointers into temporaries, and on a GPU torch's allocator forgives it."""
        if storage.device.type == self.device.type:
            self._known.add(storage)
            self._pinned.append(storage)

    def unpin(self) -> None:
        self._pinned.clear()

    def allocate(self, size: int) -> int:
        with streams.paused():
            storage = Storage(max(size, 1), device=self.device).fill_(0xFF)  # type: ignore[attr-defined]
        self._known.add(storage)
        self._allocated[storage.data_ptr()] = storage
        return storage.data_ptr()

    def release(self, address: int) -> None:
        self._allocated.pop(address, None)

    def owner(self, address: int) -> Storage | None:
        """Among the storages that have been seen."""
        return next((storage for storage in self._known if 0 <= address - storage.data_ptr() < storage.nbytes()), None)

    def may_hold(self, address: int) -> bool:
        """False where nothing is mapped, as for most numbers that only look like pointers. That saves a `search`."""
        page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        return self.device.type != "cpu" or _LIBC.mincore(page, ctypes.c_size_t(1), ctypes.create_string_buffer(1)) == 0

    def search(self) -> None:
        """See every live tensor: a pointer that Python passed as an integer may belong to any."""
        self._known.update(storage for storage in _live_storages() if storage.device.type == self.device.type)

    def view(self, address: int, size: int) -> torch.Tensor:
        """These bytes, which are in a tensor or else on the host."""
        if self.owner(address) is None:
            self.search()
        if (storage := self.owner(address)) is None:
            return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)
        offset = address - storage.data_ptr()
        if offset + size > storage.nbytes():
            raise RuntimeError(f"{size} bytes at offset {offset} do not fit in a tensor of {storage.nbytes()} bytes")
        return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, offset, (size,), (1,))


memory = DeviceMemory()


def install(backend: Backend) -> None:
    memory.device = torch.device(backend)


def _live_storages() -> Iterator[Storage]:
    for tensor in gc.get_objects():
        if (
            type(tensor) in (torch.Tensor, torch.nn.Parameter, cuda_on_cpu.PinnedTensor)
            and torch._C._has_storage(tensor)
            and not cuda_on_cpu.is_host(tensor)
        ):
            yield tensor.untyped_storage()
