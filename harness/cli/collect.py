"""`harness collect`: wait for a run that was left with Slurm, and store it."""

import click

from harness.cli import options
from harness.cli.measuring import print_stored_run
from harness.config.workspace import Workspace
from harness.workflows.bench.collect import collect


@click.command("collect")
@click.argument("reference", metavar="[RUN]", required=False)
@click.option(
    "--no-wait", is_flag=True, help="Store the results that have arrived, submit lost jobs again, and return at once."
)
@options.details
@options.as_json
@options.workspace
def command(workspace: Workspace, reference: str | None, no_wait: bool, details: bool, as_json: bool) -> int:
    """Wait for a run's Slurm jobs, and store their results.

    RUN is a path, a run id or its prefix. The default is the run that was submitted last. Ctrl-C cancels the run's
    jobs.
    """
    run = collect(workspace, reference, wait=not no_wait)
    return print_stored_run(run, as_json, details=details)
