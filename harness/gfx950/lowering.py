"""Turn a decoded instruction into the `Instruction` of native/interface.h, which the C++ part runs."""

import ctypes
import re
import struct
from functools import lru_cache
from typing import NamedTuple

from harness.gfx950.counts import issue_cycles
from harness.gfx950.instruction import (
    INLINE_FLOATS,
    PRIVATE_BASE,
    PRIVATE_LIMIT,
    REGISTER_FILES,
    SHARED_BASE,
    SHARED_LIMIT,
    Instruction,
    Operand,
    bit,
    bits,
    signed,
)
from harness.gfx950.interface import (
    EXEC,
    PRIVATE_APERTURE,
    SCALAR_REGISTERS,
    SCC,
    SHARED_APERTURE,
    VCC,
    VECTOR_REGISTERS,
    WHOLE_DWORD,
    Counter,
    File,
    Instruction as NativeInstruction,
    Operand as NativeOperand,
    Registers,
    Slot,
    Space,
)

# For each encoding of a memory instruction, its space and the queues that it enters.
_MEMORY = {
    "GLOBAL": (Space.GLOBAL, Counter.MEMORY),
    "FLAT": (Space.FLAT, Counter.MEMORY | Counter.LDS),
    "SCRATCH": (Space.SCRATCH, Counter.MEMORY),
    "MUBUF": (Space.BUFFER, Counter.MEMORY),
    "DS": (Space.LDS, Counter.LDS),
    "SMEM": (Space.CONSTANT, Counter.SCALAR),
}
_MEMORY_SLOTS = {
    "addr": Slot.ADDRESS,
    "data": Slot.DATA,
    "data1": Slot.DATA1,
    "base": Slot.BASE,
    "soffset": Slot.OFFSET,
}
_APERTURE_BOUNDS = {
    SHARED_BASE: SHARED_APERTURE << 32,
    SHARED_LIMIT: (SHARED_APERTURE << 32) | 0xFFFFFFFF,
    PRIVATE_BASE: PRIVATE_APERTURE << 32,
    PRIVATE_LIMIT: (PRIVATE_APERTURE << 32) | 0xFFFFFFFF,
}
_VECTOR_ALU = ("VOP1", "VOP2", "VOPC", "VOP3", "VOP3P")
# The modifiers that go into the field of the same name.
_PLAIN_MODIFIERS = {
    "clamp",
    "omod",
    "dst_unused",
    "op_sel",
    "op_sel_hi",
    "neg_hi",
    "row_mask",
    "bank_mask",
    "bound_ctrl",
    "cbsz",
    "abid",
    "blgp",
}
_ALL_HIGH_HALVES = 0b111  # the default of op_sel_hi
_HIGH_DESTINATION = 0b1000  # in op_sel

_READS_DESTINATION = re.compile(r"v_(pk_)?f?mac_|v_dot\dc|s_(addk|mulk|cmovk?_|bitset)")
_HAS_NO_DESTINATION = re.compile("s_cmpk|s_setreg")
_STORES_SCALARS = re.compile("s_(buffer_)?(store|atomic)")
_TAKES_ONLY_VECTORS = re.compile("v_(mfma|permlane|swap)")
_CROSSES_LANES = re.compile("mfma|readlane|readfirstlane|writelane|permlane|_dpp")
_WORKS_ON_FLOATS = re.compile("_b?f(16|32|64)")


class Lowered(NamedTuple):
    handler: str  # the name under which the C++ part defines it
    native: NativeInstruction  # without its handler and its address. It is shared, so change only a copy.
    rows: int  # how many vector registers it needs to exist


UNSUPPORTED = Lowered("unsupported", NativeInstruction(), 0)


