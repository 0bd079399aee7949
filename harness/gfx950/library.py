"""How the C++ part of the emulator is compiled and loaded."""

import ctypes
import platform
import re
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).with_name("native")

# The tests make these errors. A user's build does not, as another version of clang may have new warnings.
WARNINGS = (
    "-Wall",
    "-Wextra",
    "-Wshadow",
    "-Wcomma",
    "-Wno-missing-designated-field-initializers",  # A field that is left out is meant to be zero.
    "-Wno-pass-failed",  # Every loop over lanes asks to be vectorised, and some cannot be.
)
_LANGUAGE = ("-std=c++20", "-fno-exceptions", "-fno-rtti")
_CODE = ("-O2", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector")
_ARITHMETIC = ("-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=off")
# The features that each level needs, from the highest level down.
_X86_LEVELS = {
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    "x86-64-v3": {"avx2", "bmi2", "fma", "f16c", "movbe"},
}


def compiler_flags() -> list[str]:
    """Return the flags for clang 20 or newer, with the widest vectors that this processor has."""
    flags = [*_LANGUAGE, *_CODE, *_ARITHMETIC, *WARNINGS]
    if platform.machine() != "x86_64":
        return [*flags, "-mno-outline-atomics"]
    features = set(Path("/proc/cpuinfo").read_text().split())
    flags += [f"-march={_x86_level(features)}", "-mprefer-vector-width=512"]
    if _X86_LEVELS["x86-64-v4"] | {"avx512_vnni"} <= features:
        flags.append("-mavx512vnni")  # for the dot products of bytes in fp4.h
    return flags


def _x86_level(features: set[str]) -> str:
    for level, needed in _X86_LEVELS.items():
        if needed <= features:
            return level
    return "x86-64"


def load(path: Path) -> tuple[ctypes.CDLL, dict[str, int]]:
    """Load the library. Return it, and the address of the handler for each instruction's name."""
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)  # The library uses libm, but is linked against nothing.
    library = ctypes.CDLL(str(path))
    handlers = {}

    @ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
    def define(names: bytes, suffix: bytes, handler: int) -> None:
        for pattern in names.replace(b"*", suffix).decode().split():
            for name in _expand_braces(pattern):
                handlers[name] = handler

    library.list_instructions(define)
    library.begin_launch.restype = ctypes.c_bool
    return library, handlers


def _expand_braces(pattern: str) -> Iterator[str]:
    """Yield the names that a pattern stands for, as a shell would: `a{b,c}` gives `ab` and `ac`."""
    group = re.search("{(.*?)}", pattern)
    if not group:
        yield pattern
        return
    for choice in group[1].split(","):
        yield from _expand_braces(pattern.replace(group[0], choice, 1))
