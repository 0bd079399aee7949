"""The ways to time one call, and the choice between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from harness.model.records import Flush, Protocol
from harness.model.rules import RULES
from harness.worker.device.runtime import Device
from harness.worker.timing.device_time import device_nanoseconds, traced

Call = Callable[[], Any]

# These are the seconds for which the device is held before a call, so that the host can queue all of its launches.
SHORTEST_HOLD = 50e-6
USUAL_HOLD = 400e-6  # hides the launches of most calls
# This is about what the official flush takes. Host time beyond it shows in the leaderboard's samples too.
LONGEST_HOLD = 40e-3
# A doubled hold shrinks by this factor a sample: soon after one stall, and slowly enough to keep a slow host hidden.
# Calls that leak more often than one in 23 drive it up to the limit, so dropping them cannot flatter a variant.
RELAXATION = 0.97
CALLS_TO_SIZE_A_GRAPH = 5


@dataclass(frozen=True)
class Reading:
    """One timed call."""

    output: Any
    nanoseconds: float
    leaked: bool = False  # host time got into a sample that should have none, so the sample is dropped


class HostNotHidden(Exception):
    """No hold hides this call's host time: it synchronises, or it is slower than the official flush."""


class Timer:
    """Times a call between two new device events, after a flush. Host time that outlasts the flush is in the sample.

    With the default `hold_seconds` and `shifts`, it takes exactly the steps of GPU MODE's evaluators.
    """

    def __init__(
        self,
        device: Device,
        flush_bytes: int = 0,
        flush_value: int | None = None,
        hold_seconds: float = 0,
        shifts: bool = False,
    ) -> None:
        """The flush writes `flush_value` all over, or random numbers if that is None."""
        self._device = device
        self._flush_bytes = flush_bytes
        self._flush_value = flush_value
        self._hold_seconds = hold_seconds
        self._shifts = shifts
        self._calls = 0
        self.host_seconds = 0.0  # how long the host took to launch the last sample
        self.device_waited = False  # whether the device reached the last sample before the host had launched it all

    def time(self, call: Call) -> Reading:
        device = self._device
        self._shift_launch_queue()
        device.synchronise()
        start = device.mark()
        end = device.mark()
        began = perf_counter()
        self.hold_and_flush()
        start.record()
        output = call()
        end.record()
        self.device_waited = start.query()
        self.host_seconds = perf_counter() - began
        device.synchronise()
        return Reading(output, start.elapsed_time(end) * 1e6)

    def time_each(self, kernel: Callable[[Any], Any], inputs: Sequence[Any]) -> Reading:
        """Time a call on each input in turn. The reading has the last output and the time of one call."""

        def call_each() -> Any:
            for data in inputs[:-1]:
                kernel(data)
            return kernel(inputs[-1])

        reading = self.time(call_each)
        return Reading(reading.output, reading.nanoseconds / len(inputs), reading.leaked)

    def hold_and_flush(self) -> None:
        """Queue what comes before the call."""
        if self._hold_seconds:
            self._device.hold(self._hold_seconds)
        if not self._flush_bytes:
            return
        if self._flush_value is None:
            self._device.flush(self._flush_bytes)
        else:
            self._device.fill(self._flush_bytes, self._flush_value)

    def _shift_launch_queue(self) -> None:
        """Launch an empty kernel before every second sample.

        On an H100 the gap between two kernels moves by 1 µs with the number of launches before them, modulo 8. The
        empty kernel makes the number of launches in two samples odd, so 16 samples meet each residue twice.
        """
        self._calls += 1
        if self._shifts and self._calls % 2:
            self._device.hold(0)


class FastTimer(Timer):
    """Holds the device for as long as the host needs, and then leaves the caches cold and dirty with a short flush."""

    def __init__(self, device: Device, flush_bytes: int, shifts: bool = True) -> None:
        super().__init__(device, flush_bytes, hold_seconds=USUAL_HOLD, shifts=shifts)
        self._hold_after_leaks = 0.0

    def time(self, call: Call) -> Reading:
        reading = super().time(call)
        if self.device_waited:
            self._lengthen_hold()
            return Reading(reading.output, reading.nanoseconds, leaked=True)
        self._hold_after_leaks *= RELAXATION
        needed = min(self.host_seconds, USUAL_HOLD)
        self._hold_seconds = max(SHORTEST_HOLD, needed, self._hold_after_leaks)
        return reading

    def _lengthen_hold(self) -> None:
        self._hold_seconds = 2 * max(self._hold_seconds, USUAL_HOLD)
        self._hold_after_leaks = self._hold_seconds
        if self._hold_seconds > 2 * LONGEST_HOLD:
            raise HostNotHidden


