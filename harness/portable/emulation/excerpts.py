"""Learn about a launch that is too large to emulate: trace a smaller one, or run only its last workgroups."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from harness.gfx950 import Triple
from harness.gfx950.timing.traces import TracedLaunch

_traces = ContextVar[list[TracedLaunch] | None]("traces", default=None)
_last_count = ContextVar("last_count", default=0)


@contextmanager
def tracing() -> Iterator[list[TracedLaunch]]:
    """Yield a list that gets the trace of each kernel that this block launches."""
    collected: list[TracedLaunch] = []
    token = _traces.set(collected)
    try:
        yield collected
    finally:
        _traces.reset(token)


def traces() -> list[TracedLaunch] | None:
    """Return the list of the open `tracing` block, if there is one."""
    return _traces.get()


@contextmanager
def last_workgroups(count: int) -> Iterator[None]:
    """Make this block's launches run only so many workgroups from the end of each layer along z."""
    token = _last_count.set(count)
    try:
        yield
    finally:
        _last_count.reset(token)


def chosen_workgroups(grid: Triple) -> tuple[int, ...]:
    """Return the numbers of the workgroups that are to run, or nothing if all are."""
    count = _last_count.get()
    if not count:
        return ()
    width, height, depth = grid
    area = width * height
    return tuple(layer * area + number for layer in range(depth) for number in range(area)[-count:])
