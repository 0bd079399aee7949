"""Find out whose code called a stand-in: the variant's, a library's or the harness's. All stack inspection is here."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

LIBRARIES = ("torch", "triton", "harness")  # any other package is the variant's

# These modules only act for their callers, so their frames are always passed over.
_HELPERS = (__name__, "harness.torch_private", "harness.portable.triton_private")


def frames() -> Iterator[FrameType]:
    """Yield the frames of the call stack, from the caller outwards."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") not in _HELPERS:
            yield frame
        frame = frame.f_back


def frame_outside(*prefixes: str) -> FrameType:
    """Return the nearest frame whose module's name, with a dot after it, starts with none of these prefixes.

    If there is no such frame, return the outermost one.
    """
    for frame in frames():
        if not f"{module_of(frame)}.".startswith(prefixes):
            break
    return frame


def package_outside(*prefixes: str) -> str:
    """Return the top-level package of the frame that `frame_outside` finds."""
    return package_of(frame_outside(*prefixes))


def variant_is_caller() -> bool:
    """Return whether the function that calls this one was itself called directly by a variant."""
    # This runs for every read of a tensor's device, so it takes two steps and does not use `frames`.
    caller: Any = inspect.currentframe().f_back.f_back  # type: ignore[union-attr]
    return package_of(caller) not in LIBRARIES


def is_running(function: Callable[..., Any]) -> bool:
    """Return whether this thread is inside a call of a function."""
    return any(frame.f_code is function.__code__ for frame in frames())


@contextmanager
def watching_returns(file: str, on_return: Callable[[dict[str, Any], Any], None]) -> Iterator[None]:
    """Within the block, call `on_return` with the local variables and the result of each function of this file."""

    def on_event(frame: FrameType, event: str, result: Any) -> None:
        if event == "return" and file_of(frame) == file:
            on_return(dict(frame.f_locals), result)

    previous = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(previous)


def package_of(frame: FrameType) -> str:
    """Return the top-level package of the module whose code a frame runs."""
    return module_of(frame).partition(".")[0]


def module_of(frame: FrameType) -> str:
    """Return the name of the module whose code a frame runs."""
    return str(frame.f_globals.get("__name__", ""))


def file_of(frame: FrameType) -> str:
    """Return the path of the file whose code a frame runs."""
    return frame.f_code.co_filename
