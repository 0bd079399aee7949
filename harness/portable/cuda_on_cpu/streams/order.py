"""What happens before what, among streams and the host. Each has a vector clock over the streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.portable.observe import warn

Clock = dict["Queue", int]

_DEFAULT_HANDLES = (0, 1)  # the null stream, and hipStreamLegacy
_PER_THREAD_HANDLE = 2
_UNWATCHED = (
    "races between streams were not looked for in one call, as nothing in the variant's files showed that it would "
    "create a stream. Create the stream when the variant is imported"
)


@dataclass
class Mark:
    """A point in a stream, as an event records it."""

    clock: Clock = field(default_factory=dict)


class Queue:
    """A stream, or a branch of a graph. One that is `blocking` takes turns with the default stream, as HIP's do."""

    def __init__(self, name: str, *, blocking: bool = False) -> None:
        self.name, self.blocking = name, blocking
        self.clock: Clock = {}

    def advance(self) -> int:
        """Order a new piece of work after all that it must follow, and return its number in this queue."""
        self._catch_up()
        self.clock[self] = self.clock.get(self, 0) + 1
        return self.clock[self]

    def record(self, mark: Mark) -> Mark:
        self._catch_up()
        mark.clock = dict(self.clock)
        return mark

    def wait(self, mark: Mark) -> None:
        _join(self.clock, mark.clock)

    def wait_for(self, other: "Queue") -> None:
        self.wait(other.record(Mark()))

    def _catch_up(self) -> None:
        _join(self.clock, device.host)
        if self.blocking:
            _join(self.clock, device.default.clock)
        elif self is device.default:
            for queue in device.streams():
                if queue.blocking:
                    _join(self.clock, queue.clock)


class Device:
    def __init__(self) -> None:
        self.default = self.current = Queue("the default stream")
        self.host: Clock = {}  # the work that the host has waited for
        self.has_streams = False
        self.in_unwatched_call = False
        self._by_handle = dict.fromkeys(_DEFAULT_HANDLES, self.default)
        self._by_handle[_PER_THREAD_HANDLE] = Queue("the thread's stream", blocking=True)
        self._created = 0

    def create(self, handle: int, *, blocking: bool) -> Queue:
        if self.in_unwatched_call:
            warn(_UNWATCHED, "kernel-hazard")
        self.has_streams = True
        self._created += 1
        self._by_handle[handle] = Queue(f"stream {self._created}", blocking=blocking)
        return self._by_handle[handle]

    def destroy(self, handle: int) -> None:
        """The default stream takes over a blocking stream's work. Any other is still there for `synchronise`."""
        if self.stream(handle).blocking and handle != _PER_THREAD_HANDLE:
            self.default.wait_for(self._by_handle.pop(handle))

    def stream(self, handle: int) -> Queue:
        """Beside an NVIDIA GPU, torch's handles are not ours. Nothing is watched there, so any queue will do."""
        return self._by_handle.get(handle, self.default)

    def streams(self) -> list[Queue]:
        return list(self._by_handle.values())

    @contextmanager
    def on(self, queue: Queue) -> Iterator[None]:
        """Inside, work goes to this queue."""
        before, self.current = self.current, queue
        try:
            yield
        finally:
            self.current = before

    def host_waits(self, mark: Mark) -> None:
        _join(self.host, mark.clock)

    def synchronise(self, queue: Queue | None = None) -> None:
        """The host waits for one stream, or for all."""
        for each in [queue] if queue else self.streams():
            self.host_waits(each.record(Mark()))

    def forget(self) -> None:
        """Drop the branches of graphs, once all work is done. Times go on, so that an old mark covers no new work."""
        self.host = {queue: queue.clock.get(queue, 0) for queue in self.streams()}
        for queue, time in self.host.items():
            queue.clock = {queue: time}


def _join(into: Clock, other: Clock) -> None:
    for queue, time in other.items():
        into[queue] = max(time, into.get(queue, 0))


device = Device()
