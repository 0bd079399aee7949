"""How a worker on a CPU uses the machine's memory."""

import ctypes
import os
import resource
from contextlib import suppress
from pathlib import Path

import psutil

SHARE_OF_FREE = 0.85
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

# The numbers of two parameters of glibc's mallopt, and the most that glibc would raise them to by itself.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_KEPT_FREE_BYTES = 64 << 20
_SMALLEST_MAPPED_BYTES = 32 << 20


def keep_freed_memory() -> None:
    """Have malloc reuse the temporaries of one slice for the next, and not fetch new pages for each."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)
    libc.mallopt(_M_MMAP_THRESHOLD, _SMALLEST_MAPPED_BYTES)


def free_memory() -> int:
    """Return the bytes that are available, within a container's limit."""
    free = psutil.virtual_memory().available
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(Path(file).read_text()))
    return free


def cap_memory(threads: int | None) -> None:
    """Make an allocation raise where the kernel would otherwise kill a process.

    A case that was sized for a large GPU must not take a CPU machine down.
    A worker gets the same share of the free memory as `threads` is of the cores.
    """
    share = threads / len(os.sched_getaffinity(0)) if threads else 1
    limit = psutil.Process().memory_info().data + int(free_memory() * SHARE_OF_FREE * min(share, 1))
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
