"""Source lines for the addresses of a code object, from its DWARF."""

import bisect
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from elftools.dwarf.ranges import BaseAddressEntry

Place = tuple[str, int]  # a file and a line


class _Span(NamedTuple):
    """A range of addresses, and the place in the source that it belongs to. Line 0 means that it has none."""

    start: int
    end: int
    file: str
    line: int


class Lines:
    """The line table of a code object, and its inlined calls."""

    def __init__(self, elf: Any) -> None:
        self._rows: list[_Span] = []
        self._calls: list[_Span] = []  # with the outer ones first
        with suppress(Exception):  # A finding is worth having without its line.
            dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
            for unit in dwarf.iter_CUs():
                self._read(dwarf, unit)
        self._rows.sort()
        self._call_starts = np.array([call.start for call in self._calls], np.uint64)
        self._call_ends = np.array([call.end for call in self._calls], np.uint64)

    def places(self, address: int) -> list[Place]:
        """Return the place of an instruction, and then those of the calls that were inlined around it, from the inside.

        Code that the compiler gave no line has that of the code before it.
        """
        index = bisect.bisect(self._rows, address, key=lambda row: row.start) - 1
        if index < 0 or address >= self._rows[index].end:
            return []
        with_line = next((before for before in range(index, -1, -1) if self._rows[before].line), index)
        row = self._rows[with_line]
        around = np.flatnonzero((self._call_starts <= row.start) & (row.start < self._call_ends))
        calls = [self._calls[number] for number in around[::-1]]
        return [(span.file, span.line) for span in (row, *calls)]

    def _read(self, dwarf: Any, unit: Any) -> None:
        program = dwarf.line_program_for_CU(unit)
        files = _file_names(program)
        states = (entry.state for entry in program.get_entries() if entry.state)
        for state, following in pairwise(states):
            if not state.end_sequence and following.address > state.address:
                self._rows.append(_Span(state.address, following.address, files[state.file], state.line))
        for entry in unit.iter_DIEs():
            if entry.tag == "DW_TAG_inlined_subroutine" and "DW_AT_call_line" in entry.attributes:
                file = files[entry.attributes["DW_AT_call_file"].value]
                line = entry.attributes["DW_AT_call_line"].value
                for start, end in _address_ranges(dwarf, unit, entry.attributes):
                    self._calls.append(_Span(start, end, file, line))


def _file_names(program: Any) -> list[str]:
    """Return the path of each file of a line table, by its number."""
    folders = list(program["include_directory"])
    names = []
    if program["version"] < 5:  # Older tables count from 1.
        folders.insert(0, b"")
        names.append("")
    for file in program["file_entry"]:
        names.append(posixpath.join(folders[file.dir_index], file.name).decode(errors="replace"))
    return names


def _address_ranges(dwarf: Any, unit: Any, attributes: Any) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each piece of code that a debugging entry covers."""
    if "DW_AT_ranges" not in attributes:
        start = attributes["DW_AT_low_pc"].value
        yield start, start + attributes["DW_AT_high_pc"].value
        return
    unit_start = unit.get_top_DIE().attributes.get("DW_AT_low_pc")
    base = unit_start.value if unit_start else 0
    for entry in dwarf.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, unit):
        if isinstance(entry, BaseAddressEntry):
            base = entry.base_address
        elif entry.is_absolute:
            yield entry.begin_offset, entry.end_offset
        else:
            yield base + entry.begin_offset, base + entry.end_offset
