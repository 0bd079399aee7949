"""Draw the panels of bar charts and plots with matplotlib. Each panel is a figure of its own, so the page can reflow.

Places are fixed in pixels and marks are drawn as collections, because automatic layout and single artists are slow.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from harness.report.charts.axis import Axis
from harness.report.charts.drawing import MUTED, Drawing, Segment, chart_style
from harness.report.charts.model import AnyChart, Bar, Bars, Key, Plot, Point
from harness.report.charts.palette import INK
from harness.report.charts.text import SMALL_SIZE, TEXT_SIZE, width_of, wrapped

# All lengths are in pixels.
NARROW = 340  # the width of a panel beside others, or on a phone
WIDE = 720  # the width of a chart's only panel
KEY_WIDTH = 18
KEY_HEIGHT = 12
GAP = 8

_LINE_HEIGHT = 16
_BAR_HEIGHT = 15
_BAR_SPACING = 5
_AXIS_HEIGHT = 36  # the ticks, their labels and the axis' label
_SHORTEST_AXIS = 140
_TICK_MARGIN = 14  # the room for half of a tick's label, past the end of an axis
_HOLLOW_TINT = 0.2  # the opacity inside an outline, which is hard to see alone on a dark page
_SHORTEST_BAR = 0.003  # of the axis, so that a tiny value can still be seen
_PLOT_TOP = 24
_PLOT_LEFT = 46
_PLOT_RIGHT = 36
_GRID_OPACITY = 0.14
_BREAK = (math.nan, math.nan)  # matplotlib lifts the pen at such a point.


@dataclass(frozen=True)
class Tooltip:
    """The place of a plot's point in its drawing, and the text that the page shows for it."""

    x: float
    y: float
    text: str


@dataclass(frozen=True)
class DrawnPanel:
    panel: Bars | Plot
    drawing: Drawing
    tooltips: list[Tooltip] = field(default_factory=list)


@dataclass(frozen=True)
class DrawnChart:
    """A chart whose panels are drawn when they are first needed, and then serve both the page and the PNG file."""

    chart: AnyChart

    @cached_property
    def panels(self) -> list[DrawnPanel]:
        """The panels at their usual width. Strips of samples are not drawn here."""
        width = WIDE if len(self.chart.panels) == 1 else NARROW
        return _draw_panels(self.chart, width)

    @cached_property
    def narrow_panels(self) -> list[DrawnPanel]:
        """The panels at the width of a phone, on which the text of a wide panel would be too small."""
        return _draw_panels(self.chart, NARROW)


def draw_key(drawing: Drawing, key: Key, left: float, top: float) -> None:
    """Add the marker or the line of a legend's entry to a drawing."""
    middle = top + KEY_HEIGHT / 2
    if key.marker:
        symbol = Line2D([left + KEY_WIDTH / 2], [middle], marker=key.marker, markersize=9, markeredgewidth=0)
    else:
        symbol = Line2D([left, left + KEY_WIDTH], [middle, middle], linewidth=2, linestyle=_line_style(key.dashed))
    symbol.set(color=key.colour, transform=drawing.transform)
    drawing.figure.add_artist(symbol)


def key_drawing(key: Key) -> Drawing:
    """Return a drawing of nothing but the marker or the line of a legend's entry."""
    with chart_style():
        drawing = Drawing(KEY_WIDTH, KEY_HEIGHT)
        draw_key(drawing, key, 0, 0)
    return drawing


def _draw_panels(chart: AnyChart, width: float) -> list[DrawnPanel]:
    # All panels of a chart get the same margins, so that their axes are equally long.
    bars = [bar for panel in chart.panels if isinstance(panel, Bars) for bar in panel.bars]
    label_margin = GAP + max((width_of(bar.label) for bar in bars), default=0)
    text_margin = GAP + max((width_of(bar.text) for bar in bars), default=0)

    drawn = []
    with chart_style():
        for panel in chart.panels:
            if isinstance(panel, Plot):
                drawn.append(_draw_plot(panel, width))
            elif isinstance(panel, Bars) and label_margin + _SHORTEST_AXIS + text_margin <= width:
                drawn.append(_draw_bars_beside_labels(panel, width, label_margin, text_margin))
            elif isinstance(panel, Bars):
                drawn.append(_draw_bars_under_labels(panel, width))
    return drawn


