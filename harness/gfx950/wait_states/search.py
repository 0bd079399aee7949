"""Follow each path from each instruction for as long as its rules ask, and find what comes too early on it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from harness.gfx950.instruction import Instruction
from harness.gfx950.wait_states.roles import Registers, Role, Roles, roles
from harness.gfx950.wait_states.rules import RULES, Rule

LONGEST_NOP = 16  # wait states; s_nop reads four bits of its operand
_TAKEN_BRANCH = 5  # wait states of four cycles, in the 22 cycles that the quickest taken branch was measured to need
_LLVM_WINDOW = 20  # the most wait states that LLVM looks back
_RULES_AFTER = {role: [rule for rule in RULES if rule.first is role] for role in Role}
# After these, the next instruction in memory is not the next to run.
_LEAVES = ("s_branch", "s_endpgm", "s_setpc", "s_swappc", "s_call", "s_rfe")

Ways = list[list[int]]  # for each position in a program, the positions that may run next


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
    """All that the search needs to know of one instruction."""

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
    used = 0
    guarded = 0
    reach = 0
    for role, registers in own_roles.items():
        used |= registers
        for rule in _RULES_AFTER[role]:
            wait_states = rule.wait_states_after(instruction)
            demands.append(_Demand(rule, registers, wait_states))
            guarded |= registers
            reach = max(reach, wait_states)
    length = 1
    if instruction.name == "s_nop":
        length += instruction.operands[0].number % LONGEST_NOP
    # A scalar write waits for an earlier write to its register. An MFMA's result replaces what was there, and has
    # rules of its own.
    settled = own_roles.get(Role.SALU_RESULT, 0) | own_roles.get(Role.MFMA_WRITE, 0)
    return _Summary(own_roles, used, tuple(demands), guarded, reach, length, settled)


class WaitStates:
    """The hazards of one program. The search is made once, and a launch only looks again where it found something."""

    def __init__(self, instructions: Sequence[tuple[int, Instruction]]) -> None:
        """Search these instructions, which come with their addresses, in rising order."""
        self._instructions = instructions
        self._summaries = [_summarise(instruction) for _, instruction in instructions]
        self._positions = {address: position for position, (address, _) in enumerate(instructions)}
        self._successors = [self._find_successors(position) for position in range(len(instructions))]
        self._suspects = [
            position
            for position, summary in enumerate(self._summaries)
            if summary.reach and self._hazards_after(position, self._successors)
        ]

    def breaches(self) -> list[Hazard]:
        """Return every pair that breaks a rule on any path, in the order of the code and with the worst first."""
        return _in_order(self._breaches_along(self._successors))

    def hazards(self, executed: Sequence[int] | None = None) -> list[Hazard]:
        """Return the breaches that count. Given how often each instruction ran, follow only paths that waves took."""
        if not self._suspects:
            return []
        ways = self._successors if executed is None else self._ways_taken(executed)
        return _in_order(hazard for hazard in self._breaches_along(ways) if not self._covered_by_branch(hazard, ways))

    def _breaches_along(self, ways: Ways) -> Iterator[Hazard]:
        for start in self._suspects:
            yield from self._hazards_after(start, ways)

    def _find_successors(self, position: int) -> list[int]:
        address, instruction = self._instructions[position]
        addresses = [] if instruction.name.startswith(_LEAVES) else [address + instruction.size]
        if instruction.name == "s_call_b64" or instruction.is_branch:
            addresses.append(instruction.target(address))
        return [self._positions[each] for each in dict.fromkeys(addresses) if each in self._positions]

    def _ways_taken(self, executed: Sequence[int]) -> Ways:
        """Return the successors, less those to which the counts show that no wave went."""
        ways = [
            [target for target in targets if executed[source] and executed[target]]
            for source, targets in enumerate(self._successors)
        ]
        ways_in = Counter(target for targets in ways for target in targets)
        for source, targets in enumerate(ways):
            for target in targets:
                if ways_in[target] == 1 and executed[target] == executed[source]:  # Every wave went there.
                    ways[source] = [target]
        return ways

    def _distances(self, start: int, ways: Ways, limit: int, jump: int = 1) -> dict[tuple[int, Registers], int]:
        """Return the fewest wait states from `start` to each position within `limit`.

        The keys are the position and the registers that are still at risk there. A taken branch counts as `jump`
        wait states.
        """
        nearest: dict[tuple[int, Registers], int] = {}
        steps = [(start, 0, self._summaries[start].guarded)]
        while steps:
            source, since_start, at_risk = steps.pop()
            for target in ways[source]:
                distance = since_start if target == source + 1 else since_start + jump - 1
                if distance < nearest.get((target, at_risk), limit):
                    nearest[target, at_risk] = distance
                    passed = self._summaries[target]
                    steps.append((target, distance + passed.wait_states, at_risk & ~passed.settled))
        return nearest

    def _hazards_after(self, start: int, ways: Ways, jump: int = 1) -> list[Hazard]:
        """Return the hazards whose first instruction is at `start`."""
        hazards = []
        distances = self._distances(start, ways, self._summaries[start].reach, jump)
        for (end, at_risk), distance in distances.items():
            if not at_risk & self._summaries[end].used:
                continue
            if hazard := self._worst(start, end, distance, at_risk):
                hazards.append(hazard)
        return hazards

    def _worst(self, start: int, end: int, distance: int, at_risk: Registers) -> Hazard | None:
        """Return the hazard for the most demanding rule that two instructions break at this distance, if any."""
        first_address, first = self._instructions[start]
        second_address, second = self._instructions[end]
        later_roles = self._summaries[end].roles
        worst = None
        most = distance
        for rule, registers, needed in self._summaries[start].demands:
            for use in rule.then:
                if needed <= most or use not in later_roles:
                    continue
                if later_roles[use] & registers & at_risk and rule.applies(first, second):
                    worst = Hazard(first_address, first, second_address, second, rule.first, use, needed, distance)
                    most = needed
        return worst

    def _covered_by_branch(self, hazard: Hazard, ways: Ways) -> bool:
        """Whether LLVM may have miscounted this path, and the time that its taken branches need makes up for that."""
        start = self._positions[hazard.first_address]
        end = self._positions[hazard.second_address]
        in_real_time = self._hazards_after(start, ways, _TAKEN_BRANCH)
        if any(each.second_address == hazard.second_address for each in in_real_time):
            return False
        return any(self._misleads_llvm(fork, end) for fork, _ in self._distances(start, ways, hazard.needed))

    def _misleads_llvm(self, fork: int, end: int) -> bool:
        """Whether `fork` is a conditional branch at which LLVM may miscount the wait states before `end`.

        LLVM makes two mistakes there, so a compiler's own code can break the rules. It counts an s_branch that follows
        the branch, even on the way that does not run it. And where both ways lead to the same instruction, it pads only
        for the one that it happens to look at first.
        """
        if len(self._successors[fork]) < 2:
            return False
        _, following = self._instructions[fork + 1]
        if following.name == "s_branch":
            return True
        without_fork = list(self._successors)
        without_fork[fork] = []
        for way in self._successors[fork]:
            reached = {position for position, _ in self._distances(way, without_fork, _LLVM_WINDOW)}
            if way != end and end not in reached:
                return False
        return True


def _in_order(hazards: Iterable[Hazard]) -> list[Hazard]:
    return sorted(hazards, key=lambda hazard: (hazard.second_address, -hazard.missing))
