"""Which runs a page shows and compares, and runs that lack what most have."""

import re

import pytest
from hypothesis import given, settings, strategies as st
from msgspec.structs import replace

from harness.model.order import Order
from harness.model.records import Options, Pairing, Plan, Round, Stats
from harness.report.charts.png import encode_png
from tests.report import situations
from tests.report.pages import page_of, words_of
from tests.runs import CASES, CPU, H100, MI355X, imported_run, make_history, make_run


def shown(page):
    """Return the ids of the runs that the page shows in full."""
    return list(dict.fromkeys(re.findall(r'data-run="([^"]*)"', page.html)))


def test_the_latest_run_is_compared_with_the_last_one_like_it(tmp_path):
    runs = [
        make_run({"a": 10.0}, number=0),
        make_run({"a": 50.0}, number=1, environment=MI355X),
        make_run({"a": 50.0}, number=2, mode="benchmark"),
        make_run({"other": 50.0}, number=3),
        make_run({"a": 12.0}, number=4),
    ]
    page = page_of(tmp_path, *runs)
    assert shown(page) == [runs[4].id]
    assert f"Slower: a (+20.0%). BASE is run {runs[0].id}" in words_of(page)


def test_two_named_runs_are_base_and_new_in_the_order_given(tmp_path):
    page = page_of(tmp_path, make_run({"a": 12.5}, number=1), make_run({"a": 10.0}), named=True)
    assert "Faster: a (−20.0%)." in words_of(page)


@pytest.mark.parametrize("named", [False, True])
def test_the_sides_of_a_gate_keep_their_roles(tmp_path, named):
    new = make_run({"a": 12.0, "added": 9.0})
    base = make_run({"a": 10.0, "removed": 9.0}, number=1)
    new.pairing = Pairing(side="new", partner=base.id, looks=1)
    base.pairing = Pairing(side="base", partner=new.id, looks=1)
    page = page_of(tmp_path, new, base, named=named)
    assert shown(page) == [new.id]
    assert words_of(page).count("Slower: a (+20.0%).") == 1


def test_each_device_has_its_own_trend(tmp_path):
    there = make_history({"a": [5.0] * 4}, environment=MI355X, seed=1)
    page = page_of(tmp_path, *there, *make_history({"a": [10.0] * 5}))
    trends = [(chart.title, chart.caption.split()[0]) for chart in page.charts if chart.file.startswith("trend")]
    assert trends == [("Score over 5 runs", "NVIDIA"), ("Score over 4 runs", "AMD")]


def test_a_tie_for_first_place_names_no_winner(tmp_path):
    words = words_of(page_of(tmp_path, make_run({"a": 10.0, "b": 10.02, "c": 11.0})))
    assert "a and b tie for first place" in words
    assert "Settle the tie of a and b." in words


def test_an_mi350x_gets_no_ratio_to_the_published_times(tmp_path):
    run = make_run({"a": 10.0}, environment=replace(MI355X, device="AMD Instinct MI350X"), yardsticks=True)
    words = words_of(page_of(tmp_path, run))
    assert "another device" in words
    assert "aiter's published time" not in words


def test_a_run_with_only_scores_is_ranked(tmp_path):
    words = words_of(page_of(tmp_path, imported_run({"a": 9.1, "b": 18.2, "c": "fail"}, score_only=True)))
    assert "a wins at 9.10 µs: 2.00× as fast as b." in words
    assert "planted fail" in words


def test_an_incomplete_run_has_no_winner(tmp_path):
    run = make_run({"a": 10.0})
    run.complete = False
    run.plan = Plan(variants=[], cases={"benchmark": CASES})
    run.results = run.results[:2]
    words = words_of(page_of(tmp_path, run))
    assert all(part in words for part in ("No variant is ranked", "unfinished", "not run", "harness bench --resume"))


def test_a_run_that_only_compiled_claims_no_right_result(tmp_path):
    run = situations.cpu()[0]
    run.protocol.mode = "inspect"
    words = words_of(page_of(tmp_path, run))
    assert "No result was checked." in words
    assert "harness test" in words


