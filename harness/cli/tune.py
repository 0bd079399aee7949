"""`harness tune`: search a variant's parameters for each shape."""

from pathlib import Path
from typing import Any

import click

import harness
from harness.cli import options, placement
from harness.config.workspace import Workspace
from harness.report import difference_text
from harness.report.terminal.estimate_pairs import print_estimates
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.tuning import print_finals, print_pruning
from harness.running.interrupts import Interrupted
from harness.terminal import console
from harness.workflows.tune.tuning import TuneResult
from harness.workflows.winners import FILE_NAME


@click.command("tune")
@click.argument("variant", metavar="VARIANT")
@options.budget(default=300, help="Seconds for the whole search. Default: 300.")
@options.mode
@options.shapes
@placement.devices
@placement.executor
@options.flush
@options.timeout
@click.option("--cpu-times", is_flag=True, help="Without a GPU, search by the times of plain torch code.")
@click.option("--resume", is_flag=True, help="Fail unless there are earlier trials to continue from.")
@click.option("--fresh", is_flag=True, help="Discard earlier trials. The best parameters so far are kept.")
@click.option(
    "--seed", default=0, metavar="N", help="Another seed tries equally promising candidates in another order."
)
@click.option("--force", is_flag=True, help="Let this device's times pick winners for an MI355X too.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Write the variant with its winners to this file; without a GPU, the candidates to this folder.",
)
@options.estimate
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, as_json: bool, **given: Any) -> int:
    """Search a variant's parameters for each shape, and keep the winners for this device model.

    The variant lists their values in TUNE, and looks its shape up in TUNED. Without a GPU, the candidates that gfx950's
    compiler takes without spilling are written as submission files, in the order of their MI355X estimates.
    """
    try:
        tuned = harness.tune(config=workspace, progress=True, **given)
    except Interrupted:
        options.tell("The trials so far are kept. The same command, without --fresh, goes on from them.")
        raise
    for warning in tuned.warnings:
        options.tell(f"warning: {warning}")
    if as_json:
        options.print_json(_as_json(tuned))
    else:
        _print_tuned(tuned)
    return tuned.exit_code


def _as_json(tuned: TuneResult) -> dict[str, object]:
    shapes = [
        {
            "case": final.case,
            "params": final.params,
            "mean": final.winner.mean if final.winner else None,
            "stand_in": tuned.study.used_stand_in(final.case),
            "changed": final.winner not in (None, final.incumbent),
            "incumbent": final.incumbent,
            "finalists": final.challengers,
        }
        for final in tuned.finals
    ]
    files = [options.shown(path) for path in tuned.files]
    return {
        "size": tuned.size,
        "seconds": tuned.seconds,
        "shapes": shapes,
        "estimates": tuned.gains,
        "files": files,
        "study": tuned.study,
    }


def _print_tuned(tuned: TuneResult) -> None:
    out = console()
    if tuned.finals:
        print_finals(out, tuned.study, tuned.finals, tuned.size)
        remarks = _remarks_on_winners(tuned)
    else:
        print_pruning(out, tuned.study, tuned.cases, tuned.size)
        if tuned.gains:
            print_estimates(out, tuned.gains, sides=("as written", "file 1"), marks=True)
            print_paragraph(out, difference_text.LEGEND, style="dim")
        remarks = _remarks_on_survivors(tuned)
    print_paragraph(out, f"Took {tuned.seconds:.0f} s. Every trial is in {options.shown(tuned.path)}")
    for remark in remarks:
        print_paragraph(out, remark)


def _remarks_on_winners(tuned: TuneResult) -> list[str]:
    remarks = []
    if any(final.params for final in tuned.finals):
        remarks.append(f"The winners are in {FILE_NAME}, and `harness bench` uses them on this device model.")
    remarks += [f"Wrote {options.shown(path)}" for path in tuned.files]
    return remarks


def _remarks_on_survivors(tuned: TuneResult) -> list[str]:
    if not tuned.files:
        return []
    where = f"in {len(tuned.files)} files in {options.shown(tuned.files[0].parent)}"
    if any(trial.estimate for trial in tuned.study.trials):
        summary = f"The survivors are in the order of their estimates, {where}"
    else:
        summary = f"The survivors have not run yet. They are {where}"
    return [summary, "`harness test` checks them. Submit them, `harness import` the reports, and `harness pack`."]
