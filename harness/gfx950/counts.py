"""What a launch did, counted exactly. The same code on the same data gives the same counts on any machine."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness.gfx950.instruction import VECTOR_MEMORY, Instruction

InstructionClass = Literal["scalar", "vector", "mfma", "memory", "scalar_memory", "lds", "branch", "wait", "barrier"]

_ISSUE_CYCLES = 4  # A wave issues one instruction in this many cycles at best.
_BRANCH = re.compile("s_c?branch|s_call|s_(set|swap)pc")
_MFMA_SIDE = re.compile(r"v_(?:mfma|smfmac)\w*?_(\d+)x")
_EIGHT_BIT_FORMATS = (0, 1)  # the values of CBSZ and BLGP for FP8 and BF8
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
    """What all workgroups of a launch did together."""

    tallies: list[Tally]  # of the instructions that ran
    loaded_bytes: int  # distinct bytes of buffers, atomics included
    stored_bytes: int
    workgroup_lines: int  # distinct lines for each workgroup, summed: what the L1 caches must fetch
    chiplet_lines: int  # the same for each chiplet: what the L2 caches must fetch
    longest: TimedChain  # of all workgroups
    total: TimedChain  # each workgroup's longest, summed


def class_of(instruction: Instruction) -> InstructionClass:
    """Return the class under which the instruction is counted."""
    name = instruction.name
    if name == "s_waitcnt":
        return "wait"
    if name == "s_barrier":
        return "barrier"
    if _BRANCH.match(name):
        return "branch"
    if instruction.encoding in VECTOR_MEMORY:
        return "memory"
    if instruction.encoding == "SMEM":
        return "scalar_memory"
    if instruction.encoding == "DS":
        return "lds"
    if "mfma" in name:
        return "mfma"
    return "vector" if name.startswith("v") else "scalar"


def issue_cycles(instruction: Instruction) -> int:
    """Return the number of cycles for which the instruction occupies its wave."""
    if shape := _MFMA_SIDE.match(instruction.name):
        return _mfma_cycles(instruction, side=int(shape[1]))
    if _HALF_RATE.match(instruction.name):
        return 2 * _ISSUE_CYCLES
    return _ISSUE_CYCLES


def _mfma_cycles(mfma: Instruction, side: int) -> int:
    """Return the ISA guide's figure. It is one cycle for each row of the result, or two for the slower kinds."""
    modifiers = dict(mfma.modifiers)
    formats = (modifiers.get("cbsz", 0), modifiers.get("blgp", 0))
    has_eight_bit_factor = mfma.name.endswith("f8f6f4") and any(each in _EIGHT_BIT_FORMATS for each in formats)
    has_wide_factors = mfma.name.endswith(("f32", "f64"))
    has_blocks = side == 4 or "_2b_" in mfma.name or "_4b_" in mfma.name
    if has_eight_bit_factor or has_wide_factors or has_blocks:
        return 2 * side
    return side
