"""A kernel and the functions that it may call, as the table of instructions that the C++ part runs."""

import re
from collections.abc import Mapping

from harness.gfx950 import dispatch, interface, polling
from harness.gfx950.code_object import Kernel
from harness.gfx950.instruction import Instruction, bit
from harness.gfx950.interface import MODE_KEEPS_INPUT_DENORMALS, MODE_KEEPS_OUTPUT_DENORMALS, Purpose
from harness.gfx950.lowering import lower

_KEEPS_DENORMALS = MODE_KEEPS_INPUT_DENORMALS | MODE_KEEPS_OUTPUT_DENORMALS
_GLOBAL_ENCODINGS = ("GLOBAL", "FLAT", "MUBUF", "SMEM")
_LDS_ENCODINGS = ("DS", "FLAT")
_CALLS = ("s_swappc_b64", "s_setpc_b64", "s_call_b64")
_NEVER_FALL_THROUGH = ("s_branch", "s_endpgm", "s_setpc_b64")
_MAXIMUM = re.compile(r"(v|ds|\w+_atomic)_(pk_)?([su]?max|med3)")


class Program:
    """A kernel that is ready to run. An instruction's *position* is its index in `instructions` and in `table`."""

    def __init__(self, kernel: Kernel, handlers: Mapping[str, int]) -> None:
        self._kernel = kernel
        self.instructions = _with_callable_functions(kernel)
        self._code = [instruction for _, instruction in self.instructions]
        self.positions = {address: position for position, (address, _) in enumerate(self.instructions)}
        self.entry = self.positions.get(dispatch.first_address(kernel), len(self.instructions))

        successors = [self._successors(position) for position in range(len(self._code))]
        self._purposes = polling.purposes(self._code, successors, self._on_same_line)
        waits_for_flags = any(purpose != Purpose.GUESS for purpose in self._purposes.values())
        # Whether waves may compete for a lock or for work, so that it matters which comes first.
        self.competes = waits_for_flags or self._takes_tickets()
        # Whether a wave can read from another, and so be ordered after it.
        self.has_global_flags = self._may_read_flags(_GLOBAL_ENCODINGS) or self._loads_and_writes_past_caches()
        self.has_lds_flags = self._may_read_flags(_LDS_ENCODINGS)
        self.takes_maxima = any(_MAXIMUM.match(instruction.name) for instruction in self._code)

        self.rows = dispatch.vector_registers(kernel)  # Damaged code may name more, and then gets more.
        self.table = (interface.Instruction * (len(self.instructions) + 1))()
        self._fill_table(handlers)

    def _fill_table(self, handlers: Mapping[str, int]) -> None:
        """Lower each instruction. The table's last entry catches a wave that runs out of the code."""
        kernel = self._kernel
        first_agpr = dispatch.first_agpr(kernel)
        may_flush = self._may_flush_denormals()
        end = kernel.entry
        for position, (address, instruction) in enumerate(self.instructions):
            lowered = lower(instruction, first_agpr, may_flush, self._purposes.get(position, Purpose.DATA))
            self.rows = max(self.rows, lowered.rows)
            self.table[position] = lowered.native
            entry = self.table[position]
            entry.run = handlers.get(lowered.handler, handlers["unsupported"])
            entry.address = kernel.code.address + address
            target = self._branch_target(position)
            if target is not None:
                entry.offset = target - (position + 1)
                entry.offset1 = True
            end = address + instruction.size
        self.table[-1] = interface.Instruction(run=handlers["end_of_code"], address=kernel.code.address + end)

    def _branch_target(self, position: int) -> int | None:
        """Return the position that a branch goes to. Return None if this is no branch, or it leaves the code."""
        address, instruction = self.instructions[position]
        if not instruction.is_branch:
            return None
        return self.positions.get(instruction.target(address))

    def _successors(self, position: int) -> list[int]:
        """Return the positions that may run next. A call counts as going on to the instruction after it."""
        successors = []
        if self._code[position].name not in _NEVER_FALL_THROUGH and position + 1 < len(self._code):
            successors.append(position + 1)
        target = self._branch_target(position)
        if target is not None:
            successors.append(target)
        return successors

    def _on_same_line(self, first: int, second: int) -> bool:
        """Whether the instructions at two positions are known to come from the same place in the source."""
        first_places = self._kernel.code.places(self.instructions[first][0])
        second_places = self._kernel.code.places(self.instructions[second][0])
        return bool(first_places) and first_places == second_places

    def _takes_tickets(self) -> bool:
        """Whether a loop has an atomic that returns a value, as a loop does that takes its next piece of work."""
        tickets = [at for at, each in enumerate(self._code) if each.returns and at not in self._purposes]
        if not tickets:
            return False
        for position in range(len(self._code)):
            target = self._branch_target(position)
            if target is not None and any(target <= ticket < position for ticket in tickets):
                return True
        return False

    def _may_read_flags(self, encodings: tuple[str, ...]) -> bool:
        """Whether an instruction of these encodings polls, or is an atomic that returns a value."""
        for position, instruction in enumerate(self._code):
            if instruction.encoding in encodings and (position in self._purposes or instruction.returns):
                return True
        return False

    def _loads_and_writes_past_caches(self) -> bool:
        names = [each.name for each in self._code if each.encoding in _GLOBAL_ENCODINGS and each.is_coherent]
        loads = any("_load" in name for name in names)
        writes = any("_store" in name or "_atomic" in name for name in names)
        return loads and writes

    def _may_flush_denormals(self) -> bool:
        """Whether MODE flushes float32 denormals from the start, or the code may make it do so."""
        if dispatch.first_mode(self._kernel) & _KEEPS_DENORMALS != _KEEPS_DENORMALS:
            return True
        return any(map(_sets_denormal_mode, self._code))


def _with_callable_functions(kernel: Kernel) -> list[tuple[int, Instruction]]:
    """Return the kernel's instructions by address, and if it makes any call, those of every other function too."""
    by_address = dict(kernel.instructions)
    if any(instruction.name in _CALLS for instruction in by_address.values()):
        for start in kernel.code.callable_functions():
            by_address.update(kernel.code.instructions_from(start))
    return sorted(by_address.items())


def _sets_denormal_mode(instruction: Instruction) -> bool:
    if not instruction.name.startswith("s_setreg"):
        return False
    _, positions = instruction.hardware_field()
    return any(bit(_KEEPS_DENORMALS, position) for position in positions)
