"""Find the loads by which a wave waits for a flag.

In machine code, an atomic load of LDS is an ordinary `ds_read`, and one of global memory looks like any other load past
the caches. What tells a flag from data is the loop around it: it reads the same address each time, and ends by
the value. Unless the load has `sc1`, the loop must also store nothing.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from harness.gfx950.instruction import REGISTER_FILES, Instruction, Operand
from harness.gfx950.interface import EXEC, VCC, Purpose

Register = tuple[str, int]  # its file and its number

_SCC: Register = ("scc", 0)
_LDS: Register = ("lds", 0)  # all of it, as Triton passes a flag's value to the other waves there
_LEAD_IN = 200  # instructions before a loop in which the compiler may have put a copy of its first turn

_MULTIPLIES = re.compile(r"v_s?mfma")
_DOES_WORK = re.compile(r"v_s?mfma|(global|flat|buffer|s|s_buffer)_store|s_(swappc|call)")
_SHARES_LDS = re.compile(r"s_barrier|ds_write")
_LOADS = re.compile(r"ds_read|(global|flat|buffer|s|s_buffer)_load")
_KEEPS_SCC = re.compile(r"s_(c?mov|cselect|mul|load|buffer|store|atomic|c?branch|waitcnt|nop|sleep|barrier|setprio)")
_READS_SCC = re.compile(r"s_(cselect|cmov|addc|subb|cbranch_scc)")
_READS_DESTINATION = re.compile(r"s_(cmpk|addk|mulk|cmov|bitset)|(s|s_buffer)_atomic|v_(pk_)?f?mac")
_SETS_CONDITION = re.compile(r"s_mov_b32|s_\w+_b64")
_ADDRESS_FIELDS = ("addr", "base", "soffset")


class _Loop(NamedTuple):
    head: int
    body: frozenset[int]


def purposes(
    code: Sequence[Instruction], successors: Sequence[Sequence[int]], same_line: Callable[[int, int], bool]
) -> dict[int, Purpose]:
    """Return the purpose of each load that is not for data.

    Instructions are named by their positions in `code`. `successors` lists those that may follow each one, and
    `same_line` says whether two come from the same place in the source.
    """
    flow = _Flow(code, successors)
    found: dict[int, Purpose] = {}
    guesses: dict[int, Purpose] = {}

    def is_copy(position: int, poll: int) -> bool:
        same_offset = code[position].modifiers == code[poll].modifiers
        return code[position].name == code[poll].name and (same_offset or same_line(position, poll))

    for loop in flow.loops_without_mfma():
        purpose, candidates = _candidates(code, loop)
        if candidates:
            candidates &= flow.ending(loop)
        polls = [position for position in candidates if flow.keeps_address(position, loop)]
        if not polls:
            continue
        lead_in = flow.lead_in(loop, purpose)
        region = loop.body | lead_in
        deciding = flow.deciding(flow.branches(region), region)
        copies = [position for position in deciding & lead_in if any(is_copy(position, poll) for poll in polls)]
        for position in (*polls, *copies):
            found[position] = max(purpose, found.get(position, purpose))
        for poll in polls:
            guesses |= dict.fromkeys(flow.guesses(poll, region), Purpose.GUESS)
    return found | guesses


def _candidates(code: Sequence[Instruction], loop: _Loop) -> tuple[Purpose, set[int]]:
    """Return the instructions of a loop that poll if the loop ends by them, and the purpose that they then have."""
    body = {position: code[position] for position in loop.body}
    if any(map(_does_work, body.values())):  # The work may only be to report that it has waited for too long.
        loads = {position for position, each in body.items() if _LOADS.match(each.name) and each.is_coherent}
        return Purpose.POLLS_GLOBAL, loads
    shares_lds = any(_SHARES_LDS.match(each.name) for each in body.values())
    purpose = Purpose.POLLS_GLOBAL if shares_lds else Purpose.POLLS_ANYWHERE
    return purpose, {position for position, each in body.items() if _can_poll(each, purpose)}


class _Flow:
    """The paths through the code, and which instructions a value comes from."""

    def __init__(self, code: Sequence[Instruction], successors: Sequence[Sequence[int]]) -> None:
        self._code = code
        self._successors = successors
        self._predecessors: list[list[int]] = [[] for _ in code]
        for position, following in enumerate(successors):
            for successor in following:
                self._predecessors[successor].append(position)

    def loops_without_mfma(self) -> Iterator[_Loop]:
        for tail, head in self._back_edges():
            if body := self._body_without_mfma(head, tail):
                yield _Loop(head, body)

    def _body_without_mfma(self, head: int, tail: int) -> frozenset[int] | None:
        """Return the instructions of the loop that goes back from `tail` to `head`, or None if it has an MFMA."""
        body = {head}
        stack = [tail]
        while stack:
            position = stack.pop()
            if _MULTIPLIES.match(self._code[position].name):
                return None
            if position not in body:
                body.add(position)
                stack += self._predecessors[position]
        return frozenset(body)

    def lead_in(self, loop: _Loop, purpose: Purpose) -> set[int]:
        """Return the nearest instructions before the loop that do no more than a polling loop of this purpose may."""
        found: set[int] = set()
        queue = [loop.head]
        for position in queue:
            for earlier in self._predecessors[position]:
                instruction = self._code[earlier]
                shares = purpose == Purpose.POLLS_ANYWHERE and _SHARES_LDS.match(instruction.name)
                if earlier in found or earlier in loop.body or _does_work(instruction) or shares:
                    continue
                if len(found) < _LEAD_IN:
                    found.add(earlier)
                    queue.append(earlier)
        return found

    def branches(self, region: frozenset[int]) -> set[int]:
        """Return the conditional branches of the region."""
        return {position for position in region if self._code[position].name.startswith("s_cbranch")}

    def deciding(self, branches: Iterable[int], region: frozenset[int]) -> set[int]:
        """Return the instructions of the region that these branches take their conditions from."""
        wanted = [(position, register) for position in branches for register in _reads(self._code[position])]
        return self._producers(wanted, region)

    def ending(self, loop: _Loop) -> set[int]:
        """Return the instructions that decide when the loop ends, also by a branch around one that does."""
        others = self.branches(loop.body)
        branches = {branch for branch in others if not loop.body.issuperset(self._successors[branch])}
        found: set[int] = set()
        while branches:
            others -= branches
            found |= self.deciding(branches, loop.body)
            # Compilers pass a condition on by setting a scalar register on one side of a branch.
            settings = [position for position in found if _SETS_CONDITION.match(self._code[position].name)]
            branches = {branch for branch in others if any(self._may_skip(branch, each, loop) for each in settings)}
        return found

    def _may_skip(self, branch: int, position: int, loop: _Loop) -> bool:
        """Whether the rest of the turn can run both with that instruction and without it."""
        if position == loop.head:
            return False
        reached = set()
        stack = list(self._successors[branch])
        while stack:
            current = stack.pop()
            if current not in loop.body or current in reached:
                continue
            reached.add(current)
            if current not in (position, loop.head):
                stack += self._successors[current]
        return position in reached and loop.head in reached

    def keeps_address(self, load: int, loop: _Loop) -> bool:
        """Whether nothing that the load's address comes from depends on itself from one turn to the next."""
        operands = (operand for operand in self._code[load].operands if operand.field in _ADDRESS_FIELDS)
        sources = self._producers([(load, register) for register in _registers(operands)], loop.body)
        for source in sources:
            wanted = [(source, register) for register in _reads(self._code[source])]
            in_a_cycle = source in self._producers(wanted, loop.body)
            # A loop over several flags restarts its index on each turn, so that cycle does not pass the head.
            if in_a_cycle and source not in self._producers(wanted, loop.body - {loop.head}):
                return False
        return True

    def guesses(self, atomic: int, region: frozenset[int]) -> list[int]:
        """If a compare-and-swap retries with the value that it found, return it and the loads of its first guess."""
        instruction = self._code[atomic]
        if not re.search("cmpswap|cmpst", instruction.name):
            return []
        data = _registers(operand for operand in instruction.operands if operand.field == "data")
        # LDS has the expected value in its first data operand, and global memory in the second half of its only one.
        expected = data if "cmpst" in instruction.name else data[len(data) // 2 :]
        wanted = [(atomic, register) for register in expected]
        sources = self._producers(wanted, region, lambda each: each.name.startswith("v_mov_b"))
        loads = [source for source in sources if _LOADS.match(self._code[source].name)]
        return [atomic, *loads] if atomic in sources else []

    def _producers(
        self,
        wanted: list[tuple[int, Register]],
        region: frozenset[int],
        passes_on: Callable[[Instruction], bool] = lambda instruction: True,
    ) -> set[int]:
        """Return the instructions of the region that write these registers before these positions.

        Where `passes_on` accepts such an instruction, the search goes on for the registers that it reads.
        """
        found: set[int] = set()
        seen = set(wanted)
        stack = list(wanted)
        while stack:
            position, register = stack.pop()
            for earlier in self._predecessors[position]:
                if earlier not in region:
                    continue
                instruction = self._code[earlier]
                onward = []  # the registers to look for before that instruction
                if register in _writes(instruction):
                    found.add(earlier)
                    if register == _LDS:  # A write covers only a part of LDS.
                        onward.append(_LDS)
                    if passes_on(instruction):
                        onward += _reads(instruction)
                else:
                    onward.append(register)
                fresh = {(earlier, each) for each in onward} - seen
                seen |= fresh
                stack += fresh
        return found

    def _back_edges(self) -> Iterator[tuple[int, int]]:
        """Yield each edge that leads to an instruction on the path by which a depth-first search came to it."""
        visited: set[int] = set()
        for root in range(len(self._code)):
            if root in visited:
                continue
            visited.add(root)
            path = {root: iter(self._successors[root])}
            while path:
                position = next(reversed(path))
                successor = next(path[position], None)
                if successor is None:
                    path.popitem()
                elif successor in path:
                    yield position, successor
                elif successor not in visited:
                    visited.add(successor)
                    path[successor] = iter(self._successors[successor])


def _does_work(instruction: Instruction) -> bool:
    """Whether it multiplies matrices, calls a function, or writes global memory without looking at the old value."""
    return bool(_DOES_WORK.match(instruction.name)) or ("_atomic_" in instruction.name and not instruction.returns)


def _can_poll(instruction: Instruction, purpose: Purpose) -> bool:
    """Whether the instruction can see a flag change.

    A load of global memory that is atomic or volatile has a scope, and one without may be answered by a cache.
    """
    if instruction.encoding == "DS":
        reads = _LOADS.match(instruction.name) or instruction.returns
        return bool(reads) and purpose == Purpose.POLLS_ANYWHERE
    has_scope = any(name in ("sc0", "sc1", "glc") for name, _ in instruction.modifiers)
    return instruction.returns or (has_scope and bool(_LOADS.match(instruction.name)))


def _registers(operands: Iterable[Operand]) -> list[Register]:
    named = (operand for operand in operands if operand.file in REGISTER_FILES)
    return [(operand.file, operand.number + step) for operand in named for step in range(operand.count)]


def _pair(number: int) -> list[Register]:
    return [("s", number), ("s", number + 1)]


def _results(instruction: Instruction) -> tuple[Operand, ...]:
    if instruction.name.startswith("s_cmpk"):  # It only reads the register in its destination's field.
        return ()
    if instruction.name.startswith("buffer_atomic") and instruction.returns:  # It returns into its data.
        return instruction.operands[:1]
    return instruction.operands[: instruction.result_count]


@lru_cache(maxsize=1 << 12)
def _writes(instruction: Instruction) -> frozenset[Register]:
    """Return the registers that the instruction writes, with those that it does not name."""
    name = instruction.name
    written = _registers(_results(instruction))
    if name.startswith("s_") and not _KEEPS_SCC.match(name):
        written.append(_SCC)
    if name.startswith("v_cmpx") or "exec_b64" in name:
        written += _pair(EXEC)
    if name.startswith("ds_write"):
        written.append(_LDS)
    return frozenset(written)


@lru_cache(maxsize=1 << 12)
def _reads(instruction: Instruction) -> frozenset[Register]:
    """Return the registers that the instruction reads, with those that it does not name."""
    name = instruction.name
    if str(instruction).startswith("s_or_b64 exec, exec"):  # the end of an `if`, after which its condition is over
        return frozenset()
    first = 0 if _READS_DESTINATION.match(name) else instruction.result_count
    read = _registers(instruction.operands[first:])
    if _READS_SCC.match(name):
        read.append(_SCC)
    if name.startswith("s_cbranch_vcc"):
        read += _pair(VCC)
    if name.startswith("s_cbranch_exec") or "exec_b64" in name:
        read += _pair(EXEC)
    if name.startswith("ds_read"):
        read.append(_LDS)
    return frozenset(read)
