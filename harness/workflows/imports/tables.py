"""Store aiter's tuned CSV files, whose times then stand beside those of a sweep."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from harness.config.aiter_csv import read_tuned_csv
from harness.config.labels import checked_label
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.running.recorder import changing
from harness.store.aiter_tables import FOLDER, TunedTable, store_table, stored_tables
from harness.terminal import plain


@dataclass(frozen=True)
class ImportedTable:
    table: TunedTable
    new: bool  # False if the same rows had been imported before


def import_table(workspace: Workspace, file: Path, label: str | None = None) -> ImportedTable:
    """Store a table under the label, or else under its file's name. No stored table is ever replaced."""
    if workspace.spec.folder:
        raise HarnessError(f"{file}: aiter's tables are for the built-in problem, and not for {workspace.spec.name}.")
    table = read_tuned_csv(file)
    if not table.rows:
        raise HarnessError(f"{file}: no row follows the header.")
    wanted = checked_label(label) or plain(table.name.encode(errors="replace").decode())
    with changing(workspace.results / FOLDER):
        stored = stored_tables(workspace.results)
        for other in stored:
            if other.rows == table.rows:
                return ImportedTable(other, new=False)
        taken = {other.name for other in stored}
        numbered = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
        table.name = next(name for name in numbered if name not in taken)
        table.number = 1 + max((other.number for other in stored), default=0)
        store_table(workspace.results, table)
    return ImportedTable(table, new=True)
