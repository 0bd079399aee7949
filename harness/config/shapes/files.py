"""Read shapes from a table with the columns M, N and K, or from a server's log."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.config.shapes.lists import MAX_SHAPES, TOO_MANY
from harness.errors import HarnessError

MAX_BYTES = 256 * 2**20
MAX_LINES_BEFORE_HEADER = 50
_COLUMNS = ("m", "n", "k")
_DELIMITERS = ",;\t| "
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|\Z)")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,18})(?:[.,]00?)?")  # Three zeros may be thousands, as in 16.000.

# aiter logs such a line for each of its GEMMs. Those for other types have more fields, or name their own table.
_UNTUNED = re.compile(r"shape is [^\r\n]{0,500}?not found tuned config[^\r\n]*")
_UNTUNED_FP4 = re.compile(r"shape is M:(\d{1,18}), N:(\d{1,18}), K:(\d{1,18}), not found tuned config(?!.*a8w8[^/]*$)")


@dataclass(frozen=True)
class ShapeFile:
    """The distinct shapes of a file, in its order."""

    lines: dict[str, int]  # for each shape, as MxNxK, the first line that has it
    other_gemms: int = 0  # how many lines of a log are about a GEMM of another type


def read_shapes(path: Path) -> ShapeFile:
    """Return the shapes in a table or a log, or raise HarnessError with the line at fault."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise HarnessError(f"{path}: cannot read these shapes: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise HarnessError(f"{path}: a file of shapes may have at most {MAX_BYTES // 2**20} MiB. Cut it with grep.")
    text = content.decode(json.detect_encoding(content), errors="replace").replace("\N{NO-BREAK SPACE}", " ")
    if _UNTUNED.search(text):
        return _read_log(path, text)
    return _read_table(path, text)


def _read_log(path: Path, text: str) -> ShapeFile:
    lines: dict[str, int] = {}
    other_gemms = 0
    number = 1
    position = 0
    for untuned in _UNTUNED.finditer(text):
        number += text.count("\n", position, untuned.start())
        position = untuned.start()
        if sizes := _UNTUNED_FP4.match(untuned[0]):
            _add(lines, "x".join(sizes.groups()), path, number)
        else:
            other_gemms += 1
    if not lines:
        raise HarnessError(f"{path}:{number}: this log's untuned shapes are all of other GEMMs than aiter's FP4 one.")
    return ShapeFile(lines, other_gemms)


def _read_table(path: Path, text: str) -> ShapeFile:
    numbered = ((number, line[1]) for number, line in enumerate(_LINE.finditer(text), start=1))
    header_number, delimiter, header = _find_header(path, numbered)
    lines: dict[str, int] = {}
    for number, line in numbered:
        try:
            cells = _cells(line, delimiter)
            is_comment = line.lstrip().startswith("# ")  # A spreadsheet's #N/A is none.
            if any(cells) and not is_comment and cells != header:  # Joined files repeat their header.
                _add(lines, _shape_in(cells, header), path, number)
        except (ValueError, csv.Error) as error:
            raise HarnessError(f"{path}:{number}: {error}.") from None
    if not lines:
        raise HarnessError(f"{path}:{header_number}: no shape follows this header.")
    return ShapeFile(lines)


def _find_header(path: Path, numbered: Iterator[tuple[int, str]]) -> tuple[int, str, list[str]]:
    """Take lines up to the one that names M, N and K. Return its number, its delimiter and its cells."""
    for number, line in numbered:
        if number > MAX_LINES_BEFORE_HEADER or len(line) > csv.field_size_limit() or "\0" in line:
            break
        for delimiter in _DELIMITERS:
            cells = _cells(line, delimiter)
            if not set(_COLUMNS) <= set(cells):
                continue
            if any(cells.count(name) > 1 for name in _COLUMNS):
                raise HarnessError(f"{path}:{number}: M, N or K stands twice in this header; keep one.")
            return number, delimiter, cells
    raise HarnessError(
        f"{path}:1: expected a table whose header names the columns M, N and K, "
        "or a log with aiter's lines `shape is M:…, N:…, K:…, not found tuned config`."
    )


def _cells(line: str, delimiter: str) -> list[str]:
    """Return a line's cells in lower case, without the space around them and without empty ones at the end."""
    line = line.lstrip("\ufeff")  # Each of several joined files may begin with this mark.
    if delimiter == " ":
        line = " ".join(line.split())
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "))
    cells = [cell.strip().lower() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _shape_in(cells: list[str], header: list[str]) -> str:
    """Return a row's shape as MxNxK, or raise ValueError."""
    if len(cells) > len(header):
        raise ValueError(f"this row has {len(cells)} cells, and the header has {len(header)}")
    if cells[0].rstrip(":") in ("total", "sum"):
        raise ValueError("a row of totals is no shape; remove it")
    by_name = dict(zip(header, cells, strict=False))
    sizes = []
    for name in _COLUMNS:
        cell = by_name.get(name, "")
        number = _WHOLE_NUMBER.fullmatch(cell)
        if not number:
            raise ValueError(f"{name.upper()} must be a whole number in plain digits, not {cell[:20]!r}")
        sizes.append(number[1])
    return "x".join(sizes)


def _add(lines: dict[str, int], shape: str, path: Path, number: int) -> None:
    lines.setdefault(shape, number)
    if len(lines) > MAX_SHAPES:
        raise HarnessError(f"{path}:{number}: {TOO_MANY}.")
