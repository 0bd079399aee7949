from functools import partial
from typing import Any

import click

import harness
from harness.cli import options, placement
from harness.cli.measuring import measure_and_print, say
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.problem.spec import SEED_LIMIT


@click.command("bench")
@options.variants
@options.mode
@options.shapes
@placement.devices
@placement.jobs
@placement.executor
@placement.detach
@options.flush
@options.rounds
@options.timeout
@click.option(
    "--secret-seed",
    type=click.IntRange(0, SEED_LIMIT - 1),
    metavar="N",
    help="Mix N into every seed, as a ranked run does.",
)
@options.out
@options.label
@options.notes
@placement.resume
@options.official
@click.option("--report", is_flag=True, help="End by writing this run's HTML report.")
@options.estimate
@options.details
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, report: bool, details: bool, as_json: bool, **given: Any) -> int:
    """Check and time variants, store the run, and print its table.

    VARIANT is a name from harness.yaml, a submission file, or a folder or glob of them. Without one, all registered
    variants run.
    """
    call = partial(harness.bench, config=workspace, progress=True, **given)
    run, code = measure_and_print(call, as_json, details, given["detach"], workspace.results)
    if report and run.complete:
        try:
            newest = run.path.parent == workspace.results and harness.load_run(config=workspace).id == run.id
            index = harness.write_report(() if newest else run, config=workspace)
        except (HarnessError, OSError) as error:  # the run is stored and judged by now
            options.tell(f"warning: no report was written: {error}")
        else:
            say(f"Report in {options.shown(index)}", as_json)
    return code
