"""Read shapes from a table with the columns M, N and K, or from a server's log."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness.config.delimited import SIZE_COLUMNS, decoded, find_table, whole_number
from harness.config.shapes.lists import MAX_SHAPES, TOO_MANY
from harness.errors import HarnessError

MAX_BYTES = 256 * 2**20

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
    text = decoded(content)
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
        raise HarnessError(f"{path}:{number}: none of this log's untuned shapes is for aiter's FP4 GEMM.")
    return ShapeFile(lines, other_gemms)


def _read_table(path: Path, text: str) -> ShapeFile:
    table = find_table(path, text)
    if not table:
        raise HarnessError(
            f"{path}:1: expected a table whose header names the columns M, N and K, "
            "or a log with aiter's lines `shape is M:…, N:…, K:…, not found tuned config`."
        )
    places = {name.upper(): table.columns.index(name) for name in SIZE_COLUMNS}
    lines: dict[str, int] = {}
    for number, cells in table.rows():
        try:
            sizes = [whole_number(cells[place], name) for name, place in places.items()]
        except ValueError as error:
            raise table.error(number, error) from None
        _add(lines, "x".join(map(str, sizes)), path, number)
    if not lines:
        raise table.error(table.header_line, "no shape follows this header")
    return ShapeFile(lines)


def _add(lines: dict[str, int], shape: str, path: Path, number: int) -> None:
    lines.setdefault(shape, number)
    if len(lines) > MAX_SHAPES:
        raise HarnessError(f"{path}:{number}: {TOO_MANY}.")
