"""How many wait states gfx950 needs between two instructions that use the same register.

The figures are those of LLVM's GCNHazardRecognizer and of the tables of required wait states in AMD's CDNA3 and CDNA4
ISA guides. docs/internals/emulator.md lists where the two disagree, and which one this table follows.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from harness.gfx950.instruction import Instruction
from harness.gfx950.wait_states.roles import Role, addend, passes, registers


class Rule(NamedTuple):
    """A register that has the role `first` in one instruction may have a role of `then` only so much later."""

    first: Role
    then: tuple[Role, ...]
    wait_states: int | Mapping[int, int]  # a mapping is by the first instruction's passes
    applies: Callable[[Instruction, Instruction], bool] = lambda first, second: True

    def wait_states_after(self, first: Instruction) -> int:
        """Return the number of wait states that the rule asks for after this instruction."""
        if isinstance(self.wait_states, int):
            return self.wait_states
        return self.wait_states.get(passes(first), 0)


def _chained(first: Instruction, second: Instruction) -> bool:
    """Whether the second MFMA adds to exactly the first one's result, which the matrix unit then forwards."""
    return registers(first.operands[0]) == registers(addend(second)) and passes(first) == passes(second)


def _not_chained(first: Instruction, second: Instruction) -> bool:
    return not _chained(first, second)


def _another_operation(first: Instruction, second: Instruction) -> bool:
    return first.operation != second.operation


_VALU_USE = (Role.VALU_READ, Role.VALU_WRITE)
_MEMORY_USE = (Role.MEMORY_READ, Role.MEMORY_WRITE)
_ADDEND = (Role.XDL_ADDEND, Role.GEMM_ADDEND)
_MFMA_READ = (Role.MFMA_FACTOR, *_ADDEND)

RULES = (
    # MFMAs of 16 bits and fewer, which run on the XDL unit.
    Rule(Role.XDL_RESULT, (*_VALU_USE, *_MEMORY_USE, Role.MFMA_FACTOR), {2: 5, 4: 8, 8: 12, 16: 20}),
    Rule(Role.XDL_RESULT, (Role.XDL_ADDEND,), {2: 4, 4: 6, 8: 10, 16: 18}, _not_chained),
    Rule(Role.XDL_RESULT, (Role.XDL_ADDEND,), {2: 2}, _chained),
    Rule(Role.XDL_RESULT, (Role.GEMM_ADDEND,), {2: 3, 4: 6, 8: 10, 16: 18}),
    Rule(Role.XDL_ADDEND, (Role.VALU_WRITE, Role.MEMORY_WRITE), {2: 1, 4: 3, 8: 7, 16: 15}),
    # MFMAs of float32.
    Rule(Role.SGEMM_RESULT, (*_VALU_USE, *_MEMORY_USE, Role.MFMA_FACTOR), {2: 4, 8: 10, 16: 18}),
    Rule(Role.SGEMM_RESULT, _ADDEND, {2: 2, 8: 8, 16: 16}, _not_chained),
    Rule(Role.SGEMM_RESULT, _ADDEND, {2: 2}, _chained),
    # MFMAs of float64.
    Rule(Role.DGEMM_RESULT, (Role.VALU_READ, Role.MFMA_FACTOR), {4: 6, 16: 19}),
    Rule(Role.DGEMM_RESULT, (Role.VALU_WRITE, Role.MEMORY_WRITE), {4: 6, 16: 11}),
    Rule(Role.DGEMM_RESULT, (Role.MEMORY_READ,), {4: 9, 16: 18}),
    Rule(Role.DGEMM_RESULT, (Role.GEMM_ADDEND,), {4: 4, 16: 17}, _not_chained),
    Rule(Role.DGEMM_RESULT, (Role.GEMM_ADDEND,), {4: 4}, _chained),
    Rule(Role.DGEMM, (Role.FMA_F64,), 2),
    # VALU instructions that write a VGPR or an AGPR.
    Rule(Role.VALU_RESULT, (*_MFMA_READ, Role.DPP_READ, Role.PERMLANE_READ), 2),
    Rule(Role.VALU_RESULT, (Role.READLANE_SOURCE,), 1),
    Rule(Role.TRANSCENDENTAL_RESULT, (Role.ORDINARY_READ,), 1),
    Rule(Role.PARTIAL_RESULT, (*_VALU_USE, Role.MFMA_WRITE), 1),
    Rule(Role.DOT_RESULT, (*_VALU_USE, *_MEMORY_USE, *_MFMA_READ), 3, _another_operation),
    Rule(Role.DOT_RESULT, (Role.DOT_FACTOR,), 3),
    # VALU instructions that write an SGPR, VCC or EXEC.
    Rule(Role.VALU_SCALAR_RESULT, (Role.SCALAR_OPERAND,), 2),
    Rule(Role.VALU_SCALAR_RESULT, (Role.LANE_SELECT, Role.DIV_FMAS_VCC, Role.LANE_EXEC, Role.MFMA_EXEC), 4),
    Rule(Role.VALU_SCALAR_RESULT, (Role.MEMORY_SCALAR, Role.DPP_EXEC, Role.ZERO_FLAG), 5),
    # Stores that read their data after they have issued.
    Rule(Role.WIDE_STORE_DATA, (Role.VALU_WRITE, Role.MFMA_WRITE), 2),
    Rule(Role.WIDE_STORE_DATA_WITH_SOFFSET, (Role.VALU_WRITE, Role.MFMA_WRITE), 1),
    # Scalar instructions.
    Rule(Role.SALU_RESULT, (Role.M0_READ,), 1),
    Rule(Role.SETREG, (Role.GETREG, Role.SETREG), 2),
    Rule(Role.SETREG, (Role.RFE,), 1),
    Rule(Role.SETVSKIP, (Role.GETREG,), 2),
    Rule(Role.SETREG_VSKIP, (Role.VECTOR_INSTRUCTION,), 2),
)
