"""What happens when a variant asks for a part of aiter that this machine lacks.

Importing it succeeds, and using it is `Unsupported`: an import that nothing uses costs nothing, and neither a caught
ImportError nor `hasattr` can lead to a fallback that an MI355X would never run. The one thing that is called absent is
a guarded attempt to import one of our names from another path, since either path leads to the same function.
"""

import ast
import dis
import linecache
from types import FrameType, ModuleType
from typing import NoReturn

from harness.config.aiter import GET_CHECKOUT
from harness.portable.aiter.exports import MODULES
from harness.portable.aiter.state import needs_checkout
from harness.portable.callers import frame_outside
from harness.portable.observe import Unsupported, warn

UNSURE = "looked for {}, and was told that it does not exist: an MI355X's aiter may answer otherwise ({})"
_OUR_NAMES = {name for module, exports in MODULES.items() for name in (module.rpartition(".")[2], *exports)}
_NAMESAKES = ("aiter.core", "aiter.jit.", "aiter.ops.triton.gluon")  # these exist, and our names there are not ours
_NAMING_INSTRUCTIONS = {"IMPORT_NAME", "IMPORT_FROM", "LOAD_ATTR", "LOAD_METHOD"}


class Lacking(ModuleType):
    """A module, function, kernel or constant that can be imported and passed around, but not used."""

    def __getattr__(self, name: str) -> "Lacking":
        return attribute(self.__name__, name)

    def _refuse(self, *_args: object, **_options: object) -> NoReturn:
        no_checkout_helps = self.__name__.startswith("aiter.jit.")
        raise Unsupported(self.__name__) if no_checkout_helps else needs_checkout(self.__name__)

    __call__ = __getitem__ = __setitem__ = __contains__ = __iter__ = __len__ = _refuse
    __fspath__ = __str__ = __format__ = __int__ = __index__ = __add__ = __radd__ = __mro_entries__ = _refuse

    def __bool__(self) -> bool:
        return True


def attribute(module: str, name: str) -> Lacking:
    if name.startswith("__") or is_absent(f"{module}.{name}"):
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    return Lacking(f"{module}.{name}")


def is_absent(name: str) -> bool:
    if name.startswith(_NAMESAKES) or name.rpartition(".")[2] not in _OUR_NAMES or not _is_guarded(_asker()):
        return False
    warn(UNSURE.format(name, GET_CHECKOUT), "import-unchecked")
    return True


def is_probe() -> bool:
    """Whether a function such as hasattr is asking, as against an import or a dot in the source."""
    frame = _asker()
    instruction = next(code for code in frame.f_code.co_code[frame.f_lasti :: 2] if code != dis.EXTENDED_ARG)
    return dis.opname[instruction] not in _NAMING_INSTRUCTIONS


def _asker() -> FrameType:
    return frame_outside(__name__.rpartition(".")[0], "importlib")


def _is_guarded(frame: FrameType) -> bool:
    """Whether the running line is in the body of a `try` with a handler, or of a `with suppress(...)`."""
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Try):
            guards = bool(node.handlers)
        elif isinstance(node, ast.With):
            guards = "suppress(" in ast.unparse(node.items[0])
        else:
            continue
        if guards and node.body[0].lineno <= frame.f_lineno <= (node.body[-1].end_lineno or 0):
            return True
    return False
