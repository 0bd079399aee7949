"""`harness watch`: check and time a variant on each save."""

import time
from contextlib import closing
from typing import Any

import click
import msgspec

import harness
from harness.cli import judging, options, placement
from harness.cli.measuring import report_on, say
from harness.config.settings import MAX_ROUNDS
from harness.config.workspace import Workspace
from harness.errors import Exit, UsageError
from harness.report import wording
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.results_table import print_run
from harness.report.terminal.watch import print_change
from harness.terminal import console
from harness.workflows.watch.watching import WatchUpdate

# The options of `bench` that a watch cannot take.
REFUSED_OPTIONS = {
    "detach": "--detach is for runs on Slurm, and `harness watch` runs on this machine.",
    "resume": "--resume finishes an incomplete run, and `harness watch` never stores an incomplete run.",
    "official": "--official takes most of a minute, and a save cannot interrupt it. Use `harness bench --official`.",
}
NO_SLURM = "--executor slurm would queue a job for each save. Start the watch on the node: srun --pty harness watch."


@click.command("watch")
@click.argument("variant")
@options.mode
@options.shapes
@placement.devices
@placement.jobs
@options.flush
@options.timeout
@click.option(
    "--rounds",
    type=click.IntRange(1, MAX_ROUNDS),
    metavar="N",
    help="Time both versions in exactly N rounds. Default: 1, and up to 8 while the verdict is undecided.",
)
@options.secret_seed
@judging.threshold
@judging.cpu_times
@options.out
@options.label
@options.notes
@click.option("--report", is_flag=True, help="Write the HTML report after each run.")
@options.estimate
@options.details
@options.verbose
@click.option("--json", "as_json", is_flag=True, help="Print each run as one line of JSON, with its verdicts.")
@click.option("--executor", type=options.choice("local", "slurm"), hidden=True)
@click.option("--detach", is_flag=True, hidden=True)
@click.option("--resume", is_flag=True, hidden=True)
@click.option("--official", is_flag=True, hidden=True)
@options.workspace
def command(
    workspace: Workspace, executor: str | None, report: bool, details: bool, as_json: bool, **given: Any
) -> int:
    """Check and time a variant each time you save it.

    Each save is compared with the last version that passed. The files that the variant imports are watched too. Press
    Ctrl-C to stop.

    VARIANT is a name from harness.yaml, or a Python file that defines `custom_kernel`.
    """
    for name, reason in REFUSED_OPTIONS.items():
        if given.pop(name):
            raise UsageError(reason)
    if executor == "slurm":
        raise UsageError(NO_SLURM)
    with closing(harness.watch(config=workspace, progress=True, **given)) as updates:
        for update in updates:
            if as_json:
                click.echo(msgspec.json.encode(update.run))
            else:
                _print_update(update, details)
            if report:
                report_on(update.run, workspace, as_json)
            watched = wording.listing([options.shown(path) for path in update.watched])
            say(f"Stored in {options.shown(update.run.path)}. Watching {watched}.", as_json)
    return Exit.OK


def _print_update(update: WatchUpdate, details: bool) -> None:
    """Print what was saved, and then the run's table, or its change from the last good version, or both."""
    out = console()
    if update.saved:
        saved = wording.listing([options.shown(path) for path in update.saved])
        out.print()
        print_paragraph(out, f"{time.strftime('%X')}  saved {saved}, answered in {update.seconds:.1f} s", style="bold")
    if details or not update.judgement:
        print_run(out, update.run, details)
        out.print()
    table_showed_failure = details and update.run.exit_code != Exit.OK
    if update.last_good and update.judgement and not table_showed_failure:
        print_change(out, update.run, update.last_good, update.judgement)
