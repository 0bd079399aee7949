"""The section "What changed?": ratios to an earlier run with their intervals, changed verdicts, and source diffs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.comparable import differences
from harness.analysis.stats.compare import Comparison, compare_runs
from harness.analysis.stats.noise import Noise
from harness.analysis.stats.score import Standing, standings
from harness.config.thresholds import Thresholds
from harness.model.records import Run
from harness.report import wording
from harness.report.charts.axis import around
from harness.report.charts.model import Bar, Bars, Chart
from harness.report.html.sections.diffs import Diff, source_diffs
from harness.report.html.view import View
from harness.report.wording import listing, percent

LEAST_SPAN = 0.06  # of the chart's axis of ratios


@dataclass(frozen=True)
class Changes:
    answer: str
    base: Run
    rows: list[tuple[Standing, Comparison]]
    shapes: list[str]
    notes: list[str]  # what happened to variants that have no ratio, and what else differs between the runs
    diffs: list[Diff]
    chart: Chart[Bars] | None

    def with_verdict(self, verdict: str) -> list[str]:
        """Return the names of the variants whose comparison has this verdict."""
        return [comparison.variant for _, comparison in self.rows if comparison.verdict == verdict]


def changes(view: View, base: Run, thresholds: Thresholds, noise: Noise, folders: Sequence[Path]) -> Changes:
    compared = {comparison.variant: comparison for comparison in compare_runs(base, view.run, thresholds, noise)}
    rows = [(standing, compared[standing.variant]) for standing in view.standings if standing.variant in compared]
    shapes = [change.label for _, comparison in rows for change in comparison.shapes]

    before = {standing.variant: standing for standing in standings(base)}
    passed_before = {name for name, standing in before.items() if standing.status == "pass"}
    broken = [now.variant for now in view.standings if now.status != "pass" and now.variant in passed_before]
    notes = _notes_on_variants(before, view.standings, compared)
    notes += _notes_on_stand_ins(base, rows)
    notes += [f"{difference}." for difference in differences(base, view.run)]
    return Changes(
        answer=_answer(rows, broken),
        base=base,
        rows=rows,
        shapes=list(dict.fromkeys(shapes)),
        notes=notes,
        diffs=source_diffs(base, view.run, folders),
        chart=_chart(view, base, rows) if rows else None,
    )


def _notes_on_variants(
    before: dict[str, Standing], after: list[Standing], compared: dict[str, Comparison]
) -> list[str]:
    """Return a sentence for each variant whose status changed or that has no ratio, and for added and removed ones."""
    notes = []
    for now in after:
        was = before.get(now.variant)
        if was is None:
            continue
        if was.status != now.status:
            notes.append(f"{now.variant} went from {was.status} to {now.status}.")
        elif not was.score and not now.score:
            continue
        elif was.fidelity != now.fidelity:
            notes.append(f"{now.variant} went from {was.fidelity} to {now.fidelity}, so its times are not compared.")
        elif now.variant not in compared:
            notes.append(f"{now.variant} has no shape with a time in both runs.")

    names = [standing.variant for standing in after]
    added = [name for name in names if name not in before]
    removed = [name for name in before if name not in names]
    if added:
        notes.append(f"Only in NEW: {listing(added, 8)}.")
    if removed:
        notes.append(f"Only in BASE: {listing(removed, 8)}.")
    return notes


def _notes_on_stand_ins(base: Run, rows: list[tuple[Standing, Comparison]]) -> list[str]:
    """Return a sentence for each compared variant that ran on a stand-in in only one of the two runs."""
    in_base = {standing.variant: standing.stand_in for standing in standings(base)}
    notes = []
    for now, _ in rows:
        if now.stand_in != in_base[now.variant]:
            notes.append(f"{now.variant} ran on a stand-in only in {'NEW' if now.stand_in else 'BASE'}.")
    return notes


def _answer(rows: list[tuple[Standing, Comparison]], broken: list[str]) -> str:
    sentences = []
    if broken:
        sentences.append(f"No longer passing: {listing(broken)}.")
    for verdict in ("slower", "faster"):
        moved = [_movement(comparison) for _, comparison in rows if comparison.verdict == verdict]
        if moved:
            sentences.append(f"{verdict.capitalize()}: {listing(moved)}.")
    undecided = [comparison.variant for _, comparison in rows if comparison.verdict == "undecided"]
    if undecided:
        sentences.append(f"Too noisy to decide: {listing(undecided)}.")
    if not rows:
        sentences.append("No time could be compared." if broken else "No variant broke, and no time could be compared.")
    if not sentences:
        return "No time moved by more than its threshold."
    return " ".join(sentences)


def _movement(comparison: Comparison) -> str:
    """Describe the change of the score if it moved, and otherwise that of the shape that moved most."""
    moved = [change for change in comparison.shapes if change.verdict == comparison.verdict]
    if comparison.score.verdict == comparison.verdict or not moved:
        return f"{comparison.variant} ({percent(comparison.score.ratio)})"
    largest = max(moved, key=lambda change: abs(change.ratio - 1))
    return f"{comparison.variant} ({percent(largest.ratio)} on {largest.label})"


def _chart(view: View, base: Run, rows: list[tuple[Standing, Comparison]]) -> Chart[Bars]:
    bars = []
    ends = [1.0]
    for standing, comparison in rows:
        score = comparison.score
        text = f"{wording.microseconds(score.base)} → {wording.microseconds(score.new)} µs, {score.verdict}"
        colour = view.colours[standing.variant]
        bars.append(Bar(view.label(standing), colour, score.ratio, text, (score.low, score.high)))
        # A very wide interval is cut off, so that it does not squeeze the others.
        ends += [min(end, 2 * score.ratio) for end in (score.low, score.high)]
    panel = Bars("", around("NEW's time divided by BASE's (ratio)", ends, LEAST_SPAN), bars, centre=1)
    note = f"BASE is {wording.run_name(base)}, NEW is {wording.run_name(view.run)}. Above 1 is slower."
    note = " ".join([note, *_notes_on_stand_ins(base, rows)])
    caption = view.caption([standing for standing, _ in rows], note)
    return Chart(view.file("changes"), "Change of score", caption, [panel])
