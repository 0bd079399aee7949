"""Say in one line why Triton could not compile a kernel, at the line of the user's file."""

import gc
import inspect
import re
from functools import cache
from pathlib import Path
from typing import Any

import triton
from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources

from harness.paths import PACKAGE
from harness.portable import callers

_TRITON = Path(triton.__file__).resolve().parent
_TYPES_TRITON_LACKS = ("float4_e2m1fn_x2", "float8_e8m0fnu")  # the task's own inputs have these types
_DIAGNOSTIC = re.compile(r"^(?:(?P<file>.+?):(?P<line>\d+):\d+: )?error: (?P<reason>.+)$", re.MULTILINE)
_FAILED_PASS = re.compile(r"Pipeline failed while executing \[`(\w+)")


def source_file(kernel: Any) -> str:
    """Return the path of the file that defines a `@triton.jit` function."""
    return kernel.fn.__code__.co_filename


def is_ours(file: str) -> bool:
    """Return whether a file is part of the harness. The built-in variants of a wheel count as the user's."""
    path = Path(file)
    return path.is_relative_to(PACKAGE) and not path.is_relative_to(PACKAGE / "builtin")


@cache  # It is asked about the source of every instruction that is counted.
def is_users(file: str) -> bool:
    """Return whether a file is neither the harness's nor Triton's."""
    return not is_ours(file) and not Path(file).resolve().is_relative_to(_TRITON)


def causes(error: BaseException) -> list[BaseException]:
    """Return the error, its cause, the cause of that, and so on."""
    chain = [error]
    while chain[-1].__cause__ is not None:
        chain.append(chain[-1].__cause__)
    return chain


def explain(error: Exception, diagnostics: str = "") -> tuple[str, str]:
    """Return the place of a compile error and its reason. `diagnostics` is what the compiler's passes printed."""
    if isinstance(error, OutOfResources):
        what = "bytes of LDS (shared memory)" if error.name == "shared memory" else error.name
        return _launch_site(), f"it needs {error.required} {what}, and the limit is {error.limit}"
    if isinstance(error, CompilationError):
        return _explain_front_end(error)
    if diagnostic := _DIAGNOSTIC.search(diagnostics):
        return _explain_failed_pass(diagnostic, diagnostics)
    reason = _first_line(error)
    if isinstance(error, KeyError) and reason in _TYPES_TRITON_LACKS:
        reason = f"Triton takes no tensor of type {reason}; pass it as .view(torch.uint8)"
    return _launch_site(), reason


def _explain_failed_pass(diagnostic: re.Match[str], diagnostics: str) -> tuple[str, str]:
    reason = diagnostic["reason"]
    failed_pass = _FAILED_PASS.search(diagnostics)
    if failed_pass and reason.startswith("Failures have been detected"):
        reason = f"the compiler's pass {failed_pass[1]} fails"
    file = diagnostic["file"]
    if file and Path(file).is_file() and is_users(file):
        return f"{Path(file).name}:{diagnostic['line']}", reason
    return _launch_site(), reason


def _explain_front_end(error: BaseException) -> tuple[str, str]:
    """Triton raises one error for each function on the way down. Return the innermost place and reason among them."""
    chain = causes(error)
    place = None
    reason = type(chain[-1]).__name__
    for link in chain:
        if isinstance(link, CompilationError):
            place = _place_of(link) or place
            reason = link.error_message or reason
        else:
            reason = _first_line(link) or reason
    return place or _launch_site(), reason.strip().splitlines()[0]


def _place_of(error: Any) -> str | None:
    """Return the file and line of a CompilationError, or None if its function is not the user's.

    The error holds only its function's text and a line counted from the `def`, so look for a function with that text.
    """
    for function in gc.get_objects():
        if not issubclass(type(function), triton.JITFunction) or function.src != error.src:
            continue
        file = source_file(function)
        if is_users(file):
            line = _line_of_def(function.fn) + getattr(error.node, "lineno", 1) - 1
            return f"{Path(file).name}:{line}"
    return None


def _line_of_def(function: Any) -> int:
    """Return the number of the line on which a function's `def` stands, below its decorators."""
    lines, first = inspect.getsourcelines(function)
    return next(number for number, line in enumerate(lines, first) if line.lstrip().startswith("def "))


def _launch_site() -> str:
    """Return the user's line that is launching a kernel."""
    for frame in callers.frames():
        file = callers.file_of(frame)
        if is_users(file):
            return f"{Path(file).name}:{frame.f_lineno}"
    return "unknown line"


def _first_line(error: BaseException) -> str:
    text = str(error)
    if isinstance(error, KeyError) and error.args:
        text = str(error.args[0])  # without the quotes that a KeyError adds
    lines = text.strip().splitlines()
    return lines[0] if lines else ""
