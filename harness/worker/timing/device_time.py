"""Read from torch's profiler how long the device spent in the kernels of a call."""

import json
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.profiler import ProfilerActivity, profile as Profiler

ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")  # categories in a Chrome trace
LAUNCHES = ("cuda_runtime", "cuda_driver")  # the trace has these names for HIP's calls too
_KERNEL_LAUNCH = re.compile(r"Launch(Cooperative)?Kernel|GraphLaunch")

TraceEvent = dict[str, Any]


def avoid_hang_on_rocm() -> None:
    """Switch off the way of tracing with which rocprofiler-sdk 1.3.2 can hang. Call this before the runtime starts.

    The other way can crash on a long batch of launches, so only a worker that will use the profiler gets it.
    """
    os.environ.setdefault("ROCPROFILER_QUEUE_INTERPOSITION", "0")


def traced(work: Callable[[], Any]) -> tuple[Any, list[TraceEvent]]:
    """Return the output of some work, which must end by waiting for the device, and the events of its trace."""
    with Profiler(activities=[ProfilerActivity.CUDA]) as profiler:
        output = work()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "trace.json"
        profiler.export_chrome_trace(str(file))
        return output, json.loads(file.read_bytes())["traceEvents"]


def device_nanoseconds(events: list[TraceEvent]) -> float:
    """Return the sum of the times of all kernels and copies, or 0 if the profiler has lost one of the kernels."""
    on_device = [event for event in events if event.get("cat") in ON_DEVICE]
    seen = {event["args"]["correlation"] for event in on_device}
    for event in events:
        is_launch = event.get("cat") in LAUNCHES and _KERNEL_LAUNCH.search(event["name"])
        if is_launch and event["args"]["correlation"] not in seen:
            return 0
    return 1e3 * float(sum(event["dur"] for event in on_device))
