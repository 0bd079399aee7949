"""A decoded instruction as the record that native/machine.h describes, but for its handler and its address."""

import re
import struct
from functools import lru_cache
from typing import NamedTuple

from harness.gfx950.counts import issue_cycles
from harness.gfx950.instruction import EXEC, INLINE_FLOATS, VCC, Instruction, Operand, signed

_NONE, _SCALAR, _VECTOR, _CONSTANT, _INLINE_FLOAT = range(5)
_SPACES = {"GLOBAL": 1, "FLAT": 2, "SCRATCH": 3, "MUBUF": 4, "DS": 5, "SMEM": 6}
_COUNTERS = {"GLOBAL": 1, "SCRATCH": 1, "MUBUF": 1, "DS": 2, "FLAT": 3, "SMEM": 4}
_MEMORY_SLOTS = ("addr", "data", "data1", "base", "soffset")
_WHOLE_DWORD, _SCC, _SCALAR_REGISTERS, _VECTOR_REGISTERS = 6, 253, 128, 512
_APERTURES = {235: 0x10000 << 32, 236: (0x10001 << 32) - 1, 237: 0x20000 << 32, 238: (0x20001 << 32) - 1}
_ALU = ("VOP1", "VOP2", "VOPC", "VOP3", "VOP3P")

_READS_DESTINATION = re.compile(r"v_(pk_)?f?mac_|v_dot\dc|s_(addk|mulk|cmovk?_|bitset)")
_HAS_NO_DESTINATION = re.compile("s_cmpk|s_setreg")
_WRITES_SCALARS = re.compile("s_(buffer_)?(store|atomic)")
_TAKES_ONLY_VECTORS = re.compile("v_(mfma|permlane|swap)")
_CROSSES_LANES = re.compile("mfma|readlane|readfirstlane|writelane|permlane|_dpp")


class _Slot(NamedTuple):
    value: int = 0
    register: int = 0
    file: int = _NONE
    registers: int = 0
    select: int = _WHOLE_DWORD
    neg: int = 0
    abs: int = 0
    sext: int = 0


class Lowered(NamedTuple):
    name: str  # of its handler
    offsets: tuple[int, int]
    rest: bytes
    rows: int  # how many vector registers it needs to exist


