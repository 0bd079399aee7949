"""Read clocks, throttling and processes from the driver: NVML on NVIDIA, AMD SMI on ROCm. Nothing is ever set."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from harness.model.diagnostics import Warnings

CLOCK_TOLERANCE = 0.02


class Unavailable(Exception):
    """The driver's library is missing, or refuses a query."""

    @property
    def warning(self) -> Warnings:
        return {f"clocks, throttling and other processes were not watched: {self}": "not-monitored"}


@dataclass(frozen=True)
class Health:
    """The state of a GPU at one moment."""

    clock: int | None  # MHz
    throttles: dict[str, int] | None  # by cause, counters that grow while the GPU is held back
    processes: int
    gaps: tuple[str, ...] = ()  # a warning for each of these that could not be read


class Monitor(Protocol):
    def read(self) -> Health: ...

    def driver(self) -> str: ...


def concerns(before: Health, after: Health, ours: int) -> Warnings:
    """Return warnings for the samples between two readings. Processes are counted, as a container hides their ids."""
    found: Warnings = dict.fromkeys((*before.gaps, *after.gaps), "not-monitored")
    causes = []
    if before.throttles is not None and after.throttles is not None:
        causes = [cause for cause, count in after.throttles.items() if count > before.throttles.get(cause, 0)]
    if causes:
        found[f"the GPU was throttled ({', '.join(causes)})"] = "throttled"
    if before.clock and after.clock and abs(after.clock / before.clock - 1) > CLOCK_TOLERANCE:
        found[f"the GPU's clock went from {before.clock} to {after.clock} MHz"] = "clock-changed"
    if max(before.processes, after.processes) > ours:
        found["another process was using the GPU"] = "shared-gpu"
    return found


def bus_address(device: torch.device) -> str:
    """Return the GPU's PCI address. Unlike an index, it does not depend on which devices a process is shown."""
    properties: Any = torch.cuda.get_device_properties(device)  # torch's type lacks the PCI fields
    return f"{properties.pci_domain_id:04x}:{properties.pci_bus_id:02x}:{properties.pci_device_id:02x}.0"


def attach(device: torch.device) -> Monitor:
    return AmdSmi(bus_address(device)) if torch.version.hip else Nvml(bus_address(device))


@contextmanager
def _asking(library: str) -> Iterator[None]:
    # Virtual machines and containers refuse single queries, each library with errors of its own.
    try:
        yield
    except Exception as error:
        raise Unavailable(f"{library}: {error}") from error


def _read(
    library: str, clock: Callable[[], int], throttles: Callable[[], dict[str, int]], processes: Callable[[], int]
) -> Health:
    """Ask each question by itself: a virtual machine may refuse the clock, and still tell of another process."""
    gaps: list[str] = []

    def ask(what: str, query: Callable[[], Any]) -> Any:
        try:
            with _asking(library):
                return query()
        except Unavailable as error:
            gaps.append(f"{what} not watched: {error}")
            return None

    return Health(
        clock=ask("the clock was", clock),
        throttles=ask("throttling was", throttles),
        processes=ask("other processes were", processes) or 0,
        gaps=tuple(gaps),
    )


class Nvml:
    """Asks NVIDIA's driver, which gives the causes of throttling as bits."""

    _CAUSES = (("power cap", 0x04), ("hardware slowdown", 0x08), ("temperature", 0x60), ("power brake", 0x80))

    def __init__(self, address: str) -> None:
        with _asking("NVML"):
            import pynvml

            pynvml.nvmlInit()
            self._nvml = pynvml
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(address)
        self._seen: Counter[str] = Counter()

    def read(self) -> Health:
        return _read("NVML", self._clock, self._throttles, self._processes)

    def _clock(self) -> int:
        return self._nvml.nvmlDeviceGetClockInfo(self._handle, self._nvml.NVML_CLOCK_SM)

    def _throttles(self) -> dict[str, int]:
        reasons = self._nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle)
        self._seen.update(cause for cause, bits in self._CAUSES if reasons & bits)
        return dict(self._seen)

    def _processes(self) -> int:
        return len(self._nvml.nvmlDeviceGetComputeRunningProcesses(self._handle))

    def driver(self) -> str:
        with _asking("NVML"):
            return str(self._nvml.nvmlSystemGetDriverVersion())


class AmdSmi:
    """Asks `amdsmi`, the library behind the amd-smi command. It gives "N/A" for what a chip cannot report."""

    _CAUSES = (
        ("power cap", "ppt_residency_acc"),
        ("temperature", "socket_thm_residency_acc"),
        ("memory temperature", "hbm_thm_residency_acc"),
        ("hardware slowdown", "prochot_residency_acc"),
    )

    def __init__(self, address: str) -> None:
        with _asking("amdsmi"):
            import amdsmi

            amdsmi.amdsmi_init()
            self._smi = amdsmi
            self._handle = amdsmi.amdsmi_get_processor_handle_from_bdf(address)

    def read(self) -> Health:
        return _read("amdsmi", self._clock, self._throttles, self._processes)

    def _processes(self) -> int:
        """Before ROCm/rocm-systems#8396 a process is listed under every GPU, so only its memory here makes it count."""
        listed = self._smi.amdsmi_get_gpu_process_list(self._handle)
        return sum(process.get("memory_usage", {}).get("vram_mem") != 0 for process in listed)

    def _clock(self) -> int:
        clock = self._smi.amdsmi_get_clock_info(self._handle, self._smi.AmdSmiClkType.GFX)["clk"]
        if not isinstance(clock, int):
            raise Unavailable("this GPU does not report it")
        return clock

    def _throttles(self) -> dict[str, int]:
        # amdsmi_get_violation_status has the same counters, but sleeps for 100 ms, and that between two samples.
        metrics = self._smi.amdsmi_get_gpu_metrics_info(self._handle)
        found = {cause: metrics[key] for cause, key in self._CAUSES if isinstance(metrics.get(key), int)}
        if not found:
            raise Unavailable("this GPU does not report it")
        return found

    def driver(self) -> str:
        with _asking("amdsmi"):
            return str(self._smi.amdsmi_get_gpu_driver_info(self._handle)["driver_version"])
