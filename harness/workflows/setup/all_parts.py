"""Set up every part of aiter, and say what became of each."""

import importlib.util
import runpy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.config import aiter
from harness.errors import HarnessError
from harness.workflows.setup.checkout import configured_source, is_set_up, set_up_checkout
from harness.workflows.setup.folders import FolderError, Placed, has_record
from harness.workflows.setup.wheels import aiter_wheel, set_up_binaries, set_up_ck, set_up_ck_compiler


@dataclass(frozen=True)
class Ready:
    """A part that is set up."""

    part: str
    placed: Placed


@dataclass(frozen=True)
class Declined:
    """aiter's own sources, which the user has asked not to fetch."""


@dataclass(frozen=True)
class Failed:
    """A part that could not be set up."""

    cause: HarnessError
    consequence: str  # what runs without the part, and what to do about it
    is_optional: bool = False  # whether set-up has succeeded all the same


Outcome = Ready | Declined | Failed


def set_up_all() -> Iterator[Outcome]:
    """Set up the binaries, CK and the leaderboard's commit, and yield each outcome. No failure stops the rest."""
    yield from _set_up_from_index()
    yield _set_up_sources()


def has_real_aiter() -> bool:
    """Return whether torch is built for ROCm, where variants run on the aiter that is installed."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return False
    # A build from source has no "rocm" in its version. Running this one file spares the import of torch.
    return bool(runpy.run_path(str(Path(torch.origin).with_name("version.py"))).get("hip"))


def _set_up_from_index() -> Iterator[Outcome]:
    """Set up the two parts that come from aiter's wheel, and then CK's compiler, unless that wheel cannot be had.

    The wheel is downloaded once, and only if a part needs it.
    """
    waiting: dict[str, Callable[[Callable[[], Path]], Placed]] = {"aiter's binaries": set_up_binaries, "CK": set_up_ck}
    try:
        with aiter_wheel() as get_wheel:
            for part, set_up in list(waiting.items()):
                try:
                    yield Ready(part, set_up(get_wheel))
                except FolderError as error:
                    yield Failed(error, f"Set-up went on without {part}.")
                del waiting[part]
    except HarnessError as error:
        lacking = " and ".join(waiting)
        yield Failed(error, f"Set-up went on without {lacking}. See `harness setup --help` for other sources.")
    else:
        yield _set_up_compiler()


def _set_up_compiler() -> Outcome:
    try:
        return Ready("CK's compiler", set_up_ck_compiler())
    except FolderError as error:
        return Failed(error, "Set-up went on without CK's compiler.")
    except HarnessError as error:
        consequence = "Set-up went on without CK's compiler. To work offline, set PIP_FIND_LINKS to a folder of wheels."
        return Failed(error, consequence)


def _set_up_sources() -> Outcome:
    folder = aiter.home() / aiter.LEADERBOARD_COMMIT
    source = configured_source()
    is_damaged = False
    try:
        if is_set_up(folder):
            return Ready("aiter", Placed(folder))
        is_damaged = has_record(folder)
        if source is not None:
            return Ready("aiter", set_up_checkout(source))
        if is_damaged:
            raise HarnessError("Cannot fetch aiter, since HARNESS_AITER_FROM is none.")
        return Declined()
    except FolderError as error:
        return Failed(error, "Set-up went on without aiter.")
    except HarnessError as error:
        if is_damaged:
            return Failed(error, f"{folder} stays damaged. Set HARNESS_AITER_FROM to a source, or delete that folder.")
        consequence = "Our stand-in runs instead. Set HARNESS_AITER_FROM to another source, or to none."
        return Failed(error, consequence, is_optional=True)
