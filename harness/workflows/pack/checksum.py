"""A packed file carries a checksum of itself, so that a later `pack` can tell whether it was edited by hand."""

import codecs
import hashlib
import re
from pathlib import Path

from harness.config.variants import read_source
from harness.errors import HarnessError

MARK = "Written by `harness pack`"
_MARK_WITHIN_LINES = 4  # a packed file has the mark in one of its first lines
_CHECKSUM_LENGTH = 16
_PREFIX = b"# `harness pack` replaces this file only while it has the checksum "
_CHECKSUM_LINE = re.compile(rb"^" + re.escape(_PREFIX) + rb"(?P<checksum>\w+)\n", re.MULTILINE)


def with_checksum(source: bytes) -> bytes:
    """Return the source with a line for its checksum, under the line that has the mark."""
    after_mark = source.index(b"\n", source.index(MARK.encode())) + 1
    line = _PREFIX + _checksum(source) + b"\n"
    return source[:after_mark] + line + source[after_mark:]


def check_replaceable(path: Path) -> None:
    """Raise unless the file is absent, or is just as `pack` wrote it."""
    if not path.exists():
        return
    source = read_source(path) if path.is_file() else b""
    source = source.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")  # as git or an editor may have saved it
    head = b"".join(source.splitlines()[:_MARK_WITHIN_LINES])
    if MARK.encode() not in head:
        raise HarnessError(f"{path} exists and is not a packed file, so it is left alone. Choose another with --out.")
    remedy = "so it is left alone. Delete it, or choose another file with --out."
    line = _CHECKSUM_LINE.search(source)
    if not line:
        raise HarnessError(f"{path} has no checksum and may have been edited since it was packed, {remedy}")
    without_line = source.replace(line.group(), b"", 1)
    if line["checksum"] != _checksum(without_line):
        raise HarnessError(f"{path} has been edited since it was packed, {remedy}")


def _checksum(source: bytes) -> bytes:
    return hashlib.sha256(source).hexdigest()[:_CHECKSUM_LENGTH].encode()
