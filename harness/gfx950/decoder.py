"""Turn gfx950 machine code into instructions.

An instruction's bytes are read as one little-endian number, `word`. The positions and the names of its fields are those
of the microcode formats in the CDNA4 ISA guide.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from harness.gfx950.instruction import LITERAL, UNKNOWN, Instruction, Operand, bit, bits, signed
from harness.gfx950.interface import SCALAR_REGISTERS, VCC


class Field(NamedTuple):
    """An operand as opcodes.txt lists it."""

    name: str
    file: str
    registers: int


class _Encoding(NamedTuple):
    name: str
    prefix: str  # the leading bits of the first 32
    opcode_high: int
    opcode_low: int


Fields = tuple[Field, ...]
Modifiers = dict[str, int]
Parts = tuple[str, list[Operand], Modifiers]  # an instruction's name, operands and modifiers

# The first match wins.
_ENCODINGS = (
    _Encoding("VOPC", "0111110", 24, 17),
    _Encoding("VOP1", "0111111", 16, 9),
    _Encoding("VOP2", "0", 30, 25),
    _Encoding("SOP1", "101111101", 15, 8),
    _Encoding("SOPC", "101111110", 22, 16),
    _Encoding("SOPP", "101111111", 22, 16),
    _Encoding("SOPK", "1011", 27, 23),
    _Encoding("SOP2", "10", 29, 23),
    _Encoding("SMEM", "110000", 25, 18),
    _Encoding("VOP3P", "110100111", 22, 16),
    _Encoding("VOP3", "110100", 25, 16),
    _Encoding("DS", "110110", 24, 17),
    _Encoding("FLAT", "110111", 24, 18),
    _Encoding("MUBUF", "111000", 24, 18),
    _Encoding("other", "", 0, 0),
)
_FLAT_SEGMENTS = ("FLAT", "SCRATCH", "GLOBAL", "other")

# Operand codes.
_SDWA = 249
_DPP = 250
_FIRST_VGPR = 256
_NO_SADDR = 0x7F

_SCALE_PREFIX = 0xD3AC  # the top 16 bits with which a scaled MFMA starts
_SCALED_MFMA_BYTES = 16
_REGISTERS_BY_FORMAT = (8, 8, 6, 6, 4, 8, 8, 8)  # FP8, BF8, FP6, BF6, FP4, and three that are reserved


def decode(code: bytes, start: int = 0) -> Iterator[tuple[int, Instruction]]:
    """Yield each instruction with its address, counted from `start`.

    A word that is no instruction comes out with the name UNKNOWN, so data among the code does no harm.
    """
    at = 0
    while at + 4 <= len(code):
        first_word = int.from_bytes(code[at : at + 4], "little")
        size = _size(first_word)
        instruction = None
        if at + size <= len(code):
            instruction = _decode(int.from_bytes(code[at : at + size], "little"), size)
        if instruction is None:
            instruction = Instruction(UNKNOWN, "other", 4, (Operand("literal", "literal", first_word),), ())
        yield start + at, instruction
        at += instruction.size


@cache
def opcodes() -> dict[tuple[str, int], tuple[str, Fields]]:
    """Return the name and the operands of each instruction, by its encoding and opcode."""
    table = {}
    _heading, *lines = Path(__file__).with_name("opcodes.txt").read_text().splitlines()
    for line in lines:
        encoding, opcode, name, *operands = line.split()
        table[encoding, int(opcode)] = name, tuple(map(_parse_field, operands))
    return table


@cache
def _parse_field(text: str) -> Field:
    """Read an operand such as `src0:v2`."""
    name, kind = text.split(":")
    return Field(name, file=kind[0], registers=int(kind[1:]))


def _look_up(word: int) -> tuple[str, str, Fields]:
    """Return an instruction's encoding, name and operands. The name is empty if there is no such opcode."""
    digits = f"{bits(word, 31, 0):032b}"
    encoding = next(each for each in _ENCODINGS if digits.startswith(each.prefix))
    opcode = bits(word, encoding.opcode_high, encoding.opcode_low)
    encoding_name = _FLAT_SEGMENTS[bits(word, 15, 14)] if encoding.name == "FLAT" else encoding.name
    name, fields = opcodes().get((encoding_name, opcode), ("", ()))
    return encoding_name, name, fields


