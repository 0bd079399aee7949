"""An audit's summary as GitHub's Markdown."""

from harness.report.audit.summary import Section, Summary, Table
from harness.report.gate.markdown import bullets, escaped, fenced

MOST_SECTIONS = 100  # GitHub drops a job summary of over 1 MiB.
MOST_PLACES = 40  # in one file
MOST_ROWS = 200


def summary_markdown(summary: Summary) -> str:
    blocks = [f"## {escaped(summary.title)}", f"**{escaped(summary.headline)}**", bullets(summary.facts)]
    for section in summary.sections[:MOST_SECTIONS]:
        blocks += [f"### {section.title}", fenced(_text(section))]
    if len(summary.sections) > MOST_SECTIONS:
        blocks.append(f"The stored run has {len(summary.sections) - MOST_SECTIONS:,} more causes.")
    if summary.table:
        blocks.append(_table(summary.table))
    blocks += map(escaped, summary.notes)
    return "\n\n".join(blocks) + "\n"


def _text(section: Section) -> str:
    lines = list(filter(None, [*section.causes, section.example]))
    for file, places in section.places.items():
        more = f" and {len(places) - MOST_PLACES:,} more" if len(places) > MOST_PLACES else ""
        lines.append(f"{file}: {', '.join(places[:MOST_PLACES])}{more}")
    return "\n".join([*lines, f"$ {section.command}"])


def _table(table: Table) -> str:
    figures = len(table.columns) - table.words - 1
    lines = [table.columns, [":--", *["--:"] * figures, *[":--"] * table.words]]
    lines += [list(map(escaped, row)) for row in table.rows[:MOST_ROWS]]
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return text + (
        f"\n\n{len(table.rows) - MOST_ROWS:,} more rows are left out." if len(table.rows) > MOST_ROWS else ""
    )
