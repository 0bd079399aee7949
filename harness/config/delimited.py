"""Read a table with known columns, such as M, N and K, as people, spreadsheets and aiter save one."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError

MAX_LINES_BEFORE_HEADER = 50
SIZE_COLUMNS = ("m", "n", "k")
_DELIMITERS = ",;\t| "
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|\Z)")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,18})(?:[.,]00?)?")  # Three zeros may be thousands, as in 16.000.


@dataclass(frozen=True)
class Table:
    """A table whose header has been read."""

    path: Path
    header_line: int
    delimiter: str
    header: list[str]  # as it is written
    _lines: Iterator[tuple[int, str]]

    @property
    def columns(self) -> list[str]:
        """The header in lower case."""
        return _lowered(self.header)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line number and its cells, one for each column. This can be done only once."""
        columns = self.columns
        for number, line in self._lines:
            try:
                cells = _cells(line, self.delimiter)
            except csv.Error as error:
                raise self.error(number, error) from None
            is_comment = line.lstrip().startswith("# ")  # A spreadsheet's #N/A is none.
            if not any(cells) or is_comment or _lowered(cells) == columns:  # Joined files repeat their header.
                continue
            if len(cells) > len(columns):
                raise self.error(number, f"this row has {len(cells)} cells, and the header has {len(columns)}")
            if cells[0].lower().rstrip(":") in ("total", "sum"):
                raise self.error(number, "this is a row of totals; remove it")
            yield number, cells + [""] * (len(columns) - len(cells))

    def error(self, line: int, cause: object) -> HarnessError:
        return HarnessError(f"{self.path}:{line}: {cause}.")


def decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace").replace("\N{NO-BREAK SPACE}", " ")


def find_table(path: Path, text: str, required: tuple[str, ...] = SIZE_COLUMNS) -> Table | None:
    """Return the table under the first line that names these columns, or None if no line near the top does."""
    lines = ((number, line[1]) for number, line in enumerate(_LINE.finditer(text), start=1))
    for number, line in lines:
        if number > MAX_LINES_BEFORE_HEADER or len(line) > csv.field_size_limit() or "\0" in line:
            break
        for delimiter in _DELIMITERS:
            table = Table(path, number, delimiter, _cells(line, delimiter), lines)
            if not set(required) <= set(table.columns):
                continue
            if repeated := [name for name in required if table.columns.count(name) > 1]:
                raise table.error(number, f"{repeated[0].upper()} appears twice in this header; keep one")
            return table
    return None


def whole_number(cell: str, column: str) -> int:
    """Return the number in a cell, or raise ValueError."""
    number = _WHOLE_NUMBER.fullmatch(cell)
    if not number:
        raise ValueError(f"{column} must be a whole number in plain digits, not {cell[:20]!r}")
    return int(number[1])


def _cells(line: str, delimiter: str) -> list[str]:
    """Return a line's cells, without the space around them and without empty ones at the end."""
    line = line.lstrip("\ufeff")  # Each of several joined files may begin with this mark.
    if delimiter == " ":
        line = " ".join(line.split())
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "))
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _lowered(cells: list[str]) -> list[str]:
    return [cell.lower() for cell in cells]
