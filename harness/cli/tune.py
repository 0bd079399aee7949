"""`harness tune`: search a variant's parameters for each shape."""

import shlex
from pathlib import Path
from typing import Any

import click

import harness
from harness.cli import options, placement
from harness.config.workspace import Workspace
from harness.model.rules import SERVING
from harness.report import difference_text
from harness.report.terminal.estimate_pairs import print_estimates
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.tuning import print_finals, print_pruning
from harness.report.wording import count
from harness.running.interrupts import Interrupted
from harness.terminal import console, plain
from harness.workflows.tune.tuning import TuneResult
from harness.workflows.winners import FILE_NAME

SHOWN_RANKS = 3  # Without --best, this many candidates are listed and named in the command that confirms them.


@click.command("tune")
@click.argument("variant", metavar="VARIANT")
@options.seconds(
    "--budget", default=300, help="Spend about S seconds on the search, for all shapes together. Default: 300."
)
@options.mode
@options.shapes
@placement.devices
@placement.executor
@options.flush
@options.seconds("--timeout", help="Allow S seconds for each candidate. Default: a tenth of the budget, at least 30.")
@click.option(
    "--cpu-times",
    is_flag=True,
    help="Without a GPU, search by CPU time. This is for variants that use only torch operators.",
)
@click.option(
    "--resume",
    is_flag=True,
    help=("Fail if there is no earlier search to continue. An earlier search is continued even without this option."),
)
@click.option(
    "--fresh", is_flag=True, help="Discard the trials of earlier searches. The parameters in tuned.json are kept."
)
@click.option(
    "--seed", default=0, metavar="N", help="Seed the choice between equally promising candidates. Default: 0."
)
@click.option(
    "--force",
    is_flag=True,
    help="Keep the parameters that win on this device for the MI355X too, unless some were measured there.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help=(
        "Also write the variant with its best parameters to this file. Without a GPU, PATH is the folder for "
        "the candidates, by default results/candidates/."
    ),
)
@click.option(
    "--best",
    type=click.IntRange(min=1),
    metavar="N",
    help="Without a GPU, list the N best candidates of each shape, and write them as files.",
)
@options.estimate
@options.verbose
@options.as_json
@options.workspace
def command(workspace: Workspace, as_json: bool, **given: Any) -> int:
    """Search for a variant's best parameters on each shape.

    The variant lists the values to try in a dict called TUNE, and looks up the chosen values in a dict called TUNED.
    The best parameters are stored in tuned.json, and later runs on the same device model use them.

    Without a GPU, the search goes by MI355X estimates. The best candidates are also written as files, which you can
    time on an MI355X.

    VARIANT is a name from harness.yaml, or a Python file that defines `custom_kernel`.
    """
    try:
        tuned = harness.tune(config=workspace, progress=True, **given)
    except Interrupted:
        options.tell("The trials so far are stored. To continue, run the same command without --fresh.")
        raise
    for warning in tuned.warnings:
        options.tell(f"warning: {warning}")
    ranks = given["best"] or SHOWN_RANKS
    confirmation = _confirming_command(tuned, given["variant"], ranks)
    if as_json:
        options.print_json(_as_json(tuned) | {"confirm": confirmation})
    else:
        _print_tuned(tuned, ranks)
        _print_next_steps(workspace, tuned, given["variant"], confirmation)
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


def _print_tuned(tuned: TuneResult, ranks: int) -> None:
    out = console()
    if tuned.finals:
        print_finals(out, tuned.study, tuned.finals, tuned.size)
        remarks = _remarks_on_winners(tuned)
    else:
        print_pruning(out, tuned.study, tuned.cases, tuned.size, ranks)
        if tuned.gains:
            print_estimates(out, tuned.gains, sides=("your file", "rank #1"), marks=True)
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
    where = f"in {count(len(tuned.files), 'file')} in {options.shown(tuned.files[0].parent)}"
    if not any(trial.estimate for trial in tuned.study.trials):
        return [f"The remaining candidates were compiled, but have not run. They are {where}"]
    remarks = [f"The best candidates are {where}, numbered from the lowest estimate."]
    if tuned.kept:
        remarks.append(
            f"On {count(len(tuned.kept), 'shape')}, the best candidate has a lower estimate than your file. "
            f"Those winners are in {FILE_NAME}, and runs without a GPU use them."
        )
    return remarks


def _confirming_command(tuned: TuneResult, variant: str, file_count: int) -> str | None:
    """Return the command that times the best candidates of a search by estimates beside the variant itself."""
    if tuned.finals or not tuned.files:
        return None
    files = [options.shown(path) for path in tuned.files[:file_count]]
    return shlex.join(["harness", "bench", variant, *files, *tuned.bench_options])


def _print_next_steps(workspace: Workspace, tuned: TuneResult, variant: str, confirmation: str | None) -> None:
    if confirmation:
        _print_command("To confirm the best candidates, run this on an MI355X:", confirmation)
    if tuned.kept:
        _print_command("To run the winners here:", shlex.join(["harness", "bench", variant, *tuned.bench_options]))
    if (confirmation or tuned.kept) and not workspace.spec.folder:
        advice = (
            "After such a run, `harness export --format aiter` writes the fastest of aiter's kernels "
            "into aiter's tuning tables."
        )
        if SERVING not in tuned.bench_options:
            advice += " `harness pack` combines the fastest variant for each shape into one file."
        print_paragraph(console(), advice)


def _print_command(purpose: str, command: str) -> None:
    """Print a command on one line, so that it can be copied."""
    print_paragraph(console(), purpose)
    console().print(plain(f"  {command}"), soft_wrap=True)
