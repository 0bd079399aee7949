"""The gate never passes by accident."""

import re
from xml.etree import ElementTree

import pytest

from harness.analysis.gate.judgement import judge
from harness.analysis.gate.verdicts import Policy
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds
from harness.report.gate.junit import judgement_junit
from harness.report.gate.markdown import judgement_markdown
from tests.runs import CASES, CPU, MI355X, imported_run, make_run

BOTH = {"a": 10.0, "b": 10.0}


def verdict(base, new, **policy):
    """The exit code and the Markdown. JUnit has to agree with the exit code, whatever the case."""
    base, new = (
        make_run(run, number=number) if isinstance(run, dict) else run for number, run in enumerate((base, new))
    )
    judgement = judge(base, new, Thresholds.everywhere(0.02), noise_for(new), Policy(**policy))
    root = ElementTree.fromstring(judgement_junit(judgement))
    assert (root.get("failures") != "0") == (judgement.exit_code == 1)
    assert (root.get("failures") == root.get("errors") == "0") == (judgement.exit_code == 0)
    return judgement.exit_code, judgement_markdown(judgement)


@pytest.mark.parametrize(
    ("new", "code", "said"),
    [
        (BOTH, 0, "Passed (same: a, b)"),
        ({"a": 9.0, "b": 10.0, "c": 50.0}, 0, "faster: a; same: b; added: c"),
        *(({"a": 10.0, "b": status}, 1, "failing: b") for status in ("fail", "error", "timeout", "unsupported")),
        ({"a": "error", "b": "error"}, 1, "failing: a, b"),
        ({**BOTH, "c": "fail"}, 1, "failing: c"),
        ({**BOTH, "c": "unsupported"}, 3, "never passed: c"),
        ({**BOTH, "c": "unverified"}, 3, "unverified: c"),
        ({**BOTH, "b": "unverified"}, 3, "unverified: b"),
        ({"a": 10.0}, 1, "NEW has no such variant"),
        (make_run(BOTH, cases=CASES[1:]), 1, "NEW lacks 4x2880x512"),
        ({"c": 10.0}, 3, "nothing in common: BASE has a, b, and NEW c"),
        ({}, 3, "nothing in common"),
        (make_run(BOTH, cases=[{"m": 1, "n": 16, "k": 64}]), 3, "share no case"),
        (make_run(BOTH, environment=MI355X), 3, "device model differs"),
        (make_run(BOTH, mode="benchmark"), 3, "mode differs: leaderboard in BASE, benchmark in NEW"),
        (make_run(BOTH, flush="official"), 3, "flush differs: fast in BASE, official in NEW"),
        (make_run(BOTH, fidelity={"b": "ported"}), 3, "native in BASE, ported in NEW"),
        (make_run({"a": 12.0, "b": 10.0}, fidelity={"b": "emulated"}), 1, "slower: a"),
    ],
)
def test_what_became_of_two_passing_variants(new, code, said):
    found, text = verdict(BOTH, new)
    assert found == code
    assert said in text


def test_one_slower_shape_is_not_made_good_by_the_others():
    assert verdict({"a": [10.0] * 6}, {"a": [11.0] + [8.0] * 5})[0] == 1


def test_an_incomplete_run_gives_no_verdict_and_no_missing_cases():
    cut = make_run({"a": 10.0})
    cut.complete = False
    assert verdict(BOTH, cut)[0] == verdict(cut, BOTH)[0] == 3


def test_another_index_seed_or_library_is_comparable():
    new = make_run(BOTH, cases=[{**case, "seed": 99} for case in reversed(CASES)])
    new.environment.torch = "2.13.0"
    for result, like in zip(new.results, [*make_run(BOTH).results[5::-1], *make_run(BOTH).results[:5:-1]], strict=True):
        result.device, result.stats = "cuda:3", like.stats
    code, text = verdict(BOTH, new)
    assert (code, "torch differs: 2.11.0 in BASE, 2.13.0 in NEW" in text) == (0, True)


def test_an_old_failure_passes_only_if_it_is_accepted_and_cannot_be_all_there_is():
    broken, partly = {"a": 10.0, "b": "fail"}, {"a": [10.0] * 5 + ["fail"]}
    for run, said in ((broken, "never passed: b"), (partly, "still failing: a")):
        code, text = verdict(run, run)
        assert (code, said in text) == (3, True)
    assert verdict(broken, broken, accepted={"b": "known"})[0] == 0
    assert verdict(broken, {"a": 10.0, "b": "unsupported"})[0] == 3
    assert verdict({"a": 10.0, "b": "unsupported"}, {"a": 10.0, "b": "unsupported"})[0] == 3
    assert verdict({"a": "fail"}, {"a": "fail"})[0] == verdict({"a": "error"}, {"a": 10.0})[0] == 3


