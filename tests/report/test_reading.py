"""The page in a reader's hands, in real Chromium: versions, touch and keyboard, narrow screens, and its terms."""

import pytest

from tests.report.test_page import figures, texts

# Probes a grid of points on each element, and returns the text of anything else that lies on top there.
COVERED = """elements => elements.flatMap((element) => {
  window.scrollBy(0, element.getBoundingClientRect().y - 300);
  const box = element.getBoundingClientRect();
  const shares = [0.1, 0.3, 0.5, 0.7, 0.9];
  const topAt = (x, y) => document.elementFromPoint(box.x + x * box.width, box.y + y * box.height);
  const tops = shares.flatMap((x) => shares.map((y) => topAt(x, y)));
  return tops.filter((top) => !element.contains(top)).map((top) => top?.textContent);
})"""


def names(table):
    return table.locator("tr[data-version]").evaluate_all("rows => rows.map(row => row.dataset.version)")


@pytest.mark.slow
def test_versions_lead_the_page_sort_and_open_their_diffs(report, visit):
    page = visit(report("versions"))
    assert texts(page, "h2")[0] == "Which version is best?"
    benchmark, ranked = page.locator(".card.versions").all()
    assert texts(benchmark, ".answer") == ["The best score is 8.65 µs, by v10. Other versions are faster on 1 shape."]
    assert texts(benchmark, ".leaders dd")[:3] == ["8.65 µs v10", "6.00 µs v9", "11.0 µs v10"]
    assert names(benchmark) == ["v8", "v9", "v10", "v11", "v12"]
    assert texts(benchmark, ".status")[-2:] == ["pass", "test pass"]
    assert figures(ranked, ".time")[0] == 9.06
    benchmark.get_by_role("button", name="Score").click()
    assert names(benchmark) == ["v10", "v8", "v9", "v11", "v12"]
    benchmark.get_by_role("button", name="Version").click()
    assert names(benchmark) == ["v8", "v9", "v10", "v11", "v12"]
    assert texts(benchmark, '[data-version="v9"] .change') == ["+1 −1 lines <b>idea</b> 1"]
    benchmark.locator('[data-version="v9"] a').click()
    assert texts(page, ".diffs [open] :is(.removed, .added)") == ["-VERSION = 0", "+VERSION = 1"]


def test_after_a_test_the_newest_times_of_both_modes_still_show(report, visit):
    page = visit(report("versions"))
    assert figures(page, "#ranking .score") == [9.9, 9.06]
    assert texts(page, "#verdicts .chips b") == ["v12"]


def test_a_trends_points_tell_their_names_by_keyboard_and_touch(report, visit):
    page = visit(report("versions"), width=390, has_touch=True)
    plot = page.locator(".trend .plot:visible")
    assert {"v8", "v11"} <= set(texts(plot, "text"))
    plot.focus()
    assert texts(plot, "output")[0].startswith("9.90 µs: v11")
    page.keyboard.press("ArrowLeft")
    assert texts(plot, "output")[0].startswith("8.65 µs: v10")
    plot.scroll_into_view_if_needed()
    box = plot.locator(".point").nth(1).bounding_box()
    page.touchscreen.tap(box["x"] - 6, box["y"] + 12)
    assert texts(plot, "output")[0].startswith("9.16 µs: v9")


def test_terms_are_explained_and_the_two_errors_are_named(report, visit):
    page = visit(report("gpu"))
    assert {"native", "ported", "fast flush", "retaken", "numerical error"} <= set(texts(page, "#terms dt"))
    assert page.locator('header a[href="#terms"]', has_text="fast flush").count() == 1
    assert all("timing error up to" in text and "numerical error" in text for text in texts(page, "#trust summary"))


def test_variants_for_an_mi355x_are_ranked_among_themselves(report, visit):
    page = visit(report("gpu"))
    assert texts(page, "#ranking .target") == [
        "not for MI355X",
        "for MI355X: rank =1",
        "for MI355X: rank =1",
        "for MI355X: rank 3",
        "for MI355X: rank 4",
    ]
    assert (
        "Among the variants that can run on an MI355X, asm (stand-in) and ck (stand-in) tie"
        in texts(page, "#ranking .answer")[0]
    )
    assert texts(page, ".advice a")[-1] == "Confirm asm on an MI355X."


def test_verdicts_fit_and_claim_no_more_than_ran(report, visit):
    page = visit(report("verdicts"))
    assert page.locator("#verdicts .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert texts(page, "#verdicts td.words") == ["unsupported", "unverified", "pass", "error", "fail"]
    assert "rejected could not be checked in full" in texts(page, "#verdicts .answer")[0]
    assert texts(page, ".failure summary bdi") == ["typo", "wrong"]
    assert texts(page, ".absent bdi") == ["rejected", "hopper"]
    assert "native" not in texts(page, "header, section")[0] + "".join(texts(page, "section"))


@pytest.mark.parametrize("width", [390, 768])
def test_pinned_names_cover_what_scrolls_and_hide_no_focus(report, visit, width):
    page = visit(report("gpu"), width=width)
    page.locator("#shapes .scroll").evaluate("box => { box.scrollLeft = box.scrollWidth }")
    assert page.locator("#shapes tbody .name").evaluate_all(COVERED) == []
    page.locator("#shapes th button").last.focus()
    for _ in range(7):
        page.keyboard.press("Shift+Tab")
        assert page.locator("#shapes button:focus").evaluate_all(COVERED) == []


@pytest.mark.slow
def test_two_runs_are_base_and_new_and_each_link_finds_its_own_card(report, visit):
    page = visit(report("devices", named=True))
    assert texts(page, "#ranking .role") == ["BASE", "NEW"]
    assert texts(visit(report("hostile", named=True)), "header .role") == ["NEW"]
    links = page.locator(".advice a").evaluate_all(
        """links => links.map((link) =>
          [link, document.querySelector(link.hash)].map((end) => end.closest(".card").dataset.run))"""
    )
    assert len({own for own, _ in links}) == 2
    assert all(own == target for own, target in links)
