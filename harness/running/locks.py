"""Locks between harnesses on one machine. The kernel drops them when their process ends, so none goes stale."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from harness.errors import HarnessError

# This is not $TMPDIR, which differs between users and jobs. Containers that share a GPU can share HARNESS_LOCKS.
_DEFAULT_PARENT = "/tmp"
_held: set[tuple[int, str]] = set()  # each lock that this process holds, with the thread that took it


@contextmanager
def locked(name: str, on_busy: Callable[[], None], patience: float = 0) -> Iterator[None]:
    """Hold the lock of this name.

    If another process still has it after `patience` seconds, call `on_busy`, which may raise, and then wait.
    """
    holder = (threading.get_ident(), name)
    if holder in _held:
        raise HarnessError(f"An open Session of this program holds the {name}. Use that Session, or close it.")
    lock = _lock_named(name)
    try:
        lock.acquire(timeout=patience)
    except Timeout:
        on_busy()
        lock.acquire()
    try:
        os.utime(lock.lock_file)  # so that nothing that cleans old files out of /tmp removes it now
        _held.add(holder)
        yield
    finally:
        _held.discard(holder)
        lock.release()


def is_locked(name: str) -> bool:
    """Return whether any process holds the lock of this name."""
    try:
        with _lock_named(name).acquire(timeout=0):
            return False
    except Timeout:
        return True


def _lock_named(name: str) -> BaseFileLock:
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    # Any user may take the lock, and a Session may be closed by another thread than the one that opened it.
    return FileLock(_shared_folder() / f"{digest}.lock", mode=0o666, thread_local=False)


def _shared_folder() -> Path:
    """Return the folder of the lock files, in which every user may create one."""
    folder = Path(os.environ.get("HARNESS_LOCKS") or _DEFAULT_PARENT) / "mxfp4-harness-locks"
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)
    return folder
