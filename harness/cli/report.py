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
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Write here, not in reports/.")
@options.workspace
def command(workspace: Workspace, references: tuple[str, ...], out: Path | None) -> int:
    """Write index.html, a self-contained page, and a PNG file of each of its charts.

    Without RUN, the page shows the latest run, with the history in results/. Otherwise it shows only the runs named:
    two as BASE and NEW, more as a history, and those of different devices side by side.

    RUN is a path, a run id or its prefix, a git revision, or `latest`.
    """
    index = harness.write_report(references, out=out, config=workspace, progress=True)
    console().print(plain(f"Report in {options.shown(index)}"), soft_wrap=True)
    return Exit.OK
