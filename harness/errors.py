"""Exit codes, and the errors that end a command with one."""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NO_VERDICT = 3


class HarnessError(Exception):
    """Bad usage or input. The message names the cause and the remedy, and is shown without a traceback."""

    exit_code = Exit.BAD_INPUT
    code = "bad-input"
    run: object = None  # for callers of the Python API: what was measured, where Slurm could not finish a run


class NoVerdict(HarnessError):
    """The question was sound but cannot be answered, for example because two runs are not comparable."""

    exit_code = Exit.NO_VERDICT
    code = "no-verdict"


class UsageError(HarnessError):
    """An option or keyword has a value that it cannot take, or does not go with another."""

    code = "usage"


class DeviceError(HarnessError):
    """The device cannot be used."""

    code = "device"


class AmbiguousRun(HarnessError):
    """The start of an id fits several runs."""

    code = "ambiguous-run"


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or lists them all."""
    by_lower = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    return f"Known: {', '.join(by_lower.values()) or 'none'}."
