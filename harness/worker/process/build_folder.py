"""A folder that is one worker's alone, and keeps a variant's builds from run to run."""

import fcntl
import hashlib
import itertools
import os
import shutil
import sys
from pathlib import Path

import torch

from harness.model.variant import Variant
from harness.paths import cache_root
from harness.portable.cache_fault import writing_cache

_held: list[int] = []  # the descriptors of the locked folders


@writing_cache()
def claim(variant: Variant, backend: str) -> Path:
    """Return the variant's first folder that no live worker holds. It is held until `release`, or the worker's end."""
    os.environ["HARNESS_CACHE"] = str(cache_root().absolute())  # a problem folder's code runs in another folder
    environment = f"{backend} {torch.__version__} {sys.version}"
    key = hashlib.sha256(os.fsencode(f"{variant.path}\0{variant.name}\0{environment}")).hexdigest()[:16]
    for slot in itertools.count():
        folder = cache_root() / "variants" / key / str(slot)
        folder.mkdir(parents=True, exist_ok=True)
        if _try_to_lock(folder):
            break
    # torch guards a build with a file that a killed process leaves behind, and would wait on it for ever.
    for stale in folder.glob("extensions/**/lock"):
        stale.unlink()
    shutil.rmtree(folder / "aiter-configs", ignore_errors=True)
    return folder


def release() -> None:
    while _held:
        os.close(_held.pop())


def _try_to_lock(folder: Path) -> bool:
    # This does not use filelock, whose audit hook would slow the host down while this worker takes times.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    _held.append(descriptor)
    return True
