"""Turn the monitor's readings around a case's samples into warnings on its result."""

from contextlib import suppress

import torch

from harness.model.diagnostics import Warnings
from harness.worker.device import monitor


class HealthCheck:
    def __init__(self, device: torch.device, own_processes: int) -> None:
        self._own_processes = own_processes
        self._monitor: monitor.Monitor | None = None
        if device.type != "cpu":
            with suppress(monitor.Unavailable):  # the run as a whole carries that warning
                self._monitor = monitor.attach(device)

    def read(self) -> monitor.Health | None:
        """Return the GPU's state now, or None if there is no monitor."""
        return self._monitor.read() if self._monitor else None

    def warnings_since(self, before: monitor.Health | None) -> Warnings:
        """Return warnings for the samples that were taken since an earlier reading."""
        now = self.read()
        if now is None:
            return {}
        return monitor.concerns(before or now, now, self._own_processes)
