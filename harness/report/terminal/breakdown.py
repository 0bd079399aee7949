"""Where the time of each estimate goes, and what to try: in full for a profile, and in brief for `--details`."""

from rich.cells import cell_len
from rich.console import Console

from harness.report import breakdown_text
from harness.report.breakdown_rows import Breakdown, Part, Row, breakdowns, figure, without_breakdown
from harness.report.breakdown_text import CAUSES, GROUPS
from harness.report.entries import Entry
from harness.report.estimate_text import MARK
from harness.report.terminal.grid import MAX_NAME_WIDTH, Cell, dim_row, print_grid, print_paragraph

_TIME_HEADER = f"estimated\n{MARK} µs"
_EIGHTHS = " ▏▎▍▌▋▊▉"
_FULL_BLOCK = "█"
_BAR_SHARE = 0.2  # of the console's width, for a bar as long as the whole call
_FIGURES_WIDTH = 23  # the room that the columns between a part's name and its bar need
_LINE_TIME_WIDTH = 11  # the same, between a source line and its causes


def print_breakdowns(console: Console, entries: list[Entry]) -> None:
    """Print the parts, the source lines and the suggestions of each shape, and then what the causes mean."""
    calls = [(entry.name, call) for entry in entries for call in breakdowns(entry)]
    for name, call in calls:
        console.print()
        print_paragraph(console, f"{name} on {call.shape}: {breakdown_text.TITLE.lower()}", style="bold")
        _print_parts(console, call)
        for part in call.parts:
            if part.lines:
                _print_lines(console, part)
        _print_advice(console, call)
    if calls:
        console.print()
    for cause, (name, meaning) in CAUSES.items():
        if any(cause in call.total.by_cause for _, call in calls):
            print_paragraph(console, f"{name}: {meaning}", style="dim")
    _print_missing(console, entries)


def print_brief_breakdowns(console: Console, entries: list[Entry]) -> None:
    """Print a table for each variant, with each shape's time by group of causes, and under it the suggestions."""
    calls_by_variant = {entry.name: calls for entry in entries if (calls := breakdowns(entry))}
    if calls_by_variant:
        console.print()
        print_paragraph(console, f"{breakdown_text.TITLE}, in estimated µs, and what to try", style="bold")
    for name, calls in calls_by_variant.items():
        _print_groups(console, name, calls)
        for call in calls:
            if call.advice:
                print_paragraph(console, f"On {call.shape}:")
            for sentences in call.advice:
                print_paragraph(console, sentences, indent=2)
    if calls_by_variant:
        console.print()
        print_paragraph(console, "`harness profile` divides each estimate by launch and by source line.", style="dim")
    _print_missing(console, entries)


def _print_missing(console: Console, entries: list[Entry]) -> None:
    if names := without_breakdown(entries):
        console.print()
        print_paragraph(console, breakdown_text.run_again(names))


def _print_parts(console: Console, call: Breakdown) -> None:
    bar_width = round(_BAR_SHARE * console.width)

    def share_and_bar(row: Row) -> list[str]:
        share = row.ticks / call.total.ticks
        return [f"{share:.0%}", _bar(share * bar_width)]

    rows: list[list[Cell]] = []
    for part in call.parts:
        rows.append([part.row.name, part.row.figure, "", *share_and_bar(part.row)])
        for cause in part.causes:
            rows.append(dim_row([f"  {cause.name}", "", cause.figure, *share_and_bar(cause)]))
    rows.append([call.total.name, f"{MARK}{call.total.figure}", "", *share_and_bar(call.total)])
    name_width = max(console.width - _FIGURES_WIDTH - bar_width, console.width // 2)
    print_grid(console, ["part", _TIME_HEADER, "of\nwhich", "share", ""], rows, words=1, name_width=name_width)


def _bar(length: float) -> str:
    """Return a bar of this many characters, to the nearest eighth. The shortest can still be seen."""
    full, eighths = divmod(max(round(8 * length), 1), 8)
    return (_FULL_BLOCK * full + _EIGHTHS[eighths]).rstrip()


def _print_lines(console: Console, part: Part) -> None:
    console.print()
    print_paragraph(console, f"By source line, {part.row.name}")
    name_width = min(max(cell_len(line.name) for line in part.lines), MAX_NAME_WIDTH)
    room = console.width - name_width - _LINE_TIME_WIDTH
    rows = []
    for line in part.lines:
        causes = ", ".join(line.main_causes)
        if len(causes) > room:
            causes = ",\n".join(line.main_causes)
        rows.append([line.name, line.figure, causes])
    print_grid(console, ["line", _TIME_HEADER, "mostly"], rows, words=1)


def _print_advice(console: Console, call: Breakdown) -> None:
    console.print()
    print_paragraph(console, breakdown_text.ADVICE_TITLE, style="bold")
    for number, sentences in enumerate(call.advice, 1):
        print_paragraph(console, sentences, indent=5, marker=f"{number}. ")
    if not call.advice:
        print_paragraph(console, breakdown_text.NO_ADVICE, indent=2)


def _print_groups(console: Console, name: str, calls: list[Breakdown]) -> None:
    groups = [group for group in GROUPS if any(group in call.total.by_group for call in calls)]
    rows = []
    for call in calls:
        by_group = call.total.by_group
        cells = [figure(by_group[group]) if group in by_group else "" for group in groups]
        rows.append([call.shape, f"{MARK}{call.total.figure}", *cells])
    headers = ["\n".join(group.rsplit(" ", 1)) for group in groups]
    print_grid(console, [name, "total", *headers], rows)
