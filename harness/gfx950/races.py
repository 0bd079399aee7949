"""Decide whether a launch has a race. The C++ part checks one run; this module chooses which runs to make.

Most launches need one. Those in which a wave reads a flag are run backwards too, because the order of the waves then
decides who reads from whom. If a workgroup had to wait, further runs let it go on as early as it can. Where a load
races, the launch is run with other values in place of those that it loaded, and the race counts if the results change.

Such runs also show whether a maximum has dropped poison, where a GPU's garbage could have been the largest value.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from harness.gfx950 import findings
from harness.gfx950.execution import BACKWARDS, Execution, Launch, Order, Replacement, execute
from harness.gfx950.findings import LaunchFinding, LineOf
from harness.gfx950.interface import POISON, Missing

# What a run came to: the problem and the instruction that stopped it, or else a hash of what it left in memory.
Outcome = tuple[int, int] | bytes

# Poison and zero give each bit both of its values. The third byte is large and finite in every float format.
_ZERO = 0x00
_LARGE = 0x7B
_BYTES_TO_TRY_FORWARDS = (POISON, _ZERO)
_BYTES_TO_TRY_BACKWARDS = (_LARGE,)
_SPARE_LOOP_WATCHES = 256  # A run with other values may loop twice as long as the first run, and this much longer.


class Checked(NamedTuple):
    first_run: Execution
    findings: list[LaunchFinding]  # of all runs
    needed_other_runs: bool


def run_and_check(launch: Launch, cores: int, line_of: LineOf) -> Checked:
    """Run the launch as often as the check needs.

    The first run's waves and workgroups start from the lowest, and its results are the ones that are left in memory.
    """
    execution = execute(launch, cores)
    if len(execution.host_threads) > 1 and _threads_may_have_raced(execution):
        execution.memory.undo()
        execution = execute(launch)
    found = findings.of_execution(execution, line_of)
    other_orders = _other_orders(execution)
    dropped = findings.dropped_poison(execution, line_of) if launch.program.takes_maxima else None
    if not other_orders and not dropped:
        return Checked(execution, found, needed_other_runs=False)

    results = execution.memory.results()
    expected = _outcome_and_undo(execution)
    found = _with_racy_loads_judged(execution, expected, found, line_of)
    while other_orders and _only_warnings(found):
        other = execute(launch, order=other_orders.pop(0))
        found_in_other = findings.of_execution(other, line_of)
        found += _with_racy_loads_judged(other, _outcome_and_undo(other), found_in_other, line_of)
        other_orders += _eager_twin(other)
    if dropped and _only_warnings(found) and _only_large_garbage_matters(execution, expected):
        found.append(dropped)
    for result in results:
        result.put_back()
    return Checked(execution, found, needed_other_runs=True)


def _other_orders(execution: Execution) -> list[Order]:
    """Return the orders in which the launch may show a race that this run did not."""
    if not execution.state.racy_count and not execution.state.read_a_flag:
        return []
    return [BACKWARDS, *_eager_twin(execution)]


def _eager_twin(execution: Execution) -> list[Order]:
    """Return the eager form of this run's order, if a workgroup had to wait and the run was not eager itself.

    A loop that waits for too low a count does harm only if it sees its flag before the last change.
    """
    if execution.state.waited and not execution.order.eager:
        return [execution.order._replace(eager=True)]
    return []


def _only_warnings(found: list[LaunchFinding]) -> bool:
    return all(finding.severity == "warning" for finding in found)


def _only_large_garbage_matters(execution: Execution, expected: Outcome) -> bool:
    """Whether the outcome changes with large values in place of the poison that was read, and not with zeros.

    If zeros change it too, then poison has reached memory, and the check of the answer will judge it.
    """
    no_loads = execution.racy_loads()[:0]

    def matters(garbage: int) -> bool:
        return _outcome_with(execution, no_loads, garbage=garbage) != expected

    return matters(_LARGE) and not matters(_ZERO)


def _threads_may_have_raced(execution: Execution) -> bool:
    """Whether the run had a race in global memory. Our own threads then raced too, so it cannot be repeated."""
    races = [finding.race for finding in execution.findings()]
    if execution.state.racy_count:
        races += execution.races
    return any(race.missing != Missing.NOTHING and not race.in_lds for race in races)


def _with_racy_loads_judged(
    execution: Execution, expected: Outcome, found: list[LaunchFinding], line_of: LineOf
) -> list[LaunchFinding]:
    """Add a race to the findings of a run that was undone, if the value of a racy load changes its outcome.

    That race comes first, as it may be the cause of whatever else went wrong.
    """
    if any(finding.severity == "unsupported" for finding in found):
        return found

    def matters(loads: np.ndarray, byte: int) -> bool:
        return _outcome_with(execution, loads, byte) != expected

    racy = execution.racy_loads()
    data = racy[~racy["is_flag"]]
    flags = racy[racy["is_flag"]]
    bytes_to_try = _BYTES_TO_TRY_BACKWARDS if execution.order.backwards else _BYTES_TO_TRY_FORWARDS
    trials = [(data, byte) for byte in bytes_to_try]
    # Flags are tried apart, because a stale flag can keep a wave from loading the data that it guards. They get their
    # values from before the launch, whatever the byte.
    trials.append((flags, _ZERO))
    for loads, byte in trials:
        if len(loads) and matters(loads, byte):
            position = _instruction_to_blame(loads, partial(matters, byte=byte))
            return [findings.describe_race(execution.races[position], execution, line_of), *found]
    if execution.state.racy_count > len(racy):
        return [*found, findings.too_many_racy_loads(execution)]
    return found


def _instruction_to_blame(loads: np.ndarray, matter: Callable[[np.ndarray], bool]) -> int:
    """Bisect the instructions of loads whose values matter, and return the position of one that does by itself."""
    positions = np.unique(loads["instruction"])
    while len(positions) > 1:
        in_first_half = loads["instruction"] < positions[len(positions) // 2]
        first_half = loads[in_first_half]
        loads = first_half if matter(first_half) else loads[~in_first_half]
        positions = np.unique(loads["instruction"])
    return int(positions[0])


def _outcome_with(execution: Execution, loads: np.ndarray, byte: int = POISON, garbage: int = POISON) -> Outcome:
    """Repeat a run with other values, as `Replacement` describes them, and return its outcome."""
    most_loop_watches = 2 * execution.state.loop_watches + _SPARE_LOOP_WATCHES
    replacement = Replacement(loads, byte, most_loop_watches, garbage)
    return _outcome_and_undo(execute(execution.launch, order=execution.order, replacement=replacement))


def _outcome_and_undo(execution: Execution) -> Outcome:
    """Undo a run, and return a value that is equal for two runs if they stopped alike or left the same in memory."""
    digest = execution.memory.digest()
    execution.memory.undo()
    for finding in execution.findings():
        if findings.stops_the_launch(finding):
            # Memory does not count then, as how far the other workgroups came depends on our threads.
            return finding.problem, finding.instruction
    return digest
