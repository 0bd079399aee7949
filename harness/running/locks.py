"""Locks between harnesses on one machine. The kernel drops them when their process ends, so none goes stale."""

import fcntl
import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.errors import HarnessError

# Not $TMPDIR, which differs between users and jobs. Containers that share a GPU can share HARNESS_LOCKS.
_DEFAULT_FOLDER = "/tmp"
_held: set[tuple[int, str]] = set()  # by which thread


@contextmanager
def locked(name: str, on_busy: Callable[[], None], patience: float = 0) -> Iterator[None]:
    """Hold the lock of this name.

    If another process still has it after `patience` seconds, call `on_busy`, which may raise, and then wait.
    """
    deadline = time.monotonic() + patience
    if (ours := (threading.get_ident(), name)) in _held:
        raise HarnessError(f"An open Session of this program holds the {name}. Use that Session, or close it.")
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    # A folder, because any user may open and lock one that another user made.
    path = Path(os.environ.get("HARNESS_LOCKS") or _DEFAULT_FOLDER) / f"mxfp4-harness-{digest}.lock"
    while True:
        with suppress(FileExistsError):  # not exist_ok, which raises if the holder removes it just then
            path.mkdir(parents=True)
        with suppress(OSError):
            path.chmod(0o755)
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        try:
            if not _take_by(deadline, descriptor):
                on_busy()
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if _still_there(descriptor, path):
                try:
                    _held.add(ours)
                    yield
                finally:
                    _held.discard(ours)
                    with suppress(OSError):
                        path.rmdir()
                return
        finally:
            os.close(descriptor)


def _take_by(deadline: float, descriptor: int) -> bool:
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)


def _still_there(descriptor: int, path: Path) -> bool:
    """The holder before us removes the folder, and a lock on a removed folder keeps nobody out."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
