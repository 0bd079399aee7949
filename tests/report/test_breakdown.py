"""Where an estimate's time goes, and what to try: in a profile, in `--details` and on the page."""

import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, strategies as st
from matplotlib.colors import to_rgb

from harness.report.breakdown_rows import MAX_LAUNCHES, breakdowns
from harness.report.breakdown_text import CAUSES, GROUP_OF, NO_ADVICE
from harness.report.entries import entries_of
from harness.report.html.sections.breakdown import GROUP_COLOURS, MOST_WITH_TABLES
from tests.answers import ANSWER, SHAPE
from tests.cli import harness, write_variant
from tests.report import situations
from tests.report.pages import page_of, words_of
from tests.report.situations import HOSTILE, broken_down, estimated_run, slow_kernel
from tests.report.test_page import texts
from tests.report.test_phone_and_paper import SPLIT_WORDS
from tests.runs import counted_run, kernel_launch, library_launch, store

FIGURE = re.compile(r"(?<!\S)≈?(\d+\.\d\d)(?!\S)")
# Returns the texts of the cells in each row of each table.
CELLS = "tables => tables.map(table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent)))"
TWO_LAUNCHES = f"{ANSWER}\ndef custom_kernel(data):\n    return answer(data).clone()\n"


def show(tmp_path, run, *flags, mode="profile", columns=80):
    run.protocol.mode = mode
    (path,) = store(tmp_path, run)
    done = harness("show", path, *flags, cwd=tmp_path, env={"COLUMNS": columns})
    assert done.code == 0, done.said
    return done


def tables(out, header):
    """Return the rows of each table whose last line of headers matches this pattern."""
    return [body.splitlines() for body in re.findall(rf"^{header}.*\n─+\n((?:.+\n)+)", out, re.MULTILINE)]


def figures(text):
    return [Decimal(figure) for figure in FIGURE.findall(text)]


def assert_parts_add_up(rows, estimate_ns):
    """Check a profile's table of parts, and return the time of each part that is divided by cause."""
    *parts, total = [row for row in rows if figures(row)]
    times = []
    causes = []
    for row in parts:
        if row.startswith("  "):
            causes[-1] += figures(row)
        else:
            times += figures(row)
            causes.append([])
    assert re.match(r"total +≈", total)
    assert [sum(times)] == figures(total)
    assert float(sum(times)) == pytest.approx(estimate_ns / 1e3, abs=0.00501)
    kernels = [time for time, own in zip(times, causes, strict=True) if own]
    assert kernels == [sum(own) for own in causes if own]
    return kernels


@pytest.mark.parametrize("columns", [80, 120])
def test_a_profile_adds_up_to_each_estimate_and_each_kernel(tmp_path, columns):
    run = counted_run({"mine": [library_launch(777_777), slow_kernel(), slow_kernel("_sum", scale=0.37)]})
    out = show(tmp_path, run, columns=columns).out
    kernels = []
    for rows, result in zip(tables(out, "part .*share"), run.results, strict=True):
        kernels += assert_parts_add_up(rows, result.estimate.ns)
        names = [re.sub(r" +≈?\d+\.\d\d.*", "", row) for row in rows if not row.startswith(" ")]
        launches = ["launch 1: torch.add (library)", "gap", "launch 2: _gemm", "gap", "launch 3: _sum"]
        assert names == ["timer's floor", *launches, "total"]
        assert all(re.search("% +[▏▎▍▌▋▊▉█]+$", row) for row in rows)
    by_line = tables(out, "line .*mostly")
    assert [sum(figures(" ".join(rows))) for rows in by_line] == kernels
    assert re.fullmatch(r"mine.py:41 +[\d.]+ +100% waiting for memory", by_line[0][0])
    assert by_line[0][-1].startswith("the rest")
    assert max(map(len, out.splitlines())) <= columns


@pytest.mark.parametrize("flags", [[], ["--details"]])
def test_a_profile_has_its_parts_in_order_and_each_caveat_once(tmp_path, flags):
    [run] = broken_down()
    said = show(tmp_path, run, *flags).said
    headings = ["where the time goes", "By source line", "What to try 1. Launch 1, _gemm,", "counts on gfx950"]
    places = [said.index(heading) for heading in headings]
    assert places == sorted(places)
    for once in ("not a measurement", "Our stand-in did the GEMM", CAUSES["memory"][1], "Counted in the gfx950"):
        assert said.count(once) == 1, once
    assert said.lower().count("where the time goes") == len(run.results)
    assert "split † on 4x2880x512: where the time goes" in said
    assert not re.search(r"By source line, launch 1: f4gemm", said)


