"""The table of launches that `harness run --profile` prints."""

import io
import itertools
from collections.abc import Sequence

from rich import box
from rich.table import Table

from harness import terminal
from harness.model.launches import Launch

LEGEND = "≈ is the kernel's estimated time on an MI355X with cold caches, not a measurement. The counts are exact."
_COLUMNS = ("times", "workgroups", "instructions", "MFMA", "bytes loaded", "bytes stored", "VGPRs", "spills", "≈ µs")
_WIDTH = 1000  # so that no cell is cut or folded
_LONGEST_NAME = 60


def launch_table(launches: Sequence[Launch]) -> str:
    """Return a row for each emulated launch, or "" if there is none. Equal launches in a row share one."""
    rows = [_cells(launch) for launch in launches if launch.kind != "library" and launch.counts]
    if not rows:
        return ""
    table = Table("kernel", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in _COLUMNS:
        table.add_column(column, justify="right")
    for (name, *figures), equal in itertools.groupby(rows):
        table.add_row(name, str(len(list(equal))), *figures)
    text = io.StringIO()
    terminal.console(file=text, width=_WIDTH).print(table)
    return text.getvalue().rstrip()


def _cells(launch: Launch) -> tuple[str, ...]:
    counts = launch.counts
    assert counts and launch.resources and launch.timing
    name = terminal.plain(launch.name)
    if len(name) > _LONGEST_NAME:
        name = name[: _LONGEST_NAME - 1] + "…"
    figures = (
        counts.workgroups,
        sum(counts.instructions.values()),
        counts.instructions.get("mfma", 0),
        counts.loaded_bytes,
        counts.stored_bytes,
        launch.resources.vgprs,
        launch.resources.spills,
    )
    return name, *(f"{figure:,}" for figure in figures), f"{launch.timing.ns / 1e3:,.2f}"