@lru_cache(maxsize=1 << 16)
def lower(instruction: Instruction, first_agpr: int, may_flush: bool, purpose: int) -> Lowered:
    """Return the instruction in its native form, or UNSUPPORTED if its operands cannot be emulated.

    `first_agpr` is the vector register that holds a0. `may_flush` says whether the kernel's MODE may flush float32
    denormals, and `purpose` is the Purpose of a load.
    """
    if not all(map(_is_supported, instruction.operands)):
        return UNSUPPORTED
    name = instruction.operation
    modifiers = dict(instruction.modifiers)
    operands = [_lower_operand(name, operand, modifiers, first_agpr) for operand in instruction.operands]

    native = NativeInstruction(cycles=issue_cycles(instruction), is_vector=not name.startswith("s_"))
    if instruction.encoding in _MEMORY:
        _set_memory_operands(native, instruction, operands)
        _set_memory_fields(native, instruction, modifiers, purpose)
    else:
        _set_alu_operands(native, instruction, operands, modifiers)
        native.crosses_lanes = instruction.encoding.startswith("S") or bool(_CROSSES_LANES.search(instruction.name))
    if name == "s_waitcnt":
        native.offset = instruction.waits()["vmcnt"]
        native.offset1 = instruction.waits()["lgkmcnt"]
    elif instruction.encoding in _VECTOR_ALU:
        _set_vector_fields(native, instruction, modifiers, may_flush)
        name = name.replace("v_cmpx", "v_cmp")
        if native.clamp and not _WORKS_ON_FLOATS.search(name):  # An integer instruction has a handler that saturates.
            name += "+clamp"
            native.clamp = False

    # No field of a damaged instruction may lead outside the register files.
    vectors, scalars = _named_registers(native)
    if vectors.bit_length() > VECTOR_REGISTERS or scalars.bit_length() > SCALAR_REGISTERS:
        return UNSUPPORTED
    if _TAKES_ONLY_VECTORS.match(name) and File.SCALAR in (native.src[0].file, native.src[1].file):
        return UNSUPPORTED
    touched = vectors | (scalars << VECTOR_REGISTERS)
    native.touched = Registers.from_buffer_copy(touched.to_bytes(ctypes.sizeof(Registers), "little"))
    return Lowered(name, native, rows=vectors.bit_length())


def _named_registers(native: NativeInstruction) -> tuple[int, int]:
    """Return the vector registers and the scalar registers that the operands name, with one bit for each."""
    vectors = 0
    scalars = 0
    for operand in (native.dst, native.carry, *native.src):
        if operand.file == File.VECTOR:
            vectors |= ((1 << operand.count) - 1) << operand.index
        elif operand.file == File.SCALAR and operand.index != SCC:
            scalars |= ((1 << operand.count) - 1) << operand.index
    return vectors, scalars


def _set_memory_operands(native: NativeInstruction, instruction: Instruction, operands: list[NativeOperand]) -> None:
    for decoded, operand in zip(instruction.operands, operands, strict=True):
        if decoded.field == "sdst" and _STORES_SCALARS.match(instruction.name):
            native.src[Slot.DATA] = operand
        elif decoded.field in ("vdst", "sdst"):
            native.dst = operand
        elif decoded.field == "offset":
            native.offset = decoded.number
        elif decoded.field in _MEMORY_SLOTS:
            native.src[_MEMORY_SLOTS[decoded.field]] = operand
    if instruction.returns and instruction.encoding in ("MUBUF", "SMEM"):  # These atomics return into their data.
        native.dst = native.src[Slot.DATA]
        if "cmpswap" in instruction.name:
            native.dst.count //= 2


def _set_memory_fields(
    native: NativeInstruction, instruction: Instruction, modifiers: dict[str, int], purpose: int
) -> None:
    name = instruction.name
    native.space, native.counters = _MEMORY[instruction.encoding]
    if "offset" in modifiers:
        native.offset = modifiers["offset"]
    elif "offset0" in modifiers:
        native.offset = modifiers["offset0"]
    native.offset1 = modifiers.get("offset1", 0)
    native.has_index = "idxen" in modifiers
    native.coherent = instruction.is_coherent
    native.purpose = purpose
    native.exchanges = "_atomic_swap" in name or "_wrxchg" in name
    native.to_lds = "lds" in modifiers or "_lds_" in name
    native.crosses_lanes = instruction.encoding == "SMEM"


def _set_alu_operands(
    native: NativeInstruction, instruction: Instruction, operands: list[NativeOperand], modifiers: dict[str, int]
) -> None:
    """Set the destination, the carry and the sources, among them those that the assembly does not list."""
    name = instruction.name
    result_count = 0 if _HAS_NO_DESTINATION.match(name) else instruction.result_count
    sources = operands[result_count:]
    if result_count > 0:
        native.dst = operands[0]
    if result_count > 1:
        native.carry = operands[1]
    native.dst.select = modifiers.get("dst_sel", WHOLE_DWORD)

    if _READS_DESTINATION.match(name):
        sources.append(operands[0])
    if name.startswith("v_cmpx"):
        native.carry = _registers(File.SCALAR, EXEC, 2)
    if name.startswith("v_div_fmas"):
        sources.append(_registers(File.SCALAR, VCC, 2))
    if "bitop3" in name:
        sources.append(_constant(modifiers.get("bitop3", 0)))
    for position, source in enumerate(sources):
        native.src[position] = source


