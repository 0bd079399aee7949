"""A judgement in the terminal."""

from rich.console import Console
from rich.text import Text

from harness.analysis.gate.judgement import Judgement
from harness.analysis.gate.verdicts import VariantVerdict
from harness.analysis.stats.compare import Comparison
from harness.errors import Exit
from harness.report.gate import text as verdict_text
from harness.report.terminal.estimate_pairs import print_estimates
from harness.report.terminal.grid import Cell, print_grid, print_paragraph
from harness.report.terminal.styles import VERDICT_STYLES

EXIT_STYLES = {Exit.OK: "bold", Exit.FAILED: "bold red", Exit.NO_VERDICT: "bold yellow"}


def print_judgement(console: Console, judgement: Judgement) -> None:
    print_paragraph(console, verdict_text.setting(judgement), style="bold")
    print_paragraph(console, f"BASE: {verdict_text.side_line(judgement.base)}")
    print_paragraph(console, f"NEW:  {verdict_text.side_line(judgement.new)}")
    previous_was_long = True
    for verdict in judgement.variants:
        # Verdicts of a single line follow each other without a blank line.
        is_long = bool(verdict.comparison or verdict.estimates or verdict.details)
        if is_long or previous_was_long:
            console.print()
        previous_was_long = is_long
        print_verdict(console, verdict)
        if verdict.comparison:
            _print_comparison(console, verdict.comparison)
        if verdict.estimates:
            print_estimates(console, verdict.estimates, sides=("BASE", "NEW"))
    console.print()
    for legend in verdict_text.legends(judgement):
        print_paragraph(console, legend, style="dim")
    for note in judgement.notes:
        print_paragraph(console, f"note: {note}")
    print_paragraph(console, verdict_text.headline(judgement), style=EXIT_STYLES[judgement.exit_code])
    for obstacle in judgement.obstacles:
        print_paragraph(console, f"{obstacle}.", indent=2)


def print_verdict(console: Console, verdict: VariantVerdict) -> None:
    """Print one variant's outcome and its details, without its times."""
    print_paragraph(console, f"{verdict.variant}: {verdict_text.about(verdict)}", style=EXIT_STYLES[verdict.exit_code])
    for detail in verdict_text.details(verdict):
        print_paragraph(console, detail, indent=2)


def _print_comparison(console: Console, comparison: Comparison) -> None:
    rows: list[list[Cell]] = []
    for change in comparison.changes:
        *figures, verdict = verdict_text.cells(change)
        rows.append([change.title, *figures, Text(verdict, VERDICT_STYLES[change.verdict])])
    print_grid(console, ["shape", *verdict_text.COLUMNS], rows, words=1)
