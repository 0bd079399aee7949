"""A kernel and the functions that it may call, as the table of instructions that native/machine.h describes."""

import ctypes
import re
import struct
from collections.abc import Mapping

from harness.gfx950 import polling
from harness.gfx950.code_object import Kernel
from harness.gfx950.dispatch import first_mode
from harness.gfx950.instruction import Instruction
from harness.gfx950.lowering import UNSUPPORTED, lower
from harness.gfx950.polling import Purpose

_FLOAT32_DENORMALS = 0x30  # their bits in MODE
_GLOBAL = ("GLOBAL", "FLAT", "MUBUF", "SMEM")
_LDS = ("DS", "FLAT")
_MAXIMUM = re.compile(r"(v|ds|\w+_atomic)_(pk_)?([su]?max|med3)")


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
        purposes = self._purposes(kernel)
        self.competes = any(purpose != Purpose.GUESS for purpose in purposes.values()) or self._takes_tickets(purposes)
        self.has_global_flags, self.has_lds_flags = self._has_flags(purposes)
        self.takes_maxima = any(_MAXIMUM.match(each.name) for _, each in self.instructions)
        first_agpr = 4 * ((descriptor.rsrc3 & 63) + 1)
        keeps_denormals = first_mode(kernel) & _FLOAT32_DENORMALS == _FLOAT32_DENORMALS
        flushes = not keeps_denormals or any(_sets_denormal_mode(each) for _, each in self.instructions)
        self.rows = 8 * ((descriptor.rsrc1 & 63) + 1)
        table = []
        for position, (address, instruction) in enumerate(self.instructions):
            name, offsets, rest, rows = lower(instruction, first_agpr, flushes, purposes.get(position, Purpose.DATA))
            if instruction.is_branch:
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
        return self.positions.get(branch.target(address))

    def _successors(self, position: int) -> list[int]:
        instruction = self.instructions[position][1]
        goes_on = instruction.name not in ("s_branch", "s_endpgm", "s_setpc_b64")
        following = [position + 1] if goes_on and position + 1 < len(self.instructions) else []
        target = self._target(position) if instruction.is_branch else None
        return following if target is None else [*following, target]

    def _purposes(self, kernel: Kernel) -> dict[int, Purpose]:
        def same_line(*positions: int) -> bool:
            first, second = (kernel.code.places(self.instructions[position][0]) for position in positions)
            return bool(first) and first == second

        code = [instruction for _, instruction in self.instructions]
        return polling.purposes(code, [self._successors(position) for position in range(len(code))], same_line)

    def _takes_tickets(self, purposes: dict[int, Purpose]) -> bool:
        """Whether a loop has an atomic that returns a value, as one does that takes its next piece of work."""
        code = [instruction for _, instruction in self.instructions]
        tickets = [position for position, each in enumerate(code) if each.returns and position not in purposes]
        jumps = ((position, self._target(position)) for position, each in enumerate(code) if each.is_branch)
        return any(target is not None and target <= ticket < end for end, target in jumps for ticket in tickets)

    def _has_flags(self, purposes: dict[int, Purpose]) -> tuple[bool, bool]:
        """Whether a wave can read from another, and so be ordered after it, in global memory and in LDS."""
        code = [instruction for _, instruction in self.instructions]
        readers = {each.encoding for position, each in enumerate(code) if position in purposes or each.returns}
        past_the_caches = [each.name for each in code if each.encoding in _GLOBAL and each.is_coherent]
        loads = any("_load" in name for name in past_the_caches)
        writes = any("_store" in name or "_atomic" in name for name in past_the_caches)
        return not readers.isdisjoint(_GLOBAL) or (loads and writes), not readers.isdisjoint(_LDS)


def _sets_denormal_mode(instruction: Instruction) -> bool:
    if not instruction.name.startswith("s_setreg"):
        return False
    _, bits = instruction.hardware_field()
    return any(_FLOAT32_DENORMALS >> bit & 1 for bit in bits)
