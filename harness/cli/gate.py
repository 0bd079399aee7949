"""`harness gate`: fail if a change is slower or breaks a variant."""

from pathlib import Path
from typing import Any

import click

import harness
from harness.cli import judging, options, placement
from harness.config.workspace import Workspace
from harness.errors import HarnessError


@click.command("gate")
@click.argument("base", required=False)
@click.argument("new", required=False)
@judging.gate_options
@placement.executor
@options.estimate
@click.option(
    "--require-timing",
    is_flag=True,
    help="Exit 3 unless measured times were compared on every shape. Estimates do not count.",
)
@click.option(
    "--accept",
    multiple=True,
    metavar="VARIANT",
    help=(
        "Let this variant pass although it is slower, was removed or has no verdict. A case that newly fails or "
        "is newly unverified is never accepted. This needs --reason, and may be repeated."
    ),
)
@click.option(
    "--reason",
    multiple=True,
    metavar="TEXT",
    help="Say why a variant is accepted. Give one reason for all, or one for each --accept.",
)
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Store the two runs in DIR instead of results/."
)
@judging.markdown
@judging.junit
@options.as_json
@options.workspace
def command(workspace: Workspace, markdown: Path | None, junit: Path | None, as_json: bool, **given: Any) -> int:
    """Fail if a change makes a variant slower or breaks it.

    BASE is the code that you trust, and NEW is the change. Each is a git revision, a variant's file or a stored run.
    BASE defaults to the merge-base with the main branch, and NEW to the working tree. Two stored audits can be gated
    too.

    Revisions and files are checked, and then timed in alternation. Without a GPU, their MI355X estimates are compared.
    The exit code is 1 if NEW is worse, and 3 if there is no verdict.
    """
    outputs = judging.Outputs(markdown, junit, as_json)
    with outputs.recording_errors():
        accept = _reasons_by_variant(given.pop("accept"), given.pop("reason"))
        judgement = harness.gate(config=workspace, progress=True, accept=accept, **given)
    outputs.show(judgement)
    return judgement.exit_code


def _reasons_by_variant(variants: tuple[str, ...], reasons: tuple[str, ...]) -> dict[str, str]:
    """Pair each --accept with its --reason. A single reason counts for all variants."""
    if len(reasons) == 1 and variants:
        reasons *= len(variants)
    if len(reasons) != len(variants) or not all(reason.strip() for reason in reasons):
        raise HarnessError("--accept VARIANT and --reason TEXT go together: one reason for all, or one for each.")
    return dict(zip(variants, reasons, strict=True))
