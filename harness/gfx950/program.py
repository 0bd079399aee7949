"""A kernel and the functions that it may call, as the table of instructions that native/machine.h describes."""

import ctypes
import re
import struct
from collections.abc import Mapping

from harness.gfx950.code_object import Kernel
from harness.gfx950.dispatch import first_mode
from harness.gfx950.instruction import Instruction, signed
from harness.gfx950.lowering import UNSUPPORTED, lower

_SHORT_LOOP = 32  # instructions
_FLOAT32_DENORMALS = 0x30  # their bits in MODE


class Program:
    def __init__(self, kernel: Kernel, handlers: Mapping[str, int]) -> None:
        code, descriptor = kernel.code, kernel.descriptor
        called = any(each.name in ("s_swappc_b64", "s_setpc_b64", "s_call_b64") for _, each in kernel.instructions)
        functions = [code.instructions_from(start) for start in code.callable_functions()] if called else []
        self.instructions = sorted(
            {address: each for part in (kernel.instructions, *functions) for address, each in part}.items()
        )
        self.positions = {address: position for position, (address, _) in enumerate(self.instructions)}
        # Code for chips that cannot preload arguments comes first, and takes 256 bytes.
        self.entry = self.positions.get(kernel.entry + 256 * bool(descriptor.preload & 127), len(self.instructions))
        self.polls_lds = any(map(self._is_polling_loop, range(len(self.instructions))))
        first_agpr = 4 * ((descriptor.rsrc3 & 63) + 1)
        keeps_denormals = first_mode(kernel) & _FLOAT32_DENORMALS == _FLOAT32_DENORMALS
        flushes = not keeps_denormals or any(_sets_denormal_mode(each) for _, each in self.instructions)
        self.rows = 8 * ((descriptor.rsrc1 & 63) + 1)
        table = []
        for position, (address, instruction) in enumerate(self.instructions):
            name, offsets, rest, rows = lower(instruction, first_agpr, flushes)
            if _is_branch(instruction):
                target = self._target(position)
                offsets = (0, False) if target is None else (target - position - 1, True)
            self.rows = max(self.rows, rows)
            table += [
                struct.pack("<QQii", handlers.get(name, handlers["unsupported"]), code.address + address, *offsets),
                rest,
            ]
        end = self.instructions[-1][0] + self.instructions[-1][1].size if self.instructions else kernel.entry
        table += [struct.pack("<QQii", handlers["end_of_code"], code.address + end, 0, 0), UNSUPPORTED.rest]
        self.table = ctypes.create_string_buffer(b"".join(table))

    def _target(self, position: int) -> int | None:
        address, branch = self.instructions[position]
        return self.positions.get(address + 4 + 4 * signed(branch.operands[0].number, 16))

    def _is_polling_loop(self, position: int) -> bool:
        """Whether a short loop with no barrier ends here, and reads LDS at an address that it never changes."""
        target = self._target(position) if _is_branch(self.instructions[position][1]) else None
        if target is None or not 0 < position - target <= _SHORT_LOOP:
            return False
        body = [instruction for _, instruction in self.instructions[target:position]]
        if any(each.name == "s_barrier" for each in body):
            return False
        results = [
            each.operands[0]
            for each in body
            if each.operands and each.operands[0].field == "vdst" and not _sets_constant(each)
        ]
        changed = {result.number + step for result in results if result.file == "v" for step in range(result.count)}
        reads = (
            each
            for each in body
            if re.match("ds_read_[biu]|ds_.*_rtn_|flat_load", each.name) and len(each.operands) > 1
        )
        return any(read.operands[1].number not in changed for read in reads)


def _sets_denormal_mode(instruction: Instruction) -> bool:
    if not instruction.name.startswith("s_setreg"):
        return False
    field = instruction.operands[0].number
    first, width = field >> 6 & 31, (field >> 11 & 31) + 1
    return bool(((1 << width) - 1) << first & _FLOAT32_DENORMALS)


def _is_branch(instruction: Instruction) -> bool:
    return instruction.encoding == "SOPP" and "branch" in instruction.name


def _sets_constant(instruction: Instruction) -> bool:
    return instruction.name == "v_mov_b32_e32" and instruction.operands[1].file in ("inline", "literal")
