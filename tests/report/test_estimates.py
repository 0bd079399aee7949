"""An estimate is shown as one, and never mixes with measured times."""

import io

import pytest

from harness.analysis.estimate_table import estimated_variants
from harness.analysis.history.series import tracks
from harness.analysis.stats.score import standings
from harness.model.launches import Estimate
from harness.report.terminal.results_table import print_run
from harness.terminal import console
from tests.answers import ANSWER, SHAPE
from tests.cli import harness, write_variant
from tests.report.pages import page_of, words_of
from tests.runs import MI355X, counted_run, imported_run, kernel_launch, make_run, store

# This variant converts B only once if it may keep the result, and zeroes a buffer only on its first call.
CACHING = (
    ANSWER
    + """
from aiter.ops.triton.quant import dynamic_mxfp4_quant

kept = {}

def custom_kernel(data):
    if not kept:
        torch.zeros(64, device="cuda")
    if kept.get("b") is not data[1]:
        kept.update(b=data[1], packed=dynamic_mxfp4_quant(data[1]))
    return answer(data)
"""
)


def estimated(scores, number=0):
    """Return a run in which each variant has its score, in µs, as its estimate on every shape, give or take 10%."""
    run = counted_run({name: [kernel_launch(f"{name}_kernel")] for name in scores}, number=number)
    for result in run.results:
        ns = 1e3 * scores[result.variant]
        result.estimate = Estimate(ns=ns, low=0.9 * ns, high=1.1 * ns, model=1)
    return run


def printed(run, **options):
    file = io.StringIO()
    print_run(console(file=file), run, **options)
    return " ".join(file.getvalue().split())


def test_variants_whose_ranges_overlap_are_ties():
    run = estimated({"slow": 20.0, "first": 10.0, "third": 13.0, "second": 12.0})
    found = [(row.variant, row.ties) for row in estimated_variants(run)]
    assert found == [("first", ["second"]), ("second", ["first", "third"]), ("third", ["second"]), ("slow", [])]
    assert "second pass ≈12.0 10.8–13.2" in printed(run)
    assert "second first and third" in printed(run, details=True)


def test_a_variant_that_fails_somewhere_has_no_score():
    run = estimated({"a": 10.0, "b": 5.0})
    run.results[-1].refuse("fail", "wrong-output", "planted")
    assert [(row.variant, bool(row.score)) for row in estimated_variants(run)] == [("a", True), ("b", False)]


def test_emulated_times_are_details():
    run = estimated({"a": 10.0})
    assert "MI355X estimate" in printed(run)
    assert "Emulated times" not in printed(run)
    assert "Emulated times" in printed(run, details=True)


def test_an_estimate_enters_no_ranking_history_or_export(tmp_path):
    run = estimated({"a": 77.7})
    assert [each.score for each in standings(run)] == [None]
    assert not tracks([run])
    (path,) = store(tmp_path, run)
    for kind in ("csv", "pytest-benchmark"):
        done = harness("export", path, "--format", kind, cwd=tmp_path)
        assert done.code != 2, done.said
        assert not any(digits in done.out for digits in ("77.7", "7770", "7.77")), done.said


@pytest.mark.parametrize("real_first", [True, False])
def test_real_times_stand_beside_the_estimate_of_the_same_source(tmp_path, real_first):
    real = make_run({"a": 12.3}, environment=MI355X, number=3 if real_first else 5)
    others = [
        make_run({"a": 45.6}, environment=MI355X, number=1, version=1),
        make_run({"a": 45.6}, environment=MI355X, number=2, mode="benchmark"),
        make_run({"a": 45.6}, number=0),
    ]
    page = words_of(page_of(tmp_path, *others, real, estimated({"a": 10.0}, number=4)))
    assert "a ≈ 10.0 9.00–11.0" in page
    assert "measured on MI355X 12.3 7.69" in page
    said = harness("show", cwd=tmp_path).said
    assert ("a pass ≈10.0 9.00–11.0 12.3" if real_first else "a pass 12.3 ≈10.0 9.00–11.0") in said
    assert "45.6" not in said


def test_an_imported_score_stands_there_too_unless_other_parameters_ran():
    run = estimated({"a": 10.0})
    real = imported_run({"mine": 12.3}, score_only=True)
    real.scores[0].source_sha256 = run.results[0].source_sha256
    measured = make_run({"a": 9.0}, environment=MI355X)
    assert [row.measured_score for row in estimated_variants(run, [real])] == [12300]
    run.results[0].params = {"block": 16}
    (row,) = estimated_variants(run, [real, measured])
    assert (row.measured_score, row.measured[0], bool(row.measured[1])) == (None, None, True)


@pytest.mark.slow
def test_bench_counts_a_steady_call_and_estimates_as_the_settings_say(tmp_path):
    def bench(setting, *flags):
        (tmp_path / "harness.yaml").write_text(f"estimates: {setting}\n")
        done = harness("bench", "mine.py", "--shape", SHAPE, "--device", "cpu", "--json", *flags, cwd=tmp_path)
        (result,) = done.json["results"]
        launches = [launch["name"].rpartition(".")[2] for launch in result["launches"]]
        return launches, result["estimate"]

    write_variant(tmp_path, "mine", CACHING)
    quantise = "dynamic_mxfp4_quant"
    gemm = "stand_in_gemm"
    launches, ranked = bench("auto")
    assert launches == [quantise, gemm]
    assert ranked["low"] < ranked["ns"] < ranked["high"]
    assert bench("on_request") == ([quantise, gemm], None)
    launches, same_input = bench("on_request", "--estimate", "--mode", "benchmark")
    assert launches == [gemm]
    assert same_input["ns"] < ranked["ns"]
