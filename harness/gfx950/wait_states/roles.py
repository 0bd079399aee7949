"""The ways in which an instruction uses registers, as far as the rules for wait states tell them apart."""

import re
from enum import Enum
from functools import cache

from harness.gfx950.counts import issue_cycles
from harness.gfx950.instruction import EXECZ, VCCZ, VECTOR_MEMORY, Instruction, Operand, bit
from harness.gfx950.interface import (
    EXEC,
    HARDWARE_MODE,
    HARDWARE_TRAP_STATUS,
    M0,
    MODE_SKIPS_VECTORS,
    UNUSED_PRESERVE,
    VCC,
    WHOLE_DWORD,
)

Registers = int  # a set, with one bit for each register


class Role(str, Enum):
    """A way to use a register. Each value is the role's wording in a message."""

    def __str__(self) -> str:
        return self.value

    VALU_RESULT = "a VALU write to a VGPR"
    TRANSCENDENTAL_RESULT = "a transcendental instruction's result"
    PARTIAL_RESULT = "a write to a part of a VGPR"
    DOT_RESULT = "a dot product's result"
    VALU_SCALAR_RESULT = "a VALU write to an SGPR, VCC or EXEC"
    SALU_RESULT = "a scalar write to M0"
    XDL_RESULT = "an MFMA's result"
    SGEMM_RESULT = "a float32 MFMA's result"
    DGEMM_RESULT = "a float64 MFMA's result"
    DGEMM = "a float64 MFMA"
    WIDE_STORE_DATA = "a store of more than 8 bytes"
    WIDE_STORE_DATA_WITH_SOFFSET = "a buffer store of more than 8 bytes at an SGPR's offset"
    SETREG = "s_setreg of a hardware register"
    SETREG_VSKIP = "s_setreg of MODE.vskip"
    SETVSKIP = "s_setvskip"

    VALU_READ = "a VALU read of it"
    VALU_WRITE = "a VALU write to the same register"
    ORDINARY_READ = "a read of it by any other kind of VALU instruction"
    DOT_FACTOR = "a dot product that multiplies it"
    DPP_READ = "a DPP read of it"
    PERMLANE_READ = "a permlane of it"
    READLANE_SOURCE = "a readlane of it"
    SCALAR_OPERAND = "a VALU read of it as a scalar operand"
    LANE_SELECT = "its use as a lane select"
    DIV_FMAS_VCC = "v_div_fmas"
    ZERO_FLAG = "a VALU read of VCCZ or EXECZ"
    DPP_EXEC = "a DPP instruction"
    LANE_EXEC = "a readlane, writelane or permlane"
    MFMA_EXEC = "an MFMA"
    MFMA_FACTOR = "an MFMA that reads it as A, B, a scale or an index"
    XDL_ADDEND = "an MFMA's read of C"
    GEMM_ADDEND = "a float32 or float64 MFMA's read of C"
    MFMA_WRITE = "an MFMA that writes the same register"
    FMA_F64 = "a float64 FMA"
    MEMORY_READ = "a memory or LDS instruction that reads it"
    MEMORY_WRITE = "a load into the same register"
    MEMORY_SCALAR = "a vector memory instruction that reads it"
    M0_READ = "an instruction that uses M0"
    GETREG = "s_getreg of the same one"
    RFE = "s_rfe"
    VECTOR_INSTRUCTION = "a vector instruction"


Roles = dict[Role, Registers]

_FIRST_BIT = {"v": 0, "a": 256, "s": 512, "hardware": 640}  # of each file's registers in a set
_VECTORS = (1 << _FIRST_BIT["s"]) - 1
_HARDWARE_REGISTERS = 64


def _span(file: str, first: int, count: int = 1) -> Registers:
    """Return the set of `count` neighbouring registers."""
    return ((1 << count) - 1) << (_FIRST_BIT[file] + first)


_VCC = _span("s", VCC, 2)
_EXEC = _span("s", EXEC, 2)
_M0 = _span("s", M0)
_ZERO_FLAGS = {VCCZ: _VCC, EXECZ: _EXEC}
# This stands in for a register in the rules that hold whatever the operands are.
_ANY = _span("hardware", _HARDWARE_REGISTERS)

# Families of instructions, by the start of their names.
_FAMILIES = {
    "transcendental": "v_(exp|log|rcp|rsq|sqrt|sin|cos)_",
    "dot": "v_dot",
    "accumulates": r"v_(pk_)?f?mac_|v_dot\dc|v_cvt_pkaccum|v_writelane",
    "swaps": "v_swap|v_permlane",
    "permlane": "v_permlane",
    "readlane": "v_read(first)?lane",
    "selects_lane": "v_(read|write)lane",
    "takes_carry": "v_(addc|subb|subbrev)_co|v_cndmask",
    "compares_into_exec": "v_cmpx",
    "div_fmas": "v_div_fmas",
    "fma_f64": "v_fmac?_f64",
    "converts_to_byte": "v_cvt_(scalef32_)?sr_[bf][fp]8_|v_cvt_scalef32_(sr_)?pk_fp4_",
    "keeps_other_half": "v_cvt_(scalef32_)?pk_[bf][fp]8_|v_cvt_sr_b?f16_|v_cvt_scalef32_f16_|v_fma_mix(lo|hi)",
    "always_moves_result": "v_cvt_scalef32_sr_pk_fp4_",
    "uses_m0": "s_movrel|s_sendmsg|s_ttracedata|ds_.*_addtid_|(global|scratch)_load_lds_",
    "sets_m0": "s_set_gpr_idx_(on|idx|mode)",
}


