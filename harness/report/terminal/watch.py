"""Print what a save changed under `harness watch`, against the last good version."""

from rich.console import Console
from rich.text import Text

from harness.analysis.gate.counts import MEASURES
from harness.analysis.gate.judgement import Judgement
from harness.analysis.stats.compare import Comparison
from harness.model.launches import counted
from harness.model.records import Result, Run, case_label, shape_of
from harness.report import difference_text, wording
from harness.report.terminal.estimate_pairs import print_estimates
from harness.report.terminal.grid import Cell, print_grid, print_paragraph
from harness.report.terminal.judgement import print_verdict
from harness.report.terminal.notes import print_caveats, print_failures
from harness.report.terminal.styles import VERDICT_STYLES

COUNTED = "Counted in the gfx950 emulator. Nothing here is a measured time."


def print_change(console: Console, run: Run, last_good: Run, judgement: Judgement) -> None:
    if any(result.status != "pass" for result in run.results):
        print_paragraph(
            console, "This save does not pass. The next save is compared with the last good version.", style="bold red"
        )
        print_failures(console, run)
        return
    for obstacle in judgement.obstacles:
        print_paragraph(console, f"No verdict: {obstacle}.", style="bold yellow")
    for verdict in judgement.variants:
        print_verdict(console, verdict)
        if verdict.comparison:
            _print_times(console, run, verdict.comparison)
        if verdict.estimates:
            print_estimates(console, verdict.estimates, sides=("last good", "now"))
            print_paragraph(console, difference_text.LEGEND, style="dim")
    _print_counts(console, last_good, run)
    print_caveats(console, run)


def _print_times(console: Console, run: Run, comparison: Comparison) -> None:
    # With a single shape, the score would only repeat it.
    changes = comparison.changes if len(comparison.shapes) > 1 else comparison.shapes
    rows: list[list[Cell]] = [
        [
            change.title,
            wording.microseconds(change.base),
            wording.microseconds(change.new),
            f"{change.ratio - 1:+.1%}",
            Text(change.verdict, VERDICT_STYLES[change.verdict]),
        ]
        for change in changes
    ]
    print_grid(console, ["shape", "last good µs", "now µs", "change", "verdict"], rows, words=1)
    if not run.environment.platform.is_gpu:
        print_paragraph(console, "These are CPU times, which say nothing about a GPU.", style="dim")
    elif any(result.stand_in for result in run.results):
        print_paragraph(console, wording.STAND_IN_NOTE, style="dim")


def _print_counts(console: Console, last_good: Run, run: Run) -> None:
    """Print the emulator's counts that changed, for each shape that both runs counted."""
    earlier = {shape_of(result.case): result for result in last_good.results if result.set == "benchmark"}
    rows = []
    for after in run.results:
        if after.set != "benchmark" or not counted(after.launches):
            continue
        before = earlier[shape_of(after.case)]
        if not counted(before.launches):
            continue
        first, *others = _changed_figures(before, after)
        rows.append([case_label(after.case), *first])
        rows += [["", *cells] for cells in others]
    if rows:
        stand_in = any(result.stand_in for result in (*last_good.results, *run.results))
        print_grid(console, [wording.marked("shape", stand_in), "", "last good", "now", "change"], rows)
        print_paragraph(console, f"{COUNTED} Counts that stayed the same are left out.", style="dim")
        if stand_in:
            print_paragraph(console, wording.STAND_IN_LEGEND, style="dim")


def _changed_figures(before: Result, after: Result) -> list[list[str]]:
    """Return a row for each count that changed, or else one row that says that none did."""
    rows = []
    new_totals = _totals(after)
    for name, old in _totals(before).items():
        new = new_totals[name]
        if old != new:
            rows.append([name, f"{old:,}", f"{new:,}", _change(old, new)])
    if not rows:
        rows.append(["counts", "", "", "none"])
    return rows


def _totals(result: Result) -> dict[str, float]:
    """Return each count summed over the launches of a call, by its name."""
    totals: dict[str, float] = {"launches": len(result.launches)}
    for measure in MEASURES.values():
        totals[measure.words] = sum(measure.of(launch.counts) for launch in result.launches if launch.counts)
    return totals


def _change(old: float, new: float) -> str:
    if old == 0:
        return "new"
    return f"{new / old - 1:+.1%}"
