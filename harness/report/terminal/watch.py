"""What a save changed, against the last good version."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from harness.analysis.gate.counts import MEASURES
from harness.analysis.gate.judgement import Judgement
from harness.analysis.stats.compare import Comparison
from harness.model.launches import counted
from harness.model.records import Result, Run, shape_label, shape_of
from harness.report import wording
from harness.report.gate import text as verdict_text
from harness.report.gate.table import EXIT_STYLES, VERDICT_STYLES
from harness.report.terminal.grid import Cell, print_grid, print_paragraph
from harness.report.terminal.notes import print_failures, print_warnings

ESTIMATED = "Counted in the gfx950 emulator, and estimated for an MI355X. Nothing here is a measured time."


def print_change(console: Console, run: Run, last_good: Run, judgement: Judgement) -> None:
    if any(result.status != "pass" for result in run.results):
        print_paragraph(console, "It does not pass, so the last good version stays.", style="bold red")
        print_failures(console, run)
        return
    for obstacle in judgement.obstacles:
        print_paragraph(console, f"No verdict: {obstacle}.", style="bold yellow")
    for verdict in judgement.variants:
        print_paragraph(
            console, f"{verdict.variant}: {verdict_text.about(verdict)}", style=EXIT_STYLES[verdict.exit_code]
        )
        for detail in verdict_text.details(verdict):
            print_paragraph(console, detail, indent=2)
        if verdict.comparison:
            _print_times(console, run, verdict.comparison)
    _print_counts(console, last_good, run)
    print_warnings(console, run)


def _print_times(console: Console, run: Run, comparison: Comparison) -> None:
    rows: list[list[Cell]] = [
        [
            change.label,
            wording.microseconds(change.base),
            wording.microseconds(change.new),
            f"{change.ratio - 1:+.1%}",
            Text(change.verdict, VERDICT_STYLES[change.verdict]),
        ]
        for change in (comparison.changes if len(comparison.shapes) > 1 else comparison.shapes)
    ]
    print_grid(console, ["shape", "last good µs", "now µs", "change", "verdict"], rows, words=1)
    if not run.environment.platform.is_gpu:
        print_paragraph(console, "These are CPU times, which say nothing about a GPU.", style="dim")
    elif any(result.stand_in for result in run.results):
        print_paragraph(console, wording.STAND_IN_NOTE, style="dim")


def _print_counts(console: Console, last_good: Run, run: Run) -> None:
    earlier = {shape_of(row.case): row for row in last_good.results if row.set == "benchmark"}
    pairs = [
        (earlier[shape_of(row.case)], row)
        for row in run.results
        if row.set == "benchmark" and counted(row.launches) and counted(earlier[shape_of(row.case)].launches)
    ]
    if not pairs:
        return
    rows: list[list[Cell]] = []
    for before, after in pairs:
        changes = list(_changed_counts(before, after))
        if before.estimate and after.estimate:
            old, new = before.estimate.ns, after.estimate.ns
            changes.insert(0, ["estimated µs", wording.microseconds(old), wording.microseconds(new), _change(old, new)])
        for index, change in enumerate(changes or [["counts", "", "", "none"]]):
            rows.append([shape_label(after.case) * (index == 0), *change])
    print_grid(console, ["shape", "", "last good", "now", "change"], rows)
    print_paragraph(console, f"{ESTIMATED} Counts that stayed the same are left out.", style="dim")


def _changed_counts(before: Result, after: Result) -> Iterator[list[str]]:
    totals = {"launches": [len(result.launches) for result in (before, after)]}
    for measure in MEASURES.values():
        totals[measure.words] = [
            sum(measure.of(launch.counts) for launch in result.launches if launch.counts) for result in (before, after)
        ]
    return ([words, f"{old:,}", f"{new:,}", _change(old, new)] for words, (old, new) in totals.items() if old != new)


def _change(old: float, new: float) -> str:
    return "none" if old == new else f"{new / old - 1:+.1%}" if old else "new"
