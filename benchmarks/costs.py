"""Measure the wall time, the CPU time and the peak memory of a command, with all the processes that it starts."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

SECONDS_BETWEEN_LOOKS = 0.02


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float  # of all processes together
    megabytes: float  # the peak resident size of the largest process


class _Descendants(threading.Thread):
    """Looks at a process and its descendants again and again, because the system does not add up those of a worker."""

    def __init__(self, pid: int) -> None:
        super().__init__()
        self._root = psutil.Process(pid)
        self.has_ended = threading.Event()
        self.processor_seconds: dict[int, float] = {}
        self.peak_kibibytes = 0

    def run(self) -> None:
        while not self.has_ended.wait(SECONDS_BETWEEN_LOOKS):
            with suppress(psutil.NoSuchProcess):
                for process in [self._root, *self._root.children(recursive=True)]:
                    self._look_at(process)

    def _look_at(self, process: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess, OSError):
            times = process.cpu_times()
            self.processor_seconds[process.pid] = times.user + times.system
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    self.peak_kibibytes = max(self.peak_kibibytes, int(line.split()[1]))


def cost_of(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], exit_codes: Collection[int] = (0,)
) -> Cost:
    """Run a command in a folder, and return its cost. Any other exit code than those given ends the benchmark."""
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        descendants = _Descendants(child.pid)
        descendants.start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        descendants.has_ended.set()
        descendants.join()
        if os.waitstatus_to_exitcode(status) not in exit_codes:
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read().decode(errors='replace')}")
    # The system's figures are exact for a single process. The looks miss the last moments of each.
    return Cost(
        seconds=seconds,
        processor_seconds=max(usage.ru_utime + usage.ru_stime, sum(descendants.processor_seconds.values())),
        megabytes=max(usage.ru_maxrss, descendants.peak_kibibytes) * 1024 / 1e6,
    )


def typical_of(costs: Sequence[Cost]) -> Cost:
    """Return the median times and the highest memory."""
    return Cost(
        seconds=median(cost.seconds for cost in costs),
        processor_seconds=median(cost.processor_seconds for cost in costs),
        megabytes=max(cost.megabytes for cost in costs),
    )
