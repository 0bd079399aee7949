"""Set up every part of aiter, and say what became of each."""

import importlib.metadata
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.config import aiter
from harness.errors import HarnessError
from harness.workflows.setup.checkout import configured_source, set_up_checkout
from harness.workflows.setup.wheels import download_aiter_wheel, set_up_binaries, set_up_ck, set_up_ck_compiler


@dataclass(frozen=True)
class Ready:
    """A part that is set up."""

    part: str
    folder: Path
    fetched: bool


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
    yield from _set_up_from_aiter_wheel()
    if aiter.find_ck(None):
        yield _set_up_compiler()
    yield _set_up_sources()


def has_real_aiter() -> bool:
    """Return whether torch is built for ROCm, where variants run on the aiter that is installed."""
    try:
        return "rocm" in importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return False


def _set_up_from_aiter_wheel() -> Iterator[Outcome]:
    """Set up the two parts that come from aiter's wheel. It is downloaded once, and only if one of them is missing."""
    has_binaries = aiter.find_binaries(None) is not None
    has_both = has_binaries and aiter.find_ck(None) is not None
    try:
        with tempfile.TemporaryDirectory() as downloads:
            wheel = None if has_both else download_aiter_wheel(Path(downloads))
            yield Ready("aiter's binaries", *set_up_binaries(None if has_binaries else wheel))
            yield Ready("CK", *set_up_ck(wheel))
    except HarnessError as error:
        lacking = "CK" if aiter.find_binaries(None) else "aiter's binaries and CK"
        yield Failed(error, f"Our stand-in runs instead of {lacking}. See `harness setup --help` for other sources.")


def _set_up_compiler() -> Outcome:
    try:
        return Ready("CK's compiler", *set_up_ck_compiler())
    except HarnessError as error:
        return Failed(
            error, "CK runs with its waits widened. To work offline, set PIP_FIND_LINKS to a folder of wheels."
        )


def _set_up_sources() -> Outcome:
    checkout = aiter.find_checkout(None)
    if checkout:
        return Ready("aiter", checkout.root, fetched=False)
    source = configured_source()
    if source is None:
        return Declined()
    try:
        return Ready("aiter", *set_up_checkout(source))
    except HarnessError as error:
        consequence = "Our stand-in runs instead. Set HARNESS_AITER_FROM to another source, or to none."
        return Failed(error, consequence, is_optional=True)