@lru_cache(maxsize=1 << 16)
def _size(word: int) -> int:
    """Return the number of bytes in the instruction that starts with these 32 bits."""
    if bits(word, 31, 16) == _SCALE_PREFIX:
        return _SCALED_MFMA_BYTES
    if bits(word, 31, 30) == 0b11:  # All the encodings of 64 bits start so.
        return 8
    encoding, _, fields = _look_up(word)
    names = {field.name for field in fields}
    if "literal" in names:
        return 8
    if encoding.startswith("V"):
        has_second_word = "src0" in names and bits(word, 8, 0) in (_SDWA, _DPP, LITERAL)
    else:
        codes = {"src0": bits(word, 7, 0), "src1": bits(word, 15, 8)}
        has_second_word = any(codes.get(name) == LITERAL for name in names)
    return 8 if has_second_word else 4


@lru_cache(maxsize=1 << 16)
def _decode(word: int, size: int) -> Instruction | None:
    """Return the instruction, or None if these bits are none."""
    if size == _SCALED_MFMA_BYTES:
        return _scaled_mfma(word)
    encoding, name, fields = _look_up(word)
    if not name:
        return None
    if encoding == "MUBUF" and bit(word, 16) and "_load" not in name:  # Only a load can have the LDS bit.
        return None
    name, operands, modifiers = _READERS[encoding](name, fields, word)
    return Instruction(name, encoding, size, tuple(operands), tuple(modifiers.items()))


def _source(field: Field, code: int, literal: int = 0) -> Operand:
    """Return the operand for one of the 9-bit codes that all ALUs share."""
    if code >= _FIRST_VGPR:
        return Operand(field.name, _vector_file(field.file == "a"), code - _FIRST_VGPR, field.registers)
    if code == LITERAL:
        return Operand(field.name, "literal", literal, field.registers)
    return Operand(field.name, "s" if code < SCALAR_REGISTERS else "inline", code, field.registers)


def _vector_file(acc: int) -> str:
    """Return the register file that an ACC bit chooses."""
    return "a" if acc else "v"


def _flags(word: int, **positions: int) -> Modifiers:
    """Return those of the one-bit modifiers at these positions that are set."""
    return {name: 1 for name, position in positions.items() if bit(word, position)}


def _nonzero(**values: int) -> Modifiers:
    return {name: value for name, value in values.items() if value}


# Scalar instructions


def _scalar(name: str, fields: Fields, word: int) -> Parts:
    """Read SOP1, SOP2, SOPC, SOPK or SOPP."""
    codes = {"sdst": bits(word, 22, 16), "src0": bits(word, 7, 0), "src1": bits(word, 15, 8), "literal": LITERAL}
    immediate = bits(word, 15, 8) if name == "s_set_gpr_idx_on" else bits(word, 15, 0)
    operands = []
    for field in fields:
        if field.name == "imm":
            operands.append(Operand("imm", "imm", immediate))
        else:
            operands.append(_source(field, codes[field.name], literal=bits(word, 63, 32)))
    return name, operands, {}


def _scalar_memory(name: str, fields: Fields, word: int) -> Parts:
    """Read SMEM. Its offset is a constant, a register, or both."""
    constant = signed(bits(word, 52, 32), 21)
    has_constant = bit(word, 17)  # IMM
    has_soffset = bit(word, 14)  # SOE
    modifiers = {}
    if has_soffset:
        offset = Operand("soffset", "s", bits(word, 63, 57))
        if has_constant:
            modifiers["offset"] = constant
    elif has_constant:
        offset = Operand("offset", "imm", constant)
    else:
        offset = Operand("soffset", "s", bits(word, 38, 32))

    operands = []
    for field in fields:
        if field.name == "offset":
            operands.append(offset)
        elif field.name == "base":
            operands.append(Operand("base", "s", 2 * bits(word, 5, 0), field.registers))
        else:
            operands.append(Operand(field.name, "s", bits(word, 12, 6), field.registers))
    return name, operands, modifiers | _flags(word, glc=16)


