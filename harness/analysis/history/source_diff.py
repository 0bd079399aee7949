"""Show how the sources of two versions of a variant differ."""

import codecs
import difflib
import io
from collections import Counter


def unified(old: bytes, new: bytes, old_name: str, new_name: str) -> str:
    """Return a unified diff, which is empty if the two differ at most in their line ends or a byte order mark."""
    lines = difflib.unified_diff(lines_of(old), lines_of(new), old_name, new_name)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def changed_lines(old: bytes, new: bytes) -> tuple[int, int]:
    """Return how many lines were added, and how many were removed.

    A line that only moved does not count, which makes this far quicker than a diff.
    """
    before = Counter(old.removeprefix(codecs.BOM_UTF8).splitlines())
    after = Counter(new.removeprefix(codecs.BOM_UTF8).splitlines())
    # Subtracting the counters would give the same, but takes longer.
    added = 0
    for line, count in after.items():
        count_before = before.get(line, 0)
        if count > count_before:
            added += count - count_before
    removed = added + before.total() - after.total()
    return added, removed


def lines_of(source: bytes) -> list[str]:
    """Decode a source and return its lines, with every kind of line end turned into a newline."""
    return list(io.StringIO(source.decode("utf-8-sig", errors="replace"), newline=None))
