"""Show on standard error what is going on: a bar on a terminal, and plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from rich import progress as bars
from rich.table import Column

from harness.terminal import console, plain

# In a log, only what takes longer than this gets a line of its own.
SLOW_SECONDS = 1.0
SLOW_BUILD_SECONDS = 0.2

_shown = ContextVar("shown", default=True)


@dataclass(frozen=True)
class Activity:
    """Something that is going on."""

    text: str
    is_build: bool = False


@contextmanager
def shown(wanted: bool) -> Iterator[None]:
    """Choose whether the progress and the remarks that begin inside the block are printed."""
    token = _shown.set(wanted)
    try:
        yield
    finally:
        _shown.reset(token)


def tell(remark: str) -> None:
    """Print a remark, unless progress is hidden."""
    if _shown.get():
        print(plain(remark), file=sys.stderr, flush=True)


class Progress:
    def __init__(self, verbose: bool = False, first: str = "loading torch") -> None:
        self.verbose = verbose
        self.is_shown = verbose or _shown.get()
        self._console = console(stderr=True)
        self._console.quiet = not self.is_shown
        self._bar = bars.Progress(
            bars.BarColumn(bar_width=16),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task(first, total=None)
        self._activities: dict[str, list[Activity]] = {}  # by place
        self._log_at: dict[Activity, float] = {}  # when each gets its line in a log, if it is still going on
        self._lock = threading.Lock()
        if self.is_live:
            self._bar.start()

    @property
    def is_live(self) -> bool:
        return self.is_shown and self._console.is_terminal

    def expect(self, steps: int) -> None:
        """Say how many steps are still to come."""
        self._bar.update(self._task, total=self._bar.tasks[0].completed + steps)

    def advance(self, steps: int = 1) -> None:
        self._bar.advance(self._task, steps)

    def show(self, place: str, activities: list[Activity]) -> None:
        """Say what is going on in one place, such as a device. Places are named once there are several."""
        with self._lock:
            self._activities[place] = activities
            if len(self._activities) > 1:
                activities = [
                    Activity(f"{name} {activity.text}", activity.is_build)
                    for name, in_place in self._activities.items()
                    for activity in in_place
                ]
            description = " | ".join(activity.text for activity in activities)
            self._bar.update(self._task, description=plain(description))
            if not self._console.is_terminal:
                self._log_slow(activities)

    def _log_slow(self, activities: list[Activity]) -> None:
        """Print one line for each activity that has gone on for a while."""
        now = time.monotonic()
        task = self._bar.tasks[0]
        earlier = self._log_at
        self._log_at = {}
        for activity in dict.fromkeys(activities):
            delay = SLOW_BUILD_SECONDS if activity.is_build else SLOW_SECONDS
            self._log_at[activity] = earlier.get(activity, now + delay)
            if now > self._log_at[activity]:
                self._log_at[activity] = float("inf")
                self.say(f"[{task.completed:.0f}/{task.total or 0:.0f}] {activity.text}")

    def say(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    def output(self, name: str, printed: str) -> None:
        """Under --verbose, print what a variant printed, marked with its name."""
        if self.verbose and printed:
            self.say("\n".join(f"{name}> {line}" for line in printed.splitlines()))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Remove the bar inside the block. It starts from nothing afterwards."""
        self.close()
        yield
        self._bar.reset(self._task, description="")
        if self.is_live:
            self._bar.start()

    def close(self) -> None:
        if self.is_live:
            self._bar.stop()
