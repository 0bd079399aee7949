"""Make a chart's PNG file: its title, caption and legend, and under them its panels in a grid."""

import io
import math
from dataclasses import dataclass
from itertools import groupby

from matplotlib.collections import LineCollection, PolyCollection
from PIL import Image

from harness.report.charts.drawing import Drawing, chart_style
from harness.report.charts.model import AnyChart, Key, Plot, Samples
from harness.report.charts.panels import GAP, NARROW, WIDE, DrawnChart, DrawnPanel, draw_key
from harness.report.charts.text import SMALL_SIZE, TEXT_SIZE, width_of, wrapped
from harness.report.wording import microseconds

# All lengths are in pixels.
_MARGIN = 24
_GUTTER = 28
_TITLE_SIZE = 17
_KEY_INDENT = 24
_KEY_SPACING = 16
_STRIP_HEIGHT = 48
_STRIP_WIDTH = 236  # in a grid of more than two columns
_STRIP_LABELS_WIDTH = 60  # enough for "00000 µs"
_ZOOM = 1.5
_MAX_ZOOMED_HEIGHT = 1500
_MAX_HEIGHT = 30_000


@dataclass(frozen=True)
class _TextLine:
    text: str
    x: float
    baseline: float
    size: float
    bold: bool


class Sheet:
    """The layout of a PNG file. `background` has everything but the drawings in `panels`, which the page shows too."""

    def __init__(self, drawn: DrawnChart) -> None:
        self.panels: list[tuple[Drawing, float, float]] = []  # each with its left and its top
        self._lines: list[_TextLine] = []
        self._keys: list[tuple[Key, float, float]] = []
        self._strips: list[tuple[Samples, float, float]] = []

        chart = drawn.chart
        self._columns = _columns(chart)
        self._panel_width = _panel_width(chart, self._columns)
        self._inner_width = self._columns * (self._panel_width + _GUTTER) - _GUTTER

        y = self._place_text(chart.title, _MARGIN, _MARGIN, self._inner_width, _TITLE_SIZE, bold=True)
        y = self._place_text(chart.caption, _MARGIN, y + 6, self._inner_width) + 4
        for keys in chart.legend:
            y = self._place_keys(keys, y)
        y = self._place_panels(drawn.panels, y)
        strips = [panel for panel in chart.panels if isinstance(panel, Samples)]
        for group, members in groupby(strips, key=lambda samples: samples.group):
            y = self._place_strips(group, list(members), y)
        with chart_style():
            self.background = self._draw_background(math.ceil(y + _MARGIN))

    def _place_text(
        self, text: str, x: float, top: float, width: float, size: float = SMALL_SIZE, bold: bool = False
    ) -> float:
        """Place wrapped text, and return the y at which it ends."""
        y = top
        for line in wrapped(text, width, size, bold):
            y += size + 5
            self._lines.append(_TextLine(line, x, y - 4, size, bold))
        return y

    def _place_keys(self, keys: list[Key], top: float) -> float:
        """Place one group of the legend, in as many rows as it needs, and return the y at which it ends."""
        x: float = _MARGIN
        bottom = top
        for key in keys:
            width = _KEY_INDENT + width_of(key.label, SMALL_SIZE)
            if x > _MARGIN and x + width > _MARGIN + self._inner_width:
                x = _MARGIN
                top = bottom
            self._keys.append((key, x, top + 2))
            end = self._place_text(key.label, x + _KEY_INDENT, top, self._inner_width - _KEY_INDENT)
            bottom = max(bottom, end + 3)
            x += width + _KEY_SPACING
        return bottom

    def _place_panels(self, panels: list[DrawnPanel], top: float) -> float:
        """Place bar charts or plots in rows, and return the y at which the last row ends."""
        bottom = top
        for index, drawn in enumerate(panels):
            column = index % self._columns
            if column == 0:
                top = bottom + 14
            x = _MARGIN + column * (self._panel_width + _GUTTER)
            y = self._place_text(drawn.panel.title, x, top, self._panel_width, TEXT_SIZE, bold=True) + 6
            self.panels.append((drawn.drawing, x, y))
            y += drawn.drawing.height
            if isinstance(drawn.panel, Plot):
                for note in drawn.panel.notes:
                    y = self._place_text(note, x, y, self._panel_width)
            bottom = max(bottom, y)
        return bottom

    def _place_strips(self, group: str, strips: list[Samples], top: float) -> float:
        """Place one group's name and under it the group's strips, and return the y at which they end."""
        bottom = self._place_text(group, _MARGIN, top + 14, self._inner_width, TEXT_SIZE, bold=True)
        for index, samples in enumerate(strips):
            column = index % self._columns
            if column == 0:
                top = bottom
            x = _MARGIN + column * (self._panel_width + _GUTTER) + _STRIP_LABELS_WIDTH
            y = self._place_text(samples.title, x, top, self._panel_width - _STRIP_LABELS_WIDTH) + 4
            self._strips.append((samples, x, y))
            bottom = max(bottom, y + _STRIP_HEIGHT + 4)
        return bottom

    def _draw_background(self, height: float) -> Drawing:
        drawing = Drawing(self._inner_width + 2 * _MARGIN, height)
        for line in self._lines:
            drawing.write(line.text, line.x, line.baseline, size=line.size, bold=line.bold, muted=not line.bold)
        for key, left, top in self._keys:
            draw_key(drawing, key, left, top)
        if self._strips:
            _draw_strips(drawing, self._strips, self._panel_width - _STRIP_LABELS_WIDTH)
        return drawing


