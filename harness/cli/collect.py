"""`harness collect`: wait for a run that was left with Slurm, and store it."""

import click

from harness.cli import options
from harness.cli.measuring import print_stored_run
from harness.config.workspace import Workspace
from harness.workflows.bench.collect import collect


@click.command("collect")
@click.argument("reference", metavar="[RUN]", required=False)
@click.option("--no-wait", is_flag=True, help="Store the results so far, resubmit lost jobs, and return.")
@options.details
@options.as_json
@options.workspace
def command(workspace: Workspace, reference: str | None, no_wait: bool, details: bool, as_json: bool) -> int:
    """Wait for a run's Slurm jobs, store their results and print the table.

    RUN is a run id, its prefix or a path; the default is the run that was submitted last. Ctrl-C cancels its jobs.
    """
    run = collect(workspace, reference, wait=not no_wait)
    return print_stored_run(run, as_json, details=details)
