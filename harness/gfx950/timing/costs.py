"""What each instruction costs a wave and a compute unit, in cycles. docs/internals/emulator.md names the source."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from harness.gfx950.counts import class_of, issue_cycles
from harness.gfx950.instruction import Instruction
from harness.gfx950.interface import LINE_BYTES, Cost, Counter, Unit

_COST = np.dtype(Cost)
_ISSUE_INTERVAL = 4  # A wave issues at most one instruction in this many cycles.
_BRANCH_NOT_TAKEN = 8
_SHORTEST_ACCESS = 4  # The address unit takes 16 lanes a cycle.
_WIDE_SPILL_CYCLES = {"x2": 32, "x3": 48, "x4": 64}  # in the address unit, as scratch interleaves the lanes' words
_WIDE_LOAD_HOLD = 12
_WIDE_STORE_HOLD = 20
_DOUBLE_RATE = re.compile(
    r"v_(add|sub|subrev|mul|fma|fmac)_f32|v_(mov|and|or|xor|lshrrev)_b32|v_(add|sub|subrev)_u32|v_accvgpr_\w+"
)
_HALF_RATE = re.compile(r"v_cvt_\w*(pk|sr)_(fp8|bf8)_|v_cvt_sr_bf16|v_permlane\d+_swap")
_LDS_WRITE_CYCLES = {"b64": 6, "b96": 10, "b128": 13}
_COUNTERS = {
    "DS": Counter.LDS,
    "FLAT": Counter.MEMORY | Counter.LDS,
    "GLOBAL": Counter.MEMORY,
    "MUBUF": Counter.MEMORY,
    "SCRATCH": Counter.MEMORY,
}


def cost_table(instructions: Sequence[tuple[int, Instruction]]) -> np.ndarray:
    """Return a Cost for each of a program's instructions, which are given with their addresses."""
    packed = b"".join(_cost(instruction) for _, instruction in instructions)
    table = np.frombuffer(packed + bytes(Cost()), _COST).copy()  # The last entry is for the end of the code.
    lines = [address // LINE_BYTES for address, _ in instructions]
    table["code_line"][:-1] = np.unique(lines, return_inverse=True)[1]
    return table


@lru_cache(maxsize=1 << 16)
def _cost(instruction: Instruction) -> bytes:
    kind = class_of(instruction)
    cost = Cost(unit=Unit.SCALAR, holds_wave=_ISSUE_INTERVAL, counters=_COUNTERS.get(instruction.encoding, 0))
    if kind == "scalar" and instruction.name == "s_nop":
        cost.holds_wave = _ISSUE_INTERVAL * (instruction.operands[0].number % 16 + 1)
    elif kind == "scalar":
        cost.holds_unit = _ISSUE_INTERVAL
    elif kind == "branch":
        cost.holds_wave = _BRANCH_NOT_TAKEN
    elif kind == "vector":
        cost.unit = Unit.VECTOR
        cost.holds_unit = _vector_cycles(instruction)
    elif kind == "mfma":
        cost.unit = Unit.MATRIX
        cost.holds_unit = issue_cycles(instruction)
    elif kind == "lds":
        _set_lds_cost(cost, instruction.name)
    elif kind == "memory":
        _set_memory_cost(cost, instruction)
    elif kind == "scalar_memory":
        cost.unit = Unit.SCALAR_LOAD
    elif kind == "wait":
        cost.unit = Unit.WAIT
        cost.memory_left = instruction.waits()["vmcnt"]
        cost.lds_left = instruction.waits()["lgkmcnt"]
    else:
        cost.unit = Unit.BARRIER
    return bytes(cost)


def _vector_cycles(instruction: Instruction) -> int:
    """Return the cycles for which a vector instruction holds its SIMD."""
    if _HALF_RATE.match(instruction.name):
        return 2 * _ISSUE_INTERVAL
    uses_scalars = any(operand.file == "s" for operand in instruction.operands)
    is_plain = not instruction.name.endswith(("_dpp", "_sdwa"))
    if _DOUBLE_RATE.fullmatch(instruction.operation) and is_plain and not uses_scalars:
        return _ISSUE_INTERVAL // 2
    return issue_cycles(instruction)


def _set_lds_cost(cost: Cost, name: str) -> None:
    """The cycles in LDS are a minimum. The trace has those that the addresses need."""
    cost.unit = Unit.LDS
    cost.holds_unit = 2
    width = name.rpartition("_")[2]
    if name.startswith("ds_write"):
        values = 2 if name.startswith("ds_write2") else 1
        cost.holds_unit = values * _LDS_WRITE_CYCLES.get(width, 4)
        cost.holds_wave = 2 * cost.holds_unit
    elif width == "b128":
        cost.holds_wave = 2 * _ISSUE_INTERVAL


def _set_memory_cost(cost: Cost, instruction: Instruction) -> None:
    name = instruction.name
    modifiers = dict(instruction.modifiers)
    cost.is_spill = instruction.encoding == "SCRATCH"
    cost.holds_unit = _WIDE_SPILL_CYCLES.get(name[-2:], _SHORTEST_ACCESS) if cost.is_spill else _SHORTEST_ACCESS
    cost.skips_l1 = "nt" in modifiers or "sc1" in modifiers
    if "_atomic_" in name:
        cost.unit = Unit.ATOMIC
    elif "_store" in name:
        cost.unit = Unit.STORE
    else:
        cost.unit = Unit.LOAD
    if name.endswith(("x3", "x4")):
        cost.holds_wave = _WIDE_LOAD_HOLD if cost.unit == Unit.LOAD else _WIDE_STORE_HOLD
