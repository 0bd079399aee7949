"""The page's estimates, its marks for the best, and its marks for stand-ins, read in real Chromium."""

import pytest
from msgspec.structs import replace

from harness.analysis.labels import fidelity_words
from harness.store.files import read_run
from tests.cli import ROOT
from tests.report.pages import page_of
from tests.report.situations import estimated_run, estimates
from tests.report.test_page import order, texts
from tests.runs import make_history, make_run


def row(variant):
    return f'#estimates [data-variant="{variant}"]'


def test_the_estimates_open_with_an_answer_and_have_ratios_and_a_chart(report, visit):
    page = visit(report("estimates"))
    [answer] = texts(page, "#estimates .answer")
    assert answer.startswith("hip_mfma has the lowest estimate, about 7.10 µs on an MI355X (range 6.03–8.38).")
    assert "It is estimated 3.00× as fast as baseline." in answer
    assert texts(page, f"{row('hip_mfma')} .ratio") == ["★ best"] * 7
    assert texts(page, f"{row('baseline')} .ratio") == ["3.00×"] * 7
    assert {"≈ 7.10 µs, ★ best", "≈ 21.3 µs, 3.00×"} <= set(texts(page, "#estimates .drawing:visible text"))
    assert "not measured" in texts(page, "#estimates figcaption")[0]
    file = page.locator("#estimates figure").get_attribute("data-png")
    assert (report("estimates").folder / file).read_bytes().startswith(b"\x89PNG")


def test_a_variant_that_fails_or_has_no_estimate_is_not_ranked(report, visit):
    page = visit(report("estimates"))
    assert order(page, "estimates")[-2:] == ["wrong", "ck"]
    assert texts(page, f"{row('wrong')} td")[:3] == ["fail", "≈ 5.004.25–5.90", "fail"]
    assert texts(page, f"{row('ck')} td") == ["no estimate", "It passes, and is not ranked here."]
    assert page.locator(f":is({row('wrong')}, {row('ck')}) :is(.ratio, .shade0)").count() == 0
    assert texts(page, "#estimates .answer")[0].endswith("ck passes, but has no estimate.")
    assert {"fail, so not ranked", "no estimate"} <= set(texts(page, "#estimates .drawing:visible text"))


def test_a_variant_with_an_estimate_on_only_some_shapes_is_not_ranked(visit_runs):
    run = estimated_run({"partial": 5.0, "whole": 9.0})
    run.results[0].estimate = None
    page = visit_runs(run)
    assert texts(page, "#estimates .answer")[0].startswith("whole is estimated at about 9.00 µs")
    assert page.locator(f"{row('partial')} .ratio").count() == 0


def test_a_variant_that_the_official_evaluator_rejects_is_the_best_of_nothing(visit_runs):
    estimated = estimated_run({"rejected": 5.0, "right": 9.0, "slow": 20.0})
    timed = make_run({"rejected": [5] * 6, "right": [9] * 6})
    for run in (estimated, timed):
        run.official = [replace(run.results[0], status="fail", message="mismatch found")]

    page = visit_runs(estimated)
    assert texts(page, "#estimates .answer")[0].startswith("right has the lowest estimate")
    assert texts(page, f"{row('rejected')} .status") == ["official fail"]
    assert "on 4x2880x512, in the official evaluator" in texts(page, ".failure summary")[0]
    assert texts(page, ".failure pre") == ["mismatch found"]
    assert texts(visit_runs(timed), "#shapes .best .time") == ["9.00"] * 7


def test_a_variant_with_a_measured_time_is_not_said_to_lack_an_estimate(visit_runs):
    page = visit_runs(read_run(ROOT / "results" / "example-h100.json"))
    assert order(page, "estimates") == ["hip_mfma"]
    assert "no estimate" not in page.locator("#estimates").inner_text()
    assert page.locator("#estimates .ratio").count() == 0
    assert texts(page, "#estimates .caveat")[0].startswith("Our kernel hip_mfma was tuned")


def test_a_lone_stand_in_without_an_estimate_says_so(visit_runs):
    run = estimated_run({"ck": None})
    for result in run.results:
        result.stand_in = True
    page = visit_runs(run)
    assert texts(page, "#estimates .answer")[0].endswith("so none is ranked. ck passes, but has no estimate.")
    assert page.locator("#estimates figure").count() == 0


def test_a_long_list_of_ties_opens(report, visit):
    ties = visit(report("estimates"), java_script_enabled=False).locator(f"{row('hip_mfma')} td").last
    assert ties.inner_text().strip() == "4 variants"
    ties.locator("summary").click()
    assert "triton_fused, a16wfp4, mine and asm" in ties.inner_text()


def test_the_kernels_that_the_model_tuned_are_named_with_this_runs_estimate(report, visit, tmp_path):
    [caveat] = texts(visit(report("estimates")), "#estimates .caveat")
    assert caveat == (
        "Our two leading kernels, hip_mfma and triton_fused, were tuned with the same model, so their estimates are "
        "probably too low. The best credible score that was measured on an MI355X, on GPU MODE's leaderboard, is "
        "7.59 µs. We estimate 7.10 µs for hip_mfma."
    )
    assert caveat in page_of(tmp_path, *estimates()).drawn_charts["estimates.png"].chart.caption


