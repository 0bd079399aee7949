"""Failures and warnings, under a table."""

from rich.console import Console

from harness.analysis.failures import FailureGroup, alike
from harness.analysis.labels import cases_label
from harness.analysis.stats.score import standings
from harness.model.findings import Diagnosis
from harness.model.records import FAILURES, Result, Run, shape_label
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.tuning import params_label

MAX_LINES = 24
MAP_ROWS = 8
_SHADES = str.maketrans("0123456789", ".+++++++##")


def print_failures(console: Console, run: Run) -> None:
    """Cases of one variant that failed alike are told once, by the smallest of them."""
    for group in alike(run.results):
        example = group.example
        failed = example.status in FAILURES
        stricter = " (the official check passes)" if failed and example.official_status == "pass" else ""
        verdict = "refused" if example.code == "shape-refused" else example.status
        style = "bold red" if failed else "yellow"
        console.print()
        print_paragraph(console, f"{example.variant}: {verdict}{stricter} on {_where(group.results, run)}", style=style)
        lines = example.message.splitlines()
        if group.differ:
            lines.insert(1, f"on {shape_label(example.case)}, the smallest of these:")
        if len(lines) > MAX_LINES:
            lines[MAX_LINES // 2 : -MAX_LINES // 2] = ["[…] `harness show --json` has the whole message"]
        print_paragraph(console, "\n".join(lines), indent=2)
        if example.diagnosis:
            _print_map(console, example.diagnosis)
    for only in run.scores:
        if only.status != "pass":
            console.print()
            print_paragraph(console, f"{only.variant}: {only.status}", style="bold red")
            print_paragraph(console, only.message, indent=2)


def print_margins(console: Console, run: Run) -> None:
    """What `--edges` and `--seeds` are asked for: the smallest case that fails, and how near a pass came to failing."""
    lines = []
    for standing in standings(run):
        failed = [row for row in standing.results if row.status in FAILURES]
        used = [(row.tolerance_used, row) for row in standing.results if row.tolerance_used is not None]
        if failed and "--edges" in run.command:
            smallest = shape_label(FailureGroup(failed).example.case)
            lines.append(f"{standing.variant}: the smallest case that fails is {smallest}")
        if used and not failed and "--seeds" in run.command:
            share, worst = max(used, key=lambda pair: pair[0])
            where = (
                f"used {share:.0%} of its tolerance, on {shape_label(worst.case)} with seed {worst.case.get('seed')}"
            )
            lines.append(f"{standing.variant}: " + (f"the worst element {where}" if share else "exact on every seed"))
    if lines:
        console.print()
        print_paragraph(console, "\n".join(lines))


def _print_map(console: Console, diagnosis: Diagnosis) -> None:
    """Left out where it would show no place."""
    rows = diagnosis.map
    spread = diagnosis.patterns[0].code == "scattered" and 2 * "".join(rows).count("0") < len("".join(rows))
    if not any("0" in row for row in rows) or diagnosis.patterns[0].code == "everywhere" or spread:
        return
    if len(rows) > MAP_ROWS:
        pairs = [zip(*rows[at : at + 2], strict=True) for at in range(0, len(rows), 2)]
        rows = ["".join(cells[0] if len(set(cells)) == 1 else "4" for cells in pair) for pair in pairs]
    legend = f"the {diagnosis.rows}x{diagnosis.columns} output (# wrong, + partly, . right):"
    print_paragraph(console, legend, indent=2, style="dim")
    for row in rows:
        console.print(f"  {row.translate(_SHADES)}", markup=False, highlight=False, no_wrap=True, crop=True)


def print_parameters(console: Console, run: Run) -> None:
    tuned = [result for result in run.results if result.params]
    if tuned:
        console.print()
    for result in tuned:
        print_paragraph(console, f"tuned: {result.variant} on {_where([result], run)}: {params_label(result.params)}")


def print_warnings(console: Console, run: Run, details: bool = False) -> None:
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in run.results:
        untold = [text for text in result.warnings if text not in result.message]
        for warning in untold if details else result.concerns:
            groups.setdefault((result.variant, warning), []).append(result)
    if run.warnings or groups:
        console.print()
    for warning in run.warnings:
        print_paragraph(console, f"warning: {warning}", style="yellow")
    for (variant, warning), results in groups.items():
        kind, style = ("warning", "yellow") if warning in results[0].concerns else ("detail", "dim")
        print_paragraph(console, f"{kind}: {variant} on {_where(results, run)}: {warning}", style=style)


def _where(results: list[Result], run: Run) -> str:
    if len(results) > 1 and len(results) == sum(row.variant == results[0].variant for row in run.results):
        return f"all {len(results)} cases"
    return cases_label(results)
