"""`harness test`: check variants, without timing them."""

from pathlib import Path
from typing import Any

import click

from harness.cli import options, placement
from harness.cli.measuring import print_stored_run
from harness.config.workspace import Workspace
from harness.workflows.bench.commands import test


@click.command("test")
@options.variants
@options.shapes
@click.option("--edges", is_flag=True, help="Add small, awkward shapes, and zeros, ties and extreme scales.")
@click.option("--seeds", type=int, default=0, metavar="N", help="Repeat each case on N other seeds.")
@click.option(
    "--dump",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Save each wrong case's inputs, output and reference.",
)
@click.option("--pdb", is_flag=True, help="Give the variant the terminal, for breakpoint() and after an exception.")
@placement.devices
@placement.jobs
@placement.executor
@placement.detach
@options.timeout
@options.out
@options.label
@options.notes
@placement.resume
@options.official
@options.details
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, details: bool, as_json: bool, **given: Any) -> int:
    """Check variants on the test cases, without timing them.

    VARIANT is a name from harness.yaml, a submission file, or a folder or glob of them. Without one, all registered
    variants run.
    """
    run = test(config=workspace, progress=not given["pdb"], **given)
    return print_stored_run(run, as_json, details=details, detached=given["detach"])
