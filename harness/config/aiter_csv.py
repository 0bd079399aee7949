"""Read aiter's tuned CSV for gemm_a4w4."""

import math
import re
from pathlib import Path

from harness.config.delimited import Table, decoded, find_table, whole_number
from harness.errors import HarnessError
from harness.model.aiter_tables import GemmShape
from harness.model.targets import MI355X
from harness.store.aiter_tables import Row, TunedTable

MAX_BYTES = 32 * 2**20
COLUMNS = ("gfx", "cu_num", "M", "N", "K", "kernelId", "splitK", "us", "kernelName", "tflops", "bw", "errRatio")
_REQUIRED = ("cu_num", "us", "kernelName")
_WHOLE_NUMBERS = ("cu_num", "M", "N", "K")
_COUNTS = ("kernelId", "splitK")
_FIGURES = (*_COUNTS, "us", "tflops", "bw", "errRatio")
_FIGURE = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|nan)|null|", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_FP4_KERNEL = re.compile(r"\w*(f4gemm|a4w4)\w*", re.ASCII)
_NO_KERNEL = ("", "none", "null")  # what aiter's tuner writes where every kernel failed
_FORMULA_STARTS = ("=", "+", "-", "@")
_BYTES_TO_RECOGNISE = 2**16


def is_table(path: Path) -> bool:
    """Return whether a file is meant as a table, and not as a log. A pipe is not read, as that would empty it."""
    if path.suffix.lower() in (".csv", ".tsv"):
        return True
    try:
        table = find_table(path, decoded(_read(path, _BYTES_TO_RECOGNISE))) if path.is_file() else None
    except (HarnessError, OSError):  # The reader of logs names the cause.
        return False
    return table is not None and "kernelname" in table.columns


def read_tuned_csv(path: Path) -> TunedTable:
    """Return the file's rows with aiter's names and number formats, or raise HarnessError with the line at fault."""
    content = _read(path, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise HarnessError(f"{path}: a table may have at most {MAX_BYTES // 2**20} MiB. Split it.")
    table = find_table(path, decoded(content))
    if not table:
        raise HarnessError(f"{path}:1: expected aiter's tuned CSV, with the header {','.join(COLUMNS)}.")
    columns = _columns(table)
    rows = []
    for number, cells in table.rows():
        try:
            rows.append(_row(dict(zip(columns, cells, strict=True)), table.delimiter))
        except ValueError as error:
            raise table.error(number, error) from None
    return TunedTable(name=path.stem, columns=[column for column in columns if column], rows=rows)


def _read(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise HarnessError(f"{path}: cannot read this table: {error.strerror}.") from None


def _columns(table: Table) -> list[str]:
    """Return the header, with aiter's columns spelled as aiter spells them."""
    known = {_plain_name(column): column for column in COLUMNS}
    columns = [known.get(_plain_name(name), _as_text(name)) for name in table.header]
    if lacking := [column for column in _REQUIRED if column not in columns]:
        cause = (
            f"this is not one of aiter's tuned tables, because it lacks {', '.join(lacking)}. "
            "To run its shapes, use --shape"
        )
        raise table.error(table.header_line, cause)
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise table.error(table.header_line, f"{repeated[0][:40]} appears twice in this header; keep one")
    return columns


def _plain_name(column: str) -> str:
    return re.sub(r"[ _-]", "", column.lower())


def _row(cells: dict[str, str], delimiter: str) -> Row:
    cells = {column: _clean(cell, column, delimiter) for column, cell in cells.items() if column}
    ns = 1e3 * float(cells["us"]) if cells["us"].lower() not in ("", "null") else math.nan
    has_kernel = cells["kernelName"].lower() not in _NO_KERNEL
    if has_kernel and not _FP4_KERNEL.fullmatch(cells["kernelName"]):
        raise ValueError(f"{cells['kernelName'][:60]!r} is not a kernel of aiter's FP4 GEMM, gemm_a4w4")
    # Older tables have no `gfx`. aiter then takes 256 compute units for a gfx950.
    is_for_mi355x = int(cells["cu_num"]) == MI355X.units and cells.get("gfx", MI355X.arch) == MI355X.arch
    return Row(
        shape=GemmShape(int(cells["M"]), int(cells["N"]), int(cells["K"])),
        is_for_mi355x=is_for_mi355x,
        ns=ns if has_kernel and 0 < ns < math.inf else None,
        cells=cells,
    )


def _clean(cell: str, column: str, delimiter: str) -> str:
    """Return a cell as aiter would write it, or raise ValueError."""
    if column in _WHOLE_NUMBERS:
        return str(whole_number(cell, column))
    if column == "gfx":
        return _as_text(cell.lower())
    if column not in _FIGURES:
        return _as_text(cell)
    if delimiter != ";" and _MAYBE_THOUSANDS.fullmatch(cell):
        raise ValueError(f"the comma in {column} {cell!r} may mark thousands or decimals; write it with a point")
    figure = cell.replace(",", ".")
    if not _FIGURE.fullmatch(figure):
        raise ValueError(f"{column} must be a number without a unit or a separator of thousands, not {cell[:20]!r}")
    if column in _COUNTS:
        return re.sub(r"\.0*$", "", figure)  # aiter cannot take 0.0 for 0
    return figure


def _as_text(cell: str) -> str:
    """Return a cell in a form that no spreadsheet runs as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) and not _FIGURE.fullmatch(cell) else cell
