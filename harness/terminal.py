"""Print users' text safely in a terminal."""

import re
from typing import IO

from rich.console import Console

PIPED_WIDTH = 80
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
    """Return a console that reads no markup or emoji codes out of strings. Piped output is plain, 80 columns wide."""
    terminal = Console(
        stderr=stderr, file=file, width=width, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    if not terminal.is_terminal and width is None:
        terminal.width = PIPED_WIDTH
    return terminal
