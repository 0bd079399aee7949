"""`harness report`: write a page and charts for runs and their history."""

from pathlib import Path

import click

import harness
from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit
from harness.terminal import console, plain


@click.command("report")
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the report to DIR instead of reports/."
)
@options.workspace
def command(workspace: Workspace, references: tuple[str, ...], out: Path | None) -> int:
    """Write an HTML report, and a PNG file of each chart.

    By default, the report shows the newest run and the history in results/. If you name runs, it shows only those runs.
    Two runs are compared, and more are shown as a history. Runs from different devices stand side by side.

    RUN is a path, a run id or its prefix, a label, a git revision, or `latest`.
    """
    index = harness.write_report(references, out=out, config=workspace, progress=True)
    console().print(plain(f"Report in {options.shown(index)}"), soft_wrap=True)
    return Exit.OK