# Vector instructions


def _short_vector(name: str, fields: Fields, word: int) -> Parts:
    """Read VOP1, VOP2 or VOPC. A second word is a literal, or has the controls of SDWA or DPP."""
    codes = {"src0": bits(word, 8, 0), "vsrc1": _FIRST_VGPR + bits(word, 16, 9), "vcc": VCC, "literal": LITERAL}
    signs: dict[str, dict[str, Any]] = {}
    modifiers = {}
    if fields and codes["src0"] == _SDWA:
        codes |= _sdwa_codes(name, word)
        signs = {"src0": _flags(word, sext=51, neg=52, abs=53), "vsrc1": _flags(word, sext=59, neg=60, abs=61)}
        modifiers = _sdwa_modifiers(name, fields, word)
        name = name.removesuffix("_e32") + "_sdwa"
    elif fields and codes["src0"] == _DPP:
        codes["src0"] = _FIRST_VGPR + bits(word, 39, 32)
        signs = {"src0": _flags(word, neg=52, abs=53), "vsrc1": _flags(word, neg=54, abs=55)}
        modifiers = {"dpp": bits(word, 48, 40), "row_mask": bits(word, 63, 60), "bank_mask": bits(word, 59, 56)}
        modifiers |= _flags(word, bound_ctrl=51)
        name = name.removesuffix("_e32") + "_dpp"

    operands = []
    for field in fields:
        if field.name == "vdst":
            operands.append(Operand("vdst", field.file, bits(word, 24, 17), field.registers))
        else:
            source = _source(field, codes[field.name], literal=bits(word, 63, 32))
            operands.append(source._replace(**signs.get(field.name, {})))
    return name, operands, modifiers


def _sdwa_codes(name: str, word: int) -> dict[str, int]:
    """Return the operand codes that SDWA changes. Either source may be a scalar, and so may a comparison's result."""
    codes = {"src0": bits(word, 39, 32), "vsrc1": bits(word, 16, 9)}
    if not bit(word, 55):  # S0
        codes["src0"] += _FIRST_VGPR
    if not bit(word, 63):  # S1
        codes["vsrc1"] += _FIRST_VGPR
    if name.startswith("v_cmp") and bit(word, 47):  # SD
        codes["vcc"] = bits(word, 46, 40)
    return codes


def _sdwa_modifiers(name: str, fields: Fields, word: int) -> Modifiers:
    modifiers = {}
    if not name.startswith("v_cmp"):
        modifiers = _nonzero(clamp=bit(word, 45), omod=bits(word, 47, 46))
        if not name.endswith("8_e32"):  # Conversions from FP8 and BF8 have no dst_sel.
            modifiers["dst_sel"] = bits(word, 42, 40)
            modifiers["dst_unused"] = bits(word, 44, 43)
    modifiers["src0_sel"] = bits(word, 50, 48)
    if len(fields) > 2:
        modifiers["src1_sel"] = bits(word, 58, 56)
    return modifiers


def _long_source_code(word: int, index: int) -> int:
    """Return SRC0, SRC1 or SRC2 of VOP3 or VOP3P."""
    low = 32 + 9 * index
    return bits(word, low + 8, low)


def _long_operands(fields: Fields, word: int, neg: int = 0, absolute: int = 0) -> list[Operand]:
    """Return the operands of VOP3 or VOP3P. `neg` and `absolute` have one bit for each source."""
    operands = []
    for field in fields:
        if field.name.startswith("src"):
            index = int(field.name[-1])
            source = _source(field, _long_source_code(word, index))
            operands.append(source._replace(neg=bit(neg, index), abs=bit(absolute, index)))
        else:
            number = bits(word, 7, 0) if field.name == "vdst" else bits(word, 14, 8)
            operands.append(Operand(field.name, field.file, number, field.registers))
    return operands


