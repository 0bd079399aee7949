"""Ask the model what a launch would save without each of the flaws that kernels often have."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from harness.gfx950.counts import Tally
from harness.gfx950.interface import LINE_BYTES, Unit
from harness.gfx950.timing.chip import Chip
from harness.gfx950.timing.replay import Replayed, replay
from harness.gfx950.timing.traces import TracedLaunch, joined
from harness.model.launches import Flaw
from harness.model.targets import COMPUTE_UNITS

_NO_WAIT = 63  # the vmcnt that lets a wave go on
_MOST_PARTS = 8  # into which the work of a workgroup is taken to split
_SCATTERED = 2  # An access is scattered if its lines hold more than this many times the bytes that it asks for.

Remedy = Callable[[TracedLaunch], TracedLaunch | None]  # returns None if the launch does not have the flaw


def saved_cycles(
    native: ctypes.CDLL, launch: TracedLaunch, tallies: Sequence[Tally], replayed: Replayed, chip: Chip
) -> dict[Flaw, float]:
    """Return the cycles that the launch would save without each flaw that it has.

    A definite flaw, such as a spill, also makes a kernel look as if it had the general ones. So a general remedy is
    credited only with what it would still save once the definite flaws are gone.
    """
    launch = replace(launch, units=[replayed.unit])
    scattered = np.isin(launch.addresses, [tally.address for tally in tallies if wasted_lines(tally)])
    has_conflicts = any(tally.conflicts for tally in tallies)
    definite: dict[Flaw, Remedy] = {
        "spills": _without_spills,
        "atomics": _with_plain_stores,
        "scattered_accesses": lambda each: _with_costs(each, np.flatnonzero(scattered), is_coalesced=True),
        "bank_conflicts": lambda each: _with_costs(each, _on(each, Unit.LDS) & has_conflicts, has_no_conflicts=True),
    }
    general: dict[Flaw, Remedy] = {
        "late_loads": _with_early_loads,
        "idle_units": _split,
        "few_resident": _with_twice_the_resident,
        "vector_work": _with_half_the_vector_work,
    }

    def saving(before: float, remedied: TracedLaunch) -> float:
        return before - replay(native, remedied, chip).cycles

    saved: dict[Flaw, float] = {}
    clean = launch
    for flaw, remedy in definite.items():
        if remedied := remedy(launch):
            saved[flaw] = saving(replayed.cycles, remedied)
            clean = remedy(clean) or clean
    clean_cycles = replay(native, clean, chip).cycles
    for flaw, remedy in general.items():
        if remedied := remedy(launch):
            saved[flaw] = min(saving(replayed.cycles, remedied), saving(clean_cycles, remedy(clean) or clean))
    if "late_loads" in saved:
        saved["late_loads"] -= chip.from_memory  # Nothing can hide the first trip to memory.
    return saved


def wasted_lines(tally: Tally) -> int:
    """Return how many more lines a scattered instruction touched than its bytes need, or 0 if it is not scattered."""
    needed = max(tally.bytes // LINE_BYTES, tally.executed)
    if tally.instruction.encoding in ("SMEM", "SCRATCH") or tally.lines < _SCATTERED * needed:
        return 0
    return tally.lines - needed


def _on(launch: TracedLaunch, unit: Unit) -> np.ndarray:
    """Return which of the instructions need this part of a compute unit."""
    return launch.costs["unit"] == unit


def _with_costs(launch: TracedLaunch, chosen: np.ndarray, **fields: object) -> TracedLaunch | None:
    """Return the launch with other fields in the Cost of the chosen instructions, or None if none is chosen."""
    if not len(launch.costs[chosen]):
        return None
    costs = launch.costs.copy()
    for name, value in fields.items():
        costs[name][chosen] = value
    return replace(launch, costs=costs)


def _without_spills(launch: TracedLaunch) -> TracedLaunch | None:
    return _with_costs(replace(launch, scratch_bytes=0), launch.costs["is_spill"], is_left_out=True)


def _with_plain_stores(launch: TracedLaunch) -> TracedLaunch | None:
    return _with_costs(launch, _on(launch, Unit.ATOMIC), unit=Unit.STORE)


def _with_early_loads(launch: TracedLaunch) -> TracedLaunch | None:
    """Let no wave wait for a load, as if each had been issued early enough."""
    return _with_costs(launch, _on(launch, Unit.WAIT), memory_left=_NO_WAIT)


def _with_half_the_vector_work(launch: TracedLaunch) -> TracedLaunch | None:
    is_vector = _on(launch, Unit.VECTOR)
    costs = launch.costs[is_vector]
    return _with_costs(launch, is_vector, holds_wave=costs["holds_wave"] // 2, holds_unit=costs["holds_unit"] // 2)


def _with_twice_the_resident(launch: TracedLaunch) -> TracedLaunch | None:
    if launch.workgroups <= launch.resident_workgroups:
        return None
    return replace(launch, resident_workgroups=2 * launch.resident_workgroups)


def _split(launch: TracedLaunch) -> TracedLaunch | None:
    """Share each workgroup's work with the idle compute units. A part is taken to be like the start of the whole."""
    parts = min(COMPUTE_UNITS // launch.workgroups, _MOST_PARTS)
    if parts < 2:
        return None
    (unit,) = launch.units
    waves = [wave[: len(wave) // parts + 1] for wave in unit.waves]
    part = joined(waves, unit.waves_per_workgroup, unit.share)
    return replace(launch, units=[part], workgroups=parts * launch.workgroups)
