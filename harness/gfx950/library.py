"""The compiled part of the emulator: how to build it, and the records of native/machine.h as ctypes has them."""

import ctypes
import platform
import re
from collections.abc import Iterator
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_uint8, c_uint32, c_uint64, c_void_p
from enum import IntEnum, IntFlag
from pathlib import Path
from typing import Any

import numpy as np

SOURCES = Path(__file__).with_name("native")
NONE = 2**64 - 1

_FLAGS = "-std=c++20 -O2 -w -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-stack-protector"
_ARITHMETIC = "-fwrapv -fno-strict-aliasing -fno-math-errno -ffp-contract=off"
_X86_LEVELS = {
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    "x86-64-v3": {"avx2", "bmi2", "fma", "f16c", "movbe"},
}


def compiler_flags() -> list[str]:
    """For clang 20 or newer, with the widest vectors that this processor has."""
    flags = f"{_FLAGS} {_ARITHMETIC}".split()
    if platform.machine() != "x86_64":
        return [*flags, "-mno-outline-atomics"]
    features = set(Path("/proc/cpuinfo").read_text().split())
    level = next((level for level, needed in _X86_LEVELS.items() if needed <= features), "x86-64")
    return [*flags, f"-march={level}", "-mprefer-vector-width=512"]


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


class Use(IntEnum):
    UNTOUCHED = 0
    ONLY_LOADED = 1
    TRACKED = 2
    STORED_TOO_LATE = 3
    SHARED_WITH_HOST = 4


class Touch(IntFlag):
    LOADED = 1
    STORED = 2
    UPDATED = 4  # by an atomic


class Region(ctypes.Structure):
    _fields_ = _words("address size margin host histories touched original cached stamps use")


class Step(ctypes.Structure):
    _fields_ = [
        *((name, c_uint32) for name in ("workgroup", "time", "instruction", "execution")),
        *((name, c_uint8) for name in ("wave", "path", "action", "effect")),
        *((name, c_bool) for name in ("coherent", "polls", "may_read_flag", "stands_for_more")),
    ]


class Race(ctypes.Structure):
    _fields_ = (("earlier", Step), ("later", Step), ("address", c_uint64), ("missing", c_uint8), ("in_lds", c_bool))


RACY_BYTES = np.dtype(
    [
        *((name, np.uint32) for name in ("workgroup", "instruction", "execution")),
        *((name, np.uint8) for name in ("wave", "in_lds", "is_flag")),
        *((name, np.uint64) for name in ("address", "bytes")),
    ],
    align=True,
)


class RawFinding(ctypes.Structure):
    _fields_ = [*_words("problem instruction workgroup wave lane address other"), ("race", Race)]


class Runner(ctypes.Structure):
    _fields_ = [
        *_words("current tallies"),
        ("longest", c_uint64 * 5),
        ("total", c_uint64 * 5),
        *_words("accesses steps workgroup_lines finding_count"),
        ("findings", RawFinding * 32),
        ("patterns", c_uint64 * 1024),
    ]


FindRegion = CFUNCTYPE(c_bool, c_uint64)
ServeHostCalls = CFUNCTYPE(None)


class LaunchState(ctypes.Structure):
    _fields_ = [
        *_words("program program_size entry"),
        ("grid", c_uint64 * 3),
        ("block", c_uint64 * 3),
        *_words("lds_bytes scratch_bytes rows rsrc2 mode most_resident"),
        ("latencies", c_uint64 * 3),
        ("user_registers", c_uint32 * 32),
        ("regions", POINTER(Region)),
        ("region_count", c_uint64),
        ("find_region", FindRegion),
        ("serve_host_calls", ServeHostCalls),
        ("runners", POINTER(Runner)),
        *_words("runner_count failed backwards eager gives_way waited"),
        *_words("has_global_flags has_lds_flags may_refill_early may_skip_write_back_wait"),
        *_words("record_budget out_of_records read_a_flag"),
        ("races", POINTER(Race)),
        *_words("racy racy_count racy_room spoiled spoiled_count spoil_with"),
        *_words("loop_watches most_loop_watches garbage reads_fresh_lds shared"),
    ]


def load(path: Path) -> tuple[ctypes.CDLL, dict[str, int]]:
    """The library, and the address of the function behind each instruction's name."""
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)  # the library is linked against nothing
    library, handlers = ctypes.CDLL(str(path)), {}

    @CFUNCTYPE(None, c_char_p, c_char_p, c_void_p)
    def define(names: bytes, suffix: bytes, handler: int) -> None:
        for pattern in names.replace(b"*", suffix).decode().split():
            handlers.update(dict.fromkeys(_expand(pattern), handler))

    library.list_instructions(define)
    library.begin_launch.restype = c_bool
    return library, handlers


def _expand(pattern: str) -> Iterator[str]:
    if not (group := re.search("{(.*?)}", pattern)):
        yield pattern
        return
    for choice in group[1].split(","):
        yield from _expand(pattern.replace(group[0], choice, 1))
