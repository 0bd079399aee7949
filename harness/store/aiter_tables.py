"""aiter's tuned CSV files as `harness import` keeps them. They are no runs, as we checked none of their kernels."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.errors import HarnessError
from harness.model.aiter_tables import GemmShape
from harness.model.records import FORMAT
from harness.store.files import write_whole
from harness.store.tuning import read_kept

FOLDER = "aiter"  # in the results folder


class Row(Struct, kw_only=True):
    """One row of a tuned CSV."""

    shape: GemmShape
    is_for_mi355x: bool
    ns: float | None  # None if the row has no time
    cells: dict[str, str]  # by column


class TunedTable(Struct, kw_only=True):
    """A tuned CSV."""

    format: int = FORMAT
    name: str
    number: int = 0  # counts the imports of a results folder
    columns: list[str]
    rows: list[Row]


class AiterTime(Struct, frozen=True):
    """What aiter's tuner measured on an MI355X for one shape: its GEMM alone, under the serving rules."""

    ns: float
    kernel: str
    table: str


AiterTimes = Mapping[GemmShape, AiterTime]


def stored_tables(results: Path) -> list[TunedTable]:
    """Return the imported tables, the oldest first. Raise if one is damaged."""
    found = [read_kept(path, TunedTable, "Delete it, and import its CSV again.") for path in _files(results)]
    return sorted((table for table in found if table), key=lambda table: table.number)


def store_table(results: Path, table: TunedTable) -> Path:
    path = results / FOLDER / f"{table.number}.json"
    write_whole(path, msgspec.json.encode(table) + b"\n")
    return path


def aiter_times(results: Path, skip: Callable[[str], None]) -> AiterTimes:
    """Return the imported MI355X times by shape. The newest table that has a shape counts.

    If a table is damaged, `skip` is told, and there are no times.
    """
    times: dict[GemmShape, AiterTime] = {}
    try:
        for table in stored_tables(results):
            times |= times_in(table)
    except HarnessError as error:
        skip(f"warning: aiter's imported times are not shown: {error}")
    return times


def times_in(table: TunedTable) -> dict[GemmShape, AiterTime]:
    """Return a table's MI355X times by shape. Of two rows for a shape the faster counts, as in aiter."""
    times: dict[GemmShape, AiterTime] = {}
    for row in table.rows:
        known = times.get(row.shape)
        if row.is_for_mi355x and row.ns and (not known or row.ns < known.ns):
            times[row.shape] = AiterTime(row.ns, row.cells["kernelName"], table.name)
    return times


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Return rows as aiter writes them. A cell that a row lacks stays empty, and one that has no column is left out."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _files(results: Path) -> list[Path]:
    return sorted(path for path in (results / FOLDER).glob("*.json") if path.stem.isdecimal())
