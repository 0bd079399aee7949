"""The CSV of tuned kernels that steers gemm_a4w4."""

import csv
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from harness.model.targets import MI355X
from harness.portable.aiter import files, missing
from harness.portable.aiter.standin.layouts import pad
from harness.portable.aiter.state import host
from harness.portable.observe import warn

Row = dict[str, Any]
Key = tuple[int, ...]

VARIABLE = "AITER_CONFIG_GEMM_A4W4"
_KEY = ("cu_num", "M", "N", "K")


def get_padded_m(M: int, N: int, K: int, gl: int) -> int:
    """The M to look up when M itself has no row: finely padded, and then coarsely."""
    if gl == 0:
        return pad(M, 16 if M <= 256 else 32 if M <= 1024 else 64 if M <= 4096 else 128)
    return 8192 if M > 8192 and N > 4096 else 1 << (M - 1).bit_length()


@cache
def get_GEMM_config(M: int, N: int, K: int) -> Row | None:
    kept = vars(get_GEMM_config)  # where aiter keeps the table: variants add rows there
    if "gemm_dict" not in kept:
        kept["gemm_dict"] = merge([Path(AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE)])
    for rows in (M, get_padded_m(M, N, K, 0), get_padded_m(M, N, K, 1)):
        if (row := kept["gemm_dict"].get((MI355X.units, rows, N, K))) is not None:
            if os.environ.get("AITER_LOG_TUNED_CONFIG", "0") != "0":
                print(f"[aiter] M={M}, N={N}, K={K} is tuned: {row['kernelName']}", file=sys.stderr)
            return row
    return None


def is_asm(row: Row) -> bool:
    return "_ZN" in str(row["kernelName"])


class _Files:
    @property
    def AITER_CONFIG_GEMM_A4W4_FILE(self) -> str:
        """The file that will be read. Variants append to it."""
        named = [files.local_path(path) for path in os.environ.get(VARIABLE, "").split(":") if path]
        if len(named) < 2:
            return str(named[0] if named else files.root() / files.TUNED_TABLE)
        if not (path := host.folder / "a4w4_merged.csv").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            _write(path, list(merge(named).values()))
        return str(path)

    def __getattr__(self, name: str) -> object:
        return missing.attribute("aiter.jit.core.AITER_CONFIGS", name)


AITER_CONFIGS = _Files()


def merge(paths: list[Path]) -> dict[Key, Row]:
    """The first file must exist, and the others must have its columns. The fastest row wins a repeated key."""
    columns, rows = _read(paths[0])
    for path in paths[1:]:
        if not path.is_file():
            continue
        other_columns, other_rows = _read(path)
        if other_columns != columns:
            raise AssertionError(f"{VARIABLE}: the columns of {path} differ from those of {paths[0]}")
        rows += other_rows
    table: dict[Key, Row] = {}
    for row in rows:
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
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(line for line in file if line.strip())
        columns = list(reader.fieldnames or ())
        if lacking := [column for column in (*_KEY, "splitK", "kernelName") if column not in columns]:
            raise KeyError(f"{VARIABLE}: {path} lacks the columns {', '.join(lacking)}")
        return columns, [{column: _cell(row[column] or "") for column in columns} for row in reader]


def _write(path: Path, rows: list[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]) if rows else (*_KEY, "splitK", "kernelName"), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _cell(text: str) -> int | float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else number
