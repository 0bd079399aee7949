"""Who is behind a call that reached a stand-in through other modules."""

import sys
from types import FrameType

LIBRARIES = ("torch", "triton", "harness")  # any other package is the variant's


def frame_outside(*prefixes: str) -> FrameType:
    """The nearest frame of a module whose name, with a dot after it, starts with none of these."""
    frame = sys._getframe(1)
    while frame.f_back and f"{module_of(frame)}.".startswith(prefixes):
        frame = frame.f_back
    return frame


def package_outside(*prefixes: str) -> str:
    return package_of(frame_outside(f"{__name__}.", *prefixes))


def package_of(frame: FrameType) -> str:
    return module_of(frame).partition(".")[0]


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))
