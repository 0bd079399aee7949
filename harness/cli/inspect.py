"""`harness inspect`: compile for gfx950, and show each kernel's registers and LDS."""

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.measuring import print_stored_run
from harness.config.workspace import Workspace
from harness.workflows.bench.commands import inspect


@click.command("inspect")
@options.variants
@options.shapes
@click.option(
    "--isa", type=click.Path(path_type=Path, file_okay=False), metavar="DIR", help="Save each kernel's assembly in DIR."
)
@options.timeout
@options.out
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, as_json: bool, **given: Any) -> int:
    """Compile a variant's kernels for gfx950, and show their registers, LDS and occupancy.

    No GPU is needed. The kernels do not run, so use `harness test` to check their output. A file with a `#!POPCORN`
    line is also checked against the rules of GPU MODE's leaderboard.

    VARIANT is a name from harness.yaml, a Python file that defines `custom_kernel`, or a folder or glob of such files.
    By default, all variants in harness.yaml run.
    """
    run = inspect(config=workspace, progress=True, **given)
    code = print_stored_run(run, as_json)
    if given["isa"]:
        if any(launch.resources for result in run.results for launch in result.launches):
            options.tell(f"The assembly is in {options.shown(given['isa'])}")
        else:
            options.tell("No kernel was compiled, so there is no assembly to save.")
    return code
