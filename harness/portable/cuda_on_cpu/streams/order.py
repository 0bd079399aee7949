"""Track which work is ordered before which. Each stream, and the host, has a vector clock over the streams."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.portable.observe import warn

Clock = dict["Queue", int]  # for each queue, the number of its last piece of work that is known to be done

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
    """A stream, or a branch of a graph. A `blocking` queue takes turns with the default stream, as HIP's streams do."""

    def __init__(self, name: str, *, blocking: bool = False) -> None:
        self.name = name
        self.blocking = blocking
        self.clock: Clock = {}

    def advance(self) -> int:
        """Order a new piece of work after all that it must follow, and return its number in this queue."""
        self._catch_up()
        self.clock[self] = self.clock.get(self, 0) + 1
        return self.clock[self]

    def record(self, mark: Mark) -> Mark:
        """Set a mark to the present point of this queue, and return it."""
        self._catch_up()
        mark.clock = dict(self.clock)
        return mark

    def wait(self, mark: Mark) -> None:
        """Order this queue's later work after a mark."""
        _join(self.clock, mark.clock)

    def wait_for(self, other: "Queue") -> None:
        """Order this queue's later work after all that another queue has been given so far."""
        self.wait(other.record(Mark()))

    def _catch_up(self) -> None:
        """Take in the order that needs no event: what the host has waited for, and the turns of blocking streams."""
        _join(self.clock, device.host)
        if self.blocking:
            _join(self.clock, device.default.clock)
        elif self is device.default:
            for queue in device.streams():
                if queue.blocking:
                    _join(self.clock, queue.clock)


class Device:
    """The streams of the one GPU, by their handles, and what the host has waited for."""

    def __init__(self) -> None:
        self.default = Queue("the default stream")
        self.current = self.default
        self.host: Clock = {}  # the work that the host has waited for
        self.on_host_wait: Callable[[], None] = lambda: None
        self.has_streams = False
        self.in_unwatched_call = False
        self._by_handle = dict.fromkeys(_DEFAULT_HANDLES, self.default)
        self._by_handle[_PER_THREAD_HANDLE] = Queue("the thread's stream", blocking=True)
        self._created = 0

    def create(self, handle: int, *, blocking: bool) -> Queue:
        """Add a stream under a handle, and return it."""
        if self.in_unwatched_call:
            warn(_UNWATCHED, "kernel-hazard", "unwatched_streams")
        self.has_streams = True
        self._created += 1
        self._by_handle[handle] = Queue(f"stream {self._created}", blocking=blocking)
        return self._by_handle[handle]

    def destroy(self, handle: int) -> None:
        """Remove a blocking stream, whose work the default stream takes over. Any other stays, for `synchronise`."""
        if self.stream(handle).blocking and handle != _PER_THREAD_HANDLE:
            self.default.wait_for(self._by_handle.pop(handle))

    def stream(self, handle: int) -> Queue:
        """Return the stream with a handle.

        An unknown handle gives the default stream. Beside an NVIDIA GPU torch's handles are not ours, but nothing is
        watched there, so any queue will do.
        """
        return self._by_handle.get(handle, self.default)

    def streams(self) -> list[Queue]:
        return list(self._by_handle.values())

    @contextmanager
    def on(self, queue: Queue) -> Iterator[None]:
        """Send the work of this block to a queue."""
        before = self.current
        self.current = queue
        try:
            yield
        finally:
            self.current = before

    def host_waits(self, mark: Mark) -> None:
        """Record that the host has waited for a mark, which orders all later work after it."""
        self.on_host_wait()
        _join(self.host, mark.clock)

    def synchronise(self, queue: Queue | None = None) -> None:
        """Record that the host has waited for one stream, or with None for all."""
        awaited = [queue] if queue else self.streams()
        for stream in awaited:
            self.host_waits(stream.record(Mark()))

    def forget(self) -> None:
        """Drop the branches of graphs, once all work is done. Times go on, so that an old mark covers no new work."""
        self.host = {queue: queue.clock.get(queue, 0) for queue in self.streams()}
        for queue, time in self.host.items():
            queue.clock = {queue: time}


def _join(into: Clock, other: Clock) -> None:
    """Advance a clock to include all that another has seen."""
    for queue, time in other.items():
        into[queue] = max(time, into.get(queue, 0))


device = Device()
