"""`harness source`: print or diff a variant's source from a stored run."""

import os
import sys
from pathlib import Path

import click

from harness.analysis.history.source_diff import unified
from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError
from harness.store.files import write_output
from harness.terminal import plain
from harness.workflows.history.version_source import Source, source_of, variant_labelled


@click.command("source")
@click.argument("variant")
@click.argument("reference", metavar="[VERSION]", required=False)
@click.option("--diff", "other", metavar="VERSION", help="Print a diff against this other version instead.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    callback=options.dash_as_none,
    help="Write to FILE, which must not exist yet.",
)
@options.workspace
def command(workspace: Workspace, variant: str, reference: str | None, other: str | None, out: Path | None) -> int:
    """Print the source that a variant had in a stored run.

    VERSION is a stored run, such as a label or `latest`, which is the default. It may also be `best` for the version
    with the best score, or `current` for the file as it is now.

    If a label belongs to one variant, you can leave VARIANT out, as in `harness source v7 --diff v8`.
    """
    if reference is None:
        labelled_variant = variant_labelled(workspace, variant)
        if labelled_variant:  # the first argument is a label, and not a variant
            reference = variant
            variant = labelled_variant
    version = source_of(workspace, variant, reference or "latest", options.tell)
    content = version.content
    if other:
        other_variant = variant_labelled(workspace, other, preferred=variant) or variant
        content = _diff(version, source_of(workspace, other_variant, other, options.tell))

    if out:
        if os.path.lexists(out):
            raise HarnessError(f"{out} exists, and is left alone. Choose another name.")
        write_output(out, content)
    elif sys.stdout.isatty():
        click.echo(plain(content.decode(errors="replace")), nl=False)
    else:
        click.echo(content, nl=False)
    return Exit.OK


def _diff(old: Source, new: Source) -> bytes:
    """Return the unified diff of two sources. If it is empty, tell the user why."""
    diff = unified(old.content, new.content, old.name, new.name).encode()
    if not diff:
        options.tell(f"{old.name} and {new.name} have the same lines.")
    return diff