@lru_cache(maxsize=1 << 16)
def lower(instruction: Instruction, first_agpr: int, flushes: bool, purpose: int) -> Lowered:
    name, modifiers = instruction.operation, dict(instruction.modifiers)
    try:
        slots = {at: _slot(name, operand, modifiers, first_agpr) for at, operand in enumerate(instruction.operands)}
    except KeyError:  # an operand that only a debugger or a graphics shader has
        return UNSUPPORTED
    by_field = {operand.field: slots[at] for at, operand in enumerate(instruction.operands)}
    offsets = modifiers.get("offset", modifiers.get("offset0", 0)), modifiers.get("offset1", 0)
    fields = {
        **modifiers,
        "crosses_lanes": instruction.encoding[0] == "S" or bool(_CROSSES_LANES.search(instruction.name)),
    }
    if instruction.encoding in _SPACES:
        if _WRITES_SCALARS.match(name):
            by_field["data"] = by_field.pop("sdst")
        operands = [by_field.get("vdst") or by_field.get("sdst") or _Slot(), _Slot()]
        operands += [by_field.get(field, _Slot()) for field in _MEMORY_SLOTS]
        if instruction.returns and instruction.encoding in ("MUBUF", "SMEM"):  # these return into their data
            operands[0] = by_field["data"]._replace(registers=by_field["data"].registers // (1 + ("cmpswap" in name)))
        if "offset" in by_field:
            offsets = instruction.operands[-1].number, 0
        fields |= {
            "space": _SPACES[instruction.encoding],
            "counters": _COUNTERS[instruction.encoding],
            "coherent": instruction.is_coherent,
            "purpose": purpose,
            "exchanges": "_atomic_swap" in name or "_wrxchg" in name,
            "to_lds": "lds" in modifiers or "_lds_" in name,
            "crosses_lanes": instruction.encoding == "SMEM",
        }
    else:
        operands = _arrange(instruction, list(slots.values()), modifiers)
        if name == "s_waitcnt":
            offsets = instruction.waits()["vmcnt"], instruction.waits()["lgkmcnt"]
        elif instruction.encoding in _ALU:
            name, fields = _vector_fields(instruction, fields, flushes and "f32" in name and "mfma" not in name)
    # No field of a damaged instruction may lead outside the register files.
    ends = {
        file: max(
            slot.register + slot.registers if slot.file == file else 0
            for slot in operands
            if slot.register != _SCC or file == _VECTOR
        )
        for file in (_SCALAR, _VECTOR)
    }
    scalar_for_vector = _TAKES_ONLY_VECTORS.match(name) and any(slot.file == _SCALAR for slot in operands[2:4])
    if ends[_SCALAR] > _SCALAR_REGISTERS or ends[_VECTOR] > _VECTOR_REGISTERS or scalar_for_vector:
        return UNSUPPORTED
    fields |= {"cycles": issue_cycles(instruction), "is_vector": not name.startswith("s_")}
    return Lowered(name, offsets, _pack(fields, operands), ends[_VECTOR])


def _arrange(instruction: Instruction, slots: list[_Slot], modifiers: dict[str, int]) -> list[_Slot]:
    """An ALU instruction's destination, its carry and its sources."""
    fields, name = [operand.field for operand in instruction.operands], instruction.name
    results = next((at for at, field in enumerate(fields) if field not in ("vdst", "sdst", "vcc")), len(fields))
    results *= not _HAS_NO_DESTINATION.match(name)
    destination, carry = [*slots[:results], _Slot(), _Slot()][:2]
    sources = slots[results:] + [destination] * bool(_READS_DESTINATION.match(name))
    if name.startswith("v_cmpx"):
        carry = _Slot(register=EXEC, file=_SCALAR, registers=2)
    if name.startswith("v_div_fmas"):
        sources.append(_Slot(register=VCC, file=_SCALAR, registers=2))
    if "bitop3" in name:
        sources.append(_Slot(modifiers.get("bitop3", 0), file=_CONSTANT))
    return [destination._replace(select=modifiers.get("dst_sel", _WHOLE_DWORD)), carry, *sources]


def _vector_fields(instruction: Instruction, fields: dict[str, int], flushes: bool) -> tuple[str, dict[str, int]]:
    name, packed = instruction.operation.replace("v_cmpx", "v_cmp"), instruction.encoding == "VOP3P"
    if "clamp" in fields and not re.search("_b?f(16|32|64)", name):
        name, fields = f"{name}+clamp", {**fields, "clamp": 0}
    signs = any(operand.neg or operand.abs for operand in instruction.operands)
    return name, {
        "op_sel_hi": 0 if "_mix" in name else 7,
        **fields,
        "op_sel": fields.get("op_sel", 0) | 8 * ("mixhi" in name),
        "dpp": fields.get("dpp", -1) + 1,
        "blgp": fields.get("blgp", fields.get("neg", 0)),
        "modified": signs
        or flushes
        or "_mix" in name
        or ("mfma" not in name and bool(fields.keys() - {"crosses_lanes", "bitop3"})),
        "packed": packed,
        "flushes": flushes,
        # The instructions that have no short form leave the rest of the register alone when they write a part of it.
        "keeps_rest": packed or (instruction.encoding == "VOP3" and instruction.name == instruction.operation),
    }


def _slot(name: str, operand: Operand, modifiers: dict[str, int], first_agpr: int) -> _Slot:
    index = int(operand.field[-1]) if operand.field[-1].isdigit() else 0
    is_source = "src" in operand.field
    return _place(name, operand, first_agpr)._replace(
        select=modifiers.get(f"src{index}_sel", _WHOLE_DWORD) if is_source else _WHOLE_DWORD,
        neg=operand.neg | modifiers.get("neg_lo", 0) >> index & is_source,
        abs=operand.abs,
        sext=operand.sext,
    )


def _place(name: str, operand: Operand, first_agpr: int) -> _Slot:
    file, number, count = operand.file, operand.number, operand.count
    if file == "off":
        return _Slot()
    if file in ("s", "v", "a"):
        return _Slot(0, number + first_agpr * (file == "a"), _SCALAR if file == "s" else _VECTOR, count)
    # A constant as 64 bits. Packed float32 and an MFMA's sums take 32, whatever the operand's width.
    wide = "f64" in name if "mfma" in name else count == 2 and not name.startswith(("v_pk_", "v_cvt_scale"))
    if file == "imm":
        value = number if name.endswith("u32") or "reg" in name or number < 0 else signed(number & 0xFFFF, 16)
    elif file == "literal":
        value = number << 32 if wide and "f64" in name else signed(number, 32) if wide and "i64" in name else number
    elif number == _SCC:
        return _Slot(0, _SCC, _SCALAR, 1)
    elif number in INLINE_FLOATS:
        value = int.from_bytes(struct.pack("<d" if wide else "<f", INLINE_FLOATS[number]), "little")
        return _Slot(value, file=_CONSTANT if wide else _INLINE_FLOAT)
    else:
        value = _APERTURES[number] if operand.integer is None else operand.integer
    return _Slot(value % 2**64, file=_CONSTANT)


_FIELDS = (
    "dpp cycles modified packed keeps_rest flushes clamp omod dst_unused op_sel op_sel_hi neg_hi row_mask "
    "bank_mask bound_ctrl cbsz abid blgp counters coherent idxen to_lds crosses_lanes space is_vector purpose "
    "exchanges"
)


def _pack(fields: dict[str, int], operands: list[_Slot]) -> bytes:
    operands = [*operands, *[_Slot()] * (7 - len(operands))]
    touched = 0
    for slot in operands:
        if slot.file in (_SCALAR, _VECTOR):
            touched |= (1 << slot.registers) - 1 << slot.register + _VECTOR_REGISTERS * (slot.file == _SCALAR)
    head = struct.pack("<2H25B3x", *(fields.get(name, 0) for name in _FIELDS.split()))
    return b"".join(
        [head, *(struct.pack("<QH6B", *slot) for slot in operands), (touched % 2**640).to_bytes(80, "little")]
    )


UNSUPPORTED = Lowered("unsupported", (0, 0), _pack({}, []), 0)
