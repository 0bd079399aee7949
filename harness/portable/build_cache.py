"""Keep build products in the cache folder, under a hash of everything that went into them."""

import errno
import hashlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from harness.paths import cache_root
from harness.portable.cache_fault import CacheFault
from harness.portable.toolchain import Failed

# What a compiler prints when it cannot write its output.
_CANNOT_WRITE = (
    os.strerror(errno.ENOSPC),
    os.strerror(errno.EDQUOT),
    os.strerror(errno.EFBIG),
    os.strerror(errno.EROFS),
    "File size limit",
)


def entry(folder: str, suffix: str, *ingredients: object) -> Path:
    """Return the path in the cache for a product that is made from these ingredients."""
    digest = hashlib.sha256(repr(ingredients).encode()).hexdigest()
    return cache_root() / folder / f"{digest[:32]}{suffix}"


def ensure(product: Path, make: Callable[[Path], object]) -> Path:
    """Build the product unless it is there and undamaged, and return its path. `make` writes the path that it is given.

    The operating system frees the lock of a builder that is killed, and nobody ever sees a half-written product.
    """
    try:
        if not _is_intact(product):
            _make_under_lock(product, make)
    except OSError as error:
        raise CacheFault(error.strerror or str(error)) from None
    except Failed as failure:
        for reason in _CANNOT_WRITE:
            if reason in str(failure):
                raise CacheFault(reason) from None
        raise
    return product


def _is_intact(product: Path) -> bool:
    recorded = product.with_suffix(".sha256")
    return product.is_file() and recorded.is_file() and recorded.read_bytes() == _digest(product)


def _make_under_lock(product: Path, make: Callable[[Path], object]) -> None:
    from filelock import FileLock  # most workers build nothing, and are spared this import

    product.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(product.with_suffix(".lock")):
        if _is_intact(product):  # another worker built it while this one waited
            return
        for leftover in product.parent.glob(f"{product.stem}.*.partial"):
            leftover.unlink(missing_ok=True)
        # The name is new each time, because a killed builder's compiler may still be writing to the last one.
        partial = product.with_suffix(f".{secrets.token_hex(4)}.partial")
        make(partial)
        product.with_suffix(".sha256").write_bytes(_digest(partial))
        partial.replace(product)


def _digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).hexdigest().encode()
