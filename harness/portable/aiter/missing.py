"""What happens when a variant asks for a part of aiter that this machine lacks.

Importing it succeeds, and using it is `Unsupported`: an import that nothing uses costs nothing, and neither a caught
ImportError nor `hasattr` can lead to a fallback that an MI355X would never run. The one thing that is called absent is
a guarded attempt to import one of our names from another path, since either path leads to the same function.
"""

import ast
import linecache
from types import FrameType, ModuleType
from typing import NoReturn

from harness.config.aiter import GET_CHECKOUT
from harness.portable import callers
from harness.portable.aiter.exports import MODULES
from harness.portable.aiter_files import needs_checkout
from harness.portable.observe import Unsupported, warn

UNSURE = "looked for {}, and was told that it does not exist: an MI355X's aiter may answer otherwise ({})"
_OUR_MODULE_NAMES = {module.rpartition(".")[2] for module in MODULES}
_OUR_NAMES = _OUR_MODULE_NAMES.union(*MODULES.values())
_NAMESAKES = ("aiter.core", "aiter.jit.", "aiter.ops.triton.gluon")  # these exist, and our names there are not ours


class Lacking(ModuleType):
    """A module, function, kernel or constant that can be imported and passed around, but not used."""

    def __getattr__(self, name: str) -> "Lacking":
        return attribute(self.__name__, name)

    def _refuse(self, *_args: object, **_options: object) -> NoReturn:
        if self.__name__.startswith("aiter.jit."):  # this needs ROCm, so a checkout would not help
            raise Unsupported(self.__name__)
        raise needs_checkout(self.__name__)

    # Every use as a function, a container, a path, a number or a base class is unsupported.
    __call__ = __getitem__ = __setitem__ = __contains__ = __iter__ = __len__ = _refuse
    __fspath__ = __str__ = __format__ = __int__ = __index__ = __add__ = __radd__ = __mro_entries__ = _refuse

    def __bool__(self) -> bool:
        return True


def attribute(module: str, name: str) -> Lacking:
    """Return a placeholder for an attribute that we lack, or raise AttributeError if it is to be called absent."""
    if name.startswith("__") or is_absent(f"{module}.{name}"):
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    return Lacking(f"{module}.{name}")


def is_absent(name: str) -> bool:
    """Return whether to tell the variant that a module or attribute does not exist, and if so warn of that."""
    if name.startswith(_NAMESAKES) or name.rpartition(".")[2] not in _OUR_NAMES:
        return False
    if not _is_guarded(_asking_frame()):
        return False
    warn(UNSURE.format(name, GET_CHECKOUT), "import-unchecked")
    return True


def is_probe() -> bool:
    """Return whether a function such as `hasattr` is asking for a name, and not an import or a dot in the source."""
    return not callers.is_at_import_or_attribute(_asking_frame())


def _asking_frame() -> FrameType:
    return callers.frame_outside("harness.portable.aiter.", "importlib")


def _is_guarded(frame: FrameType) -> bool:
    """Return whether a frame's line is in the body of a `try` with a handler, or of a `with suppress(...)`."""
    source = "".join(linecache.getlines(callers.file_of(frame)))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Try):
            guards = bool(node.handlers)
        elif isinstance(node, ast.With):
            guards = "suppress(" in ast.unparse(node.items[0])
        else:
            continue
        first_line = node.body[0].lineno
        last_line = node.body[-1].end_lineno or 0
        if guards and first_line <= frame.f_lineno <= last_line:
            return True
    return False
