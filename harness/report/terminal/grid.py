"""Terminal tables that fit the width: columns that do not fit move to a second table, and nothing is cut off."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from harness.model.records import LAYER, Case, value_label
from harness.report.wording import NUMBER
from harness.terminal import plain

Cell = str | Text
MAX_NAME_WIDTH = 30
_WIDE_GAP = 3
_NARROW_GAP = 1
_WORD_PART = re.compile(r"[^_,:/<]+[_,:/<]*|[_,:/<]+")  # a part of a name or a path, up to its separator
_NUMBER_OR_CHARACTER = re.compile(rf"{NUMBER.pattern}|.")


class _Styled(NamedTuple):
    text: str
    style: str = ""


_Line = list[_Styled]


@dataclass(frozen=True)
class _Column:
    index: int
    width: int
    left_aligned: bool


def case_header(case: Case) -> str:
    """Return the header of a case's column, with its layer and each argument but the seed on a line of its own."""
    lines = [f"{key}={value_label(value)}" for key, value in case.items() if key not in ("seed", LAYER)]
    if LAYER in case:
        lines.insert(0, str(case[LAYER]))
    return "\n".join(lines)


def dim_row(cells: Iterable[str]) -> list[Cell]:
    return [Text(cell, "dim") for cell in cells]


def print_paragraph(console: Console, text: str, indent: int = 0, style: str = "", marker: str = "") -> None:
    """Print text wrapped to the console's width, with every line indented. `marker` ends the first line's indent."""
    width = console.width - indent
    margin = marker.rjust(indent)
    for line in Text(_break_long_words(plain(text), width), style).wrap(console, width):
        line.rstrip()
        console.print(Text(margin) + line)
        margin = " " * indent


def print_columns(console: Console, columns: Mapping[str, Sequence[Cell]], words: int = 0) -> None:
    """Print a table that is given as the cells of each column, by the column's header."""
    rows = list(zip(*columns.values(), strict=True))
    print_grid(console, list(columns), rows, words)


def print_grid(
    console: Console,
    headers: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    words: int = 0,
    under: Mapping[int, Sequence[str]] | None = None,
    name_width: int = MAX_NAME_WIDTH,
) -> None:
    """Print a table, in several parts if it is too wide. The first column names the rows, and starts every part.

    The first column and the last `words` columns are aligned left, and the others right. `under` holds lines to print
    under a row in the first part, by the row's index, or with -1 above the first row. A name that is longer than
    `name_width` is folded. The later parts leave out the rows for which they have nothing.
    """
    header_row = [_Styled(plain(header), "bold") for header in headers]
    body = [[_styled(cell) for cell in row] for row in rows]
    columns = []
    for index, width in enumerate(_widths(console, [header_row, *body], name_width)):
        columns.append(_Column(index, width, left_aligned=index == 0 or index >= len(headers) - words))

    first_part, *other_parts = _split(columns, console.width)
    _print_part(console, first_part, header_row, body, under or {})
    for part in other_parts:
        filled = [row for row in body if any(row[column.index].text for column in part[1:])]
        _print_part(console, part, header_row, filled, {})


def _styled(cell: Cell) -> _Styled:
    if isinstance(cell, Text):
        return _Styled(plain(cell.plain), str(cell.style))
    return _Styled(plain(str(cell)))


def _widths(console: Console, rows: list[list[_Styled]], fold_at: int) -> list[int]:
    """Return the width of each column. Long names are folded, and every other column has to fit beside the names."""
    names, *other_columns = zip(*rows, strict=False)
    name_width = max(cell_len(line) for name in names for line in _folded(console, name.text, fold_at))
    room = max(console.width - name_width - _NARROW_GAP, 1)
    widths = [name_width]
    for column in other_columns:
        widest = max(cell_len(line) for cell in column for line in cell.text.split("\n"))
        widths.append(min(widest, room))
    return widths


def _split(columns: list[_Column], available: int) -> list[list[_Column]]:
    """Divide the columns into parts that fit. Each part has the column of names and at least one more."""
    names = columns[0]
    parts = [[names]]
    for column in columns[1:]:
        if len(parts[-1]) > 1 and _table_width([*parts[-1], column], _NARROW_GAP) > available:
            parts.append([names])
        parts[-1].append(column)
    return parts


