"""Profile a few calls with torch's profiler, and read each call's kernels out of the Chrome trace."""

import json
import statistics
from pathlib import Path
from typing import Any

from torch.profiler import ProfilerActivity, profile as Profiler, record_function

from harness.model.records import KernelTime
from harness.portable import observe
from harness.worker.device.runtime import Device, Gpu
from harness.worker.timing.device_time import LAUNCHES, ON_DEVICE, TraceEvent
from harness.worker.timing.timers import Call, Timer

CALLS = 9
CALL_LABEL = "custom_kernel"
MAX_KERNELS = 200
# The profiler slows every launch down. Holding the device this long keeps that out of the gaps between kernels.
HOLD_SECONDS = 5e-3
NO_KERNELS = (
    "the profile holds no kernel: they were emulated or launched from another thread, or torch's profiler cannot "
    "trace this device"
)


def profile_calls(call: Call, count: int, device: Device, timer: Timer) -> tuple[Profiler, Any]:
    """Make the calls under the profiler, each after the timer's flush. Return the profiler and the last output."""
    activities = [ProfilerActivity.CPU]
    if isinstance(device, Gpu):
        activities.append(ProfilerActivity.CUDA)
    with Profiler(activities=activities) as profiler:
        for _ in range(count):
            device.hold(HOLD_SECONDS)
            timer.hold_and_flush()
            with record_function(CALL_LABEL):
                output = call()
            device.synchronise()
    return profiler, output


def write_trace(profiler: Profiler, trace: Path) -> None:
    trace.parent.mkdir(parents=True, exist_ok=True)
    profiler.export_chrome_trace(str(trace))


def kernels_in_trace(trace: Path, on_gpu: bool) -> list[KernelTime]:
    """Return the kernels of a trace that `write_trace` wrote, and warn if it has none."""
    kernels = kernel_times(json.loads(trace.read_bytes())["traceEvents"], on_gpu)
    if not kernels:
        observe.warn(NO_KERNELS, "no-kernels")
    return kernels


def kernel_times(events: list[TraceEvent], on_gpu: bool) -> list[KernelTime]:
    """Return each kernel's median time and gap, over the calls that launched the most common sequence of kernels.

    On a CPU, torch's operators stand for kernels.
    """
    kernels_of = _launched_kernels if on_gpu else _outermost_operators
    spans = [event for event in events if event.get("cat") == "user_annotation" and event["name"] == CALL_LABEL]
    calls = [_with_gaps(kernels_of(events, span)) for span in spans]
    usual = statistics.mode(map(_names, calls))
    usual_calls = [call for call in calls if _names(call) == usual]
    medians = [
        KernelTime(
            name=launches[0].name,
            time=round(statistics.median(launch.time for launch in launches)),
            gap=round(statistics.median(launch.gap for launch in launches)),
        )
        for launches in zip(*usual_calls, strict=True)
    ]
    if len(medians) <= MAX_KERNELS:
        return medians
    rest = medians[MAX_KERNELS:]
    remainder = KernelTime(
        name=f"({len(rest)} more)",
        time=sum(kernel.time for kernel in rest),
        gap=sum(kernel.gap for kernel in rest),
    )
    return [*medians[:MAX_KERNELS], remainder]


def _names(call: list[KernelTime]) -> tuple[str, ...]:
    return tuple(kernel.name for kernel in call)


def _within(events: list[TraceEvent], categories: tuple[str, ...], span: TraceEvent) -> list[TraceEvent]:
    """Return the events of these categories that began during the span."""
    return [
        event for event in events if event.get("cat") in categories and 0 <= event["ts"] - span["ts"] <= span["dur"]
    ]


def _launched_kernels(events: list[TraceEvent], span: TraceEvent) -> list[TraceEvent]:
    """A kernel runs long after its call has returned, so it is matched by the launch that queued it."""
    launches = {event["args"].get("correlation") for event in _within(events, LAUNCHES, span)}
    return [event for event in events if event.get("cat") in ON_DEVICE and event["args"]["correlation"] in launches]


def _outermost_operators(events: list[TraceEvent], span: TraceEvent) -> list[TraceEvent]:
    outermost: list[TraceEvent] = []
    for event in sorted(_within(events, ("cpu_op",), span), key=lambda event: (event["ts"], -event["dur"])):
        if not outermost or event["ts"] >= outermost[-1]["ts"] + outermost[-1]["dur"]:
            outermost.append(event)
    return outermost


def _with_gaps(events: list[TraceEvent]) -> list[KernelTime]:
    """Convert the trace's microseconds to nanoseconds, and add the idle time before each kernel."""
    kernels = []
    previous_end = None
    for event in sorted(events, key=lambda event: event["ts"]):
        gap = 0 if previous_end is None else event["ts"] - previous_end
        kernels.append(KernelTime(name=event["name"], time=event["dur"] * 1e3, gap=gap * 1e3))
        previous_end = event["ts"] + event["dur"]
    return kernels
