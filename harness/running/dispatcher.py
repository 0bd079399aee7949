"""Keep several devices busy, with one worker on each at a time. Each device has a thread that only supervises."""

import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal

from harness.errors import HarnessError
from harness.model.jobs import Job
from harness.running.pool import TICK_SECONDS, Narrow, Outcome, Pool

# Which device gets a job. any: the next free one. every: all of them. home: the one that has all jobs of its variant.
Routing = Literal["any", "every", "home"]
# A device's thread reports an outcome, an error, or with None that it has no job left.
_Report = tuple[Pool, Job, Outcome] | Exception | None


class Dispatcher:
    def __init__(self, pools: Sequence[Pool]) -> None:
        self._pools = pools
        self._threads: list[threading.Thread] = []
        self._homes: dict[str, int] = {}  # the index of each variant's device

    def run(
        self, jobs: Sequence[Job], routing: Routing, narrow: Narrow | None
    ) -> Iterator[tuple[Pool, Job, Outcome | None]]:
        """Yield each outcome with its pool and its job, and None as the outcome at every tick."""
        reports: queue.SimpleQueue[_Report] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=_serve, args=(pool, waiting, narrow, reports), daemon=True)
            for pool, waiting in zip(self._pools, self._queues(jobs, routing), strict=True)
            if waiting
        ]
        for thread in self._threads:
            thread.start()
        serving = len(self._threads)
        while serving:
            try:
                report = reports.get(timeout=TICK_SECONDS)
            except queue.Empty:
                yield self._pools[0], jobs[0], None
                continue
            if isinstance(report, Exception):
                raise report
            if report is None:
                serving -= 1
                continue
            pool, job, outcome = report
            yield pool, job, outcome
            yield pool, job, None  # a steady stream of outcomes must not keep the ticks away

    def close(self) -> None:
        """Stop the threads, and end every worker."""
        for pool in self._pools:
            pool.abandoned = True
        for thread in self._threads:
            if thread.is_alive():
                thread.join()
        for pool in self._pools:
            pool.close()
            pool.abandoned = False

    def _queues(self, jobs: Sequence[Job], routing: Routing) -> list[deque[Job]]:
        """Return the queue of each device."""
        if routing == "any":
            shared = deque(jobs)
            return [shared for _ in self._pools]
        if routing == "every":
            return [deque(jobs) for _ in self._pools]
        queues: list[deque[Job]] = [deque() for _ in self._pools]
        for job in jobs:
            home = self._homes.setdefault(job.name, len(self._homes) % len(queues))
            queues[home].append(job)
        return queues


def _serve(pool: Pool, waiting: deque[Job], narrow: Narrow | None, reports: queue.SimpleQueue[_Report]) -> None:
    """Run jobs on one device until its queue is empty."""
    try:
        while job := _take(waiting):
            for started, outcome in pool.run([job], narrow=narrow):
                if outcome is not None:
                    reports.put((pool, started, outcome))
    except HarnessError as error:
        reports.put(HarnessError(f"{pool.label}: {error}"))
    except Exception as error:
        reports.put(error)
    reports.put(None)


def _take(waiting: deque[Job]) -> Job | None:
    """Take the next job in one step, since other threads may use the same queue."""
    try:
        return waiting.popleft()
    except IndexError:
        return None
