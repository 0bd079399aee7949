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
@click.option(
    "--traces",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write the Chrome traces to DIR instead of reports/traces/.",
)
@options.estimate
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, as_json: bool, **given: Any) -> int:
    """Show where a variant's time goes.

    On a GPU, this times each kernel and the gaps between kernels, and writes a Chrome trace for each shape.

    Without a GPU, it divides the MI355X estimate by launch, cause and source line, and suggests up to three changes. It
    also prints exact counts of instructions and memory traffic.

    VARIANT is a name from harness.yaml, or a Python file that defines `custom_kernel`.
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
