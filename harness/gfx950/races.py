"""Decide whether a launch has a race. The compiled part checks one run; this module chooses which runs to make.

Most launches need one. Those in which a wave reads a flag are run backwards too, because the order of the waves then
decides who reads from whom. If a workgroup had to wait, further runs let it go on as early as it can. Where a load
races, the launch is run with other values in place of those that it loaded, and the race counts if the results change.

Such runs also show whether a maximum has dropped poison, where a GPU's garbage could have been the largest value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from harness.gfx950 import findings
from harness.gfx950.execution import BACKWARDS, POISON, Execution, Launch, Order, Spoiling, execute
from harness.gfx950.findings import LaunchFinding, LineOf

# Poison and zero give each bit both of its values. The third is large and finite in every float format.
_ZERO, _LARGE = 0x00, 0x7B
_SPOIL_FORWARDS, _SPOIL_BACKWARDS = (POISON, _ZERO), (_LARGE,)
_SPARE_LOOP_WATCHES = 256


@dataclass
class Checked:
    execution: Execution  # the run whose results are in memory
    found: list[LaunchFinding]  # by all runs


def run_and_check(launch: Launch, cores: int, line_of: LineOf) -> Checked:
    """Run the launch, and leave in memory what it gives when its waves and workgroups start from the lowest."""
    execution = execute(launch, cores)
    if len(execution.runners) > 1 and _threads_may_have_raced(execution):
        execution.memory.undo()
        execution = execute(launch)
    found = findings.of_execution(execution, line_of)
    other_orders = _other_orders(execution)
    dropped = findings.dropped_poison(execution, line_of) if launch.program.takes_maxima else None
    if not other_orders and not dropped:
        return Checked(execution, found)

    results = execution.memory.results()
    expected = _outcome_and_undo(execution)
    found = _with_racy_loads_judged(execution, expected, found, line_of)
    while other_orders and _only_warnings(found):
        other = execute(launch, order=other_orders.pop(0))
        its_own = findings.of_execution(other, line_of)
        found += _with_racy_loads_judged(other, _outcome_and_undo(other), its_own, line_of)
        other_orders += _eager_twin(other)
    if dropped and _only_warnings(found) and _only_large_garbage_matters(execution, expected):
        found.append(dropped)
    for result in results:
        result.put_back()
    return Checked(execution, found)


def _other_orders(execution: Execution) -> list[Order]:
    if not execution.state.racy_count and not execution.state.read_a_flag:
        return []
    return [BACKWARDS, *_eager_twin(execution)]


def _eager_twin(execution: Execution) -> list[Order]:
    """A loop that waits for too low a count does harm only if it sees its flag before the last change."""
    order = execution.order
    return [order._replace(eager=True)] if execution.state.waited and not order.eager else []


def _only_warnings(found: list[LaunchFinding]) -> bool:
    return all(finding.severity == "warning" for finding in found)


def _only_large_garbage_matters(execution: Execution, expected: object) -> bool:
    """If zeros change the results too, then poison has reached memory, and the check of the answer will judge it."""
    no_loads = execution.racy_loads()[:0]

    def matters(garbage: int) -> bool:
        return _outcome_with(execution, no_loads, garbage=garbage) != expected

    return matters(_LARGE) and not matters(_ZERO)


def _threads_may_have_raced(execution: Execution) -> bool:
    """A race in global memory is one between our own threads too, so what such a run gives cannot be repeated."""
    races = [each.race for each in execution.findings()]
    races += execution.races if execution.state.racy_count else []
    return any(race.missing and not race.in_lds for race in races)


def _with_racy_loads_judged(
    execution: Execution, expected: object, found: list[LaunchFinding], line_of: LineOf
) -> list[LaunchFinding]:
    """Add a race to the findings of a run that was undone, if the value of a racy load changes its outcome.

    That race comes first, as it may be the cause of whatever else went wrong.
    """
    racy, state = execution.racy_loads(), execution.state
    if any(finding.severity == "unsupported" for finding in found):
        return found

    def matters(loads: np.ndarray, byte: int) -> bool:
        return _outcome_with(execution, loads, byte) != expected

    # Flags are tried apart, because a stale flag can keep a wave from loading the data that it guards.
    data, flags = racy[racy["is_flag"] == 0], racy[racy["is_flag"] != 0]
    trials = [(data, byte) for byte in (_SPOIL_BACKWARDS if state.backwards else _SPOIL_FORWARDS)]
    for loads, byte in [*trials, (flags, 0)]:
        if len(loads) and matters(loads, byte):
            position = _instruction_to_blame(loads, partial(matters, byte=byte))
            return [findings.race(execution.races[position], execution, line_of), *found]
    if state.racy_count > len(racy):
        return [*found, findings.too_many_racy_loads(execution)]
    return found


def _instruction_to_blame(loads: np.ndarray, matter: Callable[[np.ndarray], bool]) -> int:
    """Bisect the instructions of loads whose values matter, and return the position of one that does by itself."""
    while len(positions := np.unique(loads["instruction"])) > 1:
        in_first_half = loads["instruction"] < positions[len(positions) // 2]
        loads = loads[in_first_half] if matter(loads[in_first_half]) else loads[~in_first_half]
    return int(positions[0])


def _outcome_with(execution: Execution, loads: np.ndarray, byte: int = POISON, garbage: int = POISON) -> object:
    """Repeat a run with other values, as `Spoiling` describes them."""
    spoiling = Spoiling(loads, byte, 2 * execution.state.loop_watches + _SPARE_LOOP_WATCHES, garbage)
    return _outcome_and_undo(execute(execution.launch, order=execution.order, spoiling=spoiling))


def _outcome_and_undo(execution: Execution) -> object:
    """Return a value that is equal for two runs if they stopped alike and left the same in memory."""
    stops = [(each.problem, each.instruction) for each in execution.findings() if findings.stops_the_launch(each)]
    digest = execution.memory.digest()
    execution.memory.undo()
    # How far the other workgroups came before a stop depends on our threads.
    return stops[:1] or digest
