"""The CSV of tuned kernels, as the stand-in's gemm_a4w4 and the build of aiter's CK GEMM read it."""

import csv
import importlib
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from harness.config import aiter_host_code
from harness.model import aiter_tables
from harness.model.aiter_tables import TABLE_VARIABLE, is_assembly, looked_up_m
from harness.model.targets import MI355X
from harness.portable import aiter_files
from harness.portable.aiter import followed, missing
from harness.portable.aiter_files import setup
from harness.portable.observe import warn

Row = dict[str, Any]
Key = tuple[int, ...]

VARIABLE = TABLE_VARIABLE
_KEY = ("cu_num", "M", "N", "K")
_REQUIRED_COLUMNS = (*_KEY, "splitK", "kernelName")


def get_padded_m(M: int, N: int, K: int, gl: int) -> int:
    """Replace aiter's compiled operator of this name."""
    followed.check_host_code(aiter_host_code.PADDING)
    return aiter_tables.get_padded_m(M, N, K, gl)


@cache
def get_GEMM_config(M: int, N: int, K: int) -> Row | None:
    """Return the table's row for a shape, or for that shape with M padded. Return None if it has neither."""
    attributes = vars(get_GEMM_config)  # aiter keeps the table on this function, and variants add rows there
    if "gemm_dict" not in attributes:
        attributes["gemm_dict"] = merge([_file()])
    for padded_m in looked_up_m(M, N, K):
        row = attributes["gemm_dict"].get((MI355X.units, padded_m, N, K))
        if row is not None:
            if os.environ.get("AITER_LOG_TUNED_CONFIG", "0") != "0":
                print(f"[aiter] M={M}, N={N}, K={K} is tuned: {row['kernelName']}", file=sys.stderr)
            return row
    return None


@cache
def kernel_names() -> set[str]:
    """Return the names of the kernels that the table has for an MI355X."""
    _, rows = _read(_file())
    return {row["kernelName"] for row in rows if row["cu_num"] == MI355X.units and _is_for_gfx950(row)}


def _is_for_gfx950(row: Row) -> bool:
    """Return whether a row may be for an MI355X. Newer tables name the chip, as others have as many compute units."""
    return row.get("gfx", MI355X.arch) == MI355X.arch


def _file() -> Path:
    """Return the table's file, which a checkout finds and merges by its own rules."""
    return Path(importlib.import_module("aiter.jit.core").AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE)


def is_asm(row: Row) -> bool:
    return is_assembly(str(row["kernelName"]))


class _ConfigFiles:
    """aiter's `AITER_CONFIGS`, of whose tables we have only gemm_a4w4's."""

    @property
    def AITER_CONFIG_GEMM_A4W4_FILE(self) -> str:
        """The file that will be read, and that variants append to. If the variable names several, they are merged."""
        named = [aiter_files.local_path(path) for path in os.environ.get(VARIABLE, "").split(":") if path]
        if not named:
            return str(aiter_files.root() / aiter_files.TUNED_TABLE)
        if len(named) == 1:
            return str(named[0])
        merged = setup.folder / "a4w4_merged.csv"
        if not merged.exists():
            merged.parent.mkdir(parents=True, exist_ok=True)
            _write(merged, list(merge(named).values()))
        return str(merged)

    def __getattr__(self, name: str) -> object:
        return missing.attribute("aiter.jit.core.AITER_CONFIGS", name)


AITER_CONFIGS = _ConfigFiles()


def merge(paths: list[Path]) -> dict[Key, Row]:
    """Return the rows of these CSV files by their keys.

    The first file must exist, and the others must have its columns. The fastest row wins a repeated key.
    """
    columns, rows = _read(paths[0])
    for path in paths[1:]:
        if not path.is_file():
            continue
        other_columns, other_rows = _read(path)
        if other_columns != columns:
            raise AssertionError(f"{VARIABLE}: the columns of {path} differ from those of {paths[0]}")
        rows += other_rows
    table: dict[Key, Row] = {}
    for row in filter(_is_for_gfx950, rows):
        key = tuple(row[column] for column in _KEY)
        known = table.setdefault(key, row)
        if known != row:
            if len(paths) == 1:
                raise ValueError(f"{VARIABLE}: {paths[0]} has two different rows for (cu_num, M, N, K) = {key}")
            warn(
                f"{VARIABLE} repeats a shape: the lowest `us` won here, but newer aiter builds raise an error",
                "portability",
            )
            table[key] = min(known, row, key=lambda candidate: candidate["us"])
    return table


def _read(path: Path) -> tuple[list[str], list[Row]]:
    """Return the columns and the rows of a CSV file."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(line for line in file if line.strip())
        columns = list(reader.fieldnames or ())
        lacking = [column for column in _REQUIRED_COLUMNS if column not in columns]
        if lacking:
            raise KeyError(f"{VARIABLE}: {path} lacks the columns {', '.join(lacking)}")
        rows = []
        for texts in reader:
            rows.append({column: _parse_cell(texts[column] or "") for column in columns})
        return columns, rows


def _write(path: Path, rows: list[Row]) -> None:
    columns = tuple(rows[0]) if rows else _REQUIRED_COLUMNS
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _parse_cell(text: str) -> int | float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else number