@cache
def _families(name: str) -> frozenset[str]:
    return frozenset(family for family, pattern in _FAMILIES.items() if re.match(pattern, name))


def registers(*operands: Operand) -> Registers:
    """Return the registers that these operands name. Constants name none."""
    named = 0
    for operand in operands:
        if operand.file in _FIRST_BIT:
            named |= _span(operand.file, operand.number, operand.count)
    return named


def roles(instruction: Instruction) -> Roles:
    """Return the registers that the instruction uses in each role. A role that it does not have is left out."""
    if is_mfma(instruction):
        found = _mfma_roles(instruction)
    elif instruction.encoding.startswith("V"):
        found = _valu_roles(instruction)
    elif instruction.encoding in VECTOR_MEMORY or instruction.encoding == "DS":
        found = _memory_roles(instruction)
    else:
        found = _scalar_roles(instruction)
    return {role: used for role, used in found.items() if used}


def is_mfma(instruction: Instruction) -> bool:
    return "mfma" in instruction.name and len(instruction.operands) >= 4


def passes(mfma: Instruction) -> int:
    """Return how long an MFMA occupies its matrix unit, in passes of four cycles."""
    if mfma.name.endswith("f64"):
        return 4 if "_4x4x" in mfma.name else 16
    return issue_cycles(mfma) // 4


def addend(mfma: Instruction) -> Operand:
    """Return matrix C. A sparse MFMA adds to its destination, and has its indices in C's place."""
    return mfma.operands[0 if "smfmac" in mfma.name else 3]


def _mfma_roles(mfma: Instruction) -> Roles:
    result, a, b, third, *scales = mfma.operands
    factors = registers(a, b, *scales)
    if "smfmac" in mfma.name:
        factors |= registers(third)
    # The XDL unit multiplies all types but float32 and float64.
    result_role = {"f32": Role.SGEMM_RESULT, "f64": Role.DGEMM_RESULT}.get(mfma.name[-3:], Role.XDL_RESULT)
    addend_role = Role.XDL_ADDEND if result_role is Role.XDL_RESULT else Role.GEMM_ADDEND
    return {
        result_role: registers(result),
        addend_role: registers(addend(mfma)) & _VECTORS,
        Role.MFMA_FACTOR: factors & _VECTORS,
        Role.MFMA_WRITE: registers(result),
        Role.SCALAR_OPERAND: factors & ~_VECTORS,
        Role.MFMA_EXEC: _EXEC,
        Role.DGEMM: _ANY if result_role is Role.DGEMM_RESULT else 0,
        Role.VECTOR_INSTRUCTION: _ANY,
    }


def _valu_roles(instruction: Instruction) -> Roles:
    families = _families(instruction.name)
    modifiers = dict(instruction.modifiers)
    results = instruction.operands[: instruction.result_count]
    sources = list(instruction.operands[len(results) :])
    if "takes_carry" in families:
        sources.pop()  # A carry or a lane mask is forwarded, and needs no wait states.
    written = registers(*results)
    read = registers(*sources)
    if "swaps" in families:
        written |= read
        read = written
    if "compares_into_exec" in families:
        written |= _EXEC
    if _reads_destination(families, modifiers):
        read |= written & _VECTORS
    vectors_written = written & _VECTORS
    vectors_read = read & _VECTORS

    result_role = Role.DOT_RESULT if "dot" in families else Role.VALU_RESULT
    found = {
        result_role: vectors_written,
        Role.VALU_WRITE: vectors_written,
        Role.VALU_READ: vectors_read,
        Role.VALU_SCALAR_RESULT: written & ~_VECTORS,
        Role.SCALAR_OPERAND: read & ~_VECTORS,
        Role.VECTOR_INSTRUCTION: _ANY,
    }
    if "transcendental" in families:
        found[Role.TRANSCENDENTAL_RESULT] = vectors_written
    else:
        found[Role.ORDINARY_READ] = vectors_read
    if _moves_result(instruction, families, modifiers):
        found[Role.PARTIAL_RESULT] = vectors_written
    if "dot" in families:
        found[Role.DOT_FACTOR] = registers(*sources[:2]) & _VECTORS
    if "dpp" in modifiers:
        # Of the sources, only the first crosses lanes.
        found[Role.DPP_READ] = registers(*sources[:1])
        if _masks_lanes(modifiers):
            found[Role.DPP_READ] |= vectors_written
        found[Role.DPP_EXEC] = _EXEC
    if "permlane" in families:
        found[Role.PERMLANE_READ] = vectors_read
    if "readlane" in families:
        found[Role.READLANE_SOURCE] = vectors_read
    if "selects_lane" in families:
        found[Role.LANE_SELECT] = registers(sources[1])
    if not families.isdisjoint(("permlane", "readlane", "selects_lane")):
        found[Role.LANE_EXEC] = _EXEC
    if "div_fmas" in families:
        found[Role.DIV_FMAS_VCC] = _VCC
    if "fma_f64" in families:
        found[Role.FMA_F64] = _ANY
    for source in sources:
        if source.file == "inline" and source.number in _ZERO_FLAGS:
            found[Role.ZERO_FLAG] = found.get(Role.ZERO_FLAG, 0) | _ZERO_FLAGS[source.number]
    return found


