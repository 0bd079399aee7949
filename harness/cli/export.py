from pathlib import Path

import click

from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError
from harness.model.order import in_order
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
    callback=options.dash_prints,
    help="Write here, not to standard output.",
)
@options.workspace
def command(
    workspace: Workspace, references: tuple[str, ...], form: str, variants: tuple[str, ...], out: Path | None
) -> int:
    """Write stored runs in another tool's format.

    RUN is a path, a label, a run id or its prefix, a git revision, or `latest` (the default).
    """
    paths = find_runs(references or ["latest"], workspace.results, workspace.chosen_problem)
    runs = in_order({run.id: run for run in map(read_run, paths)}.values())
    asked_by = f"Run {runs[0].id}" if len(runs) == 1 else "These runs"
    names = [known_name(word, variant_names(*runs), asked_by) for word in variants]
    runs = [narrowed(workspace, run, names) for run in runs]
    if out and _is_run(out):
        raise HarnessError(f"{out} is a stored run, and is left alone. Choose another name.")
    if out and out.suffix.lower() in (".py", ".yaml", ".yml"):
        raise HarnessError(f"{out} is named like a variant or the settings. Choose another name.")
    content = FORMATS[form](*runs).encode()
    for run in runs if form in TIMES_ONLY else []:
        for note in left_out(run):
            options.tell(f"{run.label or run.id}: {note}" if len(runs) > 1 else note)
    if out:
        write_output(out, content)
    else:
        click.echo(content, nl=False)
    return Exit.OK


def _is_run(path: Path) -> bool:
    try:
        return path.is_file() and bool(read_run(path))
    except HarnessError:
        return False
