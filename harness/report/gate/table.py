"""A judgement in the terminal."""

from rich.console import Console
from rich.text import Text

from harness.analysis.gate.judgement import Judgement
from harness.errors import Exit
from harness.report import wording
from harness.report.gate import text as verdict_text
from harness.report.terminal.grid import Cell, print_grid, print_paragraph

VERDICT_STYLES = {"slower": "bold red", "faster": "green", "undecided": "yellow", "same": ""}
EXIT_STYLES = {Exit.OK: "bold", Exit.FAILED: "bold red", Exit.NO_VERDICT: "bold yellow"}


def print_judgement(console: Console, judgement: Judgement) -> None:
    print_paragraph(console, verdict_text.setting(judgement), style="bold")
    print_paragraph(console, f"BASE: {verdict_text.side_line(judgement.base)}")
    print_paragraph(console, f"NEW:  {verdict_text.side_line(judgement.new)}")
    roomy = True
    for verdict in judgement.variants:
        after_roomy, roomy = roomy, bool(verdict.comparison or verdict.details)
        if roomy or after_roomy:
            console.print()
        print_paragraph(
            console, f"{verdict.variant}: {verdict_text.about(verdict)}", style=EXIT_STYLES[verdict.exit_code]
        )
        for detail in verdict_text.details(verdict):
            print_paragraph(console, detail, indent=2)
        if verdict.comparison:
            rows: list[list[Cell]] = [
                [change.label, *verdict_text.cells(change)[:-1], Text(change.verdict, VERDICT_STYLES[change.verdict])]
                for change in verdict.comparison.changes
            ]
            print_grid(console, ["shape", *verdict_text.COLUMNS], rows, words=1)
    console.print()
    if judgement.timed:
        print_paragraph(console, verdict_text.LEGEND, style="dim")
    if any(verdict.comparison and "stand-in" in verdict.fidelity for verdict in judgement.variants):
        print_paragraph(console, wording.STAND_IN_NOTE, style="dim")
    for note in judgement.notes:
        print_paragraph(console, f"note: {note}")
    print_paragraph(console, verdict_text.headline(judgement), style=EXIT_STYLES[judgement.exit_code])
    for obstacle in judgement.obstacles:
        print_paragraph(console, f"{obstacle}.", indent=2)
