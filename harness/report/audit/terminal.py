"""An audit's summary in the terminal."""

from rich.console import Console

from harness.report.audit.summary import Section, Summary
from harness.report.terminal.grid import print_grid, print_paragraph
from harness.report.terminal.judgement import EXIT_STYLES
from harness.terminal import plain

MOST_PLACES = 100  # of one cause


def print_summary(console: Console, summary: Summary, details: bool = False) -> None:
    """Print the findings, worst first, and then the verdict. `details` adds the accepted ones, and every place."""
    print_paragraph(console, summary.title, style="bold")
    for fact in summary.facts:
        print_paragraph(console, fact)
    for section in summary.sections:
        _print_section(console, section, section.title, "bold yellow" if section.is_doubt else "bold red", details)
    for section in summary.accepted if details else ():
        _print_section(console, section, f"accepted {section.title}", "bold", details)
    if table := summary.table:
        print_grid(console, table.columns, table.rows, words=table.words, name_width=48)
    console.print()
    for note in summary.notes:
        print_paragraph(console, note, style="dim")
    print_paragraph(console, summary.headline, style=EXIT_STYLES[summary.exit_code])


def _print_section(console: Console, section: Section, title: str, style: str, details: bool) -> None:
    console.print()
    print_paragraph(console, title, style=style)
    for cause in section.causes:
        print_paragraph(console, cause, indent=2)
    if section.example:
        print_paragraph(console, section.example, indent=2)
    total = sum(map(len, section.places.values()))
    room = total if details else MOST_PLACES
    for file, places in section.places.items():
        if room > 0:
            console.print(plain(f"  {file}"), style="dim", soft_wrap=True)  # Paths and commands are copied whole.
            print_paragraph(console, ", ".join(places[:room]), indent=4)
        room -= len(places)
    if room < 0:
        print_paragraph(console, f"and {-room:,} more, which --details lists", indent=4)
    console.print(plain(f"  $ {section.command}"), soft_wrap=True)
