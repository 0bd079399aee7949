"""A decoded instruction, and its text in LLVM's syntax."""

import re
from typing import NamedTuple

from harness.gfx950.interface import EXEC, M0, SCC, VCC

UNKNOWN = ".long"  # the name of a word that is no instruction
REGISTER_FILES = ("s", "v", "a")  # SGPRs, VGPRs and AGPRs
VECTOR_MEMORY = ("GLOBAL", "FLAT", "SCRATCH", "MUBUF")  # the encodings whose instructions vmcnt counts
COUNTER_LIMITS = {"vmcnt": 63, "expcnt": 7, "lgkmcnt": 15}  # An s_waitcnt with these values waits for nothing.

# Operand codes, beside those in native/interface.h.
SHARED_BASE = 235
SHARED_LIMIT = 236
PRIVATE_BASE = 237
PRIVATE_LIMIT = 238
VCCZ = 251
EXECZ = 252
LITERAL = 255
INLINE_FLOATS = {
    240: 0.5,
    241: -0.5,
    242: 1.0,
    243: -1.0,
    244: 2.0,
    245: -2.0,
    246: 4.0,
    247: -4.0,
    248: 0.15915494309189532,  # 1 / (2 * pi)
}
_FIRST_TRAP_REGISTER = 108
# The inline integers count from 0 up to 64, and then from -1 down to -16.
_INLINE_ZERO = 128
_LAST_POSITIVE = 192
_LAST_NEGATIVE = 208

_PAIR_NAMES = {102: "flat_scratch", 104: "xnack_mask", VCC: "vcc", EXEC: "exec"}
_SPECIAL_NAMES = {
    SHARED_BASE: "shared_base",
    SHARED_LIMIT: "shared_limit",
    PRIVATE_BASE: "private_base",
    PRIVATE_LIMIT: "private_limit",
    239: "pops_exiting_wave_id",
    VCCZ: "vccz",
    EXECZ: "execz",
    SCC: "scc",
}

# The text of modifiers. A number stands for a value that has no meaning.
_FLAGS = ("clamp", "glc", "sc0", "sc1", "nt", "offen", "idxen", "lds")
_BIT_LISTS = ("op_sel", "op_sel_hi", "neg", "neg_lo", "neg_hi")
_SELECTS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD", "7")
_UNUSED = ("PAD", "SEXT", "PRESERVE", "3")
_OUTPUT_MODIFIERS = {1: "mul:2", 2: "mul:4", 3: "div:2"}
_LAST_QUAD_PERM = 0xFF
_DPP_WITH_STEP = {0x100: "row_shl", 0x110: "row_shr", 0x120: "row_ror", 0x150: "row_newbcast"}
_DPP_WITHOUT_STEP = {
    0x130: "wave_shl:1",
    0x134: "wave_rol:1",
    0x138: "wave_shr:1",
    0x13C: "wave_ror:1",
    0x140: "row_mirror",
    0x141: "row_half_mirror",
    0x142: "row_bcast:15",
    0x143: "row_bcast:31",
}


def bits(word: int, high: int, low: int) -> int:
    """Return the bits from `high` down to `low`, as the ISA guide's word[high:low] does."""
    return (word & ((2 << high) - 1)) >> low


def bit(word: int, position: int) -> int:
    return (word >> position) & 1


def signed(value: int, width: int) -> int:
    """Return the number that `width` bits stand for in two's complement."""
    sign = value >> (width - 1)
    return value - (sign << width)


class Operand(NamedTuple):
    field: str  # of the encoding: vdst, src0, addr and so on
    file: str  # s, v or a for registers; inline for a constant by its code; literal, imm or off
    number: int
    count: int = 1  # type: ignore[assignment]  # registers
    neg: int = 0
    abs: int = 0
    sext: int = 0

    @property
    def integer(self) -> int | None:
        """The value of an inline integer, or None for any other operand."""
        if self.file != "inline" or self.number > _LAST_NEGATIVE:
            return None
        if self.number <= _LAST_POSITIVE:
            return self.number - _INLINE_ZERO
        return _LAST_POSITIVE - self.number

    def __str__(self) -> str:
        text = self._text_without_modifiers()
        if self.abs:
            text = f"|{text}|"
        if self.neg:
            text = f"-{text}" if self.abs or self.file in REGISTER_FILES else f"neg({text})"
        if self.sext:
            text = f"sext({text})"
        return text

    def _text_without_modifiers(self) -> str:
        if self.file == "inline":
            return self._inline_text()
        if self.file == "s":
            return self._scalar_text()
        if self.file in REGISTER_FILES:
            return _registers_text(self.file, self.number, self.count)
        if self.file == "off":
            return "off"
        return hex(self.number)

    def _inline_text(self) -> str:
        if self.number in INLINE_FLOATS:
            value = INLINE_FLOATS[self.number]
            is_double = self.count == 2
            return str(value if is_double else round(value, 8))
        if self.integer is not None:
            return str(self.integer)
        return f"src_{_SPECIAL_NAMES.get(self.number, self.number)}"

    def _scalar_text(self) -> str:
        half = self.number % 2
        if pair := _PAIR_NAMES.get(self.number - half):
            if self.count == 2:
                return pair
            return f"{pair}_hi" if half else f"{pair}_lo"
        if self.number == M0:
            return "m0"
        if self.number > M0:
            return "null"
        if self.number >= _FIRST_TRAP_REGISTER:
            return _registers_text("ttmp", self.number - _FIRST_TRAP_REGISTER, self.count)
        return _registers_text("s", self.number, self.count)


