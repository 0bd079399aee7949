"""Runs get committed and shared, so their text holds no absolute path, user name or host name."""

import getpass
import re
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

_QUOTED_FOLDERS = re.compile(r"""(?<=["'])/[^"'\n]*/(?=[^"'\n/]*["'])""")
_BARE_FOLDERS = re.compile(r"(?:(?<=-[IL])|(?<![\w./:)\]-])|(?<=[^/]:)(?!//))/(?:[\w.+@~%=-]+/)+")
_EVERYBODY = {"root", "user", "runner", "admin", "test", "localhost"}  # ordinary words, which name nobody


def scrub(text: str) -> str:
    """Cut paths down to their last part, and replace the names of the host and the user."""
    text = _BARE_FOLDERS.sub("", _QUOTED_FOLDERS.sub("", text))
    for name, stand_in in _names().items():
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", stand_in, text)
    return text


def portable_path(path: Path, root: Path) -> str:
    """Return the path relative to the workspace, or only the file's name if it lies outside."""
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name


@cache
def _names() -> dict[str, str]:
    """Return the names to hide, each with what replaces it."""
    host = socket.gethostname()
    names = {host: "<host>", host.split(".")[0]: "<host>"}
    with suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
    return {name: stand_in for name, stand_in in names.items() if len(name) > 2 and name not in _EVERYBODY}
