"""Versions by shape, in the terminal."""

import re
from collections.abc import Mapping, Sequence
from textwrap import wrap

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from harness.analysis.history.versions import Version, VersionRow, VersionTable
from harness.report import history_text, wording
from harness.report.terminal.grid import Cell, print_grid, print_paragraph
from harness.report.terminal.variant_table import verdict_cell

MAX_MATCHES = 3


def print_versions(
    console: Console,
    table: VersionTable,
    changed: Mapping[Version, tuple[int, int]],
    matches: Mapping[Version, list[str]] | None = None,
    details: bool = False,
) -> None:
    """Print a table of versions, and the best version of each column.

    `changed` has the numbers of lines that each version added and removed. With `matches`, only the versions in it are
    printed, each with the lines of its source that matched.
    """
    shown = [row for row in table.rows if matches is None or row.version in matches]
    time_columns = ["score", *table.shapes] if table.shapes else []
    with_variant = len({row.version.variant for row in table.rows}) > 1
    word_columns = _word_columns(table, shown, changed)

    rows: list[list[Cell]] = []
    remarks = {}
    for index, row in enumerate(shown):
        times = [_time_cell(table, row, column) for column in time_columns]
        words = [cells[index] for cells in word_columns.values()]
        rows.append([_name_and_runs(row, with_variant), *times, *words])
        matching_lines = matches[row.version] if matches else []
        remarks[index] = _remarks(row.version.notes, matching_lines, console.width, whole=details or bool(matches))

    print_paragraph(console, history_text.heading(table), style="bold")
    print_paragraph(console, history_text.versions_setting(table))
    headers = ["version", *map(_stacked, time_columns), *word_columns]
    print_grid(console, headers, rows, words=len(word_columns), under=remarks)
    if time_columns:
        legend = f"Times are µs, * marks the best, and ×2 stands for two runs. {history_text.VERSIONS_NOTE}"
        print_paragraph(console, legend, style="dim")
    if matches is None and len(table.rows) > 1:
        _print_leaders(console, table, time_columns, with_variant)
    console.print()


def _word_columns(
    table: VersionTable, shown: list[VersionRow], changed: Mapping[Version, tuple[int, int]]
) -> dict[str, Sequence[Cell]]:
    """Return the cells of each column after the times, by its header. Empty columns are left out."""
    columns: dict[str, Sequence[Cell]] = {
        "verdict": [verdict_cell(row.verdict, history_text.verdict(row)) for row in shown],
        "lines": [history_text.lines_changed(changed.get(row.version)) for row in shown],
    }
    if len(history_text.fidelities(table)) > 1:
        columns["fidelity"] = [row.fidelity for row in shown]
    return {header: cells for header, cells in columns.items() if any(cells)}


def _name_and_runs(row: VersionRow, with_variant: bool) -> str:
    name = history_text.version_name(row, with_variant)
    return f"{name} ×{len(row.runs)}" if len(row.runs) > 1 else name


def _stacked(shape: str) -> str:
    """Break a shape's label between its dimensions or arguments, so that the header is no wider than the times."""
    return re.sub(r"(?<=\d)(?=x\d)|(?<=,)(?=\w+=)", "\n", shape)


def _time_cell(table: VersionTable, row: VersionRow, column: str) -> Cell:
    """Return a time with a star if it is the best. Other cells end in a space, which keeps the digits in line."""
    time = table.time(row, column)
    if not time:
        return "- "
    if column in row.best:
        return Text(f"{wording.microseconds(time)}*", "bold green")
    return f"{wording.microseconds(time)} "


def _print_leaders(console: Console, table: VersionTable, columns: list[str], with_variant: bool) -> None:
    with_fidelity = len({row.fidelity for row in table.rows if table.time(row, "score")}) > 1
    rows = []
    for column in columns:
        if best := table.best(column):
            names = [history_text.version_name(row, with_variant) for row in best]
            cells = [column, wording.microseconds(table.time(best[0], column) or 0), wording.listing(names, 5)]
            if with_fidelity:
                cells.append("; ".join(dict.fromkeys(row.fidelity for row in best)))
            rows.append(cells)
    word_headers = ["version", "fidelity"] if with_fidelity else ["version"]
    if rows:
        print_grid(console, ["best", "µs", *word_headers], rows, words=len(word_headers))


def _remarks(notes: list[str], matches: list[str], width: int, whole: bool) -> list[str]:
    """Return the indented lines under a version: its notes and its matches. A note gets one line, unless `whole`."""
    room = width - 2
    lines = []
    for note in notes:
        if whole:
            lines += wrap(note, room)
        else:
            lines.append(" ".join(note.split()))
    lines += matches[:MAX_MATCHES]
    if len(matches) > MAX_MATCHES:
        lines.append(f"and {len(matches) - MAX_MATCHES} more")
    return [f"  {_fitted(line, room)}" for line in lines]


def _fitted(line: str, width: int) -> str:
    if cell_len(line) <= width:
        return line
    return f"{set_cell_size(line, width - 1)}…"