@pytest.mark.parametrize(
    ("scores", "start"),
    [
        ({"mine": 6.0, "triton_fused": 7.0, "hip_mfma": 7.5}, "Our two kernels, triton_fused and hip_mfma, were"),
        ({"triton_fused": 7.0, "asm": 12.0}, "Our kernel triton_fused was tuned"),
    ],
)
def test_that_caveat_claims_no_more_than_the_run_shows(visit_runs, scores, start):
    [caveat] = texts(visit_runs(estimated_run(scores)), "#estimates .caveat")
    assert caveat.startswith(start)
    assert caveat.endswith("We estimate 7.00 µs for triton_fused.")


@pytest.mark.parametrize("change", [{"by_path": True}, {"path": "mine.py"}])
def test_that_caveat_is_left_out_for_a_users_file_of_the_same_name(tmp_path, change):
    run = estimated_run({"hip_mfma": 7.0})
    run.plan.variants = [replace(run.plan.variants[0], **change)]
    html = page_of(tmp_path, run).html
    assert "hip_mfma is estimated at" in html
    assert "tuned with the same model" not in html


@pytest.mark.parametrize("change", ["fewer shapes", "another shape", "problem", "score"])
def test_only_a_score_like_the_boards_is_compared_with_it(tmp_path, change):
    run = estimated_run({"hip_mfma": 7.0})
    if change == "fewer shapes":
        run.results.pop()
    elif change == "another shape":
        run.results[0].case = run.results[0].case | {"m": 8}
    elif change == "problem":
        run.protocol.problem_sha256 = "0" * 64
    else:
        run.protocol.ranking_by = "mean"
    html = page_of(tmp_path, run).html
    assert "tuned with the same model" in html
    assert "best credible score" not in html


@pytest.mark.parametrize("status", ["fail", "unverified"])
def test_a_variant_that_fails_a_shape_holds_no_best_time(visit_runs, status):
    page = visit_runs(make_run({"right": [9] * 6, "wrong": [5, status, 5, 5, 5, 5]}, yardsticks=True))
    assert page.locator('#shapes [data-variant="right"] .shade0').count() == 7
    assert page.locator('#shapes [data-variant="wrong"] .shade0').count() == 0
    assert texts(page, "#shapes .best .time") == ["9.00"] * 7
    assert "The times of wrong cannot be the best" in texts(page, "#shapes .answer")[0]
    assert texts(page, "#headroom td .variant") == ["right"] * 6


def test_no_shape_has_a_best_where_every_variant_fails(visit_runs):
    page = visit_runs(make_run({"wrong": [5, "fail", 5, 5, 5, 5]}, yardsticks=True))
    assert texts(page, "#shapes .answer")[0].startswith("No shape has a best variant.")
    assert page.locator("#shapes td.shade0").count() == 0


def test_an_emulated_stand_in_is_marked_in_every_table_and_chart(report, visit):
    page = visit(report("estimates"))
    for table in ("#estimates .estimates", "#resources", "#emulated"):
        assert texts(page, f"{table} th:has(.stand-in) .variant") == ["a16wfp4", "ck"], table
    assert texts(page, '#verdicts [data-variant="ck"] th small') == [fidelity_words("emulated", stand_in=True)]
    for section in ("#estimates", "#resources"):
        assert {"a16wfp4 †", "ck †", "asm"} <= set(texts(page, f"{section} .drawing text"))
        assert "† Our stand-in did the GEMM" in texts(page, f"{section} figcaption")[0]


def test_a_stand_in_is_marked_in_every_png_file(tmp_path):
    charts = page_of(tmp_path, *estimates()).charts
    assert {chart.file for chart in charts} == {"verdicts.png", "estimates.png", "resources.png"}
    for chart in charts:
        assert {bar.label for bar in chart.panels[0].bars if "†" in bar.label} == {"a16wfp4 †", "ck †"}
        assert "†" in chart.caption


def test_a_timed_stand_in_is_marked_where_it_is_the_only_variant(visit_runs):
    runs = make_history({"asm": [10.0, 10.0, 10.0, 14.0]}, fidelity="ported", yardsticks=True)
    runs.append(make_run({"asm": 14.0}, number=4, version=1, fidelity="ported", yardsticks=True))
    for run in runs:
        for result in run.results:
            result.stand_in = True
    page = visit_runs(*runs)
    for section in ("#shapes", "#headroom", "#changes"):
        assert "asm †" in texts(page, f"{section} .drawing text"), section
        assert "† ported, stand-in time" in texts(page, f"{section} figcaption")[0], section
    assert "with stand-in times" in texts(page, "#shapes .best th")[0]
    assert page.locator(".events .stand-in").count() == 1
    assert page.locator(".versions tbody .stand-in").count() == 2
    for section in ("#versions", "#trends", "#ranking"):
        assert "(stand-in)" in texts(page, f"{section} .answer")[0], section


def test_a_ratio_between_a_stand_in_and_the_real_kernel_says_so(visit_runs):
    base, new = (make_run({"asm": 10.0}, number=number, fidelity="ported") for number in range(2))
    for result in base.results:
        result.stand_in = True
    page = visit_runs(base, new)
    assert "asm ran on a stand-in only in BASE." in texts(page, "#changes .notes li")
    assert "asm ran on a stand-in only in BASE." in texts(page, "#changes figcaption")[0]
