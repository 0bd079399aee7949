"""Work out how long a launch would take, by replaying the traces of a few compute units."""

import ctypes
import math
from dataclasses import dataclass

import numpy as np

from harness.gfx950 import interface
from harness.gfx950.interface import CAUSE_COUNT, FIRST_SCRATCH_LINE, LINE_BYTES, CachedLine, Rates
from harness.gfx950.timing.chip import Chip
from harness.gfx950.timing.traces import TracedLaunch, UnitTrace
from harness.model.targets import COMPUTE_UNITS

_CACHED_LINE = np.dtype(CachedLine)


@dataclass(frozen=True)
class Replayed:
    """The cycles of a launch on its slowest compute unit."""

    unit: UnitTrace
    spent: np.ndarray  # for each instruction and Cause, its part of the time for which the waves run
    write_back: float
    slow_clock: float  # the time that is lost as the clock drops under dense matrix work

    @property
    def cycles(self) -> float:
        return float(self.spent.sum()) + self.write_back + self.slow_clock


def replay(native: ctypes.CDLL, launch: TracedLaunch, chip: Chip) -> Replayed:
    """Replay each traced compute unit, and return the slowest."""
    return max((_replay_unit(native, launch, unit, chip) for unit in launch.units), key=lambda each: each.cycles)


def _replay_unit(native: ctypes.CDLL, launch: TracedLaunch, unit: UnitTrace, chip: Chip) -> Replayed:
    spent = np.zeros((len(launch.costs), CAUSE_COUNT))
    lines = _first_fetches(launch, unit, chip)
    code_arrives = np.zeros(len(launch.costs))
    state = interface.Replay(
        costs=launch.costs.ctypes.data,
        words=unit.words.ctypes.data,
        starts=unit.starts.ctypes.data,
        workgroup_count=unit.workgroup_count,
        waves_per_workgroup=unit.waves_per_workgroup,
        resident_workgroups=launch.resident_workgroups // COMPUTE_UNITS,
        rates=_rates(launch, chip),
        lines=lines.ctypes.data,
        code_arrives=code_arrives.ctypes.data,
        spent=spent.ctypes.data,
    )
    native.replay_traces(ctypes.byref(state))
    # Waves run side by side, so their cycles add up to more than the launch's. Each keeps its share.
    spent *= state.cycles / unit.share / spent.sum()
    matrix_load = state.matrix_cycles / state.cycles * _busy_units(launch) / COMPUTE_UNITS
    scratch_bytes = min(launch.workgroups, launch.resident_workgroups) * launch.scratch_bytes
    dirty_bytes = min(launch.dirty_bytes + scratch_bytes, chip.most_dirty_bytes)
    return Replayed(
        unit,
        spent,
        write_back=dirty_bytes / chip.write_back_rate,
        slow_clock=float(spent.sum()) * chip.clock_drop * matrix_load,
    )


def _first_fetches(launch: TracedLaunch, unit: UnitTrace, chip: Chip) -> np.ndarray:
    """Return a CachedLine for each of a compute unit's lines, with the cost of its first fetch.

    The compute units of a chiplet share its L2, so only one of them has a common line fetched from beyond it.
    """
    lines = np.zeros(len(unit.lines), _CACHED_LINE)
    ends = [region.first_line for region in launch.regions[1:]] + [FIRST_SCRATCH_LINE]
    for region, end in zip(launch.regions, ends, strict=True):
        own = lines[slice(*np.searchsorted(unit.lines, [region.first_line, end]))]
        if not len(own):
            continue
        fetches = _busy_units(launch) * len(own) / unit.share  # by all compute units
        l2_miss_rate = min(1, region.chiplet_lines / fetches)
        is_warm = region.address in launch.warm_buffers
        memory_share = 0 if is_warm else min(1, region.lines / fetches)
        latency = chip.from_cache if is_warm else chip.from_memory
        own["first_latency"] = chip.l2_latency + l2_miss_rate**chip.sharing * (latency - chip.l2_latency)
        from_memory = memory_share * _line_cycles(launch, chip, chip.memory_read_rate)
        own["first_cycles"] = max(_line_cycles(launch, chip, chip.l2_read_rate), from_memory)
    return lines


def _busy_units(launch: TracedLaunch) -> float:
    """Return how many compute units as busy as the busiest it would take to do all of the launch's work."""
    return launch.workgroups / math.ceil(launch.workgroups / COMPUTE_UNITS)


def _line_cycles(launch: TracedLaunch, chip: Chip, chip_rate: float) -> float:
    """Return the cycles for one compute unit to move a line, if all busy ones share a rate of the whole chip."""
    return LINE_BYTES * max(1 / chip.unit_rate, _busy_units(launch) / chip_rate)


def _rates(launch: TracedLaunch, chip: Chip) -> Rates:
    """Return what one compute unit gets of the chip, if all others do as it does. Spills go beyond L2."""
    written_back = _line_cycles(launch, chip, chip.write_back_rate)
    evicted_share = max(0, 1 - chip.most_dirty_bytes / max(1, launch.dirty_bytes))
    return Rates(
        wave_start=chip.wave_start,
        taken_branch=chip.taken_branch,
        code_fetch=chip.code_fetch,
        lds_latency=chip.lds_latency,
        scalar_latency=chip.scalar_latency,
        l1_latency=chip.l1_latency,
        l2_latency=chip.l2_latency,
        atomic_latency=chip.from_cache,
        spill_latency=chip.from_cache,
        store_latency=chip.store_latency,
        line_lookup=chip.line_lookup,
        address_queue=chip.address_queue,
        l2_line=_line_cycles(launch, chip, chip.l2_read_rate),
        spill_line=written_back,
        stored_line=max(_line_cycles(launch, chip, chip.l2_write_rate), evicted_share * written_back),
        atomic_line=_line_cycles(launch, chip, chip.atomic_rate),
        smallest_write=chip.smallest_write,
        l1_lines=chip.l1_lines,
        most_misses=chip.most_misses,
    )
