"""`harness history`: show each variant over time."""

from collections.abc import Iterable, Sequence

import click

from harness.analysis.history.change_points import THRESHOLD
from harness.analysis.history.series import Sorting, tracks
from harness.cli import options
from harness.config.cases import select_cases
from harness.config.settings import TimedMode
from harness.config.thresholds import parse_threshold
from harness.config.workspace import Workspace
from harness.errors import Exit
from harness.model.records import TIMED_MODES, Case, Run
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.history import print_history
from harness.terminal import console
from harness.workflows.history.filtering import HistoryFilter, matching_runs
from harness.workflows.keywords import as_shapes


@click.command("history")
@options.variants
@options.device_filter
@click.option("--mode", type=options.choice(*TIMED_MODES), help="Show only runs that were timed in this mode.")
@click.option("--shape", metavar="SHAPES", help="Follow the time of these shapes instead of the score.")
@options.model
@click.option(
    "--order",
    type=options.choice("time", "commit"),
    default="time",
    help="Sort runs by when they ran, or by the date of their commit. Default: time.",
)
@click.option(
    "--threshold",
    type=parse_threshold,
    default=f"{THRESHOLD:.0%}",
    metavar="T",
    help="Report only changes of at least T. Default: 2%.",
)
@click.option("--all", "everything", is_flag=True, help="List every change and every run, not only the last ten.")
@options.as_json
@options.workspace
def command(
    workspace: Workspace,
    variants: tuple[str, ...],
    device: str,
    mode: TimedMode | None,
    shape: str | None,
    model: str | None,
    tp: int | None,
    tokens: str | None,
    order: Sorting,
    threshold: float,
    everything: bool,
    as_json: bool,
) -> int:
    """Show how each variant's time has changed over the stored runs.

    Runs share a table only if they were timed in the same way on the same device model. Emulated runs have no times,
    and are left out.
    """
    shapes = as_shapes(workspace, shape or (), model, tp, tokens)
    followed: Sequence[Case | None] = [None]  # None stands for the score
    if shapes:
        followed = select_cases(workspace, "benchmark", shapes)["benchmark"]
    runs: Iterable[Run] = matching_runs(
        workspace, HistoryFilter(variants=variants, device=device, mode=mode), options.tell
    )
    if len(followed) > 1:
        runs = list(runs)  # They are read only once.
    histories = []
    for case in followed:
        histories += tracks(runs, variants, shape=case, order=order, threshold=threshold)
    if as_json:
        options.print_json({"tracks": histories})
        return Exit.OK

    out = console()
    if histories:
        print_history(out, histories, everything)
        print_paragraph(out, "`harness versions` shows each version on each shape, with what changed.", style="dim")
    elif variants or device or mode or shapes:
        print_paragraph(out, "No stored run has a time that matches. Emulated times do not count.")
    else:
        print_paragraph(out, "No stored run has a time. Emulated times do not count.")
    return Exit.OK