@pytest.mark.slow
def test_the_profile_of_a_real_kernel_adds_up(tmp_path):
    path = write_variant(tmp_path, "mine", TWO_LAUNCHES)
    done = harness("profile", path, "--shape", SHAPE, "--device", "cpu", cwd=tmp_path)
    assert done.code == 0, done.said
    (result,) = harness("show", "--json", cwd=tmp_path).json["results"]
    (rows,) = tables(done.out, "part .*share")
    assert len(assert_parts_add_up(rows, result["estimate"]["ns"])) == 1
    assert sum(row.startswith("gap") for row in rows) == 1
    assert re.search(r"What to try 1\. Launch \d.* to save up to ≈", done.said)


def test_a_long_call_has_totals_by_name(tmp_path):
    run = counted_run({"mine": [slow_kernel(), library_launch(12_345)] * MAX_LAUNCHES})
    out = show(tmp_path, run).out
    rows = tables(out, "part .*share")[0]
    assert assert_parts_add_up(rows, run.results[0].estimate.ns) == [sum(figures(" ".join(tables(out, "line ")[0])))]
    for name in (f"{MAX_LAUNCHES} × _gemm", f"{MAX_LAUNCHES} × torch.add (library)", f"{2 * MAX_LAUNCHES - 1} gaps"):
        assert sum(row.startswith(name) for row in rows) == 1, name


def test_a_call_without_a_suggestion_says_so(tmp_path):
    run = counted_run({"mine": [kernel_launch()]})
    assert NO_ADVICE in words_of(page_of(tmp_path / "page", run))
    assert f"What to try {NO_ADVICE}" in show(tmp_path, run).said


@given(st.lists(st.floats(0, 1000), min_size=1, max_size=5))
def test_rounding_loses_no_time_and_moves_no_figure_by_more_than_its_last_digit(scales):
    run = counted_run({"mine": [slow_kernel(scale=scale) for scale in scales]})
    call = breakdowns(entries_of(run, [])[0])[0]
    assert call.total.ticks == pytest.approx(run.results[0].estimate.ns / 10, abs=0.501)
    for part, launch in zip(call.parts[1::2], run.results[0].launches, strict=True):
        assert sum(Decimal(line.figure) for line in part.lines) == Decimal(part.row.figure)
        for cause, ns in launch.timing.by_cause.items():
            assert part.row.by_cause.get(cause, 0) == pytest.approx(ns / 10, abs=1)


def test_details_add_up_in_brief_and_the_default_has_none_of_it(tmp_path):
    [run] = broken_down()
    done = show(tmp_path, run, "--details", mode="leaderboard")
    for name in ("mine", "split †", "binary"):
        (rows,) = tables(done.out, f"{name} +total")
        results = [result for result in run.results if name.startswith(result.variant)]
        for row, result in zip(rows[: len(results)], results, strict=True):
            total, *groups = figures(row)
            assert f"≈{total}" in row
            assert sum(groups) == total
            assert float(total) == pytest.approx(result.estimate.ns / 1e3, abs=0.00501)
    default = show(tmp_path, run, mode="leaderboard").said
    for words in ("Where the time goes, in estimated µs", "On 4x2880x512: Launch 1, _gemm,", "to save up to ≈"):
        assert words in done.said
        assert words not in default


def test_an_estimate_without_parts_asks_once_for_another_run(tmp_path):
    run = estimated_run({"old": 9.0, "older": 12.0})
    sentence = "Only totals are stored for the estimates of old and older: run them again for a breakdown."
    page = page_of(tmp_path / "page", run)
    assert words_of(page).count(sentence) == 1
    assert "breakdown.png" not in page.drawn_charts
    assert show(tmp_path, run, "--details", mode="leaderboard").said.count(sentence) == 1
    assert show(tmp_path, run).said.count(sentence) == 1


@pytest.mark.parametrize("name", HOSTILE)
def test_the_names_of_kernels_and_files_stay_text(tmp_path, visit_runs, name):
    run = counted_run({"mine": [slow_kernel(f"{name}\x1b[31m", file=name)]})
    page = visit_runs(run)
    assert f"launch 1: {name}" in texts(page, ".parts th")
    assert f"{name}:41" in texts(page, ".lines th")
    assert texts(page, ".to-try li")[0].startswith(f"Launch 1, {name},")
    done = show(tmp_path, run, columns=200)
    for words in (f"launch 1: {name} ", f"most at {name}:41", f"Launch 1, {name},"):
        assert words in done.said
    assert "\x1b" not in done.out
    assert f"most at {name}:41" in show(tmp_path, run, "--details", mode="leaderboard", columns=200).said


