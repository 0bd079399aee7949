"""The fast flush against the official one, in the terminal."""

from rich.console import Console

from harness.analysis.stats import calibration as limits
from harness.analysis.stats.calibration import Agreement, cost_ratio
from harness.model.records import Environment, Mode, Result
from harness.report import wording
from harness.report.terminal.grid import print_grid, print_paragraph


def print_calibration(console: Console, environment: Environment, found: Agreement, left_out: list[Result]) -> None:
    print_paragraph(
        console,
        f"The fast flush compared with the official flush, on {wording.device_label(environment)}",
        style="bold",
    )
    for mode in dict.fromkeys(pair.mode for pair in found.pairs):
        _print_differences(console, found, mode)
    console.print()
    reasons = [f"{result.variant}: {_why_left_out(result)}" for result in left_out]
    for reason in dict.fromkeys(reasons):
        print_paragraph(console, f"Left out: {reason}", style="yellow")
    print_paragraph(
        console,
        f"Worst geometric mean: {found.worst_score:.1%} (limit {limits.SCORE_LIMIT:.0%}). "
        f"Shapes within {limits.SHAPE_LIMIT:.0%}: {found.share_within:.0%} (at least {limits.SHAPE_SHARE:.0%}). "
        f"Worst shape: {found.worst_shape:.1%} (limit {limits.WORST_SHAPE_LIMIT:.0%}).",
    )
    verdict = (
        "holds: `--flush auto` uses the fast flush"
        if found.holds
        else "does not hold: `--flush auto` uses the official flush"
    )
    print_paragraph(console, f"The calibration {verdict} on this GPU model.", style="bold")


def _print_differences(console: Console, found: Agreement, mode: Mode) -> None:
    """Print how far the fast flush's times are from the official flush's in one mode, by variant and shape."""
    shapes = list(dict.fromkeys(pair.shape for pair in found.pairs))
    differences = {(pair.variant, pair.shape): f"{pair.difference:+.1%}" for pair in found.pairs if pair.mode == mode}
    rows = []
    for (score_mode, variant), score in found.scores.items():
        if score_mode == mode:
            by_shape = [differences.get((variant, shape), "-") for shape in shapes]
            rows.append([variant, *by_shape, f"{score:+.1%}"])
    shape_headers = [shape.replace("x", "\nx") for shape in shapes]
    print_grid(console, [mode, *shape_headers, "geomean"], rows)
    print_paragraph(console, f"A fast sample costs 1/{cost_ratio(found.pairs, mode):.1f} of an official one.")


def _why_left_out(result: Result) -> str:
    if result.status != "pass":
        return f"{result.status}: {result.message.splitlines()[0]}"
    if result.fidelity == "emulated":
        return "emulated"
    return "; ".join(result.warnings)
