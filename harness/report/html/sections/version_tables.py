"""The section "Which version is best?": each version on each shape, with its notes and its diff."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.analysis.history.versions import Version, VersionRow, VersionTable
from harness.report import history_text, wording
from harness.report.html.sections.diffs import MAX_LINES, MAX_TOTAL_LINES, Diff, diff_of
from harness.report.html.view import name_in_words

SHADES = (1, 1.02, 1.05, 1.1, 1.25)  # Versions of one kernel lie closer together than variants do.
MAX_DIFFS = 200
MAX_DIFF_LINES = 4 * MAX_TOTAL_LINES  # for all versions together
CLOSE = 1.01  # A score differs from its own repeat by about this ratio.


@dataclass(frozen=True)
class Table:
    """The versions of one device and protocol."""

    answer: str
    data: VersionTable
    columns: list[str]  # "score" and the shapes, or nothing if the runs took no times
    best_times: dict[str, float | None]  # for each column in which a passing version has a time


@dataclass(frozen=True)
class Versions:
    tables: list[Table]
    diffs: dict[Version, Diff]  # against the version before, the newest first
    noted: list[Version]  # the versions that have notes but no diff
    with_variant: bool  # whether there are several variants, so that a version's name has to include its variant
    shades = SHADES

    @cached_property
    def diff_numbers(self) -> dict[Version, int]:
        """The number in the anchor of each version's diff."""
        return {version: number for number, version in enumerate(self.diffs, 1)}


def versions(tables: list[VersionTable], folders: Sequence[Path]) -> Versions | None:
    """Return the section's content, or None if the tables would only repeat a single run."""
    if not any(_spans_several_runs(table) for table in tables):
        return None
    tables = _in_page_order(tables)
    newest_first = list(dict.fromkeys(row.version for table in tables for row in reversed(table.rows)))
    with_variant = len({version.variant for version in newest_first}) > 1
    diffs = _diffs(newest_first, folders)
    noted = [version for version in newest_first if version.notes and version not in diffs]
    return Versions([_table(table, with_variant) for table in tables], diffs, noted, with_variant)


def name_in_a_sentence(row: VersionRow, with_variant: bool) -> str:
    return name_in_words(history_text.version_name(row, with_variant), row.stand_in)


def _spans_several_runs(table: VersionTable) -> bool:
    last_runs = {row.runs[-1] if row.runs else None for row in table.rows}
    return len(last_runs) > 1


def _in_page_order(tables: list[VersionTable]) -> list[VersionTable]:
    """Put tables with times first. Among them, start with the device that was used last, and its longest table."""
    recency = {table.environment.model: place for place, table in enumerate(tables)}
    return sorted(tables, key=lambda table: (not table.shapes, -recency[table.environment.model], -len(table.rows)))


def _diffs(newest_first: list[Version], folders: Sequence[Path]) -> dict[Version, Diff]:
    diffs: dict[Version, Diff] = {}
    lines_left = MAX_DIFF_LINES
    for version in newest_first:
        if len(diffs) == MAX_DIFFS:
            break
        if version.previous_sha256 and version.source_sha256:
            max_lines = min(MAX_LINES, lines_left)
            diff = diff_of(version.variant, version.previous_sha256, version.source_sha256, folders, max_lines)
            diffs[version] = diff
            lines_left -= len(diff.lines)
    return diffs


def _table(table: VersionTable, with_variant: bool) -> Table:
    columns = ["score", *table.shapes] if table.shapes else []
    best_times = {}
    for column in columns:
        if best := table.best(column):
            best_times[column] = table.time(best[0], column)
    return Table(_answer(table, with_variant), table, columns, best_times)


def _answer(table: VersionTable, with_variant: bool) -> str:
    best = table.best("score")
    if not best:
        passing = sum(row.verdict == "pass" for row in table.rows)
        return f"No passing version has a score here. Passing: {passing} of {len(table.rows)}."
    best_score = best[0].score or 0
    score = f"{wording.microseconds(best_score)} µs"
    names = [name_in_a_sentence(row, with_variant) for row in best]
    if len(table.rows) == 1:
        return f"{names[0]} is the only version here, with a score of {score}."

    answer = f"The best score is {score}, by {wording.listing(names)}."
    close = sum(_is_close_behind(row, best_score) for row in table.rows)
    if close:
        verb = "is" if close == 1 else "are"
        answer += f" {close} more {verb} within {CLOSE - 1:.0%} of it."
    shapes_won = {column for row in best for column in row.best}
    shapes_lost = [shape for shape in table.shapes if table.best(shape) and shape not in shapes_won]
    if shapes_lost:
        answer += f" Other versions are faster on {wording.count(len(shapes_lost), 'shape')}."
    return answer


def _is_close_behind(row: VersionRow, best_score: float) -> bool:
    if row.verdict != "pass" or not row.score or "score" in row.best:
        return False
    return row.score < CLOSE * best_score
