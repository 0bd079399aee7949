"""A Triton driver for an MI355X that is not there. Triton compiles and checks as on the real one; we get the launch."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.cache import get_cache_manager

from harness import gfx950
from harness.gfx950 import LDS_BYTES, MAX_THREADS, WAVE
from harness.model.launches import Launch, Resources
from harness.model.targets import COMPUTE_UNITS
from harness.portable import observe
from harness.portable.cuda_on_cpu.asking import GPU, variant_asks
from harness.portable.emulation.resources import resources_of
from harness.portable.emulation.triton_errors import is_ours, source_file

TARGET = GPUTarget("hip", "gfx950", WAVE)

TIMES_ITSELF = (
    "the variant times its kernels with do_bench, so an MI355X may choose one that was not checked. "
    "Use @triton.autotune or `harness tune`"
)

Grid = tuple[int, int, int]


class TritonKernel:
    """A compiled kernel, with its assembly and its machine code."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.source, self.metadata = source, metadata
        self.threads = metadata.num_warps * WAVE
        files = get_cache_manager(metadata.hash).get_group(f"{source.name[:150]}.json")
        self._stages = {Path(name).suffix[1:]: Path(path) for name, path in files.items()}

    @cached_property
    def machine_code(self) -> gfx950.Kernel:
        return gfx950.CodeObject(self._stages["hsaco"].read_bytes()).kernels[self.metadata.name]

    @cached_property
    def isa(self) -> str:
        return self._stages["amdgcn"].read_text()

    @cached_property
    def resources(self) -> Resources:
        return resources_of(self.machine_code, threads=self.threads, dynamic_lds=self.metadata.shared)

    def describe(self, grid: Grid) -> Launch:
        if is_ours(source_file(self.source.fn)):
            return Launch(kind="library", name=self.source.name)
        return Launch(
            kind="triton",
            name=self.source.name,
            grid=grid,
            threads=self.threads,
            resources=self.resources,
            compiler=f"Triton {triton.__version__}",
            isa=self.isa,
        )


class Driver:
    """The part of Triton's driver interface that kernels, autotuners and submissions use."""

    def __init__(
        self, device: int | str, execute: Callable[[TritonKernel, Grid, Sequence[Any]], None] | None = None
    ) -> None:
        """Triton keeps compiled kernels per `device`, so one that works beside a real GPU needs a name of its own."""
        self._device, self._execute = device, execute
        self._kernels: dict[Any, TritonKernel] = {}
        self.utils = _Utilities()

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        if source not in self._kernels:
            self._kernels[source] = TritonKernel(source, metadata)
        kernel = self._kernels[source]

        def launch(x: int, y: int, z: int, *rest: Any) -> None:
            grid = (int(x), int(y), int(z))
            if self._execute:
                self._execute(kernel, grid, rest[6:])  # after the queue, the handle, two of metadata and two hooks

        return launch

    def get_current_target(self) -> Any:
        if variant_asks():
            observe.asks_for_chip()
        return TARGET

    def get_current_device(self) -> int | str:
        return self._device

    def set_current_device(self, device: int) -> None:
        """There is one."""

    def get_current_stream(self, device: int | str | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return GPU

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        """Only `triton.testing.do_bench` asks for this, and an autotuner does not call that here."""
        observe.warn(TIMES_ITSELF, "autotune-unchecked")
        return torch.empty(0)

    def clear_cache(self, cache: torch.Tensor) -> None:
        """`triton.testing.do_bench` asks for this. A time taken here means nothing either way."""


class _Utilities:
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
        """Module, function, registers, spills, most threads. With no module, Triton has nothing to unload later."""
        return None, None, 0, 0, MAX_THREADS