def _set_vector_fields(
    native: NativeInstruction, instruction: Instruction, modifiers: dict[str, int], may_flush: bool
) -> None:
    name = instruction.operation
    is_mixed = "_mix" in name
    is_mfma = "mfma" in name
    native.op_sel_hi = 0 if is_mixed else _ALL_HIGH_HALVES
    for modifier in _PLAIN_MODIFIERS.intersection(modifiers):
        setattr(native, modifier, modifiers[modifier])
    if "mixhi" in name:
        native.op_sel |= _HIGH_DESTINATION
    if "dpp" in modifiers:
        native.dpp = modifiers["dpp"] + 1
    if "neg" in modifiers:  # A float64 MFMA has it in BLGP's place.
        native.blgp = modifiers["neg"]

    native.packed = instruction.encoding == "VOP3P"
    native.flushes = may_flush and "f32" in name and not is_mfma
    has_signs = any(operand.neg or operand.abs for operand in instruction.operands)
    # An MFMA's handler reads its modifiers itself, and a truth table has become a source.
    has_modifiers = not is_mfma and any(modifier != "bitop3" for modifier in modifiers)
    native.modified = has_signs or has_modifiers or is_mixed or native.flushes
    # The instructions that have no short form leave the rest of the register alone when they write a part of it.
    has_no_short_form = instruction.encoding == "VOP3" and instruction.name == name
    native.keeps_rest = native.packed or has_no_short_form


def _is_supported(operand: Operand) -> bool:
    """Whether we can emulate the operand. Some special values are only for a debugger or a graphics shader."""
    if operand.file != "inline" or operand.integer is not None:
        return True
    return operand.number == SCC or operand.number in INLINE_FLOATS or operand.number in _APERTURE_BOUNDS


def _lower_operand(name: str, operand: Operand, modifiers: dict[str, int], first_agpr: int) -> NativeOperand:
    if operand.file == "off":
        return _registers(File.NONE, 0, 0)
    if operand.file in REGISTER_FILES:
        file = File.SCALAR if operand.file == "s" else File.VECTOR
        index = first_agpr + operand.number if operand.file == "a" else operand.number
        native = _registers(file, index, operand.count)
    elif operand.file == "inline":
        native = _inline(name, operand)
    elif operand.file == "literal":
        native = _constant(_literal_value(name, operand))
    else:
        native = _constant(_immediate_value(name, operand.number))

    native.negate = operand.neg
    native.absolute = operand.abs
    native.sign_extend = operand.sext
    if modifiers and "src" in operand.field:
        position = int(operand.field[-1])
        native.select = modifiers.get(f"src{position}_sel", WHOLE_DWORD)
        native.negate |= bit(modifiers.get("neg_lo", 0), position)
    return native


def _registers(file: int, index: int, count: int) -> NativeOperand:
    return NativeOperand(file=file, index=index, count=count, select=WHOLE_DWORD)


def _constant(value: int, file: int = File.CONSTANT) -> NativeOperand:
    return NativeOperand(file=file, value=value % 2**64, select=WHOLE_DWORD)


def _is_64_bits(name: str, operand: Operand) -> bool:
    """Whether a constant has 64 bits. Packed float32 and an MFMA's sums take 32, whatever the operand's width."""
    if "mfma" in name:
        return "f64" in name
    return operand.count == 2 and not name.startswith(("v_pk_", "v_cvt_scale"))


def _inline(name: str, operand: Operand) -> NativeOperand:
    if operand.integer is not None:
        return _constant(operand.integer)
    if operand.number == SCC:
        return _registers(File.SCALAR, SCC, 1)
    if operand.number in _APERTURE_BOUNDS:
        return _constant(_APERTURE_BOUNDS[operand.number])
    value = INLINE_FLOATS[operand.number]
    if _is_64_bits(name, operand):
        return _constant(int.from_bytes(struct.pack("<d", value), "little"))
    return _constant(int.from_bytes(struct.pack("<f", value), "little"), File.INLINE_FLOAT)


def _literal_value(name: str, operand: Operand) -> int:
    """Return a literal as 64 bits. It is the upper half of a float64, and is sign-extended to an int64."""
    if _is_64_bits(name, operand):
        if "f64" in name:
            return operand.number << 32
        if "i64" in name:
            return signed(operand.number, 32)
    return operand.number


def _immediate_value(name: str, number: int) -> int:
    """Return a 16-bit immediate, which is signed except in unsigned comparisons, s_getreg and s_setreg."""
    if name.endswith("u32") or "reg" in name or number < 0:
        return number
    return signed(bits(number, 15, 0), 16)
