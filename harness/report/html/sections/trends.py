"""The section "What is the trend?": scores with change points, in one chart for each device, protocol and fidelity."""

from dataclasses import dataclass

import numpy as np

from harness.analysis.history import series as history
from harness.model.records import Run
from harness.report import history_text, wording
from harness.report.charts.axis import Axis, around
from harness.report.charts.model import Chart, Key, Line, Plot, Point
from harness.report.charts.palette import DARK_GREY
from harness.report.charts.strip import extremes
from harness.report.html.view import name_in_words
from harness.report.wording import count, percent

LEAST_RUNS = 3  # A ratio describes two runs better than a line does.
MAX_LINE_POINTS = 1000
MAX_DOTTED_RUNS = 30  # In a longer history, only the last run gets a dot.
MAX_NOTES = 3
MAX_TICK_LENGTH = 10
LEAST_SPAN = 0.08  # of the y axis, as a share of the lowest score
KINDS = {"step": "step", "drift": "drift", "unconfirmed": "unconfirmed jump", "outlier": "single run"}


@dataclass(frozen=True)
class TrendEvent:
    """A change point or an outlier of one variant.

    `before` is the last run without it, and `after` is the first run with it.
    """

    variant: str
    stand_in: bool
    change: history.TimeShift
    before: history.RunTime
    after: history.RunTime

    @property
    def kind(self) -> str:
        return KINDS[self.change.kind]

    @property
    def place(self) -> str:
        """The range of commits in which the change happened, or else the name of the run."""
        if self.change.commits and self.change.kind != "outlier":
            return self.change.commits
        return self.after.label or f"run {self.after.run}"


@dataclass(frozen=True)
class Trend:
    answer: str
    events: list[TrendEvent]  # the newest first
    chart: Chart[Plot]
    runs: list[str]


def trends(tracks: list[history.VariantHistory], colours: dict[str, str]) -> list[Trend]:
    """Return a trend for each track that has enough runs. The most recently used track comes first."""
    found: list[Trend] = []
    for track in reversed(tracks):
        if any(len(series.points) >= LEAST_RUNS for series in track.series):
            file = f"trend-{len(found) + 1}.png" if found else "trend.png"
            found.append(_trend(track, colours, file))
    return found


def setbacks(tracks: list[history.VariantHistory], run: Run) -> list[TrendEvent]:
    """Return the slowdowns that this run has not recovered from, the largest first.

    A variant has a setback if its last confirmed change made it slower.
    """
    found = []
    for track in tracks:
        for series in track.series:
            if series.points[-1].run != run.id:
                continue
            confirmed = [event for event in _events(series) if event.change.kind in ("step", "drift")]
            if confirmed and confirmed[-1].change.ratio > 1:
                found.append(confirmed[-1])
    return sorted(found, key=lambda event: -event.change.ratio)


def _trend(track: history.VariantHistory, colours: dict[str, str], file: str) -> Trend:
    shown = [series for series in track.series if len(series.points) > 1]
    points_by_run = {point.run: point for series in shown for point in series.points}
    ordered = [points_by_run[run] for run in track.runs if run in points_by_run]
    run_numbers = {point.run: number for number, point in enumerate(ordered, 1)}
    events = [event for series in shown for event in _events(series)]
    events.sort(key=lambda event: -run_numbers[event.after.run])

    x_axis = _run_axis(ordered)
    panels = [_panel(series, colours[series.variant], run_numbers, x_axis) for series in shown]
    legend = []
    if any(series.changes for series in shown):
        legend.append([Key("change point (a gradual drift has one at each end)", DARK_GREY, dashed=True)])
    caption = f"{wording.device_label(track.environment)} · {history_text.setting(track)}."
    chart = Chart(file, f"Score over {len(ordered)} runs", caption, panels, legend)
    return Trend(_answer(track, events, len(ordered)), events, chart, track.runs)


def _answer(track: history.VariantHistory, events: list[TrendEvent], run_count: int) -> str:
    runs = f"{run_count} runs on {track.environment.device} ({track.fidelity})"
    if not events:
        return f"No change point in {runs}."
    latest = events[0]
    name = name_in_words(latest.variant, latest.stand_in)
    return (
        f"{count(len(events), 'change')} in {runs}. "
        f"The latest is a {percent(latest.change.ratio)} {latest.kind} of {name}."
    )


def _events(series: history.Series) -> list[TrendEvent]:
    """Return the changes and outliers of a series, the oldest first."""
    changes = sorted([*series.changes, *series.outliers], key=lambda change: change.after)
    points = series.points
    return [
        TrendEvent(series.variant, series.stand_in, change, points[change.before], points[change.after])
        for change in changes
    ]


def _run_axis(ordered: list[history.RunTime]) -> Axis:
    """Return an axis of run numbers. It has only three ticks, because a commit's name needs the room."""
    total = len(ordered)
    ticks: dict[float, str] = {}
    for number in (1, (total + 1) // 2, total):
        point = ordered[number - 1]
        name = point.label or wording.commit_label(point.git) or f"run {number}"
        ticks[number] = wording.truncated(name, MAX_TICK_LENGTH)
    days = sorted(point.created[:10] for point in ordered)
    label = f"runs on {days[0]}" if days[0] == days[-1] else f"runs, {days[0]} to {days[-1]}"
    margin = 0.03 * (total - 1)
    return Axis(label, 1 - margin, total + margin, ticks)


def _panel(series: history.Series, colour: str, run_numbers: dict[str, int], x_axis: Axis) -> Plot:
    xs = np.array([run_numbers[point.run] for point in series.points], dtype=np.float64)
    ys = np.array([point.score / 1e3 for point in series.points])
    y_axis = around("score (µs)", ys.tolist(), LEAST_SPAN * float(ys.min()))
    kept = extremes(ys, MAX_LINE_POINTS)

    lines = []
    for change in series.changes:
        marked = [change.before, change.after] if change.kind == "drift" else [change.after]
        for index in marked:
            lines.append(Line([xs[index], xs[index]], [y_axis.low, y_axis.high], DARK_GREY, dashed=True))
    lines.append(Line(xs[kept].tolist(), ys[kept].tolist(), colour))

    points = []
    for index in kept:
        has_dot = len(run_numbers) <= MAX_DOTTED_RUNS or index == kept[-1]
        tip = _tip(series.points[index])
        points.append(Point(float(xs[index]), float(ys[index]), colour, "o", tip, radius=4 if has_dot else 0))

    title = name_in_words(series.variant, series.stand_in)
    return Plot(title, x_axis, y_axis, lines, points, _notes(series))


def _tip(point: history.RunTime) -> str:
    names = [name for name in (point.label, wording.commit_label(point.git), f"run {point.run}") if name]
    return f"{wording.microseconds(point.score)} µs: {', '.join(names)}"


def _notes(series: history.Series) -> list[str]:
    """Return the lines under a panel: the last and the best score, and the latest events."""
    last = wording.microseconds(series.points[-1].score)
    best = wording.microseconds(series.points[series.best].score)
    scores = f"last {last} µs, best {best} µs"
    if series.failing:
        scores += "; it has failed since"
    events = [f"{percent(event.change.ratio)} {event.kind} in {event.place}" for event in _events(series)[-MAX_NOTES:]]
    return [scores, *events]
