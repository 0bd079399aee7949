"""The charts: their drawings, PNG files, axes, strips and colours."""

import io
import re
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given, strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from PIL import Image

from harness.report.charts import axis
from harness.report.charts.drawing import Drawing, chart_style
from harness.report.charts.model import Bar, Bars, Chart, Plot
from harness.report.charts.palette import CAUSE_COLOURS, COLOURS, assign_colours
from harness.report.charts.panels import DrawnChart
from harness.report.charts.png import Sheet, encode_png
from harness.report.charts.strip import MAX_POINTS, make_strip
from harness.report.charts.text import drawable, width_of, wrapped
from tests.cli import ROOT
from tests.report import situations
from tests.report.pages import page_of

# How linear RGB looks without red, green or blue cones (Machado, Oliveira and Fernandes, 2009).
EYES = {
    "all cones": np.eye(3),
    "protan": [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
    "deutan": [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    "tritan": [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
}
LARGE = [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("cpu", "single", "forty", "history", "profiled", "estimates", "broken_down")
]


def text_boxes(drawing):
    """Return each text of a drawing as a PNG file has it, with its box: left, bottom, right and top."""
    found = []
    with chart_style():
        for label in drawing.figure.texts:
            label.set_text(drawable(label.get_text()))
        renderer = FigureCanvasAgg(drawing.figure).get_renderer()
        drawing.figure.draw(renderer)
        for label in drawing.figure.texts:
            if label.get_text():
                box = label.get_window_extent(renderer)
                found.append((label.get_text(), (box.x0 + 0.5, box.y0 + 1.5, box.x1 - 0.5, box.y1 - 1.5)))
    return found


def sheet_boxes(sheet):
    """Return the texts of a PNG file with their boxes. Fail if a text leaves its panel or the file."""
    found = []
    for drawing, left, top in [(sheet.background, 0, 0), *sheet.panels]:
        bottom = sheet.background.height - top - drawing.height
        for text, (x0, y0, x1, y1) in text_boxes(drawing):
            assert 0 <= x0 <= x1 <= drawing.width, text
            assert y0 >= 0, text
            assert y1 <= drawing.height, text
            found.append((text, (left + x0, bottom + y0, left + x1, bottom + y1)))
    return found


def axes_of(panel):
    if isinstance(panel, Plot):
        return [panel.x, panel.y]
    return [panel.axis] if isinstance(panel, Bars) else []


def bar_chart(*bars):
    return DrawnChart(Chart("bars.png", "Title", "Caption", [Bars.from_zero("", "time (µs)", list(bars))]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("situation", ["gpu", "hostile", *LARGE])
def test_labels_have_units_stay_inside_and_never_overlap(situation, tmp_path):
    page = page_of(tmp_path, *getattr(situations, situation)())
    assert page.drawn_charts
    for name, drawn in page.drawn_charts.items():
        for panel in drawn.chart.panels:
            assert all(re.search(r"\(|runs| per ", each.label) for each in axes_of(panel))
        texts, boxes = zip(*sheet_boxes(Sheet(drawn)), strict=True)
        corners = np.array(boxes)
        starts_before_end = (corners[:, None, :2] < corners[None, :, 2:]).all(axis=2)
        overlapping = np.argwhere(np.triu(starts_before_end & starts_before_end.T, 1))
        assert [(texts[first], texts[second]) for first, second in overlapping] == [], name


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [*situations.HOSTILE, "$x$", "#1b2330 &amp; ]]>", "ядро نواة"])
def test_a_name_stays_text_in_the_page(name):
    [drawn] = bar_chart(Bar(name, COLOURS[0], 1, "1")).panels
    drawn.drawing.pixels(zoom=1)  # Drawing the PNG file must not change what the page gets.
    svg = ElementTree.fromstring(f"<svg>{drawn.drawing.svg('name')}</svg>")
    assert name in [text.text for text in svg.iter("text")]


@pytest.mark.filterwarnings("error")
def test_a_character_that_the_font_lacks_is_a_code_point_in_the_png():
    def picture(name):
        return encode_png(bar_chart(Bar(name, COLOURS[0], 1, "1")))

    assert picture("核") == picture("\\u6838") != picture("心")


@given(st.text(max_size=20))
def test_any_text_gives_valid_svg(text):
    with chart_style():
        drawing = Drawing(100, 20)
        drawing.write(f"a{text}", 0, 12)
    svg = ElementTree.fromstring(f"<svg>{drawing.svg('name')}</svg>")
    assert len(list(svg.iter("text"))) == 1


def test_bars_are_as_long_as_their_values():
    values = {COLOURS[0]: 10, COLOURS[1]: 40}
    [drawn] = bar_chart(*(Bar("name", colour, value, "") for colour, value in values.items())).panels
    pixels = drawn.drawing.pixels(zoom=1)[..., :3]
    lengths = []
    for colour in values:
        has_colour = (pixels == np.round(255 * np.array(to_rgb(colour)))).all(axis=2)
        lengths.append(has_colour.sum(axis=1).max())
    assert lengths[1] / lengths[0] == pytest.approx(4, rel=0.02)


def test_a_png_file_has_a_palette_that_keeps_the_colours():
    image = Image.open(io.BytesIO(encode_png(bar_chart(*(Bar("name", colour, 1, "1") for colour in COLOURS)))))
    assert image.mode == "P"
    large_areas = np.array([colour for area, colour in image.convert("RGB").getcolors() if area > 5000])
    for colour in (*COLOURS, "white"):
        assert np.abs(large_areas - 255 * np.array(to_rgb(colour))).max(axis=1).min() <= 2


def test_a_tooltip_lies_on_its_point(tmp_path):
    [drawn] = page_of(tmp_path, *situations.single()).drawn_charts["roofline.png"].panels
    pixels = drawn.drawing.pixels(zoom=1)
    under_tooltips = [to_hex(pixels[int(tip.y), int(tip.x)] / 255) for tip in drawn.tooltips]
    assert under_tooltips == [point.colour for point in drawn.panel.points]


def test_a_report_is_the_same_every_time_whatever_matplotlibs_settings(tmp_path):
    def report(folder):
        page = page_of(tmp_path / folder, *situations.versions())
        return page.html, [encode_png(drawn) for drawn in page.drawn_charts.values()]

    first = report("first")
    with matplotlib.rc_context({"text.usetex": True, "lines.marker": "x", "figure.facecolor": "red", "font.size": 30}):
        assert report("second") == first


def test_drawing_imports_no_pyplot():
    script = (
        "import sys; from harness.report.charts import model, panels, png\n"
        "bars = model.Bars.from_zero('', '', [model.Bar('a', 'red', 1, '')])\n"
        "png.encode_png(panels.DrawnChart(model.Chart('', '', '', [bars])))\n"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@given(st.text(max_size=200), st.integers(100, 400))
def test_any_text_is_wrapped_to_fit_and_none_is_lost(text, width):
    lines = wrapped(text, width)
    assert all(width_of(line.rstrip()) <= width for line in lines)
    assert "".join(lines) == " ".join(text.split())


@given(st.lists(st.floats(1e-3, 1e9), min_size=1, max_size=8))
def test_an_axis_holds_its_values_and_a_few_distinct_ticks(values):
    for made in (axis.from_zero("", values), axis.around("", values, 0.08 * min(values)), axis.logarithmic("", values)):
        assert all(made.low <= value <= made.high for value in (*values, *made.ticks))
        assert 1 <= len(set(made.ticks.values())) == len(made.ticks) <= axis.MAX_TICKS
        read = [float(label.replace("k", "e3").replace("M", "e6")) for label in made.ticks.values()]
        assert read == pytest.approx(list(made.ticks))


@given(st.integers(2, 5000), st.data())
def test_a_strip_is_small_and_keeps_a_lone_spike_in_its_place(count, data):
    samples = [5000.0] * count
    spike = data.draw(st.integers(0, count - 1))
    samples[spike] = 90_000.0
    strip = make_strip([samples], mean=np.mean(samples))
    assert (strip.low, strip.high, strip.count) == (5000, 90_000, count)
    assert len(strip.xs) <= MAX_POINTS
    assert strip.xs[strip.ys.index(100)] == pytest.approx(100 * spike / (count - 1))
    assert strip.bins[-1] >= 6


@pytest.mark.parametrize("colours", [COLOURS, CAUSE_COLOURS], ids=["variants", "causes"])
@pytest.mark.parametrize("eye", EYES)
def test_colours_stay_apart_for_colour_blind_readers(eye, colours):
    def lab(colour):
        """Return the colour as this eye sees it, in CIELAB, where distance is visible difference."""
        seen = np.clip(EYES[eye] @ np.array(to_rgb(colour)) ** 2.2, 0, 1)
        x, y, z = np.cbrt([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]] @ seen)
        return np.array([116 * y, 500 * (x - y), 200 * (y - z)])

    assert min(np.linalg.norm(lab(a) - lab(b)) for a, b in combinations(colours, 2)) > 15


@given(st.lists(st.text(min_size=1), unique=True, min_size=1, max_size=40))
def test_the_leading_variants_never_share_a_colour(names):
    colours = assign_colours(names, older=["retired"], registered=names[1::2])
    leaders = names[: len(COLOURS)]
    assert len({colours[name] for name in leaders}) == len(leaders)


def test_a_registered_variant_keeps_its_colour_from_report_to_report():
    registered = ["baseline", "asm", "ck"]
    reports = [["ck"], ["mine", "ck", "asm"], ["baseline", "a", "b", "c", "d", "ck"]]
    assert {assign_colours(shown, [], registered)["ck"] for shown in reports} == {COLOURS[2]}
