"""`harness init`: make a workspace."""

from pathlib import Path

import click

from harness.cli import options
from harness.errors import Exit
from harness.terminal import plain
from harness.workflows.init import GITIGNORE, init


@click.command("init")
@click.argument("folder", type=click.Path(path_type=Path), default=".")
@options.problem
def command(folder: Path, problem: Path | None) -> int:
    """Create a workspace with harness.yaml and copies of the built-in variants.

    FOLDER defaults to the current folder. It also gets a .gitignore for results/ and reports/. No file is overwritten.
    With --problem, the workspace is for that problem, and starts with the problem's template as its variant.
    """
    written, kept = init(folder, problem)
    for path in written:
        click.echo(plain(f"wrote {path}"))
    for path in kept:
        click.echo(plain(f"kept {path}"))
    if folder / GITIGNORE in kept:
        click.echo("To keep runs and reports out of git, list results/ and reports/ in that .gitignore.")
    click.echo(
        "Next, run `harness bench` in the workspace. To add a variant, write a file and list it in harness.yaml."
    )
    return Exit.OK