def test_only_a_variant_for_another_chip_is_skipped():
    runs = [make_run({"a": 10.0, "b": "unsupported"}, number=number) for number in (0, 1)]
    for row in (row for run in runs for row in run.results if row.variant == "b"):
        row.code = "wrong-target"
    assert verdict(*runs)[0] == 0


def test_an_unverified_variant_can_be_accepted_unless_it_passed_before_and_can_still_fail():
    unverified, accepted = {"a": 10.0, "b": "unverified"}, {"b": "it needs a graph"}
    assert verdict(unverified, unverified)[0] == 3
    assert verdict(unverified, unverified, accepted=accepted)[0] == 0
    assert verdict(BOTH, unverified, accepted=accepted)[0] == 3
    assert verdict(unverified, {"a": 10.0, "b": "fail"}, accepted=accepted)[0] == 1
    assert verdict(unverified, BOTH)[0] == 0


def test_a_base_that_lacks_a_module_is_not_taken_for_mended():
    base = make_run({"a": 10.0, "b": "error"})
    assert verdict(base, BOTH)[0] == 0
    base.results[-1].import_error = True
    code, text = verdict(base, BOTH)
    assert (code, "gate.build" in text) == (3, True)


def test_accept_lets_a_slowdown_or_a_rename_through_but_no_wrong_answer():
    accepted = {"a": "as agreed"}
    for base, new in ((BOTH, {"a": 20.0, "b": 10.0}), (BOTH, {"c": 10.0, "b": 10.0}), ({"a": 10.0}, {"c": 10.0})):
        code, text = verdict(base, new, accepted=accepted)
        assert (code, "accepted: as agreed" in text) == (0, True)
    assert verdict(BOTH, {"a": "fail", "b": 10.0}, accepted=accepted)[0] == 1
    assert verdict(BOTH, {"a": 20.0, "b": 20.0}, accepted=accepted)[0] == 1
    assert verdict({"a": 10.0}, {"c": "fail"}, accepted=accepted)[0] != 0


@pytest.mark.parametrize("options", [{"environment": CPU}, {"fidelity": "emulated"}])
def test_times_that_say_nothing_about_a_gpu_are_not_judged(options):
    base, new = make_run({"a": 10.0}, **options), make_run({"a": 30.0}, number=1, **options)
    code, text = verdict(base, new)
    assert (code, "No time was judged" in text) == (0, True)
    assert verdict(base, new, require_timing=True)[0] == 3
    assert verdict(base, new, cpu_times=True)[0] == (1 if "environment" in options else 0)


def test_require_timing_means_every_variant():
    base, new = (make_run(BOTH, number=number, fidelity={"b": "emulated"}) for number in (0, 1))
    assert (verdict(base, new)[0], verdict(base, new, require_timing=True)[0]) == (0, 3)


def test_require_timing_means_every_shape():
    base, new = (make_run(BOTH, number=number) for number in (0, 1))
    base.results[0].fidelity = new.results[0].fidelity = "emulated"
    code, text = verdict(base, new, require_timing=True)
    assert (verdict(base, new)[0], code, "no time was judged on 4x2880x512" in text) == (0, 3, True)


def test_a_load_outside_a_tensor_fails_where_it_is_new():
    base, new = (make_run(BOTH, number=number, environment=CPU) for number in (0, 1))
    new.results[0].warn("a.py:9 loads outside b_ptr", "load-outside")
    code, text = verdict(base, new)
    assert (code, "overreads: a" in text, "a.py:9" in text) == (1, True, True)
    assert verdict(base, new, accepted={"a": "padded"})[0] == 0
    base.results[0].warn("a.py:7 loads outside b_ptr", "load-outside")
    assert verdict(base, new)[0] == 0


def test_the_table_shows_the_bound_that_decided():
    options = {"rounds": 4, "round_noise": 0.004, "cases": CASES[:3]}
    text = verdict(make_run({"a": [10.0] * 3}, **options), make_run({"a": [10.0, 12.0, 8.0]}, number=1, **options))[1]
    bounds = {word: (sign, float(value)) for sign, value, word in re.findall(r"([≤≥]) (\S+) \| 2% \| \**(\w+)", text)}
    assert bounds["same"][0] == bounds["faster"][0] == "≤" != bounds["slower"][0]
    assert bounds["faster"][1] < 1 < bounds["slower"][1] < 1.2 and bounds["same"][1] < 1.02


@pytest.mark.parametrize(("score", "code"), [(9.0, 0), (9.9, 1), ("fail", 1)])
def test_a_bare_score_is_judged_as_a_score_alone(score, code):
    found, text = verdict(imported_run({"a": 9.0}), imported_run({"a": score}, number=1, score_only=True))
    assert found == code
    assert "| 4x2880x512" not in text
