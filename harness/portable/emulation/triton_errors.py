"""Say in one line why Triton could not compile a kernel, at the line of the user's file."""

import gc
import inspect
import re
import traceback
from pathlib import Path
from typing import Any

import triton
from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources

from harness.paths import PACKAGE

_TRITON = Path(triton.__file__).resolve().parent
_TYPES_TRITON_LACKS = ("float4_e2m1fn_x2", "float8_e8m0fnu")  # those of the task's own inputs
_DIAGNOSTIC = re.compile(r"^(?:(?P<file>.+?):(?P<line>\d+):\d+: )?error: (?P<reason>.+)$", re.MULTILINE)
_FAILED_PASS = re.compile(r"Pipeline failed while executing \[`(\w+)")


def source_file(kernel: Any) -> str:
    return kernel.fn.__code__.co_filename


def is_ours(file: str) -> bool:
    """A stand-in or a yardstick. The built-in variants of a wheel count as the user's."""
    path = Path(file)
    return path.is_relative_to(PACKAGE) and not path.is_relative_to(PACKAGE / "builtin")


def is_users(file: str) -> bool:
    return not is_ours(file) and not Path(file).resolve().is_relative_to(_TRITON)


def explain(error: Exception, diagnostics: str = "") -> tuple[str, str]:
    """The place and the reason. `diagnostics` is what the compiler's passes printed."""
    if isinstance(error, OutOfResources):
        what = "bytes of LDS (shared memory)" if error.name == "shared memory" else error.name
        return _launch_site(), f"it needs {error.required} {what}, and the limit is {error.limit}"
    if isinstance(error, CompilationError):
        return _explain_front_end(error)
    if found := _DIAGNOSTIC.search(diagnostics):
        placed = found["file"] and Path(found["file"]).is_file() and is_users(found["file"])
        crashed = found["reason"].startswith("Failures have been detected") and _FAILED_PASS.search(diagnostics)
        reason = f"the compiler's pass {crashed[1]} fails" if crashed else found["reason"]
        return f"{Path(found['file']).name}:{found['line']}" if placed else _launch_site(), reason
    reason = _first_line(error)
    if isinstance(error, KeyError) and reason in _TYPES_TRITON_LACKS:
        reason = f"Triton takes no tensor of type {reason}; pass it as .view(torch.uint8)"
    return _launch_site(), reason


def _explain_front_end(error: BaseException) -> tuple[str, str]:
    """Triton raises one error for each function on the way down, with lines counted from that function's `def`."""
    chain = causes(error)
    places = [place for link in chain if isinstance(link, CompilationError) and (place := _place(link))]
    reasons = [link.error_message if isinstance(link, CompilationError) else _first_line(link) for link in chain]
    reason = next((reason for reason in reversed(reasons) if reason), type(chain[-1]).__name__)
    return places[-1] if places else _launch_site(), reason.strip().splitlines()[0]


def causes(error: BaseException | None) -> list[BaseException]:
    """The error, its cause, and so on."""
    return [error, *causes(error.__cause__)] if error else []


def _place(error: Any) -> str | None:
    """The error holds its function's text and nothing else, so look for the function that has that text."""
    for function in gc.get_objects():
        if issubclass(type(function), triton.JITFunction) and function.src == error.src:
            lines, first = inspect.getsourcelines(function.fn)
            decorators = next(index for index, line in enumerate(lines) if line.lstrip().startswith("def "))
            if is_users(file := source_file(function)):
                return f"{Path(file).name}:{first + decorators + getattr(error.node, 'lineno', 1) - 1}"
    return None


def _launch_site() -> str:
    frames = [frame for frame in traceback.extract_stack() if is_users(frame.filename)]
    return f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else "unknown line"


def _first_line(error: BaseException) -> str:
    text = str(error.args[0] if isinstance(error, KeyError) and error.args else error).strip()
    return text.splitlines()[0] if text else ""