def _table_width(columns: list[_Column], gap: int) -> int:
    return sum(column.width for column in columns) + gap * (len(columns) - 1)


def _print_part(
    console: Console,
    columns: list[_Column],
    header_row: list[_Styled],
    body: list[list[_Styled]],
    under: Mapping[int, Sequence[str]],
) -> None:
    has_room = _table_width(columns, _WIDE_GAP) + _WIDE_GAP <= console.width
    gap = _WIDE_GAP if has_room else _NARROW_GAP
    lines: list[_Line] = [[]]  # A blank line comes before every table.
    lines += _row_lines(console, header_row, columns, gap, align_bottom=True)
    lines.append([_Styled("─" * _table_width(columns, gap))])
    lines += [[_Styled(plain(remark), "dim")] for remark in under.get(-1, ())]
    for index, row in enumerate(body):
        lines += _row_lines(console, row, columns, gap)
        for remark in under.get(index, ()):
            lines.append([_Styled(plain(remark), "dim")])

    segments = []
    for line in lines:
        for text, style in line:
            segments.append(Segment(text, console.get_style(style) if style else None))
        segments.append(Segment("\n"))
    console.print(Segments(segments), crop=False)


def _row_lines(
    console: Console, row: list[_Styled], columns: list[_Column], gap: int, align_bottom: bool = False
) -> list[_Line]:
    """Return the lines of a row, which is as tall as its tallest cell."""
    folded_cells = [_folded(console, row[column.index].text, column.width) for column in columns]
    height = max(len(lines) for lines in folded_cells)
    padded_cells = []
    for lines in folded_cells:
        blanks = [""] * (height - len(lines))
        padded_cells.append(blanks + lines if align_bottom else lines + blanks)
    styles = [row[column.index].style for column in columns]
    return [_line(texts, styles, columns, gap) for texts in zip(*padded_cells, strict=True)]


def _line(texts: Sequence[str], styles: list[str], columns: list[_Column], gap: int) -> _Line:
    """Align one line of each cell in its column. Padding has no style, and the line has no trailing spaces."""
    line: _Line = []
    unstyled = ""  # the text since the last styled piece
    for text, style, column in zip(texts, styles, columns, strict=True):
        padding = " " * (column.width - cell_len(text))
        visible = text.rstrip()
        if not column.left_aligned:
            unstyled += padding
        if visible and style:
            line.append(_Styled(unstyled))
            line.append(_Styled(visible, style))
            unstyled = text.removeprefix(visible)
        else:
            unstyled += text
        if column.left_aligned:
            unstyled += padding
        unstyled += " " * gap
    line.append(_Styled(unstyled.rstrip()))
    return line


def _folded(console: Console, text: str, width: int) -> list[str]:
    """Split a cell's text into lines that fit the width."""
    if cell_len(text) <= width:
        return text.split("\n")
    if "=" in text and " " not in text:
        text = _break_between_arguments(text, width)
    lines = Text(_break_long_words(text, width)).wrap(console, width, overflow="fold")
    return [line.plain.rstrip() for line in lines]


def _break_long_words(text: str, width: int) -> str:
    """Put line breaks into each word that is wider than a line, and never into a number that fits on one."""

    def broken(word: re.Match[str]) -> str:
        if cell_len(word[0]) <= width:
            return word[0]
        lines = [""]
        for part in _WORD_PART.findall(word[0]):
            pieces = [part] if cell_len(part) <= width else _NUMBER_OR_CHARACTER.findall(part)
            for piece in pieces:
                if lines[-1] and cell_len(lines[-1] + piece) > width:
                    lines.append("")
                lines[-1] += piece
        return "\n".join(lines)

    return re.sub(r"\S+", broken, text)


def _break_between_arguments(case: str, width: int) -> str:
    """Put line breaks into a case such as `size=4096,share=0.5`. Lines after the first are indented by a space."""
    lines = [""]
    for argument in re.split(r"(?<=,)(?=\w+=)", case):
        if lines[-1] and cell_len(lines[-1] + argument) > width:
            lines.append(" ")
        lines[-1] += argument
    return "\n".join(lines)