def test_the_pages_tables_add_up_to_the_figure_on_each_bar(report, visit):
    page = visit(report("broken_down"))
    on_bars = [text for text in texts(page, "#breakdown .drawing text") if text.startswith("≈")]
    totals = []
    for call in page.locator(".call").all():
        [(header, *rows, total)] = call.locator(".parts").evaluate_all(CELLS)
        assert "Estimated ≈" in header[1]
        assert f"≈ {sum(Decimal(row[1] or 0) for row in rows)}" == total[1]
        kernels = {row[0]: Decimal(row[1]) for row in rows if row[0].startswith("launch") and "library" not in row[0]}
        assert sum(Decimal(row[2] or 0) for row in rows) == sum(kernels.values())
        for (_, *lines), caption in zip(
            call.locator(".lines").evaluate_all(CELLS), texts(call, "caption"), strict=True
        ):
            assert sum(Decimal(line[1]) for line in lines) == kernels[caption.removeprefix("By source line, ")]
        totals.append(total[1])
    assert totals == on_bars
    results = sorted(broken_down()[0].results, key=lambda result: result.estimate.ns)
    assert [float(total[2:]) for total in totals] == pytest.approx([r.estimate.ns / 1e3 for r in results], abs=0.00501)
    assert page.locator('.breakdown[data-variant="mine"] .lines').count() == 6
    assert page.locator('.breakdown[data-variant="binary"] .lines').count() == 0
    assert (report("broken_down").folder / "breakdown.png").read_bytes().startswith(b"\x89PNG")


def test_a_stand_in_and_a_failure_are_marked_in_the_chart_and_above_their_tables(visit_runs, tmp_path):
    [run] = broken_down()
    run.results[0].refuse("fail", "wrong-output", "planted")
    page = visit_runs(run)
    assert texts(page, ".breakdown summary:has(.stand-in) .variant") == ["split"]
    assert texts(page, ".breakdown summary:has(.status.fail) .variant") == ["mine"]
    chart = page_of(tmp_path, run).drawn_charts["breakdown.png"].chart
    assert [panel.title for panel in chart.panels] == ["binary", "split †", "mine (fail)"]
    assert chart.panels[-1].bars[0].text == "no breakdown"
    assert "† Our stand-in did the GEMM" in chart.caption
    assert "not measured" in chart.caption


def test_each_colour_is_as_long_as_its_causes_take(tmp_path):
    run = counted_run({"mine": [library_launch(777_777), slow_kernel(), slow_kernel()]})
    [drawn] = page_of(tmp_path, run).drawn_charts["breakdown.png"].panels
    first_bar = drawn.drawing.pixels(zoom=4)[8, :, :3]  # This row of pixels is above the text beside the bar.
    pixels = {}
    for group, colour in GROUP_COLOURS.items():
        pixels[group] = (first_bar == np.round(255 * np.array(to_rgb(colour)))).all(axis=1).sum()
    estimate = run.results[0].estimate
    for group, length in pixels.items():
        ns = sum(ns for cause, ns in estimate.by_cause.items() if GROUP_OF[cause] == group)
        assert length / sum(pixels.values()) == pytest.approx(ns / estimate.ns, abs=0.005), group


def test_every_cause_has_a_group():
    assert set(GROUP_OF) == set(CAUSES)


@pytest.mark.parametrize("width", [390, 703])
def test_every_table_opens_by_keyboard_and_fits_a_narrow_page(report, visit, width):
    page = visit(report("broken_down"), width=width)
    call = page.locator(".call").nth(1)
    assert not call.locator(".parts").is_visible()
    call.locator("summary").press("Enter")
    assert call.locator(".parts").is_visible()
    page.evaluate("for (const details of document.querySelectorAll('details')) details.open = true")
    assert page.locator(".halves").evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_no_line_number_is_split_on_a_phone(visit_runs):
    run = counted_run({"mine": [slow_kernel(file="gemm_afp4wfp4x.py")]})
    lines = visit_runs(run, width=390).locator(".lines tbody th:visible")
    assert lines.first.inner_text() == "gemm_afp4wfp4x.py:41"
    assert [word for word in lines.evaluate_all(SPLIT_WORDS) if word.isdigit()] == []


@pytest.mark.slow
def test_of_forty_variants_all_are_drawn_and_the_best_have_tables(tmp_path):
    page = page_of(tmp_path, *situations.forty_estimates())
    assert len(page.drawn_charts["breakdown.png"].chart.panels) == 40
    assert page.html.count('<details class="breakdown"') == MOST_WITH_TABLES
    assert f"The tables of {40 - MOST_WITH_TABLES} more variants are left out" in words_of(page)
