"""`harness pack`: write the best choice for each shape as one submission."""

from functools import partial
from pathlib import Path

import click
from msgspec.structs import replace

from harness.analysis.comparable import obstacles
from harness.cli import options, placement
from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError
from harness.model.launches import Estimate
from harness.model.records import ExecutorName, Run, shape_label
from harness.report import difference_text, estimate_text, wording
from harness.report.terminal.estimate_pairs import print_estimates
from harness.report.terminal.grid import print_grid, print_paragraph
from harness.report.terminal.tuning import params_label
from harness.running.executors import choose_executor
from harness.store.catalog import each_run, latest_timed
from harness.store.files import read_run
from harness.store.references import find_runs
from harness.terminal import console
from harness.workflows.pack.packing import Draft, PackResult, draft_pack, pack


@click.command("pack")
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option(
    "--all",
    "with_comparable",
    is_flag=True,
    help="Also choose from every stored run that is comparable with the first RUN.",
)
@click.option("--only", multiple=True, metavar="NAME", help="Choose only from this variant or label. May be repeated.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="NAME=FILE",
    help="Use FILE as the source of the variant NAME, if its run was imported without one. May be repeated.",
)
@click.option(
    "--target",
    metavar="ARCH",
    help=(
        "Pack the variants for this GPU architecture. Default: that of the run's device if a variant targets "
        "it, and otherwise gfx950."
    ),
)
@click.option("--force", is_flag=True, help="Allow times from another device to choose the kernels for an MI355X.")
@click.option("--estimate", is_flag=True, help="Choose by the runs' MI355X estimates instead of their measured times.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="packed.py",
    metavar="FILE",
    callback=options.refuse_dash,
    help="Write to FILE. Default: packed.py.",
)
@options.device
@placement.executor
@options.timeout
@options.verbose
@options.as_json
@options.workspace
def command(
    workspace: Workspace,
    references: tuple[str, ...],
    with_comparable: bool,
    only: tuple[str, ...],
    sources: tuple[str, ...],
    target: str | None,
    force: bool,
    estimate: bool,
    out: Path,
    device: str,
    executor: ExecutorName | None,
    timeout: float | None,
    verbose: bool,
    as_json: bool,
) -> int:
    """Combine the fastest variant for each shape into one file.

    The file includes the tuned parameters, and is written only if it passes its checks. It is a valid submission to GPU
    MODE's leaderboard, unless it holds a variant that has no `#!POPCORN` line and breaks the leaderboard's rules.

    RUN is a path, a run id or its prefix, a label, a git revision, or `latest`. The default is the newest run of
    `harness bench` or `harness import`.
    """
    draft = draft_pack(
        workspace,
        _read_runs(workspace, references, with_comparable),
        out.absolute(),
        sources=dict(_parse_source(text) for text in sources),
        only=only,
        target=target.lower() if target else None,
        force=force,
        timeout=timeout,
        by_estimate=estimate,
    )
    for note in draft.notes:
        options.tell(f"note: {note}.")
    chosen_executor = choose_executor(workspace, executor or "local", device, verbose)
    (packed,) = chosen_executor.map([partial(pack, workspace, draft)])
    for note in packed.notes:
        options.tell(f"note: {note}")
    if as_json:
        options.print_json(_as_json(draft, packed))
    else:
        _print_packed(draft, packed)
    return Exit.OK


def _read_runs(workspace: Workspace, references: tuple[str, ...], with_comparable: bool) -> list[Run]:
    """Return the runs to pick from, each once."""
    paths = find_runs(references, workspace.results, workspace.chosen_problem)
    if not paths:
        paths = [latest_timed(workspace.results, workspace.spec.name)]
    runs = [read_run(path) for path in paths]
    if with_comparable:
        stored = each_run(workspace.results, skip=lambda problem: options.tell(f"skipped {problem}"))
        runs += [run for run in stored if not obstacles(runs[0], run)]
    return list({run.id: run for run in runs}.values())


def _parse_source(text: str) -> tuple[str, Path]:
    """Return the name and the path in `--source NAME=FILE`. A bare FILE is named after its stem."""
    if "=" in text:
        name, file = text.split("=", 1)
        path = Path(file).expanduser()
    else:
        path = Path(text).expanduser()
        name = path.stem
    if not path.is_file():
        raise HarnessError(f"--source {text}: {path} is not a file.")
    return name, path


def _as_json(draft: Draft, packed: PackResult) -> dict[str, object]:
    """Return the output of --json, in which `mean` and `score` hold only times that were measured."""
    shapes = [
        {
            "case": pick.case,
            "variant": pick.chosen.variant.name,
            "params": pick.params,
            "mean": None if pick.estimate else pick.ns,
            "estimate": pick.estimate,
            "runner_up": pick.runner_up,
            "lead": pick.lead,
        }
        for pick in draft.picks
    ]
    return {
        "file": options.shown(draft.out),
        "target": draft.target,
        "shapes": shapes,
        "other_shapes": packed.fallback,
        "score": None if draft.estimate else draft.score,
        "estimate": draft.estimate,
        "checks": packed.checks,
    }


def _print_packed(draft: Draft, packed: PackResult) -> None:
    out = console()
    if draft.estimate:
        _print_estimates(draft, draft.estimate, packed.fallback)
    else:
        _print_times(draft, packed.fallback)
    out.print()
    for pick in draft.picks:
        if pick.params:
            print_paragraph(out, f"{shape_label(pick.case)}: {params_label(pick.params)}")
    for warning in dict.fromkeys(warning for result in packed.checks for warning in result.concerns):
        print_paragraph(out, f"warning: {warning}")
    fidelities = " and ".join(sorted({result.fidelity for result in packed.checks}))
    checked = f"It passed {len(packed.checks)} cases on {packed.checks[0].device} ({fidelities})."
    print_paragraph(out, f"Wrote {options.shown(draft.out)} for {draft.target}. {checked}")


def _print_times(draft: Draft, fallback: str) -> None:
    out = console()
    run = draft.runs[0]
    print_paragraph(out, f"Times on {wording.device_label(run.environment)}, {wording.protocol_label(run.protocol)}")
    rows = [
        [
            shape_label(pick.case),
            wording.microseconds(pick.ns),
            pick.chosen.variant.name,
            wording.fidelity_label(pick.chosen.standing),
        ]
        for pick in draft.picks
    ]
    rows.append(["score", wording.microseconds(draft.score), "", ""])
    rows.append(["others", "", fallback, ""])
    print_grid(out, ["shape", "µs", "variant", "fidelity"], rows, words=2)


def _print_estimates(draft: Draft, score: Estimate, fallback: str) -> None:
    out = console()
    print_paragraph(out, f"{estimate_text.TITLE}, not measured")
    rows = []
    for pick in draft.picks:
        if pick.estimate:
            rows.append(_estimate_row(shape_label(pick.case), pick.estimate, pick.chosen.variant.name))
    rows.append(_estimate_row("score", score, variant=""))
    rows.append(["others", "", "", fallback])
    print_grid(out, ["shape", "estimated µs", "range", "variant"], rows, words=1)
    leads = [
        replace(pick.lead, label=f"{pick.lead.label}, against {pick.runner_up}") for pick in draft.picks if pick.lead
    ]
    if leads:
        print_estimates(out, leads, sides=("runner-up", "pick"))
        print_paragraph(out, difference_text.LEGEND, style="dim")


def _estimate_row(label: str, estimate: Estimate, variant: str) -> list[str]:
    return [label, wording.microseconds(estimate.ns), estimate_text.span(estimate), variant]
