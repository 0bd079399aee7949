"""The source of every variant that was run, kept once per hash in `results/sources`."""

import hashlib
import re
from pathlib import Path

from harness.store.files import write_whole


def keep_source(results: Path, source: bytes) -> None:
    digest = hashlib.sha256(source).hexdigest()
    if find_source(results, digest) is not None:
        return
    write_whole(_path(results, digest), source)
    attributes = results / "sources" / ".gitattributes"
    if not attributes.exists():
        write_whole(attributes, b"# Files are found by their hash, so git must leave their line ends alone.\n* -text\n")


def find_source(results: Path, sha256: str) -> bytes | None:
    """Return the source with this hash, if it is there and undamaged."""
    if not re.fullmatch(r"[0-9a-f]{64}", sha256) or not _path(results, sha256).is_file():
        return None
    source = _path(results, sha256).read_bytes()
    return source if hashlib.sha256(source).hexdigest() == sha256 else None


def _path(results: Path, sha256: str) -> Path:
    # The name does not end in .py, so that linters and test collectors pass over it.
    return results / "sources" / f"{sha256}.txt"
