"""Follow each path from each instruction for as long as its rules ask, and find what comes too early on it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from harness.gfx950.instruction import Instruction, signed
from harness.gfx950.wait_states.roles import Registers, Role, Roles, roles
from harness.gfx950.wait_states.rules import RULES, Rule

LONGEST_NOP = 16  # wait states; s_nop reads four bits of its operand
_RULES_AFTER = {role: [rule for rule in RULES if rule.first is role] for role in Role}
# After these, the next instruction in memory is not the next to run.
_LEAVES = ("s_branch", "s_endpgm", "s_setpc", "s_swappc", "s_call", "s_rfe")


class Hazard(NamedTuple):
    """Two instructions that are too close."""

    first_address: int
    first: Instruction
    second_address: int
    second: Instruction
    cause: Role
    use: Role
    needed: int  # wait states
    present: int

    @property
    def missing(self) -> int:
        return self.needed - self.present


class _Demand(NamedTuple):
    """One rule, as it holds after one instruction."""

    rule: Rule
    registers: Registers
    wait_states: int


class _Summary(NamedTuple):
    roles: Roles
    used: Registers  # in any role
    demands: tuple[_Demand, ...]
    guarded: Registers  # by any demand
    reach: int  # the most wait states that any demand asks for
    wait_states: int  # that this instruction puts between its neighbours
    settled: Registers  # whose earlier hazards end here


@lru_cache(maxsize=1 << 16)
def _summarise(instruction: Instruction) -> _Summary:
    own_roles = roles(instruction)
    demands = []
    used = guarded = reach = 0
    for role, registers in own_roles.items():
        used |= registers
        for rule in _RULES_AFTER[role]:
            wait_states = rule.wait_states_after(instruction)
            demands.append(_Demand(rule, registers, wait_states))
            guarded |= registers
            reach = max(reach, wait_states)
    length = instruction.operands[0].number % LONGEST_NOP + 1 if instruction.name == "s_nop" else 1
    # A scalar write waits for an earlier write to its register. An MFMA's result replaces what was there, and has
    # rules of its own.
    settled = own_roles.get(Role.SALU_RESULT, 0) | own_roles.get(Role.MFMA_WRITE, 0)
    return _Summary(own_roles, used, tuple(demands), guarded, reach, length, settled)


class WaitStates:
    """The hazards of one program. The search is made once, and a launch only looks again where it found something."""

    def __init__(self, instructions: Sequence[tuple[int, Instruction]]) -> None:
        """`instructions` come with their addresses, in rising order."""
        self._instructions = instructions
        self._summaries = [_summarise(instruction) for _, instruction in instructions]
        self._positions = {address: position for position, (address, _) in enumerate(instructions)}
        self._successors = [self._find_successors(position) for position in range(len(instructions))]
        self._suspects = [
            position
            for position, summary in enumerate(self._summaries)
            if summary.reach and any(self._hazards_after(position, lambda source, target: True))
        ]

    def hazards(self, executed: np.ndarray | None = None) -> list[Hazard]:
        """In the order of the code. Given how often each instruction ran, only paths that waves took are followed."""

        def taken(source: int, target: int) -> bool:
            return executed is None or self._may_have_run(source, target, executed)

        found = [hazard for position in self._suspects for hazard in self._hazards_after(position, taken)]
        return sorted(found, key=lambda hazard: (hazard.second_address, -hazard.missing))

    def _find_successors(self, position: int) -> list[int]:
        address, instruction = self._instructions[position]
        addresses = [] if instruction.name.startswith(_LEAVES) else [address + instruction.size]
        if instruction.name == "s_call_b64" or (instruction.encoding == "SOPP" and "branch" in instruction.name):
            addresses.append(address + 4 + 4 * signed(instruction.operands[-1].number, 16))
        return [self._positions[each] for each in addresses if each in self._positions]

    def _may_have_run(self, source: int, target: int, executed: np.ndarray) -> bool:
        """Whether the counts allow that a wave went from one instruction straight to the other."""
        if not executed[source] or not executed[target]:
            return False
        for other in self._successors[source]:
            if other != target and executed[other] == executed[source]:
                ways_in = sum(other in after and executed[each] > 0 for each, after in enumerate(self._successors))
                return ways_in > 1  # Otherwise every wave that came here went the other way.
        return True

    def _hazards_after(self, start: int, taken: Callable[[int, int], bool]) -> Iterator[Hazard]:
        """Each step of a path has its position, the wait states since `start`, and the registers still at risk."""
        first = self._summaries[start]
        nearest: dict[tuple[int, Registers], int] = {}
        steps = [(start, 0, first.guarded)]
        while steps:
            source, distance, at_risk = steps.pop()
            for target in self._successors[source]:
                if distance < nearest.get((target, at_risk), first.reach) and taken(source, target):
                    nearest[target, at_risk] = distance
                    passed = self._summaries[target]
                    steps.append((target, distance + passed.wait_states, at_risk & ~passed.settled))
        for (end, at_risk), distance in nearest.items():
            if at_risk & self._summaries[end].used and (hazard := self._worst(start, end, distance, at_risk)):
                yield hazard

    def _worst(self, start: int, end: int, distance: int, at_risk: Registers) -> Hazard | None:
        """Of the rules that two instructions break at this distance, the one that asks for the most."""
        later_roles = self._summaries[end].roles
        worst, most = None, distance
        for rule, registers, needed in self._summaries[start].demands:
            for use in rule.then:
                if needed > most and use in later_roles and later_roles[use] & registers & at_risk:
                    first, second = self._instructions[start], self._instructions[end]
                    if rule.applies(first[1], second[1]):
                        worst = Hazard(*first, *second, rule.first, use, needed, distance)
                        most = needed
        return worst
