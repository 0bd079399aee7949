"""A decoded instruction, and its text in LLVM's syntax."""

import re
from typing import NamedTuple

UNKNOWN = ".long"
VCC, M0, EXEC, LITERAL = 106, 124, 126, 255
INLINE_FLOATS = dict(
    zip(range(240, 249), (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532), strict=True)
)

_PAIRS = {102: "flat_scratch", 104: "xnack_mask", VCC: "vcc", EXEC: "exec"}
_APERTURES = {235: "shared_base", 236: "shared_limit", 237: "private_base", 238: "private_limit"}
_SPECIAL = {**_APERTURES, 239: "pops_exiting_wave_id", 251: "vccz", 252: "execz", 253: "scc"}
_SELECTS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD", "7")
_DPP_STEPS = {0x10: "row_shl", 0x11: "row_shr", 0x12: "row_ror", 0x15: "row_newbcast"}
_DPP_MOVES = {0x130: "wave_shl:1", 0x134: "wave_rol:1", 0x138: "wave_shr:1", 0x13C: "wave_ror:1"}
_DPP_MOVES |= {0x140: "row_mirror", 0x141: "row_half_mirror", 0x142: "row_bcast:15", 0x143: "row_bcast:31"}
_FLAGS = ("clamp", "glc", "sc0", "sc1", "nt", "offen", "idxen", "lds")


def signed(value: int, width: int) -> int:
    return value - (value >> width - 1 << width)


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
        """The value of an inline integer."""
        if self.file != "inline" or self.number > 208:
            return None
        return self.number - 128 if self.number <= 192 else 192 - self.number

    def __str__(self) -> str:
        text = f"|{self._bare()}|" if self.abs else self._bare()
        if self.neg:
            text = f"-{text}" if self.abs or self.file in "sva" else f"neg({text})"
        return f"sext({text})" if self.sext else text

    def _bare(self) -> str:
        file, number = self.file, self.number
        if file == "inline":
            if number in INLINE_FLOATS:
                return str(INLINE_FLOATS[number] if self.count == 2 else round(INLINE_FLOATS[number], 8))
            return f"src_{_SPECIAL.get(number, number)}" if self.integer is None else str(self.integer)
        if file not in ("s", "v", "a"):
            return "off" if file == "off" else hex(number)
        if file == "s" and number & ~1 in _PAIRS:
            return _PAIRS[number & ~1] + ("" if self.count == 2 else ("_lo", "_hi")[number & 1])
        if file == "s" and number >= M0:
            return "m0" if number == M0 else "null"
        if file == "s" and number >= 108:
            file, number = "ttmp", number - 108
        return f"{file}{number}" if self.count == 1 else f"{file}[{number}:{number + self.count - 1}]"


class Instruction(NamedTuple):
    name: str  # with LLVM's suffix for the encoding, such as _e32 or _dpp
    encoding: str
    size: int
    operands: tuple[Operand, ...]
    modifiers: tuple[tuple[str, int], ...]  # those that differ from their defaults

    @property
    def operation(self) -> str:
        return re.sub("_(e32|e64|sdwa|dpp)$", "", self.name)

    @property
    def returns(self) -> bool:
        """Whether it is an atomic that returns the value that it found."""
        return "_rtn_" in self.name or ("_atomic_" in self.name and any(map(self._has, ("sc0", "glc"))))

    @property
    def is_coherent(self) -> bool:
        """Whether it goes past the caches, to the memory that all chiplets share."""
        return "_atomic_" in self.name or any(map(self._has, ("sc1", "glc")))

    @property
    def is_branch(self) -> bool:
        return self.encoding == "SOPP" and "branch" in self.name

    def target(self, address: int) -> int:
        """For a branch or an s_call_b64 that stands at `address`: the address that it goes to."""
        return address + 4 + 4 * signed(self.operands[-1].number, 16)

    def hardware_field(self) -> tuple[int, range]:
        """For s_getreg and s_setreg: the number of the hardware register, and the bits of it that are meant."""
        selector = next(operand.number for operand in self.operands if operand.file == "imm")
        first_bit = selector >> 6 & 31
        width = (selector >> 11 & 31) + 1
        return selector & 63, range(first_bit, first_bit + width)

    def _has(self, modifier: str) -> bool:
        return (modifier, 1) in self.modifiers

    def waits(self) -> dict[str, int]:
        """For s_waitcnt: how many operations each counter may leave outstanding."""
        bits = self.operands[0].number
        return {"vmcnt": bits & 15 | bits >> 14 << 4, "expcnt": bits >> 4 & 7, "lgkmcnt": bits >> 8 & 15}

    def __str__(self) -> str:
        operands = ", ".join(map(str, self.operands))
        if self.name == "s_waitcnt":
            counters = zip(self.waits().items(), (63, 7, 15), strict=True)
            operands = " ".join(f"{name}({count})" for (name, count), most in counters if count < most) or operands
        elif self.encoding == "SOPP" and self.operands:
            operands = "" if self.name == "s_endpgm" and not self.operands[0].number else str(self.operands[0].number)
        return " ".join(filter(None, (self.name, operands, *(self._modifier(*item) for item in self.modifiers))))

    def _modifier(self, name: str, value: int) -> str:
        if name in _FLAGS:
            return name
        if name in ("op_sel", "op_sel_hi", "neg", "neg_lo", "neg_hi"):
            return f"{name}:[{','.join(str(value >> bit & 1) for bit in self._selected_bits())}]"
        if name == "dpp":
            if value < 0x100:
                return f"quad_perm:[{','.join(str(value >> shift & 3) for shift in (0, 2, 4, 6))}]"
            return _DPP_MOVES.get(value) or f"{_DPP_STEPS.get(value >> 4, 'dpp')}:{value & 15}"
        if name == "omod":
            return ("mul:2", "mul:4", "div:2")[value - 1]
        if name == "dst_unused":
            return f"{name}:UNUSED_{('PAD', 'SEXT', 'PRESERVE', '3')[value]}"
        in_hex = name in ("row_mask", "bank_mask") or (name == "bitop3" and value > 10) or self.encoding == "SMEM"
        return f"{name}:{_SELECTS[value] if name.endswith('_sel') else hex(value) if in_hex else value}"

    def _selected_bits(self) -> list[int]:
        """One for each source. In VOP3 the destination follows, with two bits where it is a byte."""
        sources = min(3, sum(operand.field.startswith("src") for operand in self.operands))
        if self.encoding == "VOP3P":
            return [*range(sources)]
        return [*range(3 if re.search("_pk_fp4_|_sr_.f?p?8_", self.name) else sources), 3]
