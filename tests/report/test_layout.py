"""How the page looks: no label over another, nothing off the screen, readable in both themes."""

import pytest

from tests.report.situations import TIMES

EVERYDAY = ["gpu", "cpu", "hostile"]
LARGE = [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("failures", "single", "forty", "history", "profiled", "versions", "verdicts", "estimates", "edited")
]

# Returns the number of lines of text in the page, and the pairs of them that cover each other.
OVERLAPS = """() => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  const boxes = [];
  const range = document.createRange();
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.data.trim() || node.parentElement.closest("pre, title")) continue;
    range.selectNodeContents(node);
    // Text that is scrolled out of sight covers nothing outside its scrolling box.
    const layer = node.parentElement.closest(".scroll");
    for (const { left, right, top, bottom } of range.getClientRects()) {
      boxes.push({ left, right, top: top + 2, bottom: bottom - 2, layer, text: node.data });
    }
  }
  boxes.sort((a, b) => a.top - b.top);
  const pairs = [];
  boxes.forEach((a, index) => {
    for (let next = index + 1; next < boxes.length && boxes[next].top < a.bottom; next++) {
      const b = boxes[next];
      const sharedWidth = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      if (a.layer === b.layer && sharedWidth > 0.5) pairs.push([a.text, b.text]);
    }
  });
  return { count: boxes.length, pairs };
}"""

# Returns the lowest WCAG contrast of any text against the first background behind it, and the page's luminance.
CONTRAST = """() => {
  const luminance = (colour) => {
    const linear = (v) => (v > 0.04045 ? ((v + 0.055) / 1.055) ** 2.4 : v / 12.92);
    const [r, g, b] = colour.match(/[0-9.]+/g).map((v) => linear(v / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const ink = (element) => {
    const style = getComputedStyle(element);
    return element instanceof SVGTextElement ? style.fill : style.color;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());
  const written = [...document.body.querySelectorAll(":not(script)")].filter(hasText);
  const ratios = written.map((element) => luminance(ink(element)) / luminance(behind(element)));
  const lowest = Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
  return { lowest, page: luminance(behind(document.body)) };
}"""

# Returns each name in a table, a legend or a chart of bars, with the colour beside it.
COLOURS_BY_NAME = """() => {
  const fillOf = (element) => getComputedStyle(element).fill;
  const pairs = [];
  for (const label of document.querySelectorAll(".variant")) {
    pairs.push([label.textContent, getComputedStyle(label.querySelector("i")).backgroundColor]);
  }
  for (const marker of document.querySelectorAll(".legend li use")) {
    pairs.push([marker.closest("li").textContent, fillOf(marker)]);
  }
  for (const label of document.querySelectorAll("#shapes .drawing text")) {
    label.scrollIntoView();
    const box = label.getBoundingClientRect();
    const beside = document.elementFromPoint(box.right + 12, box.y + box.height / 2);
    pairs.push([label.textContent, fillOf(beside)]);
  }
  return pairs;
}"""

# Returns the height on the screen of each visible text in a drawing.
TEXT_HEIGHTS = """() => [...document.querySelectorAll(".drawing text")]
  .map((text) => text.getBoundingClientRect().height)
  .filter((height) => height > 0)"""


@pytest.mark.parametrize("situation", [*EVERYDAY, *LARGE])
@pytest.mark.slow
def test_no_text_overlaps_or_widens_the_page(report, visit, situation):
    page = visit(report(situation))
    for width in (1280, 768, 360):
        page.set_viewport_size({"width": width, "height": 900})
        found = page.evaluate(OVERLAPS)
        assert found["count"] > 50
        assert found["pairs"] == [], width
        assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_themes_have_enough_contrast(report, visit, scheme):
    for situation in ("gpu", "hostile", "versions", "estimates", "edited"):
        found = visit(report(situation), color_scheme=scheme).evaluate(CONTRAST)
        assert (found["page"] > 0.5) == (scheme == "light")
        assert found["lowest"] >= 4.5


def test_a_variant_has_one_colour_and_its_own(report, visit):
    variants = set()
    for label, colour in visit(report("gpu")).evaluate(COLOURS_BY_NAME):
        name = label.strip().rstrip(" *†")
        if name in TIMES:
            variants.add((name, colour))
    assert len(variants) == len({colour for _, colour in variants}) == 5


@pytest.mark.parametrize("width", [360, 600, 768, 1280])
def test_the_text_of_charts_keeps_a_readable_size(report, visit, width):
    heights = visit(report("gpu"), width=width).evaluate(TEXT_HEIGHTS)
    assert min(heights) >= 11
    assert max(heights) <= 18


def test_no_id_is_used_twice(report, visit):
    ids = visit(report("gpu")).locator("[id]").evaluate_all("elements => elements.map((element) => element.id)")
    assert len(ids) == len(set(ids))