def _draw_bars_beside_labels(panel: Bars, width: float, label_margin: float, text_margin: float) -> DrawnPanel:
    row_height = _BAR_HEIGHT + _BAR_SPACING
    axis_length = width - label_margin - text_margin
    drawing = Drawing(width, row_height * len(panel.bars) + _AXIS_HEIGHT)
    tops = []
    for row, bar in enumerate(panel.bars):
        top = row * row_height
        end = bar.end if panel.centre is None else panel.axis.high
        end_x = label_margin + axis_length * panel.axis.percent(end) / 100
        drawing.write(bar.label, label_margin - GAP, top + TEXT_SIZE, align="right")
        drawing.write(bar.text, end_x + GAP - 2, top + TEXT_SIZE)
        tops.append(top)
    _add_bars(drawing, panel, tops, label_margin, axis_length)
    return DrawnPanel(panel, drawing)


def _draw_bars_under_labels(panel: Bars, width: float) -> DrawnPanel:
    """Draw bars whose labels are too long to stand beside them. A bar's text ends the last line above the bar."""
    axis_length = width - 2 * _TICK_MARGIN
    labels = [_label_lines(bar, axis_length) for bar in panel.bars]
    rows_height = sum(_LINE_HEIGHT * len(lines) + _BAR_HEIGHT + _BAR_SPACING for lines in labels)
    drawing = Drawing(width, rows_height + _AXIS_HEIGHT)
    tops = []
    y = 0
    for bar, lines in zip(panel.bars, labels, strict=True):
        for line in lines:
            y += _LINE_HEIGHT
            drawing.write(line, _TICK_MARGIN, y - 4)
        drawing.write(bar.text, width - _TICK_MARGIN, y - 4, align="right")
        tops.append(y)
        y += _BAR_HEIGHT + _BAR_SPACING
    _add_bars(drawing, panel, tops, _TICK_MARGIN, axis_length)
    return DrawnPanel(panel, drawing)


def _label_lines(bar: Bar, width: float) -> list[str]:
    """Wrap a bar's label, and add an empty line if the bar's text does not fit beside the last one."""
    lines = wrapped(bar.label, width)
    if not lines or width_of(f"{lines[-1]}   {bar.text}") > width:
        lines.append("")
    return lines


def _add_bars(drawing: Drawing, panel: Bars, tops: list[int], left: float, axis_length: float) -> None:
    """Add the axis, the bars or dots, and the whiskers. `tops` has the y of each bar's upper edge."""
    height = drawing.height - _AXIS_HEIGHT
    axes = drawing.add_axes(left, 0, axis_length, height)
    axes.set_xlim(panel.axis.low, panel.axis.high)
    axes.set_ylim(height, 0)  # This makes y count pixels from the top.
    _add_x_axis(drawing, panel.axis, left, axis_length)

    rows = list(zip(panel.bars, tops, strict=True))
    if panel.centre is None:
        _add_rectangles(axes, panel.axis, rows)
        _add_pieces(axes, rows)
    else:
        _add_dots(axes, panel.axis, rows, panel.centre)
    _add_whiskers(axes, panel.axis, rows)


def _add_rectangles(axes: Axes, axis: Axis, rows: list[tuple[Bar, int]]) -> None:
    outlines = []
    fills = []
    edges = []
    for bar, top in rows:
        if bar.value is None or bar.pieces:
            continue
        start = axis.clamp(bar.start)
        end = max(axis.clamp(bar.value), start + _SHORTEST_BAR * (axis.high - axis.low))
        bottom = top + _BAR_HEIGHT
        outlines.append([(start, top), (end, top), (end, bottom), (start, bottom)])
        fills.append(to_rgba(bar.colour, _HOLLOW_TINT if bar.hollow else 1))
        edges.append(bar.colour if bar.hollow else "none")
    rectangles = PolyCollection(outlines, facecolors=fills, edgecolors=edges, linestyles=[(0, (3, 2))], clip_on=False)
    axes.add_collection(rectangles, autolim=False)


def _add_pieces(axes: Axes, rows: list[tuple[Bar, int]]) -> None:
    """Add the pieces of stacked bars. Each colour is one thick, broken line, which takes less SVG than rectangles."""
    lines: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for bar, top in rows:
        middle = top + _BAR_HEIGHT / 2
        start = bar.start
        for piece in bar.pieces:
            lines[piece.colour] += [(start, middle), (start + piece.length, middle), _BREAK]
            start += piece.length
    if lines:
        pieces = LineCollection(list(lines.values()), colors=list(lines), linewidths=_BAR_HEIGHT, clip_on=False)
        axes.add_collection(pieces, autolim=False)


def _add_dots(axes: Axes, axis: Axis, rows: list[tuple[Bar, int]], centre: float) -> None:
    # The line at the centre is drawn row by row, so that it does not cross a label above a row.
    segments = [[(centre, max(top - 3, 0)), (centre, top + _BAR_HEIGHT + 2)] for _, top in rows]
    axes.add_collection(LineCollection(segments, colors=INK, alpha=MUTED, linewidths=1, clip_on=False), autolim=False)
    dots = []
    for bar, top in rows:
        if bar.value is not None:
            dots.append(Point(axis.clamp(bar.value), top + _BAR_HEIGHT / 2, bar.colour, "o", bar.text))
    _add_points(axes, dots)


