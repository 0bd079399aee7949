"""Workers that open the GPU while `watch` waits for a save, and that give way to any other harness.

Each GPU has two locks. A harness holds the GPU's lock while it runs jobs, and a watch holds the standby lock while its
workers wait. The watch ends them as soon as it sees that the GPU is locked. Whoever has locked the GPU waits for the
standby lock before its first job, so no time is ever taken beside another harness's workers.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from harness.running.locks import is_locked, locked
from harness.running.pool import Pool

STANDBY_SECONDS = 600  # A watch that was forgotten gives the GPU's memory back after this time.
PATIENCE_SECONDS = 5  # how long another harness's workers may take to end before the wait is explained


class _Taken(Exception):
    """Another process has the standby lock."""


class Standby:
    """The spare workers of one pool between two runs. None of them has imported a variant."""

    def __init__(self, pool: Pool, gpu: str | None) -> None:
        """`gpu` is the identity of the pool's GPU, or None for a CPU."""
        self._pool = pool
        self._gpu = gpu
        self._lock = ExitStack()
        self._deadline: float | None = None  # None while no workers stand by

    def begin(self, workers: int) -> None:
        """Start workers, unless another harness uses the GPU. The caller then calls `tick` several times a second."""
        self.end()
        with suppress(_Taken):
            if self._gpu:
                self._lock.enter_context(locked(_standby_lock(self._gpu), _raise_taken))
            if self._gpu_is_locked():
                self._lock.close()
                return
            self._deadline = time.monotonic() + STANDBY_SECONDS
            self._pool.start_batch(workers)

    def tick(self) -> None:
        """End the workers if another harness wants the GPU, or if they have waited for too long."""
        if self._deadline and (self._gpu_is_locked() or time.monotonic() > self._deadline):
            self.end()

    def hand_over(self) -> None:
        """Leave the workers to the pool's next jobs. The caller has locked the GPU."""
        self._pool.drop_failed_spares()
        self._release()

    def end(self) -> None:
        """End the workers, and only then let another harness begin."""
        if self._deadline:
            self._pool.end_spares()
        self._release()

    def _release(self) -> None:
        self._deadline = None
        self._lock.close()

    def _gpu_is_locked(self) -> bool:
        return self._gpu is not None and is_locked(gpu_lock(self._gpu))


def gpu_lock(identity: str) -> str:
    """Return the name of the lock that a harness holds while it runs jobs on this GPU."""
    return f"gpu {identity}"


def wait_for_others(identity: str, on_delay: Callable[[], None]) -> None:
    """Wait until no other harness has workers standing by on this GPU. The caller has locked the GPU."""
    with locked(_standby_lock(identity), on_delay, PATIENCE_SECONDS):
        return


def _standby_lock(identity: str) -> str:
    return f"standby on gpu {identity}"


def _raise_taken() -> None:
    raise _Taken
