"""Python reads native/interface.h as the compiler does."""

import ctypes
import re

import pytest

from harness.gfx950 import findings, interface
from harness.portable import toolchain


def facts_of(name, declared):
    """Yield C++ conditions that hold if the compiler sees the declaration as Python does."""
    if isinstance(declared, int):
        yield f"{name.lower()} == {declared}ull"
    elif issubclass(declared, ctypes.Structure):
        yield f"sizeof({name}) == {ctypes.sizeof(declared)}"
        for field, field_type in declared._fields_:
            yield f"__builtin_offsetof({name}, {field}) == {getattr(declared, field).offset}"
            yield f"sizeof({name}::{field}) == {ctypes.sizeof(field_type)}"
    else:
        prefix = {"Touch": "touch_", "Counter": "counts_"}.get(name, "")
        for member in declared:
            yield f"int({name}::{prefix}{member.name.lower()}) == {member.value}"


def test_the_compiler_agrees_on_every_size_offset_and_value():
    facts = [fact for name in interface.DECLARED for fact in facts_of(name, getattr(interface, name))]
    source = "".join(f"static_assert({fact});\n" for fact in facts)
    toolchain.clang().run("-std=c++20", "-fsyntax-only", "-include", interface.HEADER, "-x", "c++", "-", text=source)


def test_python_has_every_constant_enum_and_struct_of_the_header():
    header = interface.HEADER.read_text()
    constants = re.findall(r"^constexpr \w+ (\w+)", header, re.MULTILINE)
    types = re.findall(r"^(?:struct|enum class|enum) (\w+) [:{]", header, re.MULTILINE)
    assert interface.DECLARED.keys() == {*map(str.upper, constants), *types}


@pytest.mark.parametrize(
    "header",
    [
        "struct A { u32 first, second; };",
        "struct A { u32 flag : 1; };",
        "struct A { u32 grid[2][3]; };",
        "struct A { size_t unknown_type; };",
        "struct A { u32 size = 1; };",
        "struct A { u32 size() { return 1; } };",
        "struct alignas(64) A { u32 size; };",
        "constexpr u32 size = 160 * 1024;",
        "enum class A : u8 { first = 1 << 2 };",
        "#pragma pack(1)\nstruct A { u32 size; };",
        "inline int last() { return 1; }",
    ],
)
def test_a_form_that_python_might_misread_is_refused(header):
    with pytest.raises(ValueError):
        interface.Declarations(header)


def test_a_misspelt_field_is_an_error():
    with pytest.raises(AttributeError):
        interface.Launch(has_global_flag=True)


def test_python_and_cpp_agree_on_which_problems_stop_a_launch():
    for problem in interface.Problem:
        stops = findings.stops_the_launch(interface.Finding(problem=problem))
        assert stops == (problem >= interface.Problem.UNSUPPORTED), problem.name
