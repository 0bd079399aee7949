"""No column is lost, on a phone or on a sheet of A4."""

import pytest

from tests.report import situations
from tests.runs import CPU, make_run

A4_WIDTH = 703  # pixels between the page's margins
SITUATIONS = ["gpu", "estimates", "edited"]
SITUATIONS += [pytest.param(name, marks=pytest.mark.slow) for name in ("verdicts", "forty", "history", "versions")]

# Scrolls each wide table to its end, and returns how far its last column then starts after the pinned names.
ROOM_BEFORE_LAST_COLUMN = """() => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  const room = {};
  for (const box of document.querySelectorAll(".scroll:has(.pinned)")) {
    if (box.scrollWidth <= box.clientWidth) continue;
    box.scrollLeft = box.scrollWidth;
    const headers = [...box.querySelectorAll("thead th")].map((header) => header.getBoundingClientRect());
    room[box.ariaLabel] = headers.at(-1).left - headers[0].right;
  }
  return room;
}"""

# Returns the number of cells, and the text of those that reach outside their table's box or hide a part of their text.
CUT_CELLS = """() => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  const cells = [...document.querySelectorAll(".scroll :is(th, td)")].filter((cell) => cell.checkVisibility());
  const cut = cells.filter((cell) => {
    const own = cell.getBoundingClientRect();
    const box = cell.closest(".scroll").getBoundingClientRect();
    return own.right > box.right + 1 || own.bottom > box.bottom + 1 || cell.scrollWidth > cell.clientWidth + 1;
  });
  return { count: cells.length, cut: cut.map((cell) => cell.textContent.trim()) };
}"""

# Returns the words and shapes that are split over two lines, in the elements that the selector finds.
SPLIT_WORDS = r"""(elements) => {
  const split = [];
  for (const element of elements) {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      for (const word of texts.currentNode.data.matchAll(/\w+/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) split.push(word[0]);
      }
    }
  }
  return split;
}"""


def assert_whole_on_paper(page):
    page.emulate_media(media="print")
    found = page.evaluate(CUT_CELLS)
    assert found["count"] > 50
    assert found["cut"] == []
    assert page.evaluate("document.documentElement.scrollWidth") == A4_WIDTH


@pytest.mark.parametrize("situation", SITUATIONS)
def test_pinned_names_leave_the_last_column_whole_on_a_phone(report, visit, situation):
    room = visit(report(situation), width=390).evaluate(ROOM_BEFORE_LAST_COLUMN)
    assert room
    assert {table: pixels for table, pixels in room.items() if pixels < -0.5} == {}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_every_column_is_printed_on_a4(report, visit, situation):
    assert_whole_on_paper(visit(report(situation), width=A4_WIDTH))


@pytest.mark.parametrize("situation", ["gpu", "estimates", "verdicts"])
def test_no_header_or_verdict_is_split_on_a4(report, visit, situation):
    page = visit(report(situation), width=A4_WIDTH)
    page.emulate_media(media="print")
    labels = page.locator("thead th, .status")
    assert labels.count() > 10
    assert labels.evaluate_all(SPLIT_WORDS) == []


def test_no_shape_is_split_in_its_number_on_a_phone(visit_runs):
    [run] = situations.cpu()
    for result in run.results:
        result.set = "test"
    shapes = visit_runs(run, width=390).locator(".resources tbody .name small")
    assert "test 256x3072x1536" in shapes.all_inner_texts()
    assert shapes.evaluate_all(SPLIT_WORDS) == []


def test_a_table_of_forty_cases_is_printed_whole_on_a4(visit_runs):
    cases = [{"m": m, "n": 2112, "k": 7168} for m in range(1, 41)]
    run = make_run({"mine": 2e5}, environment=CPU, fidelity="emulated", samples=1, cases=cases)
    assert_whole_on_paper(visit_runs(run, width=A4_WIDTH))
