"""The fast flush against the official one, in the terminal."""

from rich.console import Console

from harness.analysis.stats import calibration as limits
from harness.analysis.stats.calibration import Agreement, cost_ratio
from harness.model.records import Environment, Result
from harness.report import wording
from harness.report.terminal.grid import print_grid, print_paragraph


def print_calibration(console: Console, environment: Environment, found: Agreement, left_out: list[Result]) -> None:
    print_paragraph(console, f"Fast flush against official, on {wording.device_label(environment)}", style="bold")
    shapes = list(dict.fromkeys(pair.shape for pair in found.pairs))
    differences = {(pair.mode, pair.variant, pair.shape): f"{pair.difference:+.1%}" for pair in found.pairs}
    for mode in dict.fromkeys(pair.mode for pair in found.pairs):
        rows = [
            [variant, *(differences.get((mode, variant, shape), "-") for shape in shapes), f"{score:+.1%}"]
            for (score_mode, variant), score in found.scores.items()
            if score_mode == mode
        ]
        print_grid(console, [mode, *(shape.replace("x", "\nx") for shape in shapes), "geomean"], rows)
        print_paragraph(console, f"A fast sample costs 1/{cost_ratio(found.pairs, mode):.1f} of an official one.")
    console.print()
    for variant, reason in dict.fromkeys((result.variant, _why(result)) for result in left_out):
        print_paragraph(console, f"Left out: {variant}: {reason}", style="yellow")
    print_paragraph(
        console,
        f"Worst geometric mean: {found.worst_score:.1%} (limit {limits.SCORE_LIMIT:.0%}). "
        f"Shapes within {limits.SHAPE_LIMIT:.0%}: {found.share_within:.0%} (at least {limits.SHAPE_SHARE:.0%}). "
        f"Worst shape: {found.worst_shape:.1%} (limit {limits.WORST_SHAPE_LIMIT:.0%}).",
    )
    verdict = "holds: `--flush auto` is fast" if found.holds else "does not hold: `--flush auto` is official"
    print_paragraph(console, f"The calibration {verdict} on this model.", style="bold")


def _why(result: Result) -> str:
    if result.status != "pass":
        return f"{result.status}: {result.message.splitlines()[0]}"
    return "emulated" if result.fidelity == "emulated" else "; ".join(result.warnings)
