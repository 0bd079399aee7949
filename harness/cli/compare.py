"""`harness compare`: compare two stored runs, or two variants."""

from pathlib import Path
from typing import Any

import click

import harness
from harness.cli import judging, options
from harness.config.workspace import Workspace


@click.command("compare")
@click.argument("base")
@click.argument("new")
@judging.threshold
@judging.markdown
@judging.junit
@options.as_json
@options.workspace
def command(workspace: Workspace, markdown: Path | None, junit: Path | None, as_json: bool, **given: Any) -> int:
    """Compare two stored runs, or two variants.

    Nothing is measured. The output is that of `harness gate`, but a slowdown does not change the exit code. The exit
    code is 3 if the two cannot be compared.

    BASE and NEW are each RUN or RUN:VARIANT. RUN is a path, a run id or its prefix, a label, a git revision, or
    `latest`.
    """
    outputs = judging.Outputs(markdown, junit, as_json)
    with outputs.recording_errors():
        judgement = harness.compare(config=workspace, progress=True, **given)
    outputs.show(judgement)
    return judgement.exit_code