def _long_vector(name: str, fields: Fields, word: int) -> Parts:
    """Read VOP3."""
    absolute = bits(word, 10, 8)
    op_sel = bits(word, 14, 11)
    omod = bits(word, 60, 59)
    neg = bits(word, 63, 61)
    if "bitop3" in name:  # Its truth table takes the place of three modifiers.
        table = (omod << 6) | (absolute << 3) | neg
        return name, _long_operands(fields, word), _nonzero(bitop3=table, op_sel=op_sel)
    if any(field.name == "sdst" for field in fields):  # A scalar result takes the place of two modifiers.
        absolute = 0
        op_sel = 0
    operands = _long_operands(fields, word, neg, absolute)
    if "permlane" in name:
        return name, operands, _flags(word, bound_ctrl=12, fi=11)
    return name, operands, _nonzero(op_sel=op_sel, clamp=bit(word, 15), omod=omod)


def _packed(name: str, fields: Fields, word: int) -> Parts:
    """Read VOP3P."""
    if "mfma" in name and len(fields) == 4:
        return _matrix(name, fields, word)
    if "accvgpr" in name:
        return name, _long_operands(fields, word), {}
    is_mixed = "_mix" in name
    source_count = sum(field.name.startswith("src") for field in fields)
    all_sources = (1 << source_count) - 1
    op_sel_hi = ((bit(word, 14) << 2) | bits(word, 60, 59)) & all_sources
    default_op_sel_hi = 0 if is_mixed else all_sources
    neg_hi = bits(word, 10, 8)
    neg_lo = bits(word, 63, 61)

    modifiers = _nonzero(op_sel=bits(word, 13, 11))
    if op_sel_hi != default_op_sel_hi:
        modifiers["op_sel_hi"] = op_sel_hi
    if is_mixed:
        operands = _long_operands(fields, word, neg=neg_lo, absolute=neg_hi)
    else:
        operands = _long_operands(fields, word)
        modifiers |= _nonzero(neg_lo=neg_lo, neg_hi=neg_hi)
    return name, operands, modifiers | _flags(word, clamp=15)


def _matrix(name: str, fields: Fields, word: int) -> Parts:
    """Read an MFMA without scales."""
    cbsz = bits(word, 10, 8)
    blgp = bits(word, 63, 61)
    d, a, b, c = fields
    d = d._replace(file=_vector_file(bit(word, 15)))
    a = a._replace(file=_vector_file(bit(word, 59)))
    b = b._replace(file=_vector_file(bit(word, 60)))
    c = c._replace(file="v" if "smfmac" in name else d.file)  # A sparse MFMA has its indices in C's place.
    if name.endswith("f8f6f4"):
        a = a._replace(registers=_REGISTERS_BY_FORMAT[cbsz])
        b = b._replace(registers=_REGISTERS_BY_FORMAT[blgp])
    modifiers = _nonzero(cbsz=cbsz, abid=bits(word, 14, 11))
    modifiers |= _nonzero(neg=blgp) if name.endswith("f64") else _nonzero(blgp=blgp)
    return name, _long_operands((d, a, b, c), word), modifiers


def _scaled_mfma(word: int) -> Instruction | None:
    """Read a scaled MFMA. Its first 64 bits name the scales, and the other 64 are the plain MFMA."""
    plain = _decode(bits(word, 127, 64), 8)
    if not plain or not plain.name.endswith("f8f6f4"):
        return None
    scale_a = _source(Field("src3", "v", 1), _long_source_code(word, 0))
    scale_b = _source(Field("src4", "v", 1), _long_source_code(word, 1))
    modifiers = _nonzero(op_sel=bits(word, 12, 11))
    modifiers["op_sel_hi"] = bits(word, 60, 59)
    modifiers.update(plain.modifiers)
    modifiers.pop("abid", None)  # Some assemblers set it to say that there are scales.
    name = plain.name.replace("v_mfma", "v_mfma_scale")
    operands = (*plain.operands, scale_a, scale_b)
    return Instruction(name, plain.encoding, _SCALED_MFMA_BYTES, operands, tuple(modifiers.items()))


# Vector memory and LDS


