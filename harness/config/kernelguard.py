"""Run KernelGuard, the leaderboard server's cheat detector, if it is installed. It needs no network."""

import importlib.util
import subprocess
import sys
from functools import lru_cache

import msgspec

from harness.model.diagnostics import Warnings

TIMEOUT_SECONDS = 60
_INTRODUCED = "KernelGuard, the leaderboard's cheat detector,"


class _Match(msgspec.Struct):
    pattern: str
    evidence: str = ""


class _Answer(msgspec.Struct):
    should_filter: bool
    matched_patterns: list[_Match]


@lru_cache(maxsize=64)
def kernelguard_findings(source: bytes) -> Warnings:
    """Return KernelGuard's findings as warnings.

    A source that KernelGuard would filter out gets a refusal. A pattern that it would only log gets a note.
    """
    if not importlib.util.find_spec("kernelguard"):
        return {}
    try:
        done = subprocess.run(
            [sys.executable, "-X", "utf8", "-m", "kernelguard", "--api-mode"],
            input=importlib.util.decode_source(source).encode(),
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
        answer = msgspec.json.decode(done.stdout, type=_Answer)
    except (subprocess.SubprocessError, msgspec.DecodeError, SyntaxError, UnicodeError) as error:
        return {f"KernelGuard is installed, but gave no verdict ({type(error).__name__})": "server-may-refuse"}
    found = [f"{match.pattern}: {match.evidence[:200]}" for match in answer.matched_patterns]
    if answer.should_filter:
        return {f"{_INTRODUCED} refuses this source ({'; '.join(found)})": "server-refuses"}
    return {f"{_INTRODUCED} would log {finding}": "server-rule" for finding in found}
