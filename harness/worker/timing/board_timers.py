"""The timers of the boards other than the built-in one.

Where host time counts, so does every step that the host takes. So these take the evaluator's steps, and no others.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from harness.model.rules import Rules
from harness.worker.device.runtime import Device
from harness.worker.timing.timer import USUAL_WAIT, Reading, Timer

ESTIMATE_CALLS = 5


class EventTimer(Timer):
    """Two new events around the call, after the board's flush. Host time that outlasts the flush is in the sample."""

    def __init__(self, device: Device, rules: Rules, flush_bytes: int) -> None:
        super().__init__(device, flush_bytes)
        self._value = rules.flush_value
        self.device_waited = False  # whether the device got to the last sample before the host had launched it all

    def cover(self) -> None:
        if self._flush_bytes and self._value is None:
            self._device.flush(self._flush_bytes)
        elif self._flush_bytes and self._value is not None:
            self._device.fill(self._flush_bytes, self._value)

    def time(self, call: Callable[[], Any]) -> Reading:
        device = self._device
        device.synchronise()
        start, end = device.mark(), device.mark()
        began = perf_counter()
        self.cover()
        start.record()
        output = call()
        end.record()
        self.device_waited = start.query()
        self.host_seconds = perf_counter() - began
        device.synchronise()
        return Reading(output, start.elapsed_time(end) * 1e6, leaked=False)


class HostTimer(EventTimer):
    """The host's clock, from an idle device to an idle device."""

    def time(self, call: Callable[[], Any]) -> Reading:
        self._device.synchronise()
        began = perf_counter()
        output = call()
        self._device.synchronise()
        self.host_seconds, self.device_waited = perf_counter() - began, True
        return Reading(output, self.host_seconds * 1e9, leaked=False)


class HeldTimer(EventTimer):
    """The device's own share of a sample: it waits before the flush, for longer than the host takes."""

    def __init__(self, device: Device, rules: Rules, flush_bytes: int, host_seconds: float) -> None:
        super().__init__(device, rules, flush_bytes)
        self._wait = USUAL_WAIT + min(2 * host_seconds, 0.02)

    def cover(self) -> None:
        self._device.hold(self._wait)
        super().cover()


class GraphTimer(EventTimer):
    """One graph of flushes and calls, `seconds` long, and one of the flushes alone. A sample is their difference."""

    def __init__(self, device: Device, rules: Rules, flush_bytes: int, seconds: float) -> None:
        super().__init__(device, rules, flush_bytes)
        self._seconds = seconds
        self._graphs: tuple[Callable[[], Any], Callable[[], Any]] | None = None
        self._repeats = 1

    def time(self, call: Callable[[], Any]) -> Reading:
        """The first call is the one that is captured."""
        if self._graphs is None:
            self._graphs = self._capture(call)
        flushes, both = (self._between_events(replay) for replay in self._graphs)
        return Reading(both.output, (both.nanoseconds - flushes.nanoseconds) / self._repeats, leaked=False)

    def _capture(self, call: Callable[[], Any]) -> tuple[Callable[[], Any], Callable[[], Any]]:
        self._rounds(call, 1)
        estimate = self._between_events(lambda: self._rounds(call, ESTIMATE_CALLS)).nanoseconds / ESTIMATE_CALLS
        self._repeats = max(1, int(self._seconds * 1e9 / estimate))
        both = self._device.capture(lambda: self._rounds(call, self._repeats))
        return self._device.capture(lambda: self._rounds(lambda: None, self._repeats)), both

    def _rounds(self, call: Callable[[], Any], count: int) -> Any:
        """Each output is freed before the next call, which then gets the same memory. The last is returned."""
        for _ in range(count - 1):
            self.cover()
            call()
        self.cover()
        return call()

    def _between_events(self, work: Callable[[], Any]) -> Reading:
        self._start.record()
        output = work()
        self._end.record()
        self._device.synchronise()
        return Reading(output, self._start.elapsed_time(self._end) * 1e6, leaked=False)
