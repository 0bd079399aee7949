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
@click.option(
    "--since",
    metavar="REV",
    help="Audit only the configurations that the changes since this commit of aiter can affect.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="Audit only this family, configuration or file. A `*` in NAME matches any text. May be repeated.",
)
@click.option(
    "--skip",
    multiple=True,
    metavar="NAME",
    help="Skip this family, configuration or file, such as `ck`. May be repeated.",
)
@click.option(
    "--full",
    is_flag=True,
    help="Run each shape at its real size instead of a few tiles. This is slow, so combine it with --only.",
)
@click.option(
    "--accepted", type=_FILE, metavar="FILE", help="Do not fail on the known findings that this CSV file lists."
)
@click.option(
    "--write-accepted",
    type=_FILE,
    metavar="FILE",
    callback=options.refuse_dash,
    help="Accept all findings, and write them to this CSV file for later use with --accepted.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, MAX_JOBS),
    metavar="N",
    help="Run up to N worker processes at once. Default: one for each CPU core.",
)
@options.seconds("--timeout", help="Allow S seconds for each call. Default: a minute, and more for a large shape.")
@options.out
@judging.markdown
@judging.junit
@options.as_json
@click.option("--details", is_flag=True, help="List every affected configuration, and the accepted findings too.")
@options.verbose
@options.workspace
def command(
    workspace: Workspace, markdown: Path | None, junit: Path | None, as_json: bool, details: bool, **given: Any
) -> int:
    """Check the MXFP4 GEMM configurations that a checkout of aiter ships.

    Each configuration of aiter's dense GEMMs runs in the emulator, so no GPU is needed. The audit is stored as a run.
    The exit code is 1 for a finding that is not accepted, and 3 if a configuration could not be checked.

    AITER is the checkout. The default is the current folder if it is a checkout, and otherwise aiter_source in
    harness.yaml.
    """
    outputs = judging.Outputs(markdown, junit, as_json)
    with outputs.recording_errors("audit"):
        run = harness.audit(config=workspace, progress=True, **given)
    options.tell(f"Stored in {options.shown(run.path)}")
    outputs.show_audit(of_audit(run), run, details)
    return run.exit_code
