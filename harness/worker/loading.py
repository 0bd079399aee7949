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
from harness.portable.hip.runtime import raise_pending
from harness.portable.poison import poisoning
from harness.problem.interface import Kernel

MAX_FRAMES = 8
MAX_MESSAGE = 3000
_NAMES_A_SHAPE = re.compile(r"\b([mnk]|shapes?|\d+x\d+x\d+)\b", re.IGNORECASE)


def load_kernel(variant: Variant) -> Kernel:
    text = importlib.util.decode_source(variant.source)
    # Triton and tracebacks read source through linecache. An entry without a time is never checked against the file,
    # so both see the text that the run began with.
    linecache.cache[variant.path] = (len(text), None, [f"{line}\n" for line in text.split("\n")], variant.path)
    # Last on the path, so that the files beside a variant can be imported but hide no library.
    sys.path.append(str(Path(variant.path).parent))
    module = sys.modules["submission"] = ModuleType("submission")
    module.__file__ = variant.path
    with poisoning():
        exec(compile(text, variant.path, "exec", dont_inherit=True), vars(module))
    raise_pending()
    kernel = vars(module).get("custom_kernel")
    if not callable(kernel):
        raise ImportError(f"{Path(variant.path).name} defines no function custom_kernel(data)")
    return streams.watched(kernel, variant.source, Path(variant.path))


def describe_exception(error: BaseException, variant: Variant) -> str:
    """The cause first, then the frames in the variant's file and those beside it."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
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
        lines += [f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}", f"    {(frame.line or '')[:200]}"]
    return "\n".join(lines).encode(errors="backslashreplace").decode()  # a file name or a tool's output may be no UTF-8


def files_of(error: BaseException) -> list[str]:
    """The files that an exception passed through, and the one that did not parse."""
    passed = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return passed + ([error.filename] if isinstance(error, SyntaxError) and error.filename else [])


def refusal(error: BaseException, variant: Variant) -> str | None:
    """The reason, if the variant's own `raise` or `assert` turned a shape down and named it or one of m, n and k."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    line = frame.line or ""
    own = frame.filename == variant.path and line.startswith(("raise ", "assert "))
    if own and isinstance(error, NotImplementedError | ValueError | AssertionError):
        reason = _headline(error).partition(": ")[2] or line
        return f"the variant refuses this shape: {reason}" if _NAMES_A_SHAPE.search(reason) else None
    return None


def _headline(error: BaseException) -> str:
    text = str(error).strip()
    if len(text) > MAX_MESSAGE:
        text = f"{text[: MAX_MESSAGE // 2]}\n[…]\n{text[-MAX_MESSAGE // 2 :]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