class Instruction(NamedTuple):
    name: str  # with LLVM's suffix for the encoding, such as _e32 or _dpp
    encoding: str
    size: int
    operands: tuple[Operand, ...]
    modifiers: tuple[tuple[str, int], ...]  # only those that differ from their defaults

    @property
    def operation(self) -> str:
        """The name without the suffix for the encoding."""
        return re.sub("_(e32|e64|sdwa|dpp)$", "", self.name)

    @property
    def result_count(self) -> int:
        """The number of operands that stand in a result's field. They come first; a later VCC is a source."""
        for position, operand in enumerate(self.operands):
            if operand.field not in ("vdst", "sdst", "vcc"):
                return position
        return len(self.operands)

    @property
    def returns(self) -> bool:
        """Whether it is an atomic that returns the value that it found."""
        if "_atomic_" in self.name:
            return self._has_flag("sc0") or self._has_flag("glc")
        return "_rtn_" in self.name

    @property
    def is_coherent(self) -> bool:
        """Whether it goes past the caches, to the memory that all chiplets share."""
        return "_atomic_" in self.name or self._has_flag("sc1") or self._has_flag("glc")

    @property
    def is_branch(self) -> bool:
        return self.encoding == "SOPP" and "branch" in self.name

    def target(self, address: int) -> int:
        """Return the address to which a branch or an s_call_b64 goes, if it stands at `address`."""
        words = signed(self.operands[-1].number, 16)
        return address + 4 + 4 * words

    def hardware_field(self) -> tuple[int, range]:
        """Return the number of the hardware register that s_getreg or s_setreg names, and the bits that are meant."""
        selector = next(operand.number for operand in self.operands if operand.file == "imm")
        first_bit = bits(selector, 10, 6)
        width = bits(selector, 15, 11) + 1
        return bits(selector, 5, 0), range(first_bit, first_bit + width)

    def waits(self) -> dict[str, int]:
        """Return how many operations an s_waitcnt lets each counter leave outstanding."""
        word = self.operands[0].number
        return {
            "vmcnt": (bits(word, 15, 14) << 4) | bits(word, 3, 0),
            "expcnt": bits(word, 6, 4),
            "lgkmcnt": bits(word, 11, 8),
        }

    def __str__(self) -> str:
        modifiers = [self._modifier_text(name, value) for name, value in self.modifiers]
        return " ".join(part for part in (self.name, self._operands_text(), *modifiers) if part)

    def _has_flag(self, modifier: str) -> bool:
        return (modifier, 1) in self.modifiers

    def _operands_text(self) -> str:
        if self.name == "s_waitcnt":
            counters = [f"{name}({count})" for name, count in self.waits().items() if count < COUNTER_LIMITS[name]]
            if counters:
                return " ".join(counters)
        elif self.encoding == "SOPP" and self.operands:
            number = self.operands[0].number
            return "" if self.name == "s_endpgm" and number == 0 else str(number)
        return ", ".join(map(str, self.operands))

    def _modifier_text(self, name: str, value: int) -> str:
        if name in _FLAGS:
            return name
        if name in _BIT_LISTS:
            listed = ",".join(str(bit(value, position)) for position in self._listed_bits())
            return f"{name}:[{listed}]"
        if name == "dpp":
            return _dpp_text(value)
        if name == "omod":
            return _OUTPUT_MODIFIERS[value]
        if name == "dst_unused":
            return f"{name}:UNUSED_{_UNUSED[value]}"
        if name.endswith("_sel"):
            return f"{name}:{_SELECTS[value]}"
        is_long_truth_table = name == "bitop3" and value > 10  # LLVM prints the smaller ones in decimal.
        if name in ("row_mask", "bank_mask") or is_long_truth_table or self.encoding == "SMEM":
            return f"{name}:{value:#x}"
        return f"{name}:{value}"

    def _listed_bits(self) -> list[int]:
        """Return the bits of a modifier such as op_sel that its text lists.

        Each source has one. In VOP3 the destination's bit 3 follows, and where the destination is a byte, bit 2 too.
        """
        sources = sum(operand.field.startswith("src") for operand in self.operands)
        source_bits = list(range(min(sources, 3)))
        if self.encoding == "VOP3P":
            return source_bits
        if re.search("_pk_fp4_|_sr_.f?p?8_", self.name):
            return [0, 1, 2, 3]
        return [*source_bits, 3]


def _registers_text(prefix: str, first: int, count: int) -> str:
    if count == 1:
        return f"{prefix}{first}"
    return f"{prefix}[{first}:{first + count - 1}]"


def _dpp_text(control: int) -> str:
    if control <= _LAST_QUAD_PERM:
        lanes = ",".join(str(bits(control, low + 1, low)) for low in (0, 2, 4, 6))
        return f"quad_perm:[{lanes}]"
    if control in _DPP_WITHOUT_STEP:
        return _DPP_WITHOUT_STEP[control]
    step = bits(control, 3, 0)
    return f"{_DPP_WITH_STEP.get(control - step, 'dpp')}:{step}"
