"""Show on standard error what is going on: a bar on a terminal, and plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich import progress as bars
from rich.table import Column

from harness.terminal import console, plain

# In a log, only what takes longer than this gets a line of its own.
SLOW_SECONDS = 1.0
SLOW_BUILD_SECONDS = 0.2

_shown = ContextVar("shown", default=True)


@contextmanager
def shown(wanted: bool) -> Iterator[None]:
    """Whether progress and remarks that begin inside are printed."""
    token = _shown.set(wanted)
    try:
        yield
    finally:
        _shown.reset(token)


def tell(remark: str) -> None:
    if _shown.get():
        print(plain(remark), file=sys.stderr, flush=True)


class Progress:
    def __init__(self, verbose: bool = False, first: str = "loading torch") -> None:
        self.verbose, self.is_shown = verbose, verbose or _shown.get()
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
        self._activities: dict[str, list[str]] = {}
        self._since: dict[str, float] = {}
        self._lock = threading.Lock()
        if self.is_live:
            self._bar.start()

    @property
    def is_live(self) -> bool:
        return self.is_shown and self._console.is_terminal

    def expect(self, steps: int) -> None:
        self._bar.update(self._task, total=self._bar.tasks[0].completed + steps)

    def advance(self, steps: int = 1) -> None:
        self._bar.advance(self._task, steps)

    def show(self, place: str, activities: list[str]) -> None:
        """What is going on in one place, such as a device. Places are named once there are several."""
        with self._lock:
            self._activities[place] = activities
            named = len(self._activities) > 1
            self._show([f"{at} {each}" if named else each for at, some in self._activities.items() for each in some])

    def _show(self, activities: list[str]) -> None:
        self._bar.update(self._task, description=plain(" | ".join(activities)))
        if self._console.is_terminal:
            return
        now, task = time.monotonic(), self._bar.tasks[0]
        self._since = {activity: self._since.get(activity, now) for activity in activities}
        for activity, since in self._since.items():
            if now - since > (SLOW_BUILD_SECONDS if ": compiling (" in activity else SLOW_SECONDS):
                self._since[activity] = float("inf")
                self.say(f"[{task.completed:.0f}/{task.total or 0:.0f}] {activity}")

    def say(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    def output(self, name: str, printed: str) -> None:
        """What a variant printed, marked as its own."""
        if self.verbose and printed:
            self.say("\n".join(f"{name}> {line}" for line in printed.splitlines()))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The bar is gone inside the block, and starts from nothing after it."""
        self.close()
        yield
        self._bar.reset(self._task, description="")
        if self.is_live:
            self._bar.start()

    def close(self) -> None:
        if self.is_live:
            self._bar.stop()
