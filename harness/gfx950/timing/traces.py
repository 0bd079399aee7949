"""Choose the workgroups to trace, and collect what their waves did."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.gfx950.interface import (
    LANE_COUNT,
    LINE_BYTES,
    TRACE_KIND_SHIFT,
    Traced,
    WaveTrace,
)
from harness.model.targets import COMPUTE_UNITS

_ROOM = 1 << 24  # words, for all traces of a launch. Pages that are not used cost nothing.
_ROUNDS = 3  # of resident workgroups that are traced on a compute unit. Further rounds are taken to be like these.
_VALUE_MASK = np.uint32((1 << TRACE_KIND_SHIFT) - 1)
_LINE_KIND = np.uint32(Traced.LINE << TRACE_KIND_SHIFT)
_WIDEST_ACCESS = 16  # bytes for each lane


@dataclass(frozen=True)
class UnitTrace:
    """What the traced waves of one compute unit did, in the form that `Replay` in native/interface.h describes."""

    words: np.ndarray
    starts: np.ndarray
    waves_per_workgroup: int
    lines: np.ndarray  # for each line that `words` names, its number among all lines of the launch
    share: float  # of all that the compute unit does

    @property
    def waves(self) -> list[np.ndarray]:
        """The words of each wave as it recorded them."""
        words = self.words.copy()
        is_line = names_line(words)
        words[is_line] = _LINE_KIND | self.lines[words[is_line] & _VALUE_MASK]
        return np.split(words, self.starts[1:-1].astype(int))

    @property
    def line_numbers(self) -> np.ndarray:
        """For each word that names a line, the line's position in `lines`."""
        return self.words[names_line(self.words)] & _VALUE_MASK

    @property
    def workgroup_count(self) -> int:
        return (len(self.starts) - 1) // self.waves_per_workgroup


class TracedRegion(NamedTuple):
    """A buffer that a launch may use, or its arguments."""

    address: int | None  # of the caller's buffer; None for the arguments
    first_line: int
    lines: int  # that the launch touched
    chiplet_lines: int  # the same, counted for each chiplet: what the L2 caches must fetch


@dataclass(frozen=True)
class TracedLaunch:
    """All that the model knows of a launch."""

    units: list[UnitTrace]
    costs: np.ndarray  # of Cost, for each instruction
    addresses: list[int]  # of the instructions
    regions: list[TracedRegion]  # in the order of their lines
    workgroups: int
    resident_workgroups: int  # on the whole chip
    dirty_bytes: int  # that stay in L2 until the kernel ends
    scratch_bytes: int  # for each workgroup
    # The addresses of the buffers that earlier launches left in the Infinity Cache.
    warm_buffers: frozenset[int] = frozenset()


class Recorder:
    """The buffers into which one run of a launch writes its traces."""

    def __init__(self, workgroups: int, threads: int, resident_workgroups: int, scratch_bytes: int) -> None:
        self._workgroups = workgroups
        self._waves_per_workgroup = math.ceil(threads / LANE_COUNT)
        most_per_unit = _ROUNDS * resident_workgroups // COMPUTE_UNITS
        self._by_unit = {unit: _spread(self._all_on(unit), most_per_unit) for unit in _sampled_units(workgroups)}
        self.workgroups = np.array([each for chosen in self._by_unit.values() for each in chosen], np.uint64)

        wave_count = len(self.workgroups) * self._waves_per_workgroup
        scratch_lines = (scratch_bytes + _WIDEST_ACCESS) * LANE_COUNT // LINE_BYTES
        self._words = np.empty((wave_count, _ROOM // max(1, wave_count)), np.uint32)
        self.traces = (WaveTrace * wave_count)()
        for number, words in enumerate(self._words):
            self.traces[number] = WaveTrace(
                words=words.ctypes.data, room=len(words), first_scratch_line=number * scratch_lines
            )

    def unit_traces(self) -> list[UnitTrace]:
        """Return the trace of each compute unit that was sampled."""
        unit_traces = []
        first_wave = 0
        for unit, chosen in self._by_unit.items():
            waves = range(first_wave, first_wave + len(chosen) * self._waves_per_workgroup)
            first_wave = waves.stop
            recorded = [self._words[wave, : self.traces[wave].count] for wave in waves]
            share_of_words = sum(map(len, recorded)) / max(1, sum(self.traces[wave].count for wave in waves))
            share = share_of_words * len(chosen) / len(self._all_on(unit))
            unit_traces.append(joined(recorded, self._waves_per_workgroup, share))
        return unit_traces

    def _all_on(self, unit: int) -> range:
        """Return the workgroups of a compute unit. The chip deals them out in turn."""
        return range(unit, self._workgroups, COMPUTE_UNITS)


def joined(waves: Sequence[np.ndarray], waves_per_workgroup: int, share: float) -> UnitTrace:
    """Return the trace of a compute unit whose waves recorded these words."""
    words = np.concatenate(waves)
    is_line = names_line(words)
    lines, numbers = np.unique(words[is_line] & _VALUE_MASK, return_inverse=True)
    words[is_line] = _LINE_KIND | numbers.astype(np.uint32)
    starts = np.cumsum([0, *map(len, waves)], dtype=np.uint64)
    return UnitTrace(words, starts, waves_per_workgroup, lines, share)


def names_line(words: np.ndarray) -> np.ndarray:
    """Return which of the words name a cache line."""
    return words >> TRACE_KIND_SHIFT == Traced.LINE


def _sampled_units(workgroups: int) -> list[int]:
    """Return the compute units of the first, a middle and the last workgroup. The last often finishes shared work."""
    if not workgroups:
        return []
    busy_units = min(workgroups, COMPUTE_UNITS)
    return sorted({0, busy_units // 2, (workgroups - 1) % COMPUTE_UNITS})


def _spread(workgroups: range, most: int) -> list[int]:
    """Return up to `most` of the workgroups, evenly spaced from the first to the last."""
    places = np.linspace(0, len(workgroups) - 1, min(most, len(workgroups)))
    return [workgroups[round(place)] for place in places]
