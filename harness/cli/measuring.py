"""The output of the commands that store a run."""

from pathlib import Path

import click

import harness
from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError
from harness.report.terminal.results_table import print_run
from harness.store.aiter_tables import aiter_times
from harness.store.catalog import stored_counterparts
from harness.terminal import console, plain
from harness.workflows.recording import StoredRun


def print_stored_run(
    run: StoredRun, as_json: bool, *, details: bool = False, detached: bool = False, results: Path | None = None
) -> int:
    """Print a run that was just stored, as far as it got, and return the command's exit code."""
    left_on_purpose = detached and run.pending
    if as_json:
        options.print_json(run)
    elif not left_on_purpose:
        print_with_real_times(run, details, results)
        console().print()
    say(f"Stored in {options.shown(run.path)}", as_json)
    if run.pending:
        say(f"The run's Slurm jobs have not been collected. `harness collect {run.id}` waits for them.", as_json)
    if isinstance(run.stopped_by, HarnessError):  # under --json too, the run stays the only document
        click.echo(f"error: {run.stopped_by}", err=True)
    if run.stopped_by:
        return run.stopped_by.exit_code
    return Exit.OK if left_on_purpose else run.exit_code


def print_with_real_times(run: StoredRun, details: bool, results: Path | None) -> None:
    """Print a run, beside the real times that the folder `results` has for the same sources or a sweep's shapes."""
    counterparts = stored_counterparts(run, results) if results else ()
    imported = aiter_times(results, skip=options.tell) if results and run.options.sweep else {}
    print_run(console(), run, details, counterparts, imported)


def report_on(run: StoredRun, workspace: Workspace, as_json: bool) -> None:
    """Write the HTML report of a run that was just stored. The newest run in results/ is shown with its history."""
    try:
        is_newest = run.path.parent == workspace.results and harness.load_run(config=workspace).id == run.id
        index = harness.write_report(() if is_newest else run, config=workspace)
    except (HarnessError, OSError) as error:  # the run is stored and judged by now, so this is only a warning
        options.tell(f"warning: no report was written: {error}")
    else:
        say(f"Report in {options.shown(index)}", as_json)


def say(line: str, as_json: bool) -> None:
    """Print a line under the table. With --json it goes to standard error, so that the output stays valid JSON."""
    console(stderr=as_json).print(plain(line), soft_wrap=True)