def encode_png(drawn: DrawnChart) -> bytes:
    """Return the content of a chart's PNG file."""
    sheet = Sheet(drawn)
    zoom = _zoom(sheet.background.height)
    image = sheet.background.pixels(zoom)
    for drawing, left, top in sheet.panels:
        pixels = drawing.pixels(zoom)
        rows, columns, _ = pixels.shape
        x = round(left * zoom)
        y = round(top * zoom)
        image[y : y + rows, x : x + columns] = pixels
    file = io.BytesIO()
    # A palette of 256 colours makes the file a third of the size.
    Image.fromarray(image).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(file, "png", dpi=(96, 96))
    return file.getvalue()


def _columns(chart: AnyChart) -> int:
    if chart.columns:
        return chart.columns
    if len(chart.panels) == 4:
        return 2
    return min(len(chart.panels), 3)


def _panel_width(chart: AnyChart, columns: int) -> float:
    if columns == 1:
        return WIDE
    if columns > 2 and isinstance(chart.panels[0], Samples):
        return _STRIP_WIDTH
    return NARROW


def _zoom(height: float) -> float:
    """Enlarge a short sheet so that it is sharp, and shrink a sheet that would be too tall for image viewers."""
    if height < _MAX_ZOOMED_HEIGHT:
        return _ZOOM
    return min(1, _MAX_HEIGHT / height)


def _draw_strips(drawing: Drawing, strips: list[tuple[Samples, float, float]], width: float) -> None:
    """Draw all strips as a few collections. There can be hundreds, and an Axes for each would take seconds."""
    line_width = 0.82 * width
    histogram_width = 0.155 * width
    guides = []
    lines = []
    histograms = []
    for panel, left, top in strips:
        strip = panel.strip
        bottom = top + _STRIP_HEIGHT
        for time, baseline in ((strip.high, top + 9), (strip.low, bottom)):
            drawing.write(f"{microseconds(time)} µs", left - GAP, baseline, align="right", size=SMALL_SIZE, muted=True)

        mean_y = bottom - _STRIP_HEIGHT * strip.mean / 100
        guides.append([(left, mean_y), (left + line_width, mean_y)])
        for start in strip.round_starts:
            x = left + line_width * start / 100
            guides.append([(x, top), (x, bottom)])
        lines.append(_scaled(strip.line, left, bottom, line_width))
        histograms.append(_scaled(strip.histogram, left + 1.02 * line_width, bottom, histogram_width))

    drawing.add_rules(guides, opacity=0.4)
    colours = [panel.colour for panel, _, _ in strips]
    for collection in (
        LineCollection(lines, colors=colours, linewidths=1),
        PolyCollection(histograms, facecolors=colours, linewidths=0),
    ):
        collection.set_transform(drawing.transform)
        drawing.figure.add_artist(collection)


def _scaled(points: list[tuple[float, float]], left: float, bottom: float, width: float) -> list[tuple[float, float]]:
    """Convert a strip's coordinates, which go from 0 to 100 with y upward, to pixels."""
    return [(left + width * x / 100, bottom - _STRIP_HEIGHT * y / 100) for x, y in points]
