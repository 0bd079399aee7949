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
from harness.report.terminal.results_table import verdict_cell

MAX_MATCHES = 3


def print_versions(
    console: Console,
    table: VersionTable,
    changed: Mapping[Version, tuple[int, int]],
    matches: Mapping[Version, list[str]] | None = None,
    details: bool = False,
) -> None:
    """With `matches`, only those versions, each with the lines of its source that matched."""
    shown = [row for row in table.rows if matches is None or row.version in matches]
    columns = ["score", *table.shapes] if table.shapes else []
    several = len({row.version.variant for row in table.rows}) > 1
    print_paragraph(console, history_text.heading(table), style="bold")
    print_paragraph(console, history_text.versions_setting(table))
    facts: dict[str, Sequence[Cell]] = {
        "verdict": [verdict_cell(row.verdict, history_text.verdict(row)) for row in shown],
        "lines": [history_text.lines_changed(changed.get(row.version)) for row in shown],
        "fidelity": [row.fidelity for row in shown] * (len(history_text.fidelities(table)) > 1),
    }
    facts = {name: cells for name, cells in facts.items() if any(cells)}
    rows = [
        [
            history_text.version_name(row, several) + f" ×{len(row.runs)}" * (len(row.runs) > 1),
            *(_time(table, row, column) for column in columns),
            *(cells[index] for cells in facts.values()),
        ]
        for index, row in enumerate(shown)
    ]
    under = {
        index: _remarks(
            row.version.notes, (matches or {}).get(row.version, []), console.width, details or bool(matches)
        )
        for index, row in enumerate(shown)
    }
    headers = ["version", *map(_stacked, columns), *facts]
    print_grid(console, headers, rows, words=len(facts), under=under)
    if columns:
        print_paragraph(
            console,
            f"Times are µs, * marks the best, and ×2 stands for two runs. {history_text.VERSIONS_NOTE}",
            style="dim",
        )
    if matches is None and len(table.rows) > 1 and (leaders := [each for each in columns if table.best(each)]):
        print_grid(console, ["best", "µs", "version"], [_leader(table, each, several) for each in leaders], words=1)
    console.print()


def _stacked(shape: str) -> str:
    """A header that is no wider than its times."""
    return re.sub(r"(?<=\d)(?=x\d)|(?<=,)(?=\w+=)", "\n", shape)


def _time(table: VersionTable, row: VersionRow, column: str) -> Cell:
    if not (time := table.time(row, column)):
        return "- "
    return (
        Text(f"{wording.microseconds(time)}*", "bold green") if column in row.best else f"{wording.microseconds(time)} "
    )


def _leader(table: VersionTable, column: str, several: bool) -> list[Cell]:
    best = table.best(column)
    names = wording.listing([history_text.version_name(row, several) for row in best], 5)
    return [column, wording.microseconds(table.time(best[0], column) or 0), names]


def _remarks(notes: list[str], matches: list[str], width: int, whole: bool) -> list[str]:
    """A line for each note, unless they are wanted whole."""
    lines = [line for note in notes for line in (wrap(note, width - 2) if whole else [" ".join(note.split())])]
    lines += matches[:MAX_MATCHES] + [f"and {len(matches) - MAX_MATCHES} more"] * (len(matches) > MAX_MATCHES)
    return [f"  {line}" if cell_len(line) <= width - 2 else f"  {set_cell_size(line, width - 3)}…" for line in lines]