class HostTimer(Timer):
    """Times a call by the host's clock, from an idle device to an idle device."""

    def time(self, call: Call) -> Reading:
        self._device.synchronise()
        began = perf_counter()
        output = call()
        self._device.synchronise()
        self.host_seconds = perf_counter() - began
        self.device_waited = True
        return Reading(output, self.host_seconds * 1e9)


class ProfilerTimer(Timer):
    """Adds up the times of a call's kernels. Neither the host's time nor a gap between two kernels counts."""

    def time(self, call: Call) -> Reading:
        def call_and_wait() -> Any:
            output = call()
            self._device.synchronise()
            return output

        self._device.synchronise()
        output, events = traced(call_and_wait)
        return Reading(output, device_nanoseconds(events))


class GraphTimer(Timer):
    """Times a graph of flushes and calls, `seconds` long, and a graph of the flushes alone.

    A sample is their difference, divided by the number of calls. The first call that it is given is captured.
    """

    def __init__(self, device: Device, flush_bytes: int, flush_value: int | None, seconds: float) -> None:
        super().__init__(device, flush_bytes, flush_value)
        self._seconds = seconds
        self._graphs: tuple[Call, Call] | None = None
        self._repeats = 1

    def time(self, call: Call) -> Reading:
        if self._graphs is None:
            self._graphs = self._capture(call)
        replay_flushes, replay_both = self._graphs
        flushes = self._between_events(replay_flushes)
        both = self._between_events(replay_both)
        return Reading(both.output, (both.nanoseconds - flushes.nanoseconds) / self._repeats)

    def _capture(self, call: Call) -> tuple[Call, Call]:
        """Return the graph of the flushes alone, and the graph with the calls."""
        self._flush_and_call(call, 1)
        trial = self._between_events(lambda: self._flush_and_call(call, CALLS_TO_SIZE_A_GRAPH))
        nanoseconds_each = trial.nanoseconds / CALLS_TO_SIZE_A_GRAPH
        self._repeats = max(1, int(self._seconds * 1e9 / nanoseconds_each))
        both = self._device.capture(lambda: self._flush_and_call(call, self._repeats))
        flushes = self._device.capture(lambda: self._flush_and_call(lambda: None, self._repeats))
        return flushes, both

    def _flush_and_call(self, call: Call, count: int) -> Any:
        """Return the last output. Each earlier one is freed before the next call, which then gets the same memory."""
        for _ in range(count - 1):
            self.hold_and_flush()
            call()
        self.hold_and_flush()
        return call()

    def _between_events(self, work: Call) -> Reading:
        start = self._device.mark()
        end = self._device.mark()
        start.record()
        output = work()
        end.record()
        self._device.synchronise()
        return Reading(output, start.elapsed_time(end) * 1e6)


def choose_timer(
    device: Device, protocol: Protocol, flush: Flush, shifts: bool = True, graph_seconds: float | None = None
) -> Timer:
    """Return the timer for this flush. The official flush brings the clock of the protocol's rules with it.

    Of several timers that take turns, only one `shifts` the launch queue. Rules that time graphs get a graph timer only
    if the graph's length is given.
    """
    if flush == "none":
        return Timer(device, shifts=shifts)
    if flush == "fast":
        return FastTimer(device, protocol.fast_flush_bytes or 0, shifts)
    rules = RULES[protocol.rules]
    flush_bytes = protocol.official_flush_bytes or 0
    if rules.clock == "profiler":
        return ProfilerTimer(device)
    if rules.clock == "host":
        return HostTimer(device, flush_bytes, rules.flush_value)
    if rules.clock == "graph" and graph_seconds is not None:
        return GraphTimer(device, flush_bytes, rules.flush_value, graph_seconds)
    return Timer(device, flush_bytes, rules.flush_value, shifts=shifts and rules.allows_extra_steps)


def device_only_timer(device: Device, protocol: Protocol, host_seconds: float) -> Timer:
    """Return a timer for the device's own share of a sample. It holds the device for longer than the host takes."""
    hold_seconds = USUAL_HOLD + min(2 * host_seconds, LONGEST_HOLD / 2)
    return Timer(device, protocol.official_flush_bytes or 0, RULES[protocol.rules].flush_value, hold_seconds)
