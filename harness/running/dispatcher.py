"""Keep several devices busy, with one worker on each at a time. Each device has a thread that only supervises."""

import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal

from harness.errors import HarnessError
from harness.model.messages import Job
from harness.running.pool import TICK_SECONDS, Narrow, Outcome, Pool

# Where a job goes: to the next free device, to every device, or to the one that has all the jobs of its variant's name.
Dealing = Literal["any", "every", "home"]


class Dispatcher:
    def __init__(self, pools: Sequence[Pool]) -> None:
        self._pools = pools
        self._threads: list[threading.Thread] = []
        self._homes: dict[str, int] = {}

    def run(
        self, jobs: Sequence[Job], on: Dealing, narrow: Narrow | None
    ) -> Iterator[tuple[Pool, Job, Outcome | None]]:
        news: queue.SimpleQueue[tuple[Pool, Job, Outcome] | Exception | None] = queue.SimpleQueue()

        def serve(pool: Pool, waiting: deque[Job]) -> None:
            try:
                while job := _take(waiting):
                    for started, outcome in pool.run([job], narrow=narrow):
                        if outcome is not None:
                            news.put((pool, started, outcome))
            except HarnessError as error:
                news.put(HarnessError(f"{pool.label}: {error}"))
            except Exception as error:
                news.put(error)
            news.put(None)

        self._threads = [
            threading.Thread(target=serve, args=(pool, waiting), daemon=True)
            for pool, waiting in zip(self._pools, self._deal(jobs, on), strict=True)
            if waiting
        ]
        for thread in self._threads:
            thread.start()
        serving = len(self._threads)
        while serving:
            try:
                item = news.get(timeout=TICK_SECONDS)
            except queue.Empty:
                yield self._pools[0], jobs[0], None
                continue
            if isinstance(item, Exception):
                raise item
            if item is None:
                serving -= 1
            else:
                yield item
                yield item[0], item[1], None

    def close(self) -> None:
        for pool in self._pools:
            pool.abandoned = True
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()
        for pool in self._pools:
            pool.close()
            pool.abandoned = False

    def _deal(self, jobs: Sequence[Job], on: Dealing) -> list[deque[Job]]:
        if on == "any":
            return [deque(jobs)] * len(self._pools)  # one queue, which all share
        if on == "every":
            return [deque(jobs) for _ in self._pools]
        queues: list[deque[Job]] = [deque() for _ in self._pools]
        for job in jobs:
            name = job.variant.name if job.variant else job.task
            queues[self._homes.setdefault(name, len(self._homes) % len(queues))].append(job)
        return queues


def _take(waiting: deque[Job]) -> Job | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
