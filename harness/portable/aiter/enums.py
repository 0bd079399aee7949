"""The enumerations that aiter compiles from its headers, read from the checkout's headers."""

import re
from enum import IntEnum
from functools import cache
from types import ModuleType
from typing import Any

from harness.portable import aiter_files
from harness.portable.observe import Unsupported

MODULES = ("module_aiter_enum", "module_aiter_core")  # the older name, and the newer

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_MEMBER = re.compile(r"(\w+)(?:\s*=\s*(-?\d+))?")


class _Enumeration(IntEnum):
    """Prints as pybind11's do. aiter looks up rows of its tables by that text."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)


class Module(ModuleType):
    """The compiled module that holds the enumerations. We have nothing else of it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or re.match("k[A-Z]", name):  # aiter compares such a constant only if it is there
            raise AttributeError(name)
        return read(name)


@cache
def read(name: str) -> Any:
    """Return the enumeration of this name, or raise Unsupported if no header has it in a form that we can read."""
    declaration = re.compile(rf"enum class {name}\b[^{{;]*\{{([^}}]*)\}}")
    headers = (aiter_files.root() / "csrc/include").glob("*.h")
    for header in sorted(headers, key=lambda header: ("enum" not in header.name, header.name)):
        text = header.read_text(encoding="utf-8")
        if f"enum class {name}" in text and (found := declaration.search(_COMMENT.sub("", text))):
            return _Enumeration(name, _members(name, found[1]))  # type: ignore[arg-type, call-arg]
    raise Unsupported(f"aiter's {name}, which needs ROCm to build")


def _members(name: str, body: str) -> dict[str, int]:
    members = {}
    value = -1
    for item in filter(None, map(str.strip, body.split(","))):
        member = _MEMBER.fullmatch(item)
        if member is None:
            raise Unsupported(f"aiter's {name}, whose member `{item}` is not a plain number")
        value = int(member[2]) if member[2] else value + 1
        members[member[1]] = value
    return members
