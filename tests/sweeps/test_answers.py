"""Winners, margins, rates and totals, from runs whose times are known."""

import io

import pytest

from harness.analysis.sweep import sweep_answers
from harness.model.records import LAYER, Options, Plan
from harness.model.sweeps import Layer, Model, Sweep
from harness.report.terminal.results_table import print_run
from harness.terminal import console
from tests.report.pages import page_of, words_of
from tests.runs import CPU, MI355X, counted_run, estimate_of, kernel_launch, make_run

LAYERS = [Layer(name="up", n=8192, k=8192, count=10), Layer(name="down", n=512, k=8192, count=2)]
TOKENS = [1, 4096]
CASES = [{"m": m, "n": layer.n, "k": layer.k, "seed": 0} for layer in LAYERS for m in TOKENS]


def sweep_run(times, name="toy", **options):
    run = make_run(times, **{"cases": CASES, "environment": MI355X, "yardsticks": True, **options})
    model = Model(name=name, tp=1, tokens=TOKENS, layers=LAYERS, left_out=["the output head"])
    run.plan = Plan(variants=[], cases={"benchmark": CASES}, options=Options(sweep=Sweep(model=model)))
    return run


def estimate_from_times(results):
    for result in results:
        result.fidelity = "emulated"
        result.estimate = estimate_of(result.stats.mean)


def winners(answers):
    return [choice.winner.variant for choice in answers.choices]


def printed(run):
    text = io.StringIO()
    print_run(console(file=text), run)
    return " ".join(text.getvalue().split())


def test_winners_margins_rates_and_totals():
    (answers,) = sweep_answers(sweep_run({"a": [10, 200, 8, 20], "b": [15, 100, 8.01, 30]}))
    assert winners(answers) == ["a", "b", "a", "a"]
    assert [choice.margin.ratio for choice in answers.choices] == pytest.approx([1.5, 2, 8.01 / 8, 1.5])
    assert [choice.margin.is_tie for choice in answers.choices] == [False, False, True, False]

    small, large = (batch.throughput for batch in answers.layers[0].batches)
    moved = 8192 * 8192 * (1 / 2 + 1 / 32) + 4 * 8192
    assert small.memory_bound and small.roofline_share == pytest.approx(moved / 10e-6 / 8e12)
    assert not large.memory_bound and large.roofline_share == pytest.approx(2 * 4096 * 8192**2 / 100e-6 / 10.1e15)

    total = answers.totals[1]
    assert total.by_variant == pytest.approx({"a": 2040e3, "b": 1060e3})
    assert total.best_mix == pytest.approx(1040e3)


@pytest.mark.parametrize("status", ["fail", "error", "timeout", "unverified"])
def test_a_variant_that_is_in_doubt_anywhere_wins_nothing(status):
    run = sweep_run({"right": [10] * 4, "fast": [1, 1, 1, status]})
    (answers,) = sweep_answers(run)
    assert winners(answers) == ["right"] * 4
    assert [list(total.by_variant) for total in answers.totals] == [["right"], ["right"]]
    assert "fast cannot win" in printed(run)


def test_a_total_needs_every_layer():
    run = sweep_run({"a": [10, 10, "unsupported", 10], "b": [20, 20, 20, 20]})
    (answers,) = sweep_answers(run)
    assert [sorted(total.by_variant) for total in answers.totals] == [["b"], ["a", "b"]]
    assert answers.totals[0].best_mix == pytest.approx(140e3)

    del run.results[6]  # as in a run that was cut short
    (answers,) = sweep_answers(run)
    assert (answers.totals[0].by_variant, answers.totals[0].best_mix) == ({}, None)
    assert "best mix no total" in printed(run)


def test_estimates_tie_within_the_range_of_their_difference():
    run = sweep_run({"a": [10] * 4, "b": [10.2, 20, 20, 5]}, environment=CPU)
    estimate_from_times(run.results)
    (answers,) = sweep_answers(run)
    assert answers.by_estimate and winners(answers) == ["a", "a", "a", "b"]
    assert [choice.margin.is_tie for choice in answers.choices] == [True, False, False, False]
    assert "estimated for an MI355X" in printed(run) and "tie +2% b" in printed(run)


def test_the_rest_of_the_page_follows_named_cases(tmp_path):
    run = counted_run({"mine": [kernel_launch()]})
    for result in run.results:
        result.case[LAYER] = "up"
    sweep = Sweep(arguments=["--model", "toy.json"])
    run.plan = Plan(variants=[], cases={}, options=Options(sweep=sweep))
    page = page_of(tmp_path, run)
    (panel,) = page.drawn_charts["breakdown.png"].chart.panels
    assert panel.bars[0].label == "up 4x2880x512" and all(bar.value for bar in panel.bars)
    assert "harness bench --model toy.json" in words_of(page)


def test_times_and_estimates_are_ranked_apart(tmp_path):
    run = sweep_run({"timed": [30] * 4, "emulated": [10] * 4}, name="<b>toy</b>")
    estimate_from_times(run.results[4:])
    measured, estimated = sweep_answers(run)
    assert (set(winners(measured)), set(winners(estimated))) == ({"timed"}, {"emulated"})
    assert not any(choice.margin for choice in measured.choices + estimated.choices)

    page = page_of(tmp_path, run)
    assert words_of(page).startswith("Which to use where? <b>toy</b> at TP 1, measured on AMD Instinct MI355X")
    chart = page.drawn_charts["layers.png"].chart
    assert [panel.title for panel in chart.panels] == ["up 8192x8192", "down 512x8192"]
    assert [(line.xs, line.ys) for line in chart.panels[0].lines] == [(TOKENS, pytest.approx([30, 30]))]
    assert "layers-estimated.png" in page.drawn_charts
