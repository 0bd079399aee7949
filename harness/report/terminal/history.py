"""Histories in the terminal."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from rich.console import Console

from harness.analysis.history.change_points import MIN_SERIES_RUNS
from harness.analysis.history.series import Series, TimeShift, VariantHistory
from harness.report import history_text, wording
from harness.report.terminal.grid import print_grid, print_paragraph

BARS = "▁▂▃▄▅▆▇█"
WIDTH = 16
LEAST_SPAN = math.log(1.08)  # This keeps the noise of a level series from filling a sparkline's height.
NEWEST = 10  # Without --all, only this many changes, odd runs and runs of a single variant are listed.


def sparkline(times: Sequence[float], width: int = WIDTH) -> str:
    """Return a row of bars, in which higher is slower. With more runs than bars, a bar is the median of its runs."""
    count = min(width, len(times))
    edges = [len(times) * index // count for index in range(count + 1)]
    levels = [math.log(median(times[start:stop])) for start, stop in pairwise(edges)]
    lowest = min(levels)
    span = max(max(levels) - lowest, LEAST_SPAN)
    heights = [round((level - lowest) / span * (len(BARS) - 1)) for level in levels]
    return "".join(BARS[height] for height in heights)


def print_history(console: Console, tracks: list[VariantHistory], everything: bool = False) -> None:
    for track in tracks:
        print_paragraph(console, history_text.heading(track), style="bold")
        print_paragraph(console, history_text.setting(track))
        headers = ["variant", "runs", "last\nµs", "best\nµs", "last over\nbest", "trend", "best run"]
        print_grid(console, headers, [_row(series) for series in track.series], words=2)
        if any(series.stand_in for series in track.series):
            print_paragraph(console, f"{wording.STAND_IN_MARK} {wording.STAND_IN_NOTE}", style="dim")
        if len(track.series) == 1 and len(track.series[0].points) > 1:
            _print_runs(console, track.series[0], everything)
        console.print()
        for series in track.series:
            _print_findings(console, series, everything)
        if all(len(series.points) < MIN_SERIES_RUNS for series in track.series):
            print_paragraph(console, f"Finding a change takes at least {MIN_SERIES_RUNS} runs.", style="dim")
        elif not any(series.changes for series in track.series):
            print_paragraph(console, "No step or drift stands out from the noise.", style="dim")
        console.print()


def _row(series: Series) -> list[str]:
    last = series.points[-1]
    best = series.points[series.best]
    return [
        wording.marked(series.variant, series.stand_in),
        str(len(series.points)),
        wording.microseconds(last.score),
        wording.microseconds(best.score),
        f"{last.score / best.score - 1:+.1%}",
        sparkline([point.score for point in series.points]),
        best.label or best.run,
    ]


def _print_runs(console: Console, series: Series, everything: bool) -> None:
    points = series.points if everything else series.points[-NEWEST:]
    rows = [
        [
            point.label or point.run,
            wording.microseconds(point.score),
            wording.commit_label(point.git),
            (point.source_sha256 or "")[:7],
        ]
        for point in points
    ]
    print_grid(console, ["run", "µs", "commit", "source"], rows, words=2)
    if len(points) < len(series.points):
        print_paragraph(console, f"These are the last of {len(series.points)} runs; --all lists them all.", style="dim")


def _print_findings(console: Console, series: Series, everything: bool) -> None:
    """Print a variant's changes, its odd runs and its failed runs."""
    changes = series.changes if everything else series.changes[-NEWEST:]
    hidden = len(series.changes) - len(changes)
    if hidden:
        print_paragraph(console, f"{series.variant} has {hidden} earlier changes; --all lists them.", style="dim")
    for change in changes:
        print_paragraph(console, history_text.describe(series, change), style=_change_style(change))

    outliers = series.outliers if everything else series.outliers[-NEWEST:]
    hidden = len(series.outliers) - len(outliers)
    if hidden:
        print_paragraph(console, f"{series.variant} has {hidden} earlier outliers; --all lists them.", style="dim")
    for outlier in outliers:
        print_paragraph(console, history_text.describe(series, outlier), style="yellow")

    if series.failing:
        print_paragraph(console, f"{series.variant} failed in its newest run, {series.failed[-1]}.", style="bold red")
    elif series.failed:
        text = f"{series.variant} has no time for {len(series.failed)} failed run(s), the last {series.failed[-1]}."
        print_paragraph(console, text, style="dim")


def _change_style(change: TimeShift) -> str:
    if change.kind == "unconfirmed":
        return "yellow"
    return "red" if change.ratio > 1 else "green"
