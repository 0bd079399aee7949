"""Print a run in the terminal: a table of variants, a table by shape, and then failures and warnings."""

from collections.abc import Sequence

from rich.console import Console

from harness.analysis.sweep import sweep_answers
from harness.model.records import TIMED_MODES, Run
from harness.report import estimate_text, wording
from harness.report.entries import Entry, entries_of
from harness.report.terminal import summary
from harness.report.terminal.breakdown import print_breakdowns
from harness.report.terminal.counts import print_counts
from harness.report.terminal.details import print_details
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.kernel_times import print_kernels
from harness.report.terminal.launches import print_launches
from harness.report.terminal.notes import print_caveats, print_failures, print_margins, print_parameters, print_warnings
from harness.report.terminal.official import print_official
from harness.report.terminal.shape_table import print_shapes
from harness.report.terminal.sweep import print_answers
from harness.report.terminal.variant_table import print_checks, print_scores
from harness.store.aiter_tables import AiterTimes

_MORE = "--details adds the full warnings, numerical errors, throughput, breakdowns and launches."


def print_run(
    console: Console, run: Run, details: bool = False, others: Sequence[Run] = (), imported: AiterTimes | None = None
) -> None:
    """Print a run. `others` are runs of the same sources, whose real times or estimates are shown beside its own.

    The `imported` times of aiter's tables are shown beside the winners of a sweep.
    """
    entries = entries_of(run, others)
    ranked = [entry.standing for entry in entries]
    mode = run.protocol.mode
    _print_heading(console, run)
    if len(entries) > summary.MAX_ROWS and not details:
        summary.print_count(console, run, entries)
        _print_tables(console, run, summary.shortlist(entries), details, imported or {})
        summary.print_brief_failures(console, ranked)
        print_caveats(console, run, most=summary.MAX_WARNINGS)
        return

    _print_tables(console, run, entries, details, imported or {})
    if mode == "profile":
        print_breakdowns(console, entries)
        print_counts(console, ranked)
    if details:
        print_details(console, run, entries)
    print_kernels(console, run)
    if details or mode == "inspect":
        print_launches(console, ranked)
    print_official(console, run)
    print_failures(console, run, with_skipped=details)
    print_margins(console, run)
    if details:
        print_parameters(console, run)
        print_warnings(console, run)
        return
    print_caveats(console, run, with_skipped=True)
    if mode in TIMED_MODES:
        print_paragraph(console, _MORE, style="dim")


def _print_heading(console: Console, run: Run) -> None:
    print_paragraph(console, f"{run.problem} on {wording.device_label(run.environment)}", style="bold")
    subtitle = f"{wording.protocol_label(run.protocol)}, run {run.id}"
    if run.label:
        subtitle += f", {run.label}"
    print_paragraph(console, subtitle)
    for note in run.notes:
        print_paragraph(console, f"note: {note.text}")
    devices = {result.device_id for result in run.results}
    if len(devices) > 1:
        print_paragraph(console, f"Shared among {len(devices)} devices of this model.")
    if not run.complete:
        print_paragraph(console, "Incomplete: `harness bench --resume` finishes this run.", style="bold yellow")
    if run.origin == "imported":
        print_paragraph(console, "Imported from the leaderboard's report, which holds no samples.", style="dim")


def _print_tables(console: Console, run: Run, entries: list[Entry], details: bool, imported: AiterTimes) -> None:
    """Print the table of variants and the table by shape, and explain each of their marks once."""
    if not entries:
        return
    legend = []
    if run.scores or any(entry.timed or entry.estimated for entry in entries):
        print_scores(console, run, entries, details)
        all_answers = sweep_answers(run)
        for answers in all_answers:
            print_answers(console, run, answers, imported)
        if details or not all_answers:
            legend += print_shapes(console, run, entries, details)
        show_checks = details and bool(run.results)
    else:
        print_checks(console, run, entries)
        show_checks = False
        if run.protocol.mode in TIMED_MODES and any(entry.passed for entry in entries):
            legend.append("No variant has a measured time or an estimate, so none is ranked.")
    if run.scores:
        legend.append("The report gives no result by shape.")

    paragraphs = [" ".join(legend)] if legend else []
    if any(entry.estimated for entry in entries):
        paragraphs.append(estimate_text.LEGEND)
    if any(entry.stand_in for entry in entries):
        paragraphs.append(wording.STAND_IN_LEGEND)
    if details and any(entry.stand_in and entry.timed for entry in entries):
        paragraphs.append(wording.STAND_IN_NOTE)
    for paragraph in paragraphs:
        print_paragraph(console, paragraph, style="dim")
    if show_checks:
        print_checks(console, run, entries)
