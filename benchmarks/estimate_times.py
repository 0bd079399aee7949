"""Real MI355X times, each with the traces of the same call. estimate_data.py writes them, and estimate_fit.py reads."""

import dataclasses
import math
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.gfx950.interface import CHIPLETS, TRACE_KIND_SHIFT
from harness.gfx950.timing.traces import TracedLaunch, joined, names_line
from harness.model.launches import Launch
from harness.model.targets import COMPUTE_UNITS

TUNER = "tuner"  # the mode of the times in aiter's table
A_OPERANDS = (1, 3)  # the numbers of A and its scales among the operands of aiter's GEMM
B_OPERANDS = (2, 4)
TRACED_ROUNDS = 2  # of resident workgroups


class Timed(NamedTuple):
    group: str  # what is left out together: a repository, or a tile of aiter's
    source: str
    shape: str
    mode: str
    ns: float
    launches: list[Launch]
    traces: list[TracedLaunch]  # of the launches that are not a library's
    is_held_out: bool = False  # of every fit


def read_times(folder: Path) -> list[Timed]:
    times = []
    for file in sorted(folder.glob("*.pickle")):
        times += pickle.loads(file.read_bytes())
    return [timed._replace(traces=[on_whole_shape(timed)]) if timed.mode == TUNER else timed for timed in times]


def on_whole_shape(timed: Timed) -> TracedLaunch:
    """Return the launch for a row of aiter's table, which has the trace of only one workgroup."""
    (one,) = timed.traces
    m, n, _ = map(int, timed.shape.split("x"))
    tile_m, tile_n = map(int, timed.group.split("x"))
    columns = math.ceil(n / tile_n)
    workgroups = np.arange(math.ceil(m / tile_m) * columns)

    def tiles_by_chiplet(tiles: np.ndarray) -> int:
        return len(np.unique(tiles * CHIPLETS + workgroups % CHIPLETS))

    copies_of = dict.fromkeys(A_OPERANDS, tiles_by_chiplet(workgroups // columns))
    copies_of |= dict.fromkeys(B_OPERANDS, tiles_by_chiplet(workgroups % columns))
    tiles_of = dict.fromkeys(A_OPERANDS, len(workgroups) // columns) | dict.fromkeys(B_OPERANDS, columns)
    on_unit = math.ceil(len(workgroups) / COMPUTE_UNITS)
    repeats = min(on_unit, TRACED_ROUNDS * one.resident_workgroups // COMPUTE_UNITS)
    regions = [
        region._replace(
            first_line=region.first_line * repeats,
            lines=region.lines * tiles_of.get(region.address or 0, len(workgroups)),
            chiplet_lines=region.chiplet_lines * copies_of.get(region.address or 0, len(workgroups)),
        )
        for region in one.regions
    ]

    (unit,) = one.units
    waves = [with_own_lines(wave, repeat, repeats) for repeat in range(repeats) for wave in unit.waves]
    repeated = joined(waves, unit.waves_per_workgroup, share=unit.share * repeats / on_unit)
    return dataclasses.replace(
        one,
        units=[repeated],
        regions=regions,
        workgroups=len(workgroups),
        dirty_bytes=one.dirty_bytes * len(workgroups),
    )


def with_own_lines(wave: np.ndarray, repeat: int, repeats: int) -> np.ndarray:
    """Return a wave's words with cache lines of their own, which lie between those of the other repeats."""
    lines = wave % (1 << TRACE_KIND_SHIFT)
    return np.where(names_line(wave), wave - lines + lines * repeats + repeat, wave)