def _add_whiskers(axes: Axes, axis: Axis, rows: list[tuple[Bar, int]]) -> None:
    segments = []
    for bar, top in rows:
        if not bar.interval:
            continue
        low = axis.clamp(bar.interval[0])
        high = axis.clamp(bar.interval[1])
        middle = top + _BAR_HEIGHT / 2
        segments.append([(low, middle), (high, middle)])
        segments.append([(low, middle - 4), (low, middle + 4)])
        segments.append([(high, middle - 4), (high, middle + 4)])
    if segments:
        axes.add_collection(LineCollection(segments, colors=INK, linewidths=1, clip_on=False), autolim=False)


def _draw_plot(plot: Plot, width: float) -> DrawnPanel:
    axis_length = width - _PLOT_LEFT - _PLOT_RIGHT
    drawing = Drawing(width, _PLOT_TOP + plot.height + _AXIS_HEIGHT)
    axes = drawing.add_axes(_PLOT_LEFT, _PLOT_TOP, axis_length, plot.height)
    if plot.x.logarithmic:
        axes.set_xscale("log")
    if plot.y.logarithmic:
        axes.set_yscale("log")
    axes.set_xlim(plot.x.low, plot.x.high)
    axes.set_ylim(plot.y.low, plot.y.high)
    _add_x_axis(drawing, plot.x, _PLOT_LEFT, axis_length)
    _add_grid(drawing, plot, axis_length)

    for line in plot.lines:
        style = _line_style(line.dashed)
        axes.add_line(Line2D(line.xs, line.ys, color=line.colour, linewidth=1.5, linestyle=style, clip_on=False))
    _add_points(axes, plot.points)

    tooltips = []
    for point in plot.points:
        x = _PLOT_LEFT + axis_length * plot.x.percent(point.x) / 100
        y = _y_of(plot, point.y)
        tooltips.append(Tooltip(round(x, 1), round(y, 1), point.tip))
    return DrawnPanel(plot, drawing, tooltips)


def _add_points(axes: Axes, points: list[Point]) -> None:
    """Add one collection for each kind of marker. Within a collection, later points lie on top."""
    by_marker = defaultdict(list)
    for point in points:
        if point.radius:
            by_marker[point.marker].append(point)
    for marker, group in by_marker.items():
        axes.scatter(
            [point.x for point in group],
            [point.y for point in group],
            s=[(2 * point.radius) ** 2 for point in group],
            color=[point.colour for point in group],
            marker=marker,
            linewidths=0,
            clip_on=False,
            zorder=3,
        )


def _add_x_axis(drawing: Drawing, axis: Axis, left: float, length: float) -> None:
    """Add the line, the ticks and the labels of the x axis, at the bottom of a drawing."""
    y = drawing.height - _AXIS_HEIGHT
    segments = [[(left, y), (left + length, y)]]
    for value, label in axis.ticks.items():
        x = left + length * axis.percent(value) / 100
        segments.append([(x, y), (x, y + 3)])
        drawing.write(label, x, y + 15, align="center", size=SMALL_SIZE, muted=True)
    drawing.add_rules(segments, MUTED)
    drawing.write(axis.label, left + length / 2, y + 31, align="center", size=SMALL_SIZE, muted=True)


def _add_grid(drawing: Drawing, plot: Plot, axis_length: float) -> None:
    """Add a plot's grid, and the labels of its y axis."""
    segments: list[Segment] = []
    for value in plot.x.ticks:
        x = _PLOT_LEFT + axis_length * plot.x.percent(value) / 100
        segments.append([(x, _PLOT_TOP), (x, _PLOT_TOP + plot.height)])
    for value, label in plot.y.ticks.items():
        y = _y_of(plot, value)
        segments.append([(_PLOT_LEFT, y), (_PLOT_LEFT + axis_length, y)])
        drawing.write(label, _PLOT_LEFT - 4, y + 4, align="right", size=SMALL_SIZE, muted=True)
    drawing.add_rules(segments, _GRID_OPACITY)
    drawing.write(plot.y.label, 0, SMALL_SIZE, size=SMALL_SIZE, muted=True)


def _y_of(plot: Plot, value: float) -> float:
    """Return how many pixels from the top of its drawing a plot shows this value."""
    return _PLOT_TOP + plot.height * (1 - plot.y.percent(value) / 100)


def _line_style(dashed: bool) -> LineStyleType:
    return (0, (4, 3)) if dashed else "solid"
