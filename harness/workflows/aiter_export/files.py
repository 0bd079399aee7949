"""Lay chosen entries out as files of a checkout of aiter, and find every m that each entry would then serve."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.config.aiter import Checkout
from harness.config.aiter_csv import read_tuned_csv
from harness.model.aiter_tables import A4W4, TUNED_TABLE, ConfigFile, Gemm, GemmShape, Setting, looked_up_m
from harness.model.targets import MI355X
from harness.store.aiter_tables import Row, TunedTable, as_csv

# aiter merges every file of this folder whose name holds that of its main table.
_MODEL_CONFIGS = "aiter/configs/model_configs"
_TABLE_PATTERN = "*a4w4_blockscale_tuned_gemm*.csv"
OUR_TABLE = f"{_MODEL_CONFIGS}/harness_a4w4_blockscale_tuned_gemm.csv"


@dataclass(frozen=True)
class Target:
    """What the checkout has, to which the export is added."""

    tables: dict[str, TunedTable]  # by their paths in the checkout
    kernel_ids: dict[str, int]
    config_files: dict[tuple[str, int, int], ConfigFile]  # by operator, n and k

    def row_for(self, shape: GemmShape) -> Row | None:
        """Return the checkout's row for exactly this shape on an MI355X."""
        rows = (row for table in self.tables.values() for row in table.rows)
        return next((row for row in rows if row.shape == shape and row.is_for_mi355x), None)

    def config_file(self, gemm: Gemm) -> ConfigFile:
        return self.config_files[gemm.operator, gemm.shape.n, gemm.shape.k]

    def bucket(self, gemm: Gemm) -> range | None:
        """Return the values of m that share a Triton GEMM's bucket, or None if it lies past the last bound."""
        bounds = self.config_file(gemm).bounds
        buckets = (range(previous + 1, bound + 1) for previous, bound in zip([0, *bounds], bounds, strict=False))
        return next((bucket for bucket in buckets if gemm.shape.m in bucket), None)


@dataclass
class Layout:
    files: dict[str, bytes] = field(default_factory=dict)  # by their paths in the checkout
    ends: dict[tuple[str, GemmShape], tuple[int, int]] = field(default_factory=dict)  # of the m that an entry serves


def read_tables(checkout: Checkout) -> dict[str, TunedTable]:
    """Return the tables that the checkout merges for gemm_a4w4, the main one first."""
    others = [
        path for path in sorted((checkout.root / _MODEL_CONFIGS).glob(_TABLE_PATTERN)) if "untuned" not in path.name
    ]
    paths = [checkout.root / TUNED_TABLE, *others]
    return {str(path.relative_to(checkout.root)): read_tuned_csv(path) for path in paths}


def lay_out(target: Target, gemms: Sequence[Gemm]) -> Layout:
    """Return the files that make aiter run each of these GEMMs. Two in one bucket must have the same setting."""
    layout = Layout()
    if rows := [gemm for gemm in gemms if gemm.operator == A4W4]:
        _add_tables(layout, target, rows)
    by_file: dict[str, list[Gemm]] = {}
    for gemm in gemms:
        if gemm.operator != A4W4:
            by_file.setdefault(target.config_file(gemm).path, []).append(gemm)
    for of_file in by_file.values():
        _add_config_file(layout, target, of_file)
    return layout


def _add_tables(layout: Layout, target: Target, gemms: list[Gemm]) -> None:
    """Add our table. aiter refuses a key that stands in two files, so any file that has one is written without it."""
    shapes = {gemm.shape for gemm in gemms}
    earlier_rows = []  # of an export that has been copied into the checkout
    columns = target.tables[TUNED_TABLE].columns
    for path, table in target.tables.items():
        kept = [row.cells for row in table.rows if not (row.is_for_mi355x and row.shape in shapes)]
        if path == OUR_TABLE:
            earlier_rows = kept
            columns = list(dict.fromkeys([*columns, *table.columns]))
        elif len(kept) < len(table.rows):
            layout.files[path] = as_csv(table.columns, kept)
    new_rows = [_row(gemm, target) for gemm in gemms]
    layout.files[OUR_TABLE] = as_csv(columns, [*earlier_rows, *new_rows])

    with_row = shapes | {row.shape for table in target.tables.values() for row in table.rows if row.is_for_mi355x}
    for gemm in gemms:
        served = served_by_row(gemm.shape, with_row)
        layout.ends[A4W4, gemm.shape] = (served[0], served[-1])


def _row(gemm: Gemm, target: Target) -> dict[str, object]:
    """Return a row without a time. aiter's `us` is a measurement of the GEMM alone, and we have none."""
    m, n, k = gemm.shape
    kernel_id = target.kernel_ids[str(gemm.setting["kernelName"])]
    key = {"gfx": MI355X.arch, "cu_num": MI355X.units, "M": m, "N": n, "K": k}
    return {**key, **gemm.setting, "kernelId": kernel_id, "errRatio": 0.0}


def served_by_row(shape: GemmShape, with_row: set[GemmShape]) -> list[int]:
    """Return each m for which gemm_a4w4 would take this shape's row, in rising order.

    Only a row for 8192 serves a larger m, and then without an end. The first such m stands for them all.
    """
    _, n, k = shape
    sizes = {other.m for other in with_row if (other.n, other.k) == (n, k)}
    served = []
    for m in range(shape.m // 2 + 1 if shape.m > 16 else 1, shape.m + 2):  # Padding never goes further than that.
        if next((padded for padded in looked_up_m(m, n, k) if padded in sizes), None) == shape.m:
            served.append(m)
    return served


def _add_config_file(layout: Layout, target: Target, gemms: list[Gemm]) -> None:
    file = target.config_file(gemms[0])
    chosen = {}
    for gemm in gemms:
        bucket = target.bucket(gemm)
        assert bucket
        chosen[bucket[-1]] = gemm.setting
        layout.ends[gemm.operator, gemm.shape] = (bucket[0], bucket[-1])
    layout.files[file.path] = json.dumps(with_buckets(file, chosen), indent=2).encode() + b"\n"


def with_buckets(file: ConfigFile, chosen: dict[int, Setting]) -> dict[str, Setting]:
    """Return the file's content with these settings, by their bounds. Every other m keeps what aiter gives it now.

    M_LEQ_x also takes each smaller m that has no bucket, so aiter's own setting is written in beneath it.
    """
    written: dict[str, Setting] = {}
    from_above = None  # what an m would get from the buckets that are written so far
    for bound in reversed(file.bounds):
        key = f"M_LEQ_{bound}"
        own = file.present.get(bound)
        if bound in chosen:
            written[key] = chosen[bound]
        elif key in file.buckets:
            written[key] = file.buckets[key]
        elif from_above is not None and own is not None and own != from_above:
            written[key] = own
        from_above = written.get(key, from_above)
    others = {key: setting for key, setting in file.buckets.items() if key not in written}
    return dict(reversed(written.items())) | others
