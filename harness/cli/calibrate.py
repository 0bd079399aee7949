"""`harness calibrate`: compare the fast cache flush with the official one."""

import click

from harness.cli import options
from harness.config.cases import select_cases
from harness.config.settings import TimedMode
from harness.config.variants import select_variants
from harness.config.workspace import Workspace
from harness.errors import Exit
from harness.model.records import FAILURES
from harness.model.rules import DEFAULT_RULES
from harness.report.terminal.calibration import print_calibration
from harness.terminal import console
from harness.workflows.calibrate import calibrate
from harness.workflows.keywords import as_shapes
from harness.workflows.session import Session


@click.command("calibrate")
@options.variants
@click.option(
    "--mode", type=options.choice("leaderboard", "benchmark"), help="Calibrate only this mode. Default: both."
)
@options.shapes
@click.option(
    "--samples",
    type=click.IntRange(10, 10_000),
    default=100,
    metavar="N",
    help="Take N samples under each flush. Default: 100.",
)
@options.device
@options.as_json
@options.workspace
def command(
    workspace: Workspace,
    variants: tuple[str, ...],
    mode: TimedMode | None,
    shapes: tuple[str, ...],
    model: str | None,
    tp: int | None,
    tokens: str | None,
    samples: int,
    device: str,
    as_json: bool,
) -> int:
    """Check whether the fast cache flush gives the same times as the official flush.

    The result is stored for this GPU model. If the times agree, `--flush auto` uses the fast flush from then on. If
    they do not, it uses the official flush, and the exit code is 1.

    VARIANT is a name from harness.yaml, a Python file that defines `custom_kernel`, or a folder or glob of such files.
    By default, all variants in harness.yaml run.
    """
    chosen = select_variants(workspace, variants)
    cases = select_cases(workspace, "benchmark", as_shapes(workspace, shapes, model, tp, tokens))["benchmark"]
    modes: list[TimedMode] = [mode] if mode else ["leaderboard", "benchmark"]
    with Session(config=workspace.under(DEFAULT_RULES), device=device, flush="fast", progress=True) as session:
        calibration = calibrate(session, chosen, cases, modes, samples)
    agreement = calibration.agreement
    if as_json:
        options.print_json(
            {
                "environment": calibration.environment,
                "holds": agreement.holds,
                "pairs": agreement.pairs,
                "left_out": calibration.left_out,
            }
        )
    else:
        print_calibration(console(), calibration.environment, agreement, calibration.left_out)

    statuses = {result.status for result in calibration.left_out}
    if not agreement.holds or statuses.intersection(FAILURES):
        return Exit.FAILED
    if "unverified" in statuses:
        return Exit.NO_VERDICT
    return Exit.OK
