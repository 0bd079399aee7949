"""`harness audit`: check the configurations that a checkout of aiter ships."""

from pathlib import Path
from typing import Any

import click

import harness
from harness.cli import judging, options
from harness.config.workspace import Workspace
from harness.report.audit.summary import of_audit
from harness.workflows.keywords import MAX_JOBS

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command("audit")
@click.argument("aiter", required=False, type=click.Path(path_type=Path))
@click.option("--since", metavar="REV", help="Only what the changes since this commit of aiter can affect.")
@click.option("--only", multiple=True, metavar="NAME", help="Only this family, configuration or file. * fits any text.")
@click.option("--skip", multiple=True, metavar="NAME", help="Leave these out, such as ck. Both may be repeated.")
@click.option("--full", is_flag=True, help="Run the real sizes. Use it with --only, as it is slow.")
@click.option("--accepted", type=_FILE, metavar="FILE", help="Let the known findings in this CSV file pass.")
@click.option(
    "--write-accepted", type=_FILE, metavar="FILE", callback=options.refuse_dash, help="Accept what is found, in FILE."
)
@click.option("--jobs", type=click.IntRange(1, MAX_JOBS), metavar="N", help="Workers at once. Default: one a core.")
@options.timeout
@options.out
@judging.markdown
@judging.junit
@options.as_json
@click.option("--details", is_flag=True, help="List every place, and the accepted findings.")
@options.verbose
@options.workspace
def command(
    workspace: Workspace, markdown: Path | None, junit: Path | None, as_json: bool, details: bool, **given: Any
) -> int:
    """Check aiter's configurations of its dense MXFP4 GEMMs in the emulator, and store the run.

    Exit 1 on a finding that is not accepted, and 3 if a configuration could not be checked.

    AITER is a checkout. It defaults to the current folder if that is one, and else to the setting aiter_source.
    """
    outputs = judging.Outputs(markdown, junit, as_json)
    with outputs.recording_errors("audit"):
        run = harness.audit(config=workspace, progress=True, **given)
    options.tell(f"Stored in {options.shown(run.path)}")
    outputs.show_audit(of_audit(run), run, details)
    return run.exit_code
