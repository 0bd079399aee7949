"""`harness profile`: time each kernel of a variant."""

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.measuring import print_stored_run, say
from harness.config.workspace import Workspace
from harness.workflows.bench.commands import profile
from harness.workflows.recording import variant_folder


@click.command("profile")
@click.argument("variant", metavar="VARIANT")
@options.shapes
@options.rules
@options.device
@options.flush
@options.timeout
@options.out
@click.option("--traces", type=click.Path(path_type=Path), metavar="DIR", help="Write traces here, not in reports/.")
@options.estimate
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, as_json: bool, **given: Any) -> int:
    """Show the time of each kernel and the gaps between them, and write a Chrome trace for each shape.

    Without a GPU, show where the estimated time on an MI355X goes instead: by launch, by cause and by source line. Up
    to three things to try follow, and then exact counts of what each kernel does on gfx950.
    """
    run = profile(config=workspace, progress=True, **given)
    code = print_stored_run(run, as_json)
    passed = {result.variant for result in run.results if result.status == "pass"}
    if passed:
        folder = given["traces"] or workspace.reports / "traces"
        if len(passed) == 1:
            folder = variant_folder(folder, passed.pop())
        say(f"Chrome traces, for chrome://tracing or Perfetto, are in {options.shown(folder)}", as_json)
    return code
