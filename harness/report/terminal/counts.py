"""What an emulated call did on gfx950, by kernel and by source line."""

from collections.abc import Callable
from itertools import compress

from rich.console import Console

from harness.analysis.stats.score import Standing
from harness.model.launches import NO_LINE, Counts, Launch, counted
from harness.model.records import Result, case_label
from harness.report import wording
from harness.report.terminal.grid import print_grid, print_paragraph
from harness.report.terminal.launches import launch_label

MAX_LINES = 20
LEGEND = (
    "Counted in the gfx950 emulator, for one call. An instruction counts once for each wave. A 128-byte cache line "
    "counts again for each access, so a low number of bytes per line means poor coalescing. For a library call, only "
    "the bytes of its operands are counted."
)
Figure = Callable[[Counts], int]


def _instructions(kind: str) -> Figure:
    """Return the figure that counts the instructions of one kind."""
    return lambda counts: counts.instructions.get(kind, 0)


# The rows of the table by kernel, and the columns of the table by source line.
_BY_KERNEL: dict[str, Figure] = {
    "workgroups": lambda counts: counts.workgroups,
    "  that fit at once": lambda counts: counts.resident_workgroups,
    "instructions": lambda counts: sum(counts.instructions.values()),
    "  vector": _instructions("vector"),
    "  MFMA": _instructions("mfma"),
    "  scalar": _instructions("scalar"),
    "  memory": _instructions("memory"),
    "  scalar memory": _instructions("scalar_memory"),
    "  LDS": _instructions("lds"),
    "  branches": _instructions("branch"),
    "  waits": _instructions("wait"),
    "  barriers": _instructions("barrier"),
    "bytes asked for": lambda counts: counts.requested_bytes,
    "cache lines touched": lambda counts: counts.lines,
    "distinct bytes loaded": lambda counts: counts.loaded_bytes,
    "distinct bytes stored": lambda counts: counts.stored_bytes,
    "LDS cycles": lambda counts: counts.lds_cycles,
    "  from bank conflicts": lambda counts: counts.bank_conflicts,
    "dependent trips to memory": lambda counts: counts.longest_chain.cold_trips if counts.longest_chain else 0,
}
_BY_LINE: dict[str, Figure] = {
    "issue\ncycles": lambda counts: sum(counts.issue_cycles.values()),
    "vector": _instructions("vector"),
    "MFMA": _instructions("mfma"),
    "bytes\nasked for": lambda counts: counts.requested_bytes,
    "cache\nlines": lambda counts: counts.lines,
    "bank\nconflicts": lambda counts: counts.bank_conflicts,
    "waits": _instructions("wait"),
    "barriers": _instructions("barrier"),
}


def print_counts(console: Console, ranked: list[Standing]) -> None:
    results = [result for standing in ranked for result in standing.results]
    emulated = [result for result in results if result.fidelity == "emulated" and counted(result.launches)]
    if not emulated:
        return
    for result in emulated:
        console.print()
        _print_call(console, result)
    console.print()
    print_paragraph(console, LEGEND, style="dim")


def _print_call(console: Console, result: Result) -> None:
    variant = wording.marked(result.variant, result.stand_in)
    print_paragraph(console, f"{variant} on {case_label(result.case)}: counts on gfx950", style="bold")
    launches = {str(number): launch for number, launch in enumerate(result.launches, 1)}
    for number, launch in launches.items():
        print_paragraph(console, f"{number}: {launch_label(launch)}", indent=2)

    rows = []
    for name, figure in _BY_KERNEL.items():
        cells = [_cell(figure, launch) for launch in result.launches]
        if any(cells):
            rows.append([name, *cells])
    print_grid(console, ["launch", *launches], rows)

    for number, launch in launches.items():
        if any(line != NO_LINE for line in launch.by_line):
            _print_source_lines(console, f"launch {number}", launch.by_line)


def _cell(figure: Figure, launch: Launch) -> str:
    value = figure(launch.counts) if launch.counts else 0
    if launch.kind == "library" and not value:
        return ""
    return f"{value:,}"


def _print_source_lines(console: Console, title: str, by_line: dict[str, Counts]) -> None:
    """Print the source lines that matter most, in order of issue cycles, and the sum of the others.

    A line matters by its largest share of any one figure, so that a strided load shows although it issues little. A
    column without any figure is left out.
    """
    figures = {line: [figure(counts) for figure in _BY_LINE.values()] for line, counts in by_line.items()}
    totals = _column_sums(list(figures.values()))

    def largest_share(line: str) -> float:
        return max(value / (total or 1) for value, total in zip(figures[line], totals, strict=True))

    def issue_cycles(line: str) -> int:
        return sum(by_line[line].issue_cycles.values())

    lines = sorted(figures, key=largest_share, reverse=True)
    shown = {line: figures[line] for line in sorted(lines[:MAX_LINES], key=issue_cycles, reverse=True)}
    others = [figures[line] for line in lines[MAX_LINES:]]
    if others:
        shown[f"{len(others)} more"] = _column_sums(others)

    rows = []
    for line, values in shown.items():
        cells = [f"{value:,}" if value else "" for value in compress(values, totals)]
        rows.append([line, *cells])
    print_grid(console, [title, *compress(_BY_LINE, totals)], rows)


def _column_sums(rows: list[list[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]
