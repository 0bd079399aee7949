"""What the page says about early rounds, warnings, trends and versions, read in real Chromium."""

import re

import pytest

from harness.model.records import Round
from harness.model.statistics import summarise_rounds
from tests.report import situations
from tests.report.test_page import texts
from tests.runs import CASES, make_run

OLD_WARNING = "fewer than 10 samples, so the error is itself unsure"
LONG_ROUND = Round(samples=[8000.0, 8200.0] * 50)


def run_with_rounds(*rounds):
    """Return a run of one result with these rounds, and with the warning that earlier releases stored."""
    run = make_run({"mine": 8.0}, cases=CASES[:1])
    [result] = run.results
    result.rounds = list(rounds)
    result.stats = summarise_rounds(result.rounds)
    result.warn(OLD_WARNING, "few-samples")
    return run


def is_in_view(locator):
    box = locator.bounding_box()
    return 0 <= box["y"] <= 900 - box["height"]


def test_a_round_that_the_leaderboards_rule_ended_is_named_without_a_warning(visit_runs):
    page = visit_runs(run_with_rounds(LONG_ROUND, LONG_ROUND, Round(samples=[8096.0] * 3)))
    note = "203 samples in 3 rounds · round 3 stopped after 3 samples, because the timing error was small enough"
    assert texts(page, "#trust .strip + .note")[0].startswith(note)
    assert texts(page, ".warning") == []


def test_a_round_that_a_cap_ended_is_named_in_its_warning(visit_runs):
    page = visit_runs(run_with_rounds(LONG_ROUND, Round(samples=[8000.0, 8100.0, 8200.0], seconds=130), LONG_ROUND))
    [warning] = texts(page, "#trust .warning")
    assert warning.startswith("On 4x2880x512: round 2 stopped after 3 samples, at the cap of 120 s of wall-clock time")


def test_an_old_warning_stays_where_the_run_does_not_record_its_limits(visit_runs):
    run = run_with_rounds(Round(samples=[8096.0] * 3))
    run.protocol.limits = None
    assert texts(visit_runs(run), "#trust .warning") == [f"On 4x2880x512: {OLD_WARNING}"]


def test_an_unverified_result_stays_so_when_its_old_warning_goes(visit_runs):
    run = run_with_rounds(Round(samples=[8096.0] * 3))
    run.results[0].status = "unverified"
    page = visit_runs(run)
    assert texts(page, '[data-variant="mine"] .status') == ["unverified"]
    assert texts(page, ".warning") == []


def test_a_strips_line_is_the_printed_mean(visit_runs):
    page = visit_runs(run_with_rounds(LONG_ROUND, Round(samples=[9000.0] * 3)))
    printed = float(texts(page, "#trust .mean")[0].split("±")[0])
    high, low = (float(text.split()[0]) for text in texts(page, ".strip .range span"))
    height = float(re.match(r"M0 ([\d.]+)h", page.locator(".strip .guides").get_attribute("d"))[1])
    assert printed == 8.55
    assert low + (high - low) * height / 100 == pytest.approx(printed, abs=0.005)


def test_the_link_to_a_warning_lands_on_it(visit_runs):
    [run] = situations.gpu()
    for result in run.results:
        if result.variant in ("triton_fused", "baseline"):
            result.warn(f"the clock dropped under {result.variant}", "clock-changed")
    page = visit_runs(run, width=390)
    page.get_by_role("link", name="Read the warnings").click()
    assert is_in_view(page.locator(".warning", has_text="under triton_fused"))
    page.locator(".advice").get_by_role("link", name="baseline", exact=True).click()
    assert is_in_view(page.locator(".warning", has_text="under baseline"))


def test_the_trend_has_a_heading_and_a_link_and_follows_the_ranking(report, visit):
    page = visit(report("edited"))
    assert texts(page, "h2")[:3] == ["Which version is best?", "Who wins?", "What is the trend?"]
    assert page.locator("#trends").bounding_box()["y"] < 2000
    page.locator("nav").get_by_role("link", name="What is the trend?").click()
    assert is_in_view(page.locator("#trends .plot:visible"))


def test_a_change_between_two_runs_gives_the_scores_of_those_runs(report, visit):
    page = visit(report("edited"))
    cells = dict(zip(texts(page, ".events thead th"), texts(page, ".events tbody tr:first-child > *"), strict=True))
    assert cells["Between the two runs"].startswith("8.98 → 12.0 µs")
    assert cells["Level, µs"] == "8.73 → 12.0"


def test_who_wins_answers_with_the_best_version(report, visit):
    page = visit(report("edited"))
    assert texts(page, "#ranking .answer") == ["The best version is v1, at 8.70 µs. See all versions."]
    assert "about v5 alone. mine scores 12.0 µs." in texts(page, "#ranking .this-run")[0]
    page.get_by_role("link", name="See all versions").click()
    assert is_in_view(page.locator("#versions .answer"))


@pytest.mark.parametrize(
    "earlier",
    [
        pytest.param({"times": {"mine": 20.0}}, id="slower"),
        pytest.param({"times": {"other": 5.0}}, id="another variant"),
        pytest.param({"times": {"mine": 5.0}, "mode": "benchmark"}, id="another mode"),
        pytest.param({"times": {"mine": [5, "fail", 5, 5, 5, 5]}}, id="failing"),
        pytest.param({"times": {"mine": 5.0}, "cases": [*CASES, {"m": 1, "n": 64, "k": 64}]}, id="other shapes"),
    ],
)
def test_who_wins_names_no_version_that_is_not_better(visit_runs, earlier):
    page = visit_runs(make_run(**earlier), make_run({"mine": 9.0}, number=1, version=1))
    assert texts(page, "#ranking .answer") == ["mine scores 9.00 µs. No other variant has a score."]


def test_a_version_that_does_not_pass_gives_its_reason(report, visit):
    row = visit(report("edited")).locator('[data-version="v3"]')
    assert texts(row, ".status") == ["test error"]
    assert "4x2880x512: import failed: NameError: name '<b>' is not defined" in row.inner_text()
    assert "line 7" not in row.inner_text()
    row.locator("summary").click()
    assert "File mine.py, line 7" in row.inner_text()
