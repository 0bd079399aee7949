"""A judgement as GitHub's Markdown, for a pull request or a job summary."""

import re
from collections.abc import Sequence

from harness.analysis.estimate_pairs import EstimatePair
from harness.analysis.gate.judgement import Judgement
from harness.analysis.gate.verdicts import VariantVerdict
from harness.analysis.stats.compare import Comparison
from harness.report import difference_text
from harness.report.gate import text as verdict_text
from harness.terminal import plain

MAX_WORD_LENGTH = 500
_SPECIAL = re.compile(
    # A backslash does not keep GitHub from linking @name, #12 or an address, so those go into code spans.
    r"(?P<link>\S*(?:@\w|#\d|://|www\.)\S*)"
    r"|[\\`*_{}\[\]<>#|~$&!]"
    r"|(?<=\w):(?=\w)"  # A colon between letters could be part of an emoji code.
)


def judgement_markdown(judgement: Judgement) -> str:
    blocks = [f"## {escaped(verdict_text.headline(judgement))}"]
    if judgement.obstacles:
        blocks.append(bullets(judgement.obstacles))
    sides = [f"BASE: {verdict_text.side_line(judgement.base)}", f"NEW: {verdict_text.side_line(judgement.new)}"]
    blocks.append(f"On {escaped(verdict_text.setting(judgement))}:")
    blocks.append(bullets(sides))
    for verdict in judgement.variants:
        blocks += _variant_blocks(verdict)
    blocks += verdict_text.legends(judgement)
    if judgement.notes:
        blocks.append("### Notes")
        blocks.append(bullets(judgement.notes))
    return "\n\n".join(blocks) + "\n"


def error_markdown(message: str, command: str = "gate") -> str:
    return f"## The {command} stopped on an error\n\n{fenced(message)}\n"


def _variant_blocks(verdict: VariantVerdict) -> list[str]:
    blocks = [f"### {escaped(verdict.variant)}: {verdict_text.about(verdict)}"]
    if details := verdict_text.details(verdict):
        blocks.append(fenced("\n".join(details)))
    if verdict.comparison:
        blocks.append(_comparison_table(verdict.comparison))
    if verdict.estimates:
        blocks.append(_estimates_table(verdict.estimates))
    return blocks


def _comparison_table(comparison: Comparison) -> str:
    rows = []
    for change in comparison.changes:
        *figures, verdict = verdict_text.cells(change)
        rows.append([change.title, *figures, _emphasised(verdict)])
    return _table(verdict_text.COLUMNS, rows)


def _estimates_table(pairs: list[EstimatePair]) -> str:
    rows = []
    for pair in pairs:
        *figures, verdict = difference_text.cells(pair)
        rows.append([pair.title, *figures, _emphasised(verdict)])
    return _table(verdict_text.ESTIMATE_COLUMNS, rows)


def _emphasised(verdict: str) -> str:
    return verdict if verdict in ("same", "") else f"**{verdict}**"


def _table(columns: Sequence[str], rows: list[list[str]]) -> str:
    """Return a table whose rows begin with a shape's label, go on with figures, and end with a word."""
    lines = [["shape", *columns], [":--", *("--:" for _ in columns[:-1]), ":--"]]
    for label, *cells in rows:
        lines.append([re.sub(r"[^\w=,.-]", "?", label), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def bullets(items: list[str]) -> str:
    return "\n".join(f"- {escaped(item)}" for item in items)


def escaped(text: str) -> str:
    """Return the text on one line, written so that GitHub shows it as it is."""
    words = [word[:MAX_WORD_LENGTH] for word in plain(text).split()]
    return _SPECIAL.sub(_escape_match, " ".join(words))


def _escape_match(match: re.Match[str]) -> str:
    if not match["link"]:
        return f"\\{match[0]}"
    ticks = _backticks_around(match[0], fewest=1)
    return f"{ticks} {match[0]} {ticks}"


def fenced(text: str) -> str:
    fence = _backticks_around(text, fewest=3)
    return f"{fence}text\n{plain(text)}\n{fence}"


def _backticks_around(text: str, fewest: int) -> str:
    """Return a row of backticks that is longer than any in the text, so that the text cannot end its code span."""
    longest = max((len(row) for row in re.findall("`+", plain(text))), default=0)
    return "`" * max(fewest, longest + 1)
