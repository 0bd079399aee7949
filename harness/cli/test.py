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
@click.option(
    "--edges", is_flag=True, help="Add edge cases: small and ragged shapes, zeros, rounding ties and extreme scales."
)
@click.option("--seeds", type=int, default=0, metavar="N", help="Run each case N more times, with other random inputs.")
@click.option(
    "--dump",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Save the inputs, output and reference of each wrong case in DIR, for torch.load.",
)
@click.option("--pdb", is_flag=True, help="Open the Python debugger at breakpoint() and after an exception.")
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
    """Check variants against the reference, without timing them.

    VARIANT is a name from harness.yaml, a Python file that defines `custom_kernel`, or a folder or glob of such files.
    By default, all variants in harness.yaml run.
    """
    run = test(config=workspace, progress=not given["pdb"], **given)
    return print_stored_run(run, as_json, details=details, detached=given["detach"])
