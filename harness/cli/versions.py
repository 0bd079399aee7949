"""`harness versions`: list each version's times by shape."""

import click
import msgspec

from harness.cli import options
from harness.config.settings import TimedMode
from harness.config.workspace import Workspace
from harness.errors import Exit
from harness.model.records import TIMED_MODES
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.version_table import print_versions
from harness.terminal import console
from harness.workflows.history.filtering import HistoryFilter
from harness.workflows.history.version_list import VersionList, list_versions


@click.command("versions")
@options.variants
@options.device_filter
@click.option("--mode", type=options.choice(*TIMED_MODES), help="Show only the table of this timing mode.")
@click.option(
    "--grep",
    multiple=True,
    metavar="TEXT",
    help=(
        "Show only versions whose label, notes or source contain TEXT, in any letter case. Repeat it to give "
        "alternatives."
    ),
)
@click.option("--details", is_flag=True, help="Print each note in full.")
@options.as_json
@options.workspace
def command(
    workspace: Workspace,
    variants: tuple[str, ...],
    device: str,
    mode: TimedMode | None,
    grep: tuple[str, ...],
    details: bool,
    as_json: bool,
) -> int:
    """List each version of a variant with its times, and mark the fastest on each shape.

    A version is a variant's source together with its tuned parameters. Each device and timing mode gets a table, with
    the oldest version first.
    """
    selection = HistoryFilter(variants=variants, device=device, mode=mode)
    found = list_versions(workspace, selection, options.tell, grep)
    if as_json:
        options.print_json({"tables": _as_json(found)})
        return Exit.OK

    out = console()
    for table in found.tables:
        print_versions(out, table, found.changed, found.matches, details)
    if found.tables:
        print_paragraph(out, "`harness source OLD --diff NEW` prints what changed between two labels.", style="dim")
    elif grep or device or mode:
        print_paragraph(out, "No stored version matches.")
    else:
        print_paragraph(out, "No version is stored. `harness bench`, `test` and `import` each store one.")
    return Exit.OK


def _as_json(found: VersionList) -> list[dict[str, object]]:
    """Return the tables for --json. A row holds its version's fields too, and a search keeps only the matching rows."""
    json_tables = []
    for table in found.tables:
        json_table = msgspec.to_builtins(table)
        json_rows = []
        for row, cells in zip(table.rows, json_table["rows"], strict=True):
            if found.matches is not None and row.version not in found.matches:
                continue
            version_fields = cells.pop("version")
            json_row = {**version_fields, **cells, "lines": found.changed.get(row.version)}
            if found.matches:
                json_row["matches"] = found.matches[row.version]
            json_rows.append(json_row)
        json_table["rows"] = json_rows
        json_tables.append(json_table)
    return json_tables
