"""The few things that a timer asks of a device. torch gives CUDA and ROCm one interface, so there is one GPU class."""

from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Any, Protocol

import torch

from harness import torch_private
from harness.portable import observe


class Mark(Protocol):
    """A point in the device's queue, as `torch.cuda.Event`."""

    def record(self) -> None: ...

    def query(self) -> bool:
        """Whether the device has passed it."""

    def elapsed_time(self, end_event: "Mark", /) -> float:
        """Return the milliseconds from this point to a later one."""


class Device(Protocol):
    def synchronise(self) -> None: ...

    def mark(self) -> Mark: ...

    def hold(self, seconds: float) -> None:
        """Queue a wait on the device, and return at once."""

    def flush(self, size: int) -> None:
        """Queue a write of `size` random bytes, and return at once."""

    def fill(self, size: int, word: int) -> None:
        """Queue a write of `size` bytes that repeat one 64-bit word, and return at once."""

    def capture(self, work: Callable[[], Any]) -> Callable[[], Any]:
        """Return a function that replays the work's launches, and returns what the work returned."""


class Gpu:
    def __init__(self, device: torch.device) -> None:
        torch.cuda.set_device(device)
        self._device = device
        self._buffers: dict[int, torch.Tensor] = {}
        self._words: dict[int, torch.Tensor] = {}

    def synchronise(self) -> None:
        torch.cuda.synchronize(self._device)

    def mark(self) -> Mark:
        return torch.cuda.Event(enable_timing=True)  # type: ignore[return-value]

    def hold(self, seconds: float) -> None:
        torch_private.spin_gpu(int(seconds * self._cycles_per_second))

    def flush(self, size: int) -> None:
        # The evaluator asks for a new tensor each time, and runs out of memory once small tensors have split the
        # cached block. Filling one buffer is the same work for the device.
        if size not in self._buffers:
            self._buffers[size] = self._allocate(size)
        self._buffers[size].normal_()
        got = self._buffers[size].nbytes
        if got < size:
            shrank = f"the flush shrank from {size / 2**30:.1f} to {got / 2**30:.1f} GiB: memory was in use"
            observe.warn(shrank, "flush-changed")

    def fill(self, size: int, word: int) -> None:
        if size not in self._words:
            self._words[size] = torch.empty(size // 8, dtype=torch.int64, device=self._device)
        self._words[size].fill_(word)

    def capture(self, work: Callable[[], Any]) -> Callable[[], Any]:
        graph = torch.cuda.CUDAGraph()
        # A capture that fails leaves its own stream current. The outer block puts ours back.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
            output = work()

        def replay() -> Any:
            graph.replay()
            return output

        return replay

    def _allocate(self, size: int) -> torch.Tensor:
        try:
            return torch.empty(size // 4, dtype=torch.float32, device=self._device)
        except torch.OutOfMemoryError:
            free, _ = torch.cuda.mem_get_info(self._device)
            return torch.empty(min(size, free // 2) // 4, dtype=torch.float32, device=self._device)

    @cached_property
    def _cycles_per_second(self) -> float:
        """The rate of the counter that a hold spins on. It differs from chip to chip, so it is measured."""
        cycles = 2_000_000
        start = self.mark()
        end = self.mark()
        torch_private.spin_gpu(cycles)  # loads the kernel, and hides the launches below
        start.record()
        torch_private.spin_gpu(cycles)
        end.record()
        self.synchronise()
        return cycles / (start.elapsed_time(end) / 1e3)


class Cpu:
    """Work is done when its call returns: there is no queue to wait for or to hold, and no cache is flushed."""

    def synchronise(self) -> None:
        return

    def mark(self) -> Mark:
        return _HostMark()  # type: ignore[return-value]

    def hold(self, seconds: float) -> None:
        return

    def flush(self, size: int) -> None:
        return

    def fill(self, size: int, word: int) -> None:
        return

    def capture(self, work: Callable[[], Any]) -> Callable[[], Any]:
        return work


class _HostMark:
    at = 0.0

    def record(self) -> None:
        self.at = perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: "_HostMark") -> float:
        return (end.at - self.at) * 1e3
