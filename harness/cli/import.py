"""`harness import`: store popcorn's reports as runs, and aiter's tuned CSV files as times to show beside ours."""

from datetime import datetime
from pathlib import Path

import click

from harness.analysis.stats.score import standings
from harness.cli import options
from harness.config.aiter_csv import is_table
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, UsageError
from harness.model.moments import parse_date
from harness.model.order import in_order, ordered_by
from harness.report import aiter_text, wording
from harness.report.terminal.grid import print_grid, print_paragraph
from harness.store.aiter_tables import times_in
from harness.terminal import console
from harness.workflows.imports.logs import Imported, Skipped, import_logs
from harness.workflows.imports.tables import ImportedTable, import_table

MAX_TABLE_NAME_WIDTH = 40


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--variant",
    metavar="NAME",
    help=(
        "Store the times under this variant. Default: the submitted file's name, or `submission` if the log "
        "does not give it."
    ),
)
@click.option(
    "--source",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help=(
        "Store FILE as the source that was submitted. Default: the .py file with the log's name, such as "
        "v7.py for v7.log."
    ),
)
@click.option(
    "--label", metavar="NAME", help="Name this version or table. Default: the file's name, such as v7 for v7.log."
)
@click.option("--note", "notes", multiple=True, metavar="TEXT", help="Store a note with this version. May be repeated.")
@click.option(
    "--date",
    type=parse_date,
    metavar="DATE",
    help=(
        "Record when the submission ran, such as 2026-03-20 or 2026-03-20T15:26+01:00. Without a time zone, "
        "UTC is assumed."
    ),
)
@options.as_json
@options.workspace
def command(
    workspace: Workspace,
    files: tuple[Path, ...],
    variant: str | None,
    source: Path | None,
    label: str | None,
    notes: tuple[str, ...],
    date: datetime | None,
    as_json: bool,
) -> int:
    """Import MI355X times from aiter's tuning tables or from leaderboard logs.

    FILE is one of aiter's tuned CSV files, or a log of popcorn, the client of GPU MODE's leaderboard. Use `-` to read a
    log from standard input.

    A table's times are shown beside yours when you benchmark a list of shapes or a model with --rules serving.

    A log becomes one stored run for each timing mode. Importing it again adds only what those runs lack. The exit code
    is 1 if a log reports a failure.
    """
    table_files = [file for file in files if is_table(file)]
    logs = [file for file in files if file not in table_files]
    if not logs and (variant or source or notes or date):
        raise UsageError(
            "--variant, --source, --note and --date apply only to a leaderboard log. For aiter's tables, use --label."
        )
    items = list(import_logs(workspace, logs, variant, source=source, label=label, notes=notes, date=date))
    tables = []
    for file in table_files:
        try:
            tables.append(import_table(workspace, file, label))
        except HarnessError as error:
            items.append(Skipped(str(error), error=True))
    imported = [item for item in items if isinstance(item, Imported)]
    skipped = [item for item in items if isinstance(item, Skipped)]
    order_basis = ordered_by(in_order(item.run for item in imported))
    if as_json:
        options.print_json(
            {
                "runs": [_as_json(item) for item in imported],
                "tables": [_counts(item) for item in tables],
                "skipped": [item.message for item in skipped],
                "ordered_by": order_basis,
            }
        )
    else:
        if imported:
            _print_imported(imported, order_basis)
        if tables:
            _print_tables(tables)
    _tell_what_was_not_taken(imported, skipped)

    if any(item.error for item in skipped):
        return Exit.BAD_INPUT
    return Exit.OK if all(item.passed for item in imported) else Exit.FAILED


def _as_json(item: Imported) -> dict[str, object]:
    standing = standings(item.run)[0]
    return {
        "id": item.run.id,
        "variant": standing.variant,
        "label": item.run.label,
        "mode": item.run.protocol.mode,
        "status": standing.status,
        "score": standing.score,
        "source_sha256": item.source_sha256,
        "log": str(item.log),
        "path": str(item.path),
        "new": item.new,
        "added": item.added,
    }


def _counts(item: ImportedTable) -> dict[str, object]:
    rows = item.table.rows
    for_mi355x = [row for row in rows if row.is_for_mi355x]
    return {
        "name": item.table.name,
        "rows": len(rows),
        "mi355x_times": sum(row.ns is not None for row in for_mi355x),
        "without_time": sum(row.ns is None for row in for_mi355x),
        "other_gpus": len(rows) - len(for_mi355x),
        "new": item.new,
    }


def _print_tables(tables: list[ImportedTable]) -> None:
    out = console()
    rows = []
    for item in tables:
        *counts, _ = _counts(item).values()
        rows.append([*map(str, counts), "new" if item.new else "already"])
    headers = ["aiter's table", "rows", "MI355X\ntimes", "no\ntime", "other\nGPUs", "stored"]
    print_grid(out, headers, rows, words=1, name_width=MAX_TABLE_NAME_WIDTH)
    if any(times_in(item.table) for item in tables):
        where_shown = "`harness bench --model NAME --rules serving` shows them beside the winner of each shape."
        print_paragraph(out, f"{aiter_text.MEANING} {where_shown}")
    else:
        print_paragraph(out, "No row has a time on a gfx950 with 256 compute units, so there is none to show.")


def _print_imported(imported: list[Imported], order_basis: list[str]) -> None:
    out = console()
    devices = dict.fromkeys(wording.device_label(item.run.environment) for item in imported)
    print_paragraph(out, f"From popcorn: {', '.join(devices)}")
    rows = [_table_row(item) for item in imported]
    print_grid(out, ["version", "µs", "verdict", "variant", "mode", "stored"], rows, words=4)
    out.print()

    without_source = sum(not item.source_sha256 for item in imported)
    if without_source:
        remedy = "Import them again with --source FILE."
        print_paragraph(out, f"{without_source} run(s) have no source, so their changes cannot be shown. {remedy}")
    summary = f"Added {sum(item.new for item in imported)} run(s)"
    if order_basis:
        summary += f", in order of {' and '.join(order_basis)}"
    print_paragraph(out, f"{summary}. `harness versions` compares them.")


def _table_row(item: Imported) -> list[str]:
    run = item.run
    standing = standings(run)[0]
    score = wording.microseconds(standing.score) if standing.score else "-"
    if item.new:
        stored = "new"
    elif item.added:
        stored = " ".join(f"+{what}" for what in item.added)
    else:
        stored = "already"
    return [run.label or run.id, score, standing.status, standing.variant, run.protocol.mode, stored]


def _tell_what_was_not_taken(imported: list[Imported], skipped: list[Skipped]) -> None:
    for item in imported:
        if item.kept:
            what = " and ".join(item.kept)
            options.tell(
                f"Run {item.run.id} is stored already, and keeps its {what}. "
                "To change that, delete its file and import it again."
            )
    for part in skipped:
        prefix = "error:" if part.error else "skipped"
        options.tell(f"{prefix} {part.message}")
