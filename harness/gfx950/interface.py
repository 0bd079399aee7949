"""The constants, enums and structs of native/interface.h, which is read when this module is imported.

Each declaration there is an attribute of this module:

    constexpr int lane_count = 64;         LANE_COUNT, an int
    enum class Use : u8 { tracked };       Use.TRACKED, of an IntEnum
    enum Touch : u8 { touch_loaded = 1 };  Touch.LOADED, of an IntFlag. The member's first word is dropped.
    struct Region { u64 size; };           Region, a ctypes.Structure

A field that holds an enum reads as an int, and every pointer is a c_void_p.
"""

import ctypes
import pathlib
import re
from enum import IntEnum, IntFlag
from typing import Any

HEADER = pathlib.Path(__file__).with_name("native") / "interface.h"

_SCALAR_TYPES = {
    "bool": ctypes.c_bool,
    "u8": ctypes.c_uint8,
    "u16": ctypes.c_uint16,
    "u32": ctypes.c_uint32,
    "u64": ctypes.c_uint64,
    "i32": ctypes.c_int32,
    "double": ctypes.c_double,
}

_COMMENT_OR_DIRECTIVE = re.compile(r"//.*|^#(pragma once|include .*)$", re.MULTILINE)
_DECLARATION = re.compile(r"((?:[^;{}]|\{[^{}]*\})*);")  # up to the next semicolon outside braces
_CONSTANT = re.compile(r"constexpr \w+ (?P<name>\w+) = (?P<value>\w+)")
_ENUM = re.compile(r"enum (?P<scoped>class )?(?P<name>\w+) : (?P<type>\w+) \{ (?P<members>.*?),? \}")
_FUNCTION_POINTER = re.compile(r"using (?P<name>\w+) = \w+ \(\*\)\(.*\)")
_FORWARD_DECLARATION = re.compile(r"struct \w+")
_STRUCT = re.compile(r"struct (?P<name>\w+) \{ (?P<fields>.*); \}")
_FIELD = re.compile(r"(const )?(?P<type>\w+)(?P<pointer>\*)? (?P<name>\w+)(\[(?P<length>\w+)\])?")


class Declarations:
    """The declarations of a header, as Python values. Raises ValueError for any form that interface.h does not list."""

    def __init__(self, header: str) -> None:
        self.values: dict[str, Any] = {}
        self._field_types: dict[str, Any] = dict(_SCALAR_TYPES)
        code = _COMMENT_OR_DIRECTIVE.sub("", header)
        if rest := _DECLARATION.sub("", code).strip():
            raise ValueError(f"{HEADER.name} ends with something that Python cannot read: {rest}")
        for declaration in _DECLARATION.findall(code):
            self._add(" ".join(declaration.split()))

    def _add(self, declaration: str) -> None:
        if constant := _CONSTANT.fullmatch(declaration):
            self.values[constant["name"].upper()] = int(constant["value"], base=0)
        elif enum := _ENUM.fullmatch(declaration):
            self._add_enum(enum)
        elif struct := _STRUCT.fullmatch(declaration):
            self._add_struct(struct)
        elif pointer := _FUNCTION_POINTER.fullmatch(declaration):
            self._field_types[pointer["name"]] = ctypes.c_void_p
        elif not _FORWARD_DECLARATION.fullmatch(declaration):
            raise ValueError(f"{HEADER.name} has a declaration that Python cannot read: {declaration}")

    def _add_enum(self, enum: re.Match[str]) -> None:
        members = {}
        value = -1
        for member in enum["members"].split(", "):
            name, _, given = member.partition(" = ")
            value = int(given, base=0) if given else value + 1
            if not enum["scoped"]:
                name = name.partition("_")[2]
            members[name.upper()] = value
        make_enum: Any = IntEnum if enum["scoped"] else IntFlag
        self.values[enum["name"]] = make_enum(enum["name"], members, module=__name__)
        self._field_types[enum["name"]] = _SCALAR_TYPES[enum["type"]]

    def _add_struct(self, struct: re.Match[str]) -> None:
        name = struct["name"]
        fields = [self._field(text) for text in struct["fields"].split("; ")]
        # Without __slots__, ctypes would take a misspelt field for a new attribute.
        structure = type(name, (ctypes.Structure,), {"_fields_": fields, "__slots__": ()})
        self.values[name] = structure
        self._field_types[name] = structure

    def _field(self, text: str) -> tuple[str, Any]:
        """Return the name and the ctypes type of a struct's field."""
        field = _FIELD.fullmatch(text)
        if not field or not (field["pointer"] or field["type"] in self._field_types):
            raise ValueError(f"{HEADER.name} has a field that Python cannot read: {text}")
        element = ctypes.c_void_p if field["pointer"] else self._field_types[field["type"]]
        if not field["length"]:
            return field["name"], element
        length = int(field["length"]) if field["length"].isdigit() else self.values[field["length"].upper()]
        return field["name"], element * length


DECLARED = Declarations(HEADER.read_text()).values


def __getattr__(name: str) -> Any:
    if name not in DECLARED:
        raise AttributeError(f"{HEADER.name} does not declare {name}")
    return DECLARED[name]
