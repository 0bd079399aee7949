"""What `--details` adds to a run's tables: host times, rates, ties, breakdowns and emulated times."""

from collections.abc import Callable
from itertools import compress

from rich.console import Console

from harness.analysis.stats.score import cases_of, ranked_time
from harness.analysis.stats.yardsticks import rates, yardsticks_of
from harness.model.records import Result, Run, case_label
from harness.report import estimate_text, wording
from harness.report.entries import Entry
from harness.report.terminal.breakdown import print_brief_breakdowns
from harness.report.terminal.grid import Cell, case_header, print_grid, print_paragraph
from harness.report.terminal.variant_table import verdict_cell


def print_details(console: Console, run: Run, entries: list[Entry]) -> None:
    timed = [entry for entry in entries if entry.timed]
    _print_host_times(console, run, timed)
    for entry in timed:
        _print_rates(console, run, entry)
    _print_ties(console, entries)
    if run.protocol.mode != "profile":  # A profile has shown its breakdowns in full.
        print_brief_breakdowns(console, entries)
    _print_emulated_times(console, run, entries)


def _print_ties(console: Console, entries: list[Entry]) -> None:
    rows = []
    for entry in entries:
        if entry.estimated and entry.estimated.ties:
            rows.append([entry.name, wording.listing(entry.estimated.ties)])
    if rows:
        print_grid(console, ["variant", "its estimate ties with"], rows, words=1)
    if any(entry.estimated for entry in entries):
        print_paragraph(console, estimate_text.RANGE_NOTE, style="dim")


def _print_by_shape(
    console: Console, run: Run, title: str, shown: list[Entry], cell: Callable[[Result | None], Cell]
) -> None:
    """Print a table with a row for each variant, and a cell for each benchmark case."""
    cases = cases_of(run, "benchmark")
    rows: list[list[Cell]] = []
    for entry in shown:
        cells = [cell(entry.standing.result("benchmark", case)) for case in cases]
        rows.append([entry.name, *cells])
    print_grid(console, [title, *map(case_header, cases)], rows)


def _print_host_times(console: Console, run: Run, timed: list[Entry]) -> None:
    shown = [entry for entry in timed if any(result.host_time is not None for result in entry.standing.results)]
    if shown:
        _print_by_shape(console, run, "host µs", shown, _host_time_cell)
        print_paragraph(
            console, "This problem's rules include host time, for as long as the GPU waits for the host.", style="dim"
        )


def _host_time_cell(result: Result | None) -> Cell:
    if result is None or result.host_time is None or not result.stats:
        return "-"
    return f"{result.host_time / 1e3:.1f} ({result.host_time / result.stats.mean:.0%})"


def _print_rates(console: Console, run: Run, entry: Entry) -> None:
    """Print one variant's samples, rates and ratios to the yardsticks. A column without any figure is left out."""
    rows = []
    for result in entry.standing.results:
        time = ranked_time(result)
        if not time or not result.stats:
            continue
        speed = rates(time, yardsticks_of(run, result.case))
        retaken = sum(each_round.retaken for each_round in result.rounds)
        row = [case_label(result.case), str(result.stats.runs or ""), str(retaken) if result.rounds else ""]
        for rate in (speed.tflops, speed.gigabytes_per_second):
            row.append(wording.figure(rate) if rate else "")
        for ratio in (speed.times_launch, speed.times_read, speed.times_library):
            row.append(f"{ratio:.2f}×" if ratio else "")
        rows.append(row)

    headers = [entry.name, "samples", "retaken", "TFLOP/s", "GB/s", "launch", "read B", "bf16 GEMM"]
    filled = [any(column) for column in zip(*rows, strict=True)]
    print_grid(console, list(compress(headers, filled)), [list(compress(row, filled)) for row in rows])


def _print_emulated_times(console: Console, run: Run, entries: list[Entry]) -> None:
    shown = [
        entry
        for entry in entries
        if any(result.stats and result.fidelity == "emulated" for result in entry.standing.results)
    ]
    if shown:
        _print_by_shape(console, run, "emulated", shown, _emulated_time_cell)
        print_paragraph(console, wording.EMULATED_NOTE, style="dim")


def _emulated_time_cell(result: Result | None) -> Cell:
    if result is None:
        return "-"
    if result.status != "pass":
        return verdict_cell(result.status)
    if not result.stats or ranked_time(result):
        return "-"
    return wording.duration(result.stats.mean)
