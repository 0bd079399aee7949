"""Time one call between two device events, after a flush."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from harness.model.records import Flush, Protocol
from harness.worker.device.runtime import Device

SHORTEST_WAIT = 50e-6
USUAL_WAIT = 400e-6  # hides the launches of most calls. Up to here the wait is what the last call's took.
# About what the official flush takes. Host time beyond it shows in the leaderboard's samples too.
LONGEST_WAIT = 40e-3
# A doubled wait shrinks by this factor a sample: soon after one stall, slowly enough to keep a slow host hidden.
# Calls that leak more often than one in 23 drive it up to the limit, so dropping them cannot flatter a variant.
RELAXATION = 0.97


@dataclass(frozen=True)
class Reading:
    output: Any
    nanoseconds: float
    leaked: bool  # the device waited for the host between the two events


class HostNotHidden(Exception):
    """No wait hides this call's host time: it synchronises, or it is slower than the official flush."""


class Timer:
    """Times one call between two device events, with no flush. A subclass says what precedes the call, in `cover`,
    and which samples to drop, in `_judge`."""

    def __init__(self, device: Device, flush_bytes: int = 0) -> None:
        self._device = device
        self._flush_bytes = flush_bytes
        self._start, self._end = device.mark(), device.mark()
        self._taken = 0
        self.shifts = True  # of several timers that take turns, only one does
        self.host_seconds = 0.0  # that the last sample's launches took

    def cover(self) -> None:
        """Queue what comes before the call."""

    def time(self, call: Callable[[], Any]) -> Reading:
        # On an H100 the gap between two kernels moves by 1 µs with the number of launches before them, modulo 8. An
        # empty one before every second sample makes that number odd for two samples, so 16 meet each residue twice.
        self._taken += 1
        if self.shifts and self._taken % 2:
            self._device.hold(0)
        self._device.synchronise()
        began = perf_counter()
        self.cover()
        self._start.record()
        output = call()
        self._end.record()
        self.host_seconds = perf_counter() - began
        leaked = self._judge(self._start.query())
        self._device.synchronise()
        return Reading(output, self._start.elapsed_time(self._end) * 1e6, leaked)

    def _judge(self, device_was_ahead: bool) -> bool:
        """Whether host time leaked into the sample, so that it is dropped."""
        return False


class OfficialTimer(Timer):
    """The leaderboard's way. The flush is long, so the host has launched everything before the device gets to it."""

    def cover(self) -> None:
        if self._flush_bytes:
            self._device.flush(self._flush_bytes)


class FastTimer(OfficialTimer):
    """A wait on the device hides the host, and a short flush then leaves the caches cold and dirty."""

    def __init__(self, device: Device, flush_bytes: int) -> None:
        super().__init__(device, flush_bytes)
        self._wait, self._after_leaks = USUAL_WAIT, 0.0

    def cover(self) -> None:
        self._device.hold(self._wait)
        super().cover()

    def _judge(self, device_was_ahead: bool) -> bool:
        if not device_was_ahead:
            self._after_leaks *= RELAXATION
            self._wait = max(SHORTEST_WAIT, min(self.host_seconds, USUAL_WAIT), self._after_leaks)
            return False
        self._wait = self._after_leaks = 2 * max(self._wait, USUAL_WAIT)
        if self._wait > 2 * LONGEST_WAIT:
            raise HostNotHidden
        return True


TIMERS: dict[Flush, type[Timer]] = {"none": Timer, "official": OfficialTimer, "fast": FastTimer}


def make_timer(device: Device, protocol: Protocol, flush: Flush) -> Timer:
    size = protocol.fast_flush_bytes if flush == "fast" else protocol.official_flush_bytes
    return TIMERS[flush](device, size or 0)
