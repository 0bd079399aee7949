"""Predict the traces of a large launch from those of a small one, whose workgroups each do the same work."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from harness.gfx950.interface import CHIPLETS
from harness.gfx950.timing.traces import TracedLaunch, TracedRegion, UnitTrace, joined, names_line
from harness.model.targets import COMPUTE_UNITS


def scaled(launch: TracedLaunch, workgroups: int, growth_of: Callable[[int], float]) -> TracedLaunch:
    """Return the launch as it would be with more workgroups, each like its first.

    `growth_of` gives, for a buffer's address, how many times larger that buffer would be. Nothing is known of the order
    of the workgroups, so those that share a line are taken to be spread over the chiplets.
    """
    if workgroups == launch.workgroups:
        return launch
    unit = launch.units[0]
    first = joined(unit.waves[: unit.waves_per_workgroup], unit.waves_per_workgroup, share=1)
    per_unit = math.ceil(workgroups / COMPUTE_UNITS)
    copies = min(per_unit, launch.resident_workgroups // COMPUTE_UNITS)
    words_kept = unit.share * math.ceil(launch.workgroups / COMPUTE_UNITS) / unit.workgroup_count

    regions = []
    ends = [region.first_line for region in launch.regions[1:]] + [math.inf]
    for region, end in zip(launch.regions, ends, strict=True):
        lines = round(region.lines * (growth_of(region.address) if region.address else 1))
        fetches = workgroups * int(np.count_nonzero((first.lines >= region.first_line) & (first.lines < end)))
        regions.append(TracedRegion(region.address, region.first_line, lines, min(fetches, CHIPLETS * lines)))
    return dataclasses.replace(
        launch,
        units=[_side_by_side(first, copies, share=words_kept * copies / per_unit)],
        regions=regions,
        workgroups=workgroups,
        dirty_bytes=launch.dirty_bytes * workgroups // launch.workgroups,
    )


def _side_by_side(workgroup: UnitTrace, copies: int, share: float) -> UnitTrace:
    """Return the trace of a compute unit that runs copies of one workgroup, each on lines of its own."""
    is_line = names_line(workgroup.words)
    numbers = workgroup.line_numbers
    parts = []
    for copy in range(copies):
        words = workgroup.words.copy()
        words[is_line] += numbers * (copies - 1) + copy
        parts.append(words)
    lengths = np.tile(np.diff(workgroup.starts), copies)
    starts = np.cumsum([0, *lengths.tolist()], dtype=np.uint64)
    lines = np.repeat(workgroup.lines, copies)
    return UnitTrace(np.concatenate(parts), starts, workgroup.waves_per_workgroup, lines, share)