def _masks_lanes(modifiers: dict[str, int]) -> bool:
    """Whether DPP leaves some rows or banks of the destination as they were."""
    return "dpp" in modifiers and (modifiers["row_mask"] != 0xF or modifiers["bank_mask"] != 0xF)


def _reads_destination(families: frozenset[str], modifiers: dict[str, int]) -> bool:
    """Whether the instruction adds to its destination, or keeps some of its bits or lanes."""
    if not families.isdisjoint(("accumulates", "converts_to_byte", "keeps_other_half")):
        return True
    keeps_bytes = modifiers.get("dst_unused") == UNUSED_PRESERVE and modifiers["dst_sel"] != WHOLE_DWORD
    return keeps_bytes or _masks_lanes(modifiers)


def _moves_result(instruction: Instruction, families: frozenset[str], modifiers: dict[str, int]) -> bool:
    """Whether the result is shifted to its place in the register, which is too late for the next instruction."""
    if "always_moves_result" in families:
        return True
    if instruction.encoding == "VOP3":
        # The top bit of op_sel names the destination's half, or the top two its byte.
        destination_bits = 0b1100 if "converts_to_byte" in families else 0b1000
        return bool(modifiers.get("op_sel", 0) & destination_bits)
    return modifiers.get("dst_sel", WHOLE_DWORD) != WHOLE_DWORD


def _memory_roles(instruction: Instruction) -> Roles:
    operands = {operand.field: operand for operand in instruction.operands}
    written = registers(operands.pop("vdst")) if "vdst" in operands else 0
    read = registers(*operands.values())
    data = operands.get("data")
    if data and instruction.name.startswith("buffer_atomic") and instruction.returns:
        written = registers(data)
    uses_m0 = "uses_m0" in _families(instruction.name)
    found = {
        Role.MEMORY_READ: read & _VECTORS,
        Role.MEMORY_WRITE: written,
        Role.M0_READ: _M0 if uses_m0 else 0,  # A buffer load into LDS waits for a scalar write by itself.
        Role.VECTOR_INSTRUCTION: _ANY,
    }
    if instruction.encoding in VECTOR_MEMORY:
        found[Role.MEMORY_SCALAR] = read & ~_VECTORS
        if uses_m0 or "lds" in dict(instruction.modifiers):
            found[Role.MEMORY_SCALAR] |= _M0
        if data and data.count > 2:
            if "soffset" in operands and operands["soffset"].file == "s":
                # Such a store issues a step later, and has read its first dword by then.
                found[Role.WIDE_STORE_DATA_WITH_SOFFSET] = _span(data.file, data.number + 1, data.count - 1)
            else:
                found[Role.WIDE_STORE_DATA] = registers(data)
    return found


def _scalar_roles(instruction: Instruction) -> Roles:
    name = instruction.name
    families = _families(name)
    if name.startswith(("s_setreg", "s_getreg")):
        return _hardware_register_roles(instruction)
    if name == "s_setvskip":
        return {Role.SETVSKIP: _span("hardware", HARDWARE_MODE)}
    if name.startswith("s_rfe"):
        return {Role.RFE: _span("hardware", HARDWARE_TRAP_STATUS)}
    written = _M0 if "sets_m0" in families else 0
    if instruction.encoding != "SMEM" and not name.startswith("s_cmpk"):
        written |= registers(*(operand for operand in instruction.operands if operand.field == "sdst"))
    return {Role.SALU_RESULT: written, Role.M0_READ: _M0 if "uses_m0" in families else 0}


def _hardware_register_roles(instruction: Instruction) -> Roles:
    number, positions = instruction.hardware_field()
    if instruction.name.startswith("s_getreg"):
        return {Role.GETREG: _span("hardware", number), Role.SALU_RESULT: registers(instruction.operands[0])}
    sets_vskip = number == HARDWARE_MODE and any(bit(MODE_SKIPS_VECTORS, position) for position in positions)
    return {Role.SETREG: _span("hardware", number), Role.SETREG_VSKIP: _ANY if sets_vskip else 0}