def _lds(name: str, fields: Fields, word: int) -> Parts:
    """Read DS."""
    numbers = {
        "addr": bits(word, 39, 32),
        "data": bits(word, 47, 40),
        "data1": bits(word, 55, 48),
        "vdst": bits(word, 63, 56),
    }
    operands = []
    for field in fields:
        file = "v" if field.name == "addr" else _vector_file(bit(word, 25))
        operands.append(Operand(field.name, file, numbers[field.name], field.registers))
    if name.startswith(("ds_read2", "ds_write2", "ds_wrxchg2")):
        return name, operands, _nonzero(offset0=bits(word, 7, 0), offset1=bits(word, 15, 8))
    return name, operands, _nonzero(offset=bits(word, 15, 0))


def _flat(name: str, fields: Fields, word: int) -> Parts:
    """Read FLAT, GLOBAL or SCRATCH."""
    space = name.partition("_")[0]
    file = _vector_file(bit(word, 55))
    vdst = bits(word, 63, 56)
    address, base = _flat_address_and_base(space, word)
    operands = []
    for field in fields:
        if field.name == "addr":
            operands.append(address)
        else:
            number = vdst if field.name == "vdst" else bits(word, 47, 40)
            operands.append(Operand(field.name, file, number, field.registers))
    if "atomic" in name and bit(word, 16):  # With sc0, an atomic returns the value that it found.
        _, data = operands
        registers = data.count // 2 if "cmpswap" in name else data.count
        operands.insert(0, Operand("vdst", file, vdst, registers))
    if space == "flat":
        offset = bits(word, 11, 0)
    else:
        offset = signed(bits(word, 12, 0), 13)
        operands.append(base)
    return name, operands, _nonzero(offset=offset) | _flags(word, sc0=16, nt=17, sc1=25)


def _flat_address_and_base(space: str, word: int) -> tuple[Operand, Operand]:
    """Return the vector part and the scalar part of the address. Either may be `off`."""
    addr = bits(word, 39, 32)
    saddr = bits(word, 54, 48)
    has_base = space != "flat" and saddr != _NO_SADDR
    base = Operand("base", "off", 0, 0)
    if space == "scratch":
        if has_base:
            base = Operand("base", "s", saddr, 1)
        has_address = bit(word, 13)  # SVE
        return (Operand("addr", "v", addr, 1) if has_address else Operand("addr", "off", 0, 0)), base
    if has_base:
        return Operand("addr", "v", addr, 1), Operand("base", "s", saddr, 2)
    return Operand("addr", "v", addr, 2), base


def _buffer(name: str, fields: Fields, word: int) -> Parts:
    """Read MUBUF."""
    cache_policy = _flags(word, sc0=14, nt=17, sc1=15)
    if not fields:
        return name, [], cache_policy
    addressing = _flags(word, idxen=13, offen=12)  # Each of these takes one register of the address.
    to_lds = _flags(word, lds=16)
    operands = []
    if not to_lds:
        data_field = "vdst" if "_load" in name else "data"
        operands.append(Operand(data_field, _vector_file(bit(word, 55)), bits(word, 47, 40), fields[0].registers))
    operands.append(Operand("addr", "v" if addressing else "off", bits(word, 39, 32), len(addressing)))
    operands.append(Operand("base", "s", 4 * bits(word, 52, 48), 4))
    operands.append(_source(Field("soffset", "s", 1), bits(word, 63, 56)))
    return name, operands, addressing | _nonzero(offset=bits(word, 11, 0)) | cache_policy | to_lds


_READERS: dict[str, Callable[[str, Fields, int], Parts]] = {
    "SOP1": _scalar,
    "SOP2": _scalar,
    "SOPC": _scalar,
    "SOPK": _scalar,
    "SOPP": _scalar,
    "SMEM": _scalar_memory,
    "VOP1": _short_vector,
    "VOP2": _short_vector,
    "VOPC": _short_vector,
    "VOP3": _long_vector,
    "VOP3P": _packed,
    "DS": _lds,
    "FLAT": _flat,
    "SCRATCH": _flat,
    "GLOBAL": _flat,
    "MUBUF": _buffer,
}
