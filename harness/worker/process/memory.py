"""A case that was sized for a large GPU must not take a CPU machine down."""

import os
import resource
from contextlib import suppress
from pathlib import Path

import psutil

SHARE_OF_FREE = 0.85
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Return the bytes that are available, within a container's limit."""
    free = psutil.virtual_memory().available
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(Path(file).read_text()))
    return free


def cap_memory(threads: int | None) -> None:
    """Make an allocation raise where the kernel would otherwise kill a process.

    A worker gets the same share of the free memory as `threads` is of the cores.
    """
    share = threads / len(os.sched_getaffinity(0)) if threads else 1
    limit = psutil.Process().memory_info().data + int(free_memory() * SHARE_OF_FREE * min(share, 1))
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
