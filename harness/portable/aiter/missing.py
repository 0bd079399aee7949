"""What happens when a variant asks for a part of aiter that this machine lacks.

Importing it succeeds, and using it is `Unsupported`: an import that nothing uses costs nothing, and neither a caught
ImportError nor `hasattr` can lead to a fallback that an MI355X would never run.
"""

from types import ModuleType
from typing import NoReturn

from harness.portable.aiter_files import needs_checkout, setup
from harness.portable.observe import Unsupported


class Lacking(ModuleType):
    """A module, function, kernel or constant that can be imported and passed around, but not used."""

    def __getattr__(self, name: str) -> "Lacking":
        if name.startswith("__triton_"):  # Triton asks this of whatever a kernel refers to
            self._refuse()
        return attribute(self.__name__, name)

    def __setattr__(self, name: str, value: object) -> None:
        """Refuse a patch of aiter's Python, which the real aiter would run and the stand-in would ignore."""
        is_submodule = isinstance(value, Lacking) and value.__name__ == f"{self.__name__}.{name}"
        if not (setup.checkout or is_submodule or name.startswith("__")):
            raise needs_checkout(f"replacing {self.__name__}.{name}")
        super().__setattr__(name, value)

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
    """Return a placeholder for an attribute that we lack. Python's special names raise AttributeError."""
    if name.startswith("__"):
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    return Lacking(f"{module}.{name}")
