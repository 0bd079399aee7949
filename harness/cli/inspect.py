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
@click.option("--isa", type=click.Path(path_type=Path, file_okay=False), metavar="DIR", help="Save the assembly here.")
@options.timeout
@options.out
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, as_json: bool, **given: Any) -> int:
    """Compile every kernel that a variant launches for gfx950, with no GPU, and show its registers and LDS.

    It also says what the leaderboard's server would refuse. Kernels do not run: `harness test` checks their answers.
    """
    run = inspect(config=workspace, progress=True, **given)
    code = print_stored_run(run, as_json)
    if given["isa"]:
        if any(launch.resources for result in run.results for launch in result.launches):
            options.tell(f"The assembly is in {options.shown(given['isa'])}")
        else:
            options.tell("No kernel was compiled: no assembly.")
    return code
