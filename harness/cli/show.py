"""`harness show`: print the table of a stored run."""

import click

import harness
from harness.cli import options
from harness.cli.measuring import print_with_real_times
from harness.config.workspace import Workspace
from harness.errors import Exit
from harness.report.audit.summary import of_audit
from harness.report.audit.terminal import print_summary
from harness.terminal import console


@click.command("show")
@click.argument("reference", metavar="[RUN]", default="latest")
@options.details
@options.as_json
@options.workspace
def command(workspace: Workspace, reference: str, details: bool, as_json: bool) -> int:
    """Print a stored run.

    RUN is a path, a run id or its prefix, a label, a git revision, or `latest`. The default is `latest`.
    """
    run = harness.load_run(reference, config=workspace)
    if as_json:
        options.print_json(run)
    elif run.audit:
        print_summary(console(), of_audit(run), details)
    else:
        print_with_real_times(run, details, workspace.results)
    return Exit.OK
