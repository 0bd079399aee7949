"""Turn the replay of a launch into the record that a run stores: its time by cause and by source line."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from harness.gfx950.counts import Tally, class_of
from harness.gfx950.interface import LINE_BYTES, Cause
from harness.gfx950.timing.chip import CYCLES_PER_NS, INFINITY_CACHE_BYTES, MI355X, Chip
from harness.gfx950.timing.flaws import saved_cycles, wasted_lines
from harness.gfx950.timing.replay import Replayed, replay
from harness.gfx950.timing.traces import TracedLaunch
from harness.model.launches import Flaw, Gain, Timing
from harness.portable.emulation.build import emulator

MOST_LINES = 6  # that are stored
SMALLEST_GAIN_NS = 100

LineOf = Callable[[int], str | None]  # names the source line of an instruction's address


def timing_of(launch: TracedLaunch, tallies: Sequence[Tally], line_of: LineOf, layers: int | None = None) -> Timing:
    """Return what the model expects of a launch, and what the launch would save without each flaw.

    The launch follows a flush, unless it is repeated on so many `layers` in turn.
    """
    if not launch.units:  # The grid was empty.
        return Timing(by_cause={})
    native = emulator().native
    launch, chip = when_repeated(launch, MI355X, layers) if layers else (launch, MI355X)
    replayed = replay(native, launch, chip)
    spent = dict(zip(launch.addresses, replayed.spent, strict=False))  # The last row is for the end of the code.
    lines = {tally.address: line_of(tally.address) for tally in tallies}

    gains = {}
    for flaw, cycles in saved_cycles(native, launch, tallies, replayed, chip).items():
        if _ns(cycles) >= SMALLEST_GAIN_NS:
            blame = Counter[str | None]()
            for tally in tallies:
                blame[lines[tally.address]] += _blame(flaw, tally, spent[tally.address])
            line, most = blame.most_common(1)[0]
            gains[flaw] = Gain(ns=_ns(cycles), line=line if most else None)
    return Timing(by_cause=by_cause(replayed), by_line=_by_line(spent, lines), gains=gains)


def total_of(launch: TracedLaunch, layers: int) -> Timing:
    """Return only the time by cause, of a launch that is repeated on so many layers. That takes a single replay."""
    return Timing(by_cause=by_cause(replay(emulator().native, *when_repeated(launch, MI355X, layers))))


def when_repeated(launch: TracedLaunch, chip: Chip, layers: int) -> tuple[TracedLaunch, Chip]:
    """Return the launch and the chip as they are when the launch is repeated on several layers' buffers in turn.

    Its code stays in the cache. Its buffers stay in the Infinity Cache if those of all layers fit there.
    """
    if layers * LINE_BYTES * sum(region.lines for region in launch.regions) <= INFINITY_CACHE_BYTES:
        buffers = frozenset(region.address for region in launch.regions if region.address)
        launch = dataclasses.replace(launch, warm_buffers=buffers)
    return launch, dataclasses.replace(chip, code_fetch=0)


def by_cause(replayed: Replayed) -> dict[str, float]:
    """Return the nanoseconds of a launch for each cause that has any."""
    after_waves = {"write_back": _ns(replayed.write_back), "slow_clock": _ns(replayed.slow_clock)}
    return _named(replayed.spent.sum(axis=0)) | {cause: ns for cause, ns in after_waves.items() if ns}


def _by_line(spent: dict[int, np.ndarray], lines: dict[int, str | None]) -> dict[str, dict[str, float]]:
    """Return the time by cause for the source lines that take longest, with the longest first."""
    rows = defaultdict(list)
    for address, line in lines.items():
        if line:
            rows[line].append(spent[address])
    sums = {line: np.sum(own, axis=0) for line, own in rows.items()}
    longest = sorted(sums, key=lambda line: -sums[line].sum())[:MOST_LINES]
    return {line: _named(sums[line]) for line in longest if _named(sums[line])}


def _blame(flaw: Flaw, tally: Tally, spent: np.ndarray) -> int:
    """Return how much of a flaw is due to one instruction, in a unit that depends on the flaw."""
    match flaw:
        case "scattered_accesses":
            return wasted_lines(tally)
        case "bank_conflicts":
            return tally.conflicts
        case "vector_work":
            return tally.executed if class_of(tally.instruction) == "vector" else 0
        case "atomics":
            return tally.lines if "_atomic_" in tally.instruction.name else 0
        case "late_loads":
            return round(spent[Cause.MEMORY])
        case "spills" | "idle_units" | "few_resident":  # These belong to the whole kernel.
            return 0


def _named(cycles: np.ndarray) -> dict[str, float]:
    """Return the nanoseconds for each cause that has any, given the cycles of each `Cause`."""
    return {cause.name.lower(): _ns(cycles[cause]) for cause in Cause if _ns(cycles[cause])}


def _ns(cycles: float) -> float:
    return round(float(cycles) / CYCLES_PER_NS, 1)
