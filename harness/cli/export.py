"""`harness export`: write runs in another tool's format."""

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError, UsageError
from harness.model.order import in_order
from harness.model.records import Run
from harness.report.export import FORMATS, TIMES_ONLY
from harness.report.export.timings import left_out
from harness.store.aiter_tables import TunedTable, as_csv, stored_tables
from harness.store.catalog import latest_timed, run_files
from harness.store.files import read_run, write_output
from harness.store.references import find_runs
from harness.terminal import console
from harness.workflows.history.stored import known_name, narrowed, variant_names

AITER = "aiter"
AITER_FOLDER = "aiter-tables"


@click.command("export")
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option(
    "--format",
    "form",
    type=options.choice(*FORMATS, AITER),
    required=True,
    help="Write this format. `evaluator` is the output of the leaderboard's eval.py.",
)
@click.option("--variant", "variants", multiple=True, metavar="NAME", help="Export only this variant. May be repeated.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="PATH",
    callback=options.dash_as_none,
    help=(
        "Write to this file instead of standard output. With --format aiter, this is a folder. Its default is "
        f"{AITER_FOLDER}."
    ),
)
@click.option(
    "--estimate",
    is_flag=True,
    help=("With --format aiter, choose kernels by their estimated times. Otherwise the runs must come from an MI355X."),
)
@click.option(
    "--aiter",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help=(
        "With --format aiter, write the tables for this checkout of aiter. Default: the checkout that variants run on."
    ),
)
@click.option(
    "--force", is_flag=True, help="With --format aiter, let estimates replace rows that aiter's tuner measured."
)
@options.seconds("--timeout", help="With --format aiter, allow S seconds for each check.")
@options.workspace
def command(
    workspace: Workspace,
    references: tuple[str, ...],
    form: str,
    variants: tuple[str, ...],
    out: Path | None,
    **for_aiter: Any,
) -> int:
    """Export stored runs as aiter's tuning tables, or for another tool.

    `--format aiter` writes the fastest of aiter's own kernels for each shape into tables that aiter loads, and checks
    each entry through aiter. Given the name of an imported table, it writes that table back as CSV.

    RUN is a path, a run id or its prefix, a label, a git revision, or `latest`. The default is the newest run.
    """
    if form == AITER:
        return _export_for_aiter(workspace, references, variants, out, **for_aiter)
    if given := [name for name, value in for_aiter.items() if value]:
        raise UsageError(f"--{given[0]} goes only with --format {AITER}.")
    runs = _read_runs(workspace, references, variants)
    if out:
        _check_out(out)
    content = FORMATS[form](*runs).encode()
    if form in TIMES_ONLY:
        _tell_what_is_left_out(runs)
    _write(content, out)
    return Exit.OK


def _export_for_aiter(
    workspace: Workspace,
    references: tuple[str, ...],
    variants: tuple[str, ...],
    out: Path | None,
    *,
    estimate: bool,
    aiter: Path | None,
    force: bool,
    timeout: float | None,
) -> int:
    if table := _imported_table(workspace, references):
        if out:
            _check_out(out)
        options.tell(
            f"These are the {len(table.rows)} rows that were imported from {table.name}. "
            "The harness has not checked them."
        )
        _write(as_csv(table.columns, (row.cells for row in table.rows)), out)
        return Exit.OK

    # These are imported here because they bring in all that runs workers, which no other format needs.
    from harness.cli.export_aiter import print_export
    from harness.workflows.aiter_export.exporting import check_tuning_is_in, export_for_aiter

    runs = _read_runs(workspace, references or (str(latest_timed(workspace.results, workspace.spec.name)),), variants)
    warnings = [] if references else check_tuning_is_in(workspace, runs[0])
    folder = out or Path(AITER_FOLDER)
    export = export_for_aiter(workspace, runs, folder, by_estimate=estimate, aiter=aiter, force=force, timeout=timeout)
    for warning in (*warnings, *export.warnings):
        options.tell(f"warning: {warning}")
    print_export(console(), export)
    return export.exit_code


def _imported_table(workspace: Workspace, references: tuple[str, ...]) -> TunedTable | None:
    """Return the imported table that is named. Without a name, return the newest if there is no run to export."""
    if not references and run_files(workspace.results):
        return None
    tables = stored_tables(workspace.results)
    if not references:
        return tables[-1] if tables else None
    named = [table for table in tables if table.name in references]
    if named and len(references) > 1:
        raise UsageError(f"{named[0].name} is an imported table, so it cannot be exported together with anything else.")
    return named[0] if named else None


def _write(content: bytes, out: Path | None) -> None:
    if out:
        write_output(out, content)
    else:
        click.echo(content, nl=False)


def _read_runs(workspace: Workspace, references: tuple[str, ...], variants: tuple[str, ...]) -> list[Run]:
    """Return the runs, each once and oldest first, with only the variants that were asked for."""
    paths = find_runs(references or ["latest"], workspace.results, workspace.chosen_problem)
    by_id = {run.id: run for run in map(read_run, paths)}
    runs = in_order(by_id.values())
    if audits := [run.id for run in runs if run.audit]:
        raise HarnessError(f"Run {audits[0]} is an audit, which has no times. `harness show --json` prints it.")
    asked_by = f"Run {runs[0].id}" if len(runs) == 1 else "These runs"
    names = [known_name(word, variant_names(*runs), asked_by) for word in variants]
    return [narrowed(workspace, run, names) for run in runs]


def _check_out(out: Path) -> None:
    """Raise if writing to this path could destroy a run, a variant or the settings."""
    if _is_run(out):
        raise HarnessError(f"{out} is a stored run, and is left alone. Choose another name.")
    if out.suffix.lower() in (".py", ".yaml", ".yml"):
        raise HarnessError(f"{out} could be mistaken for a variant or a settings file. Choose another name.")


def _is_run(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        read_run(path)
    except HarnessError:
        return False
    return True


def _tell_what_is_left_out(runs: list[Run]) -> None:
    for run in runs:
        prefix = f"{run.label or run.id}: " if len(runs) > 1 else ""
        for note in left_out(run):
            options.tell(prefix + note)
