"""The table with a column for each benchmark shape, in which the best of each shape is marked."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from harness.analysis.estimate_table import on_mi355x
from harness.analysis.stats.score import cases_of, ranked_time
from harness.analysis.stats.yardsticks import yardstick_score, yardsticks_of
from harness.model.launches import Estimate
from harness.model.records import Case, Result, Run
from harness.report import estimate_text, wording
from harness.report.entries import Entry, estimated_ns
from harness.report.terminal.grid import Cell, case_header, dim_row, print_grid
from harness.report.terminal.variant_table import YARDSTICKS, verdict_cell

_BEST = "*"
_UNMARKED = " "  # This keeps the digits in line with those of a cell that ends in a star.


@dataclass(frozen=True)
class _Figure:
    """A measured or an estimated time, and the text that shows it."""

    ns: float
    text: str


@dataclass(frozen=True)
class _Row:
    entry: Entry
    cells: list[_Figure | Cell]


def print_shapes(console: Console, run: Run, entries: list[Entry], details: bool) -> list[str]:
    """Print the measured times and then the estimates, and return the sentences that explain the table.

    Times compete only with times, and estimates with estimates. `details` adds the yardsticks.
    """
    cases = cases_of(run, "benchmark")
    timed = [_measured_row(entry, cases) for entry in entries if entry.timed]
    estimated = []
    if len(cases) > 1:  # The estimates of a single shape would only repeat the scores.
        estimated = [_estimated_row(entry, cases) for entry in sorted(entries, key=estimated_ns) if entry.estimated]
    if not timed and not estimated:
        return []

    rows = _with_best_marked(timed)
    if timed and details:
        rows += _yardstick_rows(run, cases)
    headings = {}
    if timed and estimated:
        headings[len(rows) - 1] = [f"{estimate_text.TITLE}s, not measured:"]
    for row, cells in zip(estimated, _with_best_marked(estimated), strict=True):
        rows.append(cells)
        if not on_mi355x(run):
            rows += _rows_measured_on_chip(row.entry)
    print_grid(console, ["µs" if timed else "estimated µs", *map(case_header, cases)], rows, under=headings)

    legend = [_error_legend(timed)] if timed else []
    if len(timed) > 1 or len(estimated) > 1:
        legend.append(f"{_BEST} marks the best of a shape, among the variants that pass.")
    return legend


def _measured_row(entry: Entry, cases: list[Case]) -> _Row:
    return _Row(entry, [_measured_cell(entry.standing.result("benchmark", case)) for case in cases])


def _measured_cell(result: Result | None) -> _Figure | Cell:
    if result is None or result.status != "pass":
        return _without_pass(result)
    if not result.stats or not ranked_time(result):
        return result.fidelity + _UNMARKED
    return _Figure(result.stats.mean, wording.mean_and_error(result.stats))


def _estimated_row(entry: Entry, cases: list[Case]) -> _Row:
    assert entry.estimated
    results = [entry.standing.result("benchmark", case) for case in cases]
    return _Row(entry, list(map(_estimated_cell, results, entry.estimated.estimates)))


def _estimated_cell(result: Result | None, estimate: Estimate | None) -> _Figure | Cell:
    if result and result.status != "pass":
        return _without_pass(result)
    if estimate:
        return _Figure(estimate.ns, estimate_text.time(estimate))
    return ("none" if result else "-") + _UNMARKED


def _without_pass(result: Result | None) -> Cell:
    if result is None:
        return "-" + _UNMARKED
    return verdict_cell(result.status, result.status + _UNMARKED)


def _with_best_marked(rows: list[_Row]) -> list[list[Cell]]:
    """Return the rows as they are printed. A variant that did not pass every case holds no column's best."""
    printed: list[list[Cell]] = [[row.entry.name] for row in rows]
    for column in zip(*(row.cells for row in rows), strict=True):
        contenders = [cell for row, cell in zip(rows, column, strict=True) if row.entry.passed]
        best = min((cell.ns for cell in contenders if isinstance(cell, _Figure)), default=None)
        for row, cell, cells in zip(rows, column, printed, strict=True):
            if not isinstance(cell, _Figure):
                cells.append(cell)
            elif len(rows) > 1 and row.entry.passed and cell.ns == best:
                cells.append(Text(cell.text + _BEST, "bold green"))
            else:
                cells.append(cell.text + _UNMARKED)
    return printed


def _rows_measured_on_chip(entry: Entry) -> list[list[Cell]]:
    """Return a row with the times of the same code on an MI355X, or no row if none is stored."""
    if not entry.estimated or not any(entry.estimated.measured):
        return []
    times = [wording.microseconds(time) if time else "-" for time in entry.estimated.measured]
    return [dim_row([f"  {estimate_text.MEASURED}", *(time + _UNMARKED for time in times)])]


def _yardstick_rows(run: Run, cases: Sequence[Case]) -> list[list[Cell]]:
    rows = []
    for name, label in YARDSTICKS.items():
        if yardstick_score(run, name):
            measured = [getattr(yardsticks_of(run, case), name) for case in cases]
            rows.append(dim_row([label, *(wording.mean_and_error(stats) + _UNMARKED for stats in measured)]))
    return rows


def _error_legend(timed: list[_Row]) -> str:
    rounds = max(len(result.rounds) for row in timed for result in row.entry.standing.results)
    if rounds > 1:
        return f"Mean ± standard error, over {rounds} processes."
    if rounds == 1:
        return "Mean ± standard error within one process."
    return "Mean ± standard error."
