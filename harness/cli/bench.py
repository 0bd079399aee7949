"""`harness bench`: check and time variants, and store the run."""

from typing import Any

import click

from harness.cli import options, placement
from harness.cli.measuring import print_stored_run, report_on
from harness.config.workspace import Workspace
from harness.workflows.bench.commands import bench


@click.command("bench")
@options.variants
@options.mode
@options.shapes
@placement.devices
@placement.jobs
@placement.executor
@placement.detach
@options.flush
@options.rounds
@options.timeout
@options.secret_seed
@options.out
@options.label
@options.notes
@placement.resume
@options.official
@click.option("--report", is_flag=True, help="Write the HTML report after the run.")
@options.estimate
@options.details
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, report: bool, details: bool, as_json: bool, **given: Any) -> int:
    """Check variants, time them, and store the run.

    Without a GPU, the kernels run in an emulator, and their MI355X times are estimated.

    VARIANT is a name from harness.yaml, a Python file that defines `custom_kernel`, or a folder or glob of such files.
    By default, all variants in harness.yaml run.
    """
    run = bench(config=workspace, progress=True, **given)
    code = print_stored_run(run, as_json, details=details, detached=given["detach"], results=workspace.results)
    if report and run.complete:
        report_on(run, workspace, as_json)
    return code
