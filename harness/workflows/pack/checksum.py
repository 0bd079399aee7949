"""A packed file carries a checksum of itself, so that a later `pack` can tell whether it was edited by hand."""

import hashlib
import re
from pathlib import Path

from harness.config.variants import read_source
from harness.errors import HarnessError

MARK = "Written by `harness pack`"
_PREFIX = b"# `harness pack` replaces this file only while it has the checksum "
_LINE = re.compile(rb"^" + re.escape(_PREFIX) + rb"(\w+)\n", re.MULTILINE)


def with_checksum(source: bytes) -> bytes:
    """The checksum stands under the line with the mark."""
    end_of_mark = source.index(b"\n", source.index(MARK.encode())) + 1
    return source[:end_of_mark] + _PREFIX + _checksum(source) + b"\n" + source[end_of_mark:]


def check_replaceable(path: Path) -> None:
    """Raise unless the file is absent, or is just as `pack` wrote it."""
    if not path.exists():
        return
    source = read_source(path) if path.is_file() else b""
    source = source.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")  # as git or an editor may have saved it
    if MARK.encode() not in b"".join(source.splitlines()[:4]):
        raise HarnessError(f"{path} exists and is not a packed file, so it is left alone. Choose another with --out.")
    remedy = "so it is left alone. Delete it, or choose another file with --out."
    line = _LINE.search(source)
    if not line:
        raise HarnessError(f"{path} has no checksum and may have been edited since it was packed, {remedy}")
    if line[1] != _checksum(source.replace(line[0], b"", 1)):
        raise HarnessError(f"{path} has been edited since it was packed, {remedy}")


def _checksum(source: bytes) -> bytes:
    return hashlib.sha256(source).hexdigest()[:16].encode()
