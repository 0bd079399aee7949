"""The PNG charts, their axes, strips and colours."""

import re
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, strategies as st
from matplotlib.colors import to_rgb

from harness.report.charts import axis, png
from harness.report.charts.palette import COLOURS, assign_colours
from harness.report.charts.strip import MAX_POINTS, make_strip
from harness.report.charts.text import FONTS, width_of, wrapped
from tests.report import situations
from tests.report.pages import page_of

# How linear RGB looks without red, green or blue cones (Machado, Oliveira and Fernandes, 2009).
EYES = {
    "all cones": np.eye(3),
    "protan": [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
    "deutan": [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    "tritan": [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
}
LARGE = [pytest.param(name, marks=pytest.mark.slow) for name in ("single", "gpu", "forty", "history", "profiled")]


# Each line of text with its box, as Chromium lays it out.
LABELS = """() => [...document.querySelectorAll("text:not(:has(tspan)), tspan")].map((line) => {
  const { left, top, right, bottom } = line.getBoundingClientRect();
  return [line.textContent, [left + 0.5, top + 1.5, right - 0.5, bottom - 1.5]];
})"""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("situation", [pytest.param("cpu", marks=pytest.mark.slow), "hostile", *LARGE])
def test_labels_have_units_stay_inside_and_never_overlap(situation, tmp_path, browser):
    charts = page_of(tmp_path, *getattr(situations, situation)()).charts
    assert charts
    font = "".join(
        f"@font-face {{ font-family: 'DejaVu Sans'; font-weight: {weight}; src: url({Path(file).as_uri()}) }}"
        for weight, file in zip((400, 700), FONTS, strict=True)
    )
    with browser.new_page() as page:
        for chart in charts:
            axes = [getattr(panel, name, None) for panel in chart.panels for name in ("axis", "x", "y")]
            assert all(re.search(r"\(|runs| per ", each.label) for each in axes if each)
            picture = tmp_path / f"{chart.file}.html"
            picture.write_text(f"<meta charset=utf-8><style>{font}</style>{png.sheet(chart)[0]}", encoding="utf-8")
            page.goto(picture.as_uri())
            page.evaluate("document.fonts.ready")
            texts, boxes = zip(*page.evaluate(LABELS), strict=True)
            sheet, corners = page.locator("svg").first.bounding_box(), np.array(boxes)
            ends = (sheet["x"] + sheet["width"], sheet["y"] + sheet["height"])
            assert (corners[:, :2] >= (sheet["x"], sheet["y"])).all() and (corners[:, 2:] <= ends).all(), chart.file
            reaches = (corners[:, None, :2] < corners[None, :, 2:]).all(axis=2)
            covering = np.argwhere(np.triu(reaches & reaches.T, 1))
            assert [(texts[a], texts[b]) for a, b in covering] == [], chart.file


def test_names_are_drawn_as_they_are_written(tmp_path):
    ranking = page_of(tmp_path, *situations.hostile()).charts[0]
    drawn = set(ElementTree.fromstring(png.sheet(ranking)[0]).itertext())
    assert {*situations.HOSTILE[:4], "\\u6838{{7*7}}"} <= drawn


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
    samples, spike = [5000.0] * count, data.draw(st.integers(0, count - 1))
    samples[spike] = 90_000.0
    strip = make_strip([samples])
    assert (strip.low, strip.high, strip.count) == (5000, 90_000, count)
    assert len(strip.xs) <= MAX_POINTS
    assert strip.xs[strip.ys.index(100)] == pytest.approx(100 * spike / (count - 1))
    assert strip.bins[-1] >= 6


@pytest.mark.parametrize("eye", EYES)
def test_colours_stay_apart_for_colour_blind_readers(eye):
    def lab(colour):
        seen = np.clip(EYES[eye] @ np.array(to_rgb(colour)) ** 2.2, 0, 1)
        x, y, z = np.cbrt([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]] @ seen)
        return np.array([116 * y, 500 * (x - y), 200 * (y - z)])

    assert min(np.linalg.norm(lab(a) - lab(b)) for a, b in combinations(COLOURS, 2)) > 15


@given(st.lists(st.text(min_size=1), unique=True, min_size=1, max_size=40))
def test_the_leading_variants_never_share_a_colour(names):
    colours, leaders = assign_colours(names, ["retired"], names[1::2]), names[: len(COLOURS)]
    assert len({colours[name] for name in leaders}) == len(leaders)


def test_a_registered_variant_keeps_its_colour_from_report_to_report():
    registered = ["baseline", "asm", "ck"]
    reports = [["ck"], ["mine", "ck", "asm"], ["baseline", "a", "b", "c", "d", "ck"]]
    assert {assign_colours(shown, [], registered)["ck"] for shown in reports} == {COLOURS[2]}
