"""A launch's missing wait states, as a finding."""

from functools import lru_cache

import numpy as np

from harness.gfx950.findings import LaunchFinding, LineOf
from harness.gfx950.program import Program
from harness.gfx950.wait_states.search import LONGEST_NOP, Hazard, WaitStates


def check(program: Program, executed: np.ndarray, line_of: LineOf) -> list[LaunchFinding]:
    """Return a failure for the first hazard that the launch ran into, or nothing if it ran into none.

    `executed` counts each instruction for each host thread, and `line_of` gives the source line of an address.
    """
    hazards = _wait_states(program).hazards(executed.sum(axis=0).tolist())
    return [_describe(hazards, line_of)] if hazards else []


@lru_cache(maxsize=256)
def _wait_states(program: Program) -> WaitStates:
    return WaitStates(program.instructions)


def _describe(hazards: list[Hazard], line_of: LineOf) -> LaunchFinding:
    hazard = hazards[0]
    lack = "1 wait state" if hazard.missing == 1 else f"{hazard.missing} wait states"
    remedy = " and ".join(f"`{nop}`" for nop in nops(hazard.missing))
    text = f"lacks {lack}: put {remedy} before `{hazard.second}`, which follows `{hazard.first}`"
    if line := line_of(hazard.first_address):
        text += f" at {line}"
    detail = f"gfx950 needs {hazard.needed} between {hazard.cause} and {hazard.use}, and the code has {hazard.present}"
    others = len({each.second_address for each in hazards}) - 1
    if others == 1:
        detail += "; 1 more instruction comes too early"
    elif others > 1:
        detail += f"; {others} more instructions come too early"
    subjects = (str(hazard.missing), str(hazard.first), str(hazard.second))
    return LaunchFinding("wait_states", "failure", text, detail, hazard.second_address, subjects)


def nops(wait_states: int) -> list[str]:
    """Return the shortest code that waits this long. `s_nop N` is N + 1 wait states."""
    lengths = (min(left, LONGEST_NOP) for left in range(wait_states, 0, -LONGEST_NOP))
    return [f"s_nop {length - 1}" for length in lengths]
