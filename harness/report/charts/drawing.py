"""A matplotlib figure that is laid out in pixels, and that gives both SVG for the page and pixels for a PNG file."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

from harness.report.charts.palette import INK
from harness.report.charts.text import SMALL_SIZE, TEXT_SIZE, drawable
from harness.terminal import plain

MUTED = 0.75  # the opacity of axes and of secondary text
Segment = list[tuple[float, float]]  # the two ends of a straight line

# At this resolution a point, which is matplotlib's unit for fonts and lines, is one pixel.
_DPI = 72
_STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": SMALL_SIZE,
    "text.parse_math": False,  # A `$` in a name is a dollar sign.
    "text.hinting": "no_hinting",  # Hinting takes time, and makes text wider than `width_of` says.
    "lines.scale_dashes": False,
    "axes.titley": 1.0,  # Without a fixed place, matplotlib measures all labels to place an empty title.
    "svg.fonttype": "none",  # Text stays text, which the browser draws in the page's font.
}
_NO_METADATA = {"Creator": None, "Date": None, "Format": None, "Type": None}
_NOT_IN_XML = re.compile("[\ufffe\uffff]")
_XLINK_HREF = "{http://www.w3.org/1999/xlink}href"


@contextmanager
def chart_style() -> Iterator[None]:
    """Use our style on matplotlib's defaults, whatever the user's matplotlibrc says. Make every drawing under this."""
    defaults: dict[Any, Any] = {}
    for name, default in matplotlib.rcParamsDefault.items():
        # Reading the backend would import pyplot.
        if name != "backend" and matplotlib.rcParams[name] != default:
            defaults[name] = default
    with matplotlib.rc_context(defaults | _STYLE):
        yield


class Drawing:
    """A figure of a fixed size. Places are in pixels from its top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self.width = width
        self.height = height
        self.figure = Figure(figsize=(width / _DPI, height / _DPI), dpi=_DPI, frameon=False)
        self.transform = Affine2D().scale(1 / width, -1 / height).translate(0, 1) + self.figure.transFigure

    def add_axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add an Axes that shows nothing but its data. Its ticks would cost more time than all the rest of a panel."""
        bottom = self.height - top - height
        box = (left / self.width, bottom / self.height, width / self.width, height / self.height)
        axes = self.figure.add_axes(box)
        axes.set_axis_off()
        return axes

    def add_rules(self, segments: Sequence[Segment], opacity: float) -> None:
        """Add thin straight lines in the colour of text, behind the data."""
        rules = LineCollection(segments, colors=INK, alpha=opacity, linewidths=1, transform=self.transform, zorder=-1)
        self.figure.add_artist(rules)

    def write(
        self,
        text: str,
        x: float,
        baseline: float,
        *,
        align: str = "left",
        size: float = TEXT_SIZE,
        bold: bool = False,
        muted: bool = False,
    ) -> None:
        """Add one line of text."""
        self.figure.text(
            x,
            baseline,
            one_line(text),
            transform=self.transform,
            horizontalalignment=align,
            fontsize=size,
            fontweight="bold" if bold else "normal",
            color=INK,
            alpha=MUTED if muted else None,
        )

    def svg(self, name: str) -> Markup:
        """Return the content of an `<svg>` element of this size. `name` keeps its ids apart from other drawings'."""
        file = io.StringIO()
        with chart_style(), matplotlib.rc_context({"svg.hashsalt": name}), warnings.catch_warnings():
            # The browser draws the text, and has fonts for the characters that ours lacks.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            FigureCanvasSVG(self.figure).print_svg(file, metadata=_NO_METADATA)
        return _for_the_page(file.getvalue())

    def pixels(self, zoom: float) -> NDArray[np.uint8]:
        """Return the drawing on white, as rows of RGBA pixels. Characters that the font lacks become code points."""
        labels = self.figure.texts
        written = [label.get_text() for label in labels]
        for label in labels:
            label.set_text(drawable(label.get_text()))
        self.figure.set(dpi=_DPI * zoom, frameon=True)

        canvas = FigureCanvasAgg(self.figure)
        with chart_style():
            canvas.draw()

        self.figure.set(dpi=_DPI, frameon=False)
        for label, text in zip(labels, written, strict=True):
            label.set_text(text)
        return np.asarray(canvas.buffer_rgba())


def one_line(text: str) -> str:
    """Remove line breaks, control characters and the characters that XML cannot hold."""
    return " ".join(_NOT_IN_XML.sub("", plain(text)).split())


def _for_the_page(document: str) -> Markup:
    """Turn matplotlib's SVG document into elements that can stand in an HTML page beside other drawings.

    The document's style sheet would apply to the whole page, and its groups have the same ids in every drawing, so
    both are left out. Ink becomes `currentColor`, which follows the page's theme.
    """
    root = ElementTree.fromstring(document)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.tail = None
        if element.tag != "text":
            element.text = None
        if element.tag == "g":
            element.attrib.pop("id", None)
        if _XLINK_HREF in element.attrib:
            element.set("href", element.attrib.pop(_XLINK_HREF))
        if "style" in element.attrib:
            element.set("style", element.attrib["style"].replace(INK, "currentColor"))
    for definitions in root.findall("defs"):
        for style in definitions.findall("style"):
            definitions.remove(style)
    return Markup("".join(ElementTree.tostring(element, encoding="unicode") for element in root))