def test_advice_keeps_the_problem_and_packs_only_from_gfx950_times(tmp_path):
    times = {"a": [5, 5, 5, 9, 9, 9], "b": [8, 8, 8, 6, 6, 6]}
    there = make_run(times, environment=MI355X)
    elsewhere = make_run(times)
    there.plan = Plan(variants=[], cases={"benchmark": CASES}, options=Options(problem="my problem"))
    assert f"harness pack {there.id} --problem 'my problem'" in words_of(page_of(tmp_path / "a", there))
    assert "harness pack" not in words_of(page_of(tmp_path / "b", elsewhere))


def test_many_imported_versions_under_a_name_each_are_one_table(tmp_path):
    runs = [imported_run({f"v{number}": 8.0 + number}, number=number) for number in range(9)]
    page = page_of(tmp_path, *runs[::-1], named=True)
    assert shown(page) == [runs[-1].id]
    assert "The best score is 8.00 µs" in words_of(page)


def test_named_runs_of_one_second_go_by_their_stored_order(tmp_path):
    runs = [make_run({"a": time}, seed=seed) for seed, time in enumerate([12.0, 11.0, "fail", 9.0])]
    for place, run in enumerate(runs):
        run.order = Order(started=place)
    page = page_of(tmp_path, *runs[::-1], named=True)
    assert shown(page) == [runs[-1].id]
    assert "No longer passing" not in words_of(page)


def test_a_lone_variant_that_fails_is_told_in_plain_words(tmp_path):
    assert "mine does not pass." in words_of(page_of(tmp_path, make_run({"mine": "fail"}, environment=CPU)))


def test_a_profile_is_a_timeline(tmp_path):
    panel = page_of(tmp_path, *situations.profiled()).charts[-1].panels[0]
    assert [(bar.start, bar.value) for bar in panel.bars] == [(0, 2.1), (2.8, 3.7), (4.9, 11.3)]


def test_many_launches_are_summed_by_name(tmp_path):
    run = situations.profiled()[0]
    run.results[0].kernels *= 10
    bars = page_of(tmp_path, run).charts[-1].panels[0].bars
    assert [(bar.label, bar.value) for bar in bars[:2]] == [("10 × _gemm", 64), ("10 × _quantise", 21)]


@st.composite
def odd_runs(draw, number):
    """Draw a run with any mixture of verdicts, fidelities and missing or senseless figures."""
    cases = draw(st.sampled_from([CASES[:1], CASES[:3]]))
    environment = draw(st.sampled_from([H100, H100, MI355X, CPU]))
    run = make_run(dict.fromkeys("abc", 10.0), number=number, environment=environment, cases=cases, yardsticks=True)
    time = st.sampled_from([0.0, -5.0, 0.001, 7000.0, 1e13])
    stats = st.none() | st.builds(Stats, mean=time, err=st.none() | time)
    oddities = {
        "status": st.sampled_from(["fail", "timeout", "unsupported"]),
        "fidelity": st.sampled_from(["ported", "emulated"]),
        "set": st.just("test"),
        "case": st.just({"size": "large"}),
        "stats": stats,
        "rounds": st.lists(st.builds(Round, samples=st.lists(time, max_size=3)), max_size=4),
    }
    for _ in range(draw(st.integers(0, 5))):
        field = draw(st.sampled_from(list(oddities)))
        setattr(draw(st.sampled_from(run.results)), field, draw(oddities[field]))
    run.yardsticks[0].read = draw(stats)
    run.results = run.results[: draw(st.sampled_from([0, 2, 99, 99]))]
    return run


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(odd_runs(0), odd_runs(1), st.booleans())
def test_any_runs_give_a_page_with_only_finite_figures(tmp_path_factory, first, second, named):
    page = page_of(tmp_path_factory.mktemp("odd"), first, second, named=named)
    assert second.id in shown(page)
    assert not re.search(r"\b(nan|inf|None)\b", page.html.split("</style>")[1])
    for drawn in page.drawn_charts.values():
        assert encode_png(drawn).startswith(b"\x89PNG")
