"""`harness note`: add a note to a version."""

import click

from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit
from harness.terminal import plain
from harness.workflows.history.version_list import add_note


@click.command("note")
@click.argument("version")
@click.argument("text")
@options.workspace
def command(workspace: Workspace, version: str, text: str) -> int:
    """Add a note to a stored version of a variant.

    `harness versions` and the report show the note.

    VERSION is a name from `harness versions`, or any stored run. If that run has several variants, write
    VERSION:VARIANT.
    """
    run = add_note(workspace, version, text)
    click.echo(plain(f"Added the note to {run.label or version}, in run {run.id}."))
    return Exit.OK
