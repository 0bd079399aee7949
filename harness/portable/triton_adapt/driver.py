"""A Triton driver for an MI355X that is not there. Triton compiles and checks as on the real one; we get the launch."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from triton.backends.compiler import GPUTarget

from harness.gfx950 import LDS_BYTES, MAX_THREADS, WAVE
from harness.model.targets import COMPUTE_UNITS
from harness.portable import observe
from harness.portable.callers import variant_is_caller
from harness.portable.cuda_on_cpu.queries import GPU
from harness.portable.triton_adapt import launcher
from harness.portable.triton_adapt.launcher import TritonKernel

TARGET = GPUTarget("hip", "gfx950", WAVE)

TIMES_ITSELF = (
    "the variant times its kernels with do_bench, so an MI355X may choose one that was not checked. "
    "Use @triton.autotune or `harness tune`"
)

# Between the grid and the kernel's arguments, Triton passes the stream, the function, two of metadata and two hooks.
_LAUNCH_SETTINGS = 6


class Driver:
    """The part of Triton's driver interface that kernels, autotuners and submissions use."""

    def __init__(self, device: int | str) -> None:
        """Triton keeps compiled kernels by `device`, so a driver that works beside a real GPU needs its own name."""
        self._device = device
        self._kernels: dict[Any, TritonKernel] = {}
        self.utils = _Utilities()

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        """Return the function with which Triton launches a compiled kernel. It runs the kernel in the emulator."""
        if source not in self._kernels:
            self._kernels[source] = TritonKernel(source, metadata)
        kernel = self._kernels[source]

        def launch(x: int, y: int, z: int, *rest: Any) -> None:
            launcher.launch(kernel, (int(x), int(y), int(z)), rest[_LAUNCH_SETTINGS:])

        return launch

    def get_current_target(self) -> Any:
        if variant_is_caller():
            observe.asks_for_chip()
        return TARGET

    def get_current_device(self) -> int | str:
        return self._device

    def set_current_device(self, device: int) -> None:
        """Do nothing, as there is only one device."""

    def get_current_stream(self, device: int | str | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return GPU

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        """Warn that the variant times itself: only `triton.testing.do_bench` asks, and no autotuner calls that here."""
        observe.warn(TIMES_ITSELF, "autotune-unchecked")
        return torch.empty(0)

    def clear_cache(self, cache: torch.Tensor) -> None:
        """Do nothing. `triton.testing.do_bench` asks for this, but a time taken here means nothing either way."""


class _Utilities:
    """What Triton expects to find as a driver's `utils`."""

    @staticmethod
    @cache
    def get_device_properties(device: int | str) -> dict[str, int | str]:
        return {
            "arch": TARGET.arch,
            "max_shared_mem": LDS_BYTES,
            "multiprocessor_count": COMPUTE_UNITS,
            "max_threads_per_sm": 2048,
            "warpSize": WAVE,
        }

    @staticmethod
    def load_binary(*_: Any) -> tuple[None, None, int, int, int]:
        """Return a kernel's module, function, registers, spills and largest number of threads.

        With None for the module, Triton has nothing to unload later.
        """
        return None, None, 0, 0, MAX_THREADS
