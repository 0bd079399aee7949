"""What a launch did, counted exactly. The same code on the same data gives the same counts on any machine."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness.gfx950.instruction import Instruction

CHIPLETS = 8  # XCDs. Each has an L2 of its own, and workgroups go round them in turn.

InstructionClass = Literal["scalar", "vector", "mfma", "memory", "scalar_memory", "lds", "branch", "wait", "barrier"]

_BY_ENCODING: dict[str, InstructionClass] = {
    **dict.fromkeys(("GLOBAL", "FLAT", "SCRATCH", "MUBUF"), "memory"),
    "SMEM": "scalar_memory",
    "DS": "lds",
}
_HALF_RATE = re.compile(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_|v_.*_f64|v_ma[dc]_[iu]64")


class Latencies(NamedTuple):
    """Cycles for a trip to memory, to L2 and to LDS. They decide which of a workgroup's chains is its longest."""

    cold: int = 896
    warm: int = 210
    lds: int = 51


class TimedChain(NamedTuple):
    """Steps that each wait for the one before, through s_waitcnt and s_barrier, with nothing else in the way."""

    cycles: int
    issue: int  # cycles
    cold_trips: int  # loads of lines that the workgroup had not touched
    warm_trips: int  # other loads, and stores
    lds_trips: int


class Tally(NamedTuple):
    """What all waves together did at one instruction."""

    address: int
    instruction: Instruction
    executed: int
    bytes: int  # that active lanes asked of memory
    lines: int  # of the cache, counted anew for each wave's access
    lds_cycles: int
    conflicts: int  # the cycles among those that bank conflicts added


@dataclass(frozen=True)
class LaunchCounts:
    tallies: list[Tally]  # of the instructions that ran
    loaded_bytes: int  # distinct bytes of buffers, atomics included
    stored_bytes: int
    workgroup_lines: int  # distinct lines for each workgroup, summed: what the L1 caches must fetch
    chiplet_lines: int  # the same for each chiplet: what the L2 caches must fetch
    longest: TimedChain  # of all workgroups
    total: TimedChain  # each workgroup's longest, summed


def class_of(instruction: Instruction) -> InstructionClass:
    name = instruction.name
    if name in ("s_waitcnt", "s_barrier"):
        return "wait" if name == "s_waitcnt" else "barrier"
    if re.match("s_c?branch|s_call|s_(set|swap)pc", name):
        return "branch"
    return _BY_ENCODING.get(instruction.encoding) or (
        "mfma" if "mfma" in name else "vector" if name[0] == "v" else "scalar"
    )


def issue_cycles(instruction: Instruction) -> int:
    """For how long it occupies its wave. A wave issues once in four cycles at best; MFMA's are from the ISA guide."""
    name = instruction.name
    if shape := re.match(r"v_(?:mfma|smfmac)\w*?_(\d+)x", name):
        formats = dict(instruction.modifiers)
        eight_bits = name.endswith("f8f6f4") and min(formats.get("cbsz", 0), formats.get("blgp", 0)) < 2
        slow = eight_bits or name.endswith(("f32", "f64")) or bool(re.search(r"_[24]b_", name))
        return 8 if shape[1] == "4" else int(shape[1]) * (1 + slow)
    return 8 if _HALF_RATE.match(name) else 4
