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
@click.option("--require-timing", is_flag=True, help="Exit 3 unless every variant's time was judged.")
@click.option("--accept", multiple=True, metavar="VARIANT", help="Allow its slowdown or removal. May be repeated.")
@click.option("--reason", multiple=True, metavar="TEXT", help="Why it is accepted: one for all, or one for each.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Store the two runs here, not in results/.")
@judging.markdown
@judging.junit
@options.as_json
@options.workspace
def command(workspace: Workspace, markdown: Path | None, junit: Path | None, as_json: bool, **given: Any) -> int:
    """Exit 1 if NEW is slower than BASE or newly fails, and 3 if there is no verdict.

    BASE and NEW are git revisions or submission files, which are measured now in alternating rounds, or stored runs.
    BASE defaults to the merge-base with the main branch, and NEW to the working tree. Two stored audits are judged
    configuration by configuration.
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
