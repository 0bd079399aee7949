"""The MI355X estimate in the terminal, apart from every measured time."""

from collections.abc import Sequence

from rich.console import Console

from harness.analysis.estimate_table import EstimatedVariant, estimated_variants
from harness.analysis.stats.score import cases_of
from harness.model.launches import Estimate
from harness.model.records import Run
from harness.report import estimate_text, wording
from harness.report.terminal import summary
from harness.report.terminal.grid import Cell, case_header, dim_row, print_columns, print_grid, print_paragraph


def print_estimates(console: Console, run: Run, others: Sequence[Run], details: bool) -> None:
    rows = estimated_variants(run, others)
    if not rows:
        return
    title = estimate_text.TITLE
    shortened = len(rows) > summary.MAX_ROWS and not details
    if shortened:
        title += f", the best {summary.BEST} of {len(rows)}"
        rows = rows[: summary.BEST]
    console.print()
    print_paragraph(console, title, style="bold")
    _print_scores(console, run, rows)
    _print_shapes(console, run, rows)
    print_paragraph(console, estimate_text.NOTE, style="dim")
    if not shortened:
        _print_bounds(console, rows, every_launch=details or len(rows) == 1)


def _time(ns: float | None) -> str:
    return wording.microseconds(ns) if ns else "-"


def _estimated_time(estimate: Estimate | None) -> str:
    return _time(estimate.ns) if estimate else "-"


def _print_scores(console: Console, run: Run, rows: list[EstimatedVariant]) -> None:
    score_name = wording.score_name(run.protocol.ranking_by, short=True)
    columns = {
        "variant": [row.variant for row in rows],
        f"estimated\n{score_name} µs": [_estimated_time(row.score) for row in rows],
        "range": [estimate_text.span(row.score) if row.score else "-" for row in rows],
    }
    if any(row.measured_score for row in rows):
        columns["measured\non MI355X"] = [_time(row.measured_score) for row in rows]
    has_ties = any(row.ties for row in rows)
    if has_ties:
        columns["ties with"] = [wording.listing(row.ties) for row in rows]
    print_columns(console, columns, words=1 if has_ties else 0)


def _print_shapes(console: Console, run: Run, rows: list[EstimatedVariant]) -> None:
    """Print the estimates by shape, unless a single shape would only repeat the scores."""
    cases = cases_of(run, "benchmark")
    if len(cases) <= 1:
        return
    lines: list[list[Cell]] = []
    for row in rows:
        lines.append([row.variant, *map(_estimated_time, row.estimates)])
        if any(row.measured):
            lines.append(dim_row([f"  {estimate_text.MEASURED}", *map(_time, row.measured)]))
    print_grid(console, ["estimated µs", *map(case_header, cases)], lines)


def _print_bounds(console: Console, rows: list[EstimatedVariant], every_launch: bool) -> None:
    console.print()
    what = "each kernel" if every_launch else "the longest kernel of each call (--details has the others)"
    print_paragraph(console, f"What bounds {what}, by the estimate", style="bold")
    for row in rows:
        kernels: dict[str, list[estimate_text.Bound]] = {}
        for bound in estimate_text.bounds(row, every_launch):
            kernels.setdefault(bound.kernel, []).append(bound)
        for kernel, bounds in kernels.items():
            print_paragraph(console, f"{row.variant}: {kernel}")
            for bound in bounds:
                print_paragraph(console, f"{bound.shape}: {_time(bound.ns)} µs, {bound.words}", indent=2)
