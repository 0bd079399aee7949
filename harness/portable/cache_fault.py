"""A cache that cannot be written ends the command with exit 2. It is no verdict on a variant."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.paths import cache_root

listeners: list[Callable[[str], None]] = []


class CacheFault(BaseException):
    """The cache cannot be written. The listeners hear of it at once, so a variant that catches it hides nothing."""

    def __init__(self, cause: str) -> None:
        remedy = "Make room there, or name another folder in HARNESS_CACHE."
        super().__init__(f"The harness's cache, {cache_root()}, cannot be used: {cause}. {remedy}")
        for listener in listeners:
            listener(str(self))


@contextmanager
def writing_cache() -> Iterator[None]:
    """Turn an OSError in this block into a CacheFault."""
    try:
        yield
    except OSError as error:
        raise CacheFault(error.strerror or str(error)) from error
