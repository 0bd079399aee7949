"""`harness export`: write runs in another tool's format."""

from pathlib import Path

import click

from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError
from harness.model.order import in_order
from harness.model.records import Run
from harness.report.export import FORMATS, TIMES_ONLY
from harness.report.export.timings import left_out
from harness.store.files import read_run, write_output
from harness.store.references import find_runs
from harness.workflows.history.stored import known_name, narrowed, variant_names


@click.command("export")
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option("--format", "form", type=options.choice(*FORMATS), required=True)
@click.option("--variant", "variants", multiple=True, metavar="NAME", help="Only this variant. May be repeated.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    callback=options.dash_as_none,
    help="Write here, not to standard output.",
)
@options.workspace
def command(
    workspace: Workspace, references: tuple[str, ...], form: str, variants: tuple[str, ...], out: Path | None
) -> int:
    """Write stored runs in another tool's format.

    RUN is a path, a label, a run id or its prefix, a git revision, or `latest` (the default).
    """
    runs = _read_runs(workspace, references, variants)
    if out:
        _check_out(out)
    content = FORMATS[form](*runs).encode()
    if form in TIMES_ONLY:
        _tell_what_is_left_out(runs)
    if out:
        write_output(out, content)
    else:
        click.echo(content, nl=False)
    return Exit.OK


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
        raise HarnessError(f"{out} is named like a variant or the settings. Choose another name.")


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
