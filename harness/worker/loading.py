"""Import a variant as the leaderboard does, as the module `submission`, and describe its exceptions."""

import importlib.util
import linecache
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from harness.model.variant import Variant
from harness.portable.cuda_on_cpu import streams
from harness.portable.observe import raise_pending
from harness.portable.poison import poisoning
from harness.problem.interface import Kernel

MAX_FRAMES = 8
MAX_MESSAGE = 3000
_NAMES_A_SHAPE = re.compile(r"\b([mnk]|shapes?|\d+x\d+x\d+)\b", re.IGNORECASE)


def load_kernel(variant: Variant) -> Kernel:
    """Run the variant's source as a module, and return its `custom_kernel`."""
    text = importlib.util.decode_source(variant.source)
    # Triton and tracebacks read source through linecache. An entry without a time is never checked against the file,
    # so both see the text that the run began with.
    linecache.cache[variant.path] = (len(text), None, [f"{line}\n" for line in text.split("\n")], variant.path)
    # Last on the path, so that the files beside a variant can be imported but hide no library.
    sys.path.append(str(Path(variant.path).parent))
    module = ModuleType("submission")
    module.__file__ = variant.path
    sys.modules["submission"] = module
    with poisoning():
        exec(compile(text, variant.path, "exec", dont_inherit=True), vars(module))
    raise_pending()
    kernel = vars(module).get("custom_kernel")
    if not callable(kernel):
        raise ImportError(f"{Path(variant.path).name} defines no function custom_kernel(data)")
    return streams.watched(kernel, variant.source, Path(variant.path))


def describe_exception(error: BaseException, variant: Variant) -> str:
    """Return the exception and its first cause, and then its frames in the variant's file and the files beside it."""
    chain = causes_of(error)
    folder = Path(variant.path).parent
    frames = [
        frame
        for link in chain
        for frame in traceback.extract_tb(link.__traceback__)
        if Path(frame.filename).parent == folder
    ]
    lines = [_headline(error)]
    if len(chain) > 1 and str(chain[-1]) not in str(error):
        lines.append(f"caused by {_headline(chain[-1])}")
    for frame in frames[-MAX_FRAMES:]:
        lines.append(f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}")
        lines.append(f"    {(frame.line or '')[:200]}")
    # A file name or a tool's output may hold bytes that are not UTF-8.
    return "\n".join(lines).encode(errors="backslashreplace").decode()


def causes_of(error: BaseException) -> list[BaseException]:
    """Return the exception, followed by each exception that it was raised from."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    return chain


def files_of(error: BaseException) -> list[str]:
    """Return the files that an exception passed through, and the file that did not parse."""
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        files.append(error.filename)
    return files


def shape_refusal(error: BaseException, variant: Variant) -> str | None:
    """Return the reason, if the variant's own `raise` or `assert` turned a shape down and named it, or m, n or k."""
    if not isinstance(error, NotImplementedError | ValueError | AssertionError):
        return None
    frame = traceback.extract_tb(error.__traceback__)[-1]
    line = frame.line or ""
    if frame.filename != variant.path or not line.startswith(("raise ", "assert ")):
        return None
    reason = _headline(error).partition(": ")[2] or line
    if not _NAMES_A_SHAPE.search(reason):
        return None
    return f"the variant refuses this shape: {reason}"


def _headline(error: BaseException) -> str:
    text = str(error).strip()
    if len(text) > MAX_MESSAGE:
        text = f"{text[: MAX_MESSAGE // 2]}\n[…]\n{text[-MAX_MESSAGE // 2 :]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
