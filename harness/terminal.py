"""Print users' text safely in a terminal."""

import os
import re
from typing import IO

from rich.console import Console

PIPED_WIDTH = 80
MIN_WIDTH = 20
_CONTROL = re.compile(
    r"\x1b\[[0-9;?]*[A-Za-z]"  # escape sequences, such as colours
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"  # control characters, except tab and line feed
    r"|[\u202a-\u202e\u2066-\u2069]"  # marks that change the direction of text
    r"|[\ud800-\udfff]"  # surrogates, which cannot be encoded
)


def plain(text: str) -> str:
    """Return the text without colour codes and control characters, which could redraw the terminal."""
    return _CONTROL.sub("", text)


def console(stderr: bool = False, file: IO[str] | None = None, width: int | None = None) -> Console:
    """Return a console that reads no markup or emoji codes out of strings. Piped output is plain.

    Its width is `width`, or else $COLUMNS, or else the terminal's. A pipe has none, and gets 80 columns.
    """
    width = width or _width_from_environment()
    terminal = Console(
        stderr=stderr, file=file, width=width, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    if width is None and (not terminal.is_terminal or terminal.width == 0):
        terminal.width = PIPED_WIDTH
    return terminal


def _width_from_environment() -> int | None:
    """Return the width that $COLUMNS asks for, or None if it is not a positive number."""
    columns = os.environ.get("COLUMNS", "")
    if not columns.isdecimal() or int(columns) == 0:
        return None
    return max(int(columns), MIN_WIDTH)
