"""The device of a worker."""

from functools import cached_property

import torch

from harness.model.targets import BACKENDS
from harness.portable.observe import Backend
from harness.problem.loading import warm_up
from harness.problem.shared_inputs import SharedInputs
from harness.worker.device.environment import architecture
from harness.worker.device.health import HealthCheck
from harness.worker.device.runtime import Cpu, Device, Gpu

LINGERING_BYTES = 2**31  # the most GPU memory that an idle worker may keep


class DeviceContext:
    def __init__(self, backend: Backend, torch_device: torch.device, shared_inputs: SharedInputs | None = None) -> None:
        self.backend = backend
        self.platform = BACKENDS[backend]
        self.torch_device = torch_device
        self.shared_inputs = shared_inputs

    @cached_property
    def device(self) -> Device:
        """The device that timers use. The first use starts the GPU runtime."""
        return Gpu(self.torch_device) if self.platform.is_gpu else Cpu()

    @property
    def arch(self) -> str:
        if not self.platform.is_gpu:
            return "a CPU"
        return architecture(torch.cuda.get_device_properties(self.torch_device))

    def own_processes(self, waiting_workers: int) -> int:
        """Return how many of the GPU's processes are ours. A waiting worker counts only where `prepare` opens it."""
        return 1 + waiting_workers if self.platform.shares_gpu else 1

    def health_check(self, waiting_workers: int) -> HealthCheck:
        return HealthCheck(self.torch_device, self.own_processes(waiting_workers))

    def survived(self, error: BaseException) -> bool:
        """Whether the worker can go on after this error. A device fault or a lack of memory may fail later calls."""
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
            return False
        return self._responds()

    def may_linger(self) -> bool:
        """Whether other workers can time on this GPU while this one, with nothing left to do, still has it open."""
        if not self.platform.shares_gpu or torch.cuda.memory_reserved(self.torch_device) > LINGERING_BYTES:
            return False
        return self._responds()

    def prepare(self) -> None:
        """Do the part of the start-up that needs no variant, while the worker waits for its turn.

        Not on ROCm: submissions set variables such as HIP_FORCE_DEV_KERNARG on import, and the runtime reads them
        when it starts. There a worker leaves the device alone until the variant is imported.
        """
        if not self.platform.shares_gpu:
            return
        from triton.runtime import driver

        self.device.hold(0)
        driver.active.get_current_target()
        self.health_check(0).read()  # opens the driver's library
        warm_up(self.torch_device)
        self.device.synchronise()
        torch.cuda.empty_cache()

    def _responds(self) -> bool:
        try:
            self.device.synchronise()
        except RuntimeError:
            return False
        return True
