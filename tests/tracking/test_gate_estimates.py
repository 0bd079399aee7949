"""Without a GPU the difference of two estimates decides. No test here depends on the model's figures."""

import json
import shutil
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from harness.analysis.difference import difference
from harness.analysis.estimate_pairs import candidate_pair, tied
from harness.analysis.estimate_table import estimated_score
from harness.analysis.gate.estimates import judge_estimates
from harness.config.settings import CountLimits
from harness.paths import builtin_root
from tests.answers import ANSWER, SHAPE
from tests.cli import git, harness, write_variant
from tests.runs import CASES, CPU, estimate_of, kernel_launch, make_run, store
from tests.tracking.test_gate_counts import TEMPLATE

BASE = estimate_of(10_000)
HALF = estimate_of(5000)
DOUBLE = estimate_of(20_000)
UNCLEAR = estimate_of(10_500, cause=None)  # Its range and BASE's overlap, and nothing says what the two share.


def run_of(estimates, lines=1000, number=0):
    """A run of the variant `a`, with one shape for each estimate."""
    run = make_run({"a": 5e5}, number=number, environment=CPU, fidelity="emulated", cases=CASES[: len(estimates)])
    for result, estimate in zip(run.results, estimates, strict=True):
        result.launches = [kernel_launch(lines=lines)]
        result.estimate = estimate
    return run


def gate(folder, new, *options, lines=1000, written="{}", command="gate"):
    (folder / "harness.yaml").write_text(f"gate: {written}\n")
    paths = store(folder, run_of([BASE] * len(new)), run_of(new, lines, number=1))
    return harness(command, *paths, *options, cwd=folder)


@pytest.mark.parametrize(
    ("new", "lines", "written", "outcome", "code"),
    [
        ([BASE], 1000, "{}", "same", 0),
        ([HALF], 2000, "{}", "faster", 0),
        ([DOUBLE], 500, "{}", "slower", 1),
        ([HALF, HALF, DOUBLE], 1000, "{}", "slower", 1),
        ([HALF, UNCLEAR], 1000, "{}", "undecided", 3),
        ([HALF, BASE], 2000, "{}", "faster", 0),
        ([HALF, HALF, UNCLEAR], 2000, "{}", "undecided", 3),
        ([BASE], 2000, "{}", "undecided", 3),
        ([BASE], 2000, "{on_undecided: warn}", "undecided", 0),
        ([BASE], 2000, "{counts: {cache_lines: null}}", "same", 0),
        ([HALF], 2000, "{counts: {cache_lines: 5%}}", "heavier", 1),
        ([HALF], 2000, "{counts: {mfma: 5%}}", "faster", 0),
        ([UNCLEAR], 1000, "{counts: {estimate: 2%}, on_undecided: warn}", "heavier", 1),
        ([UNCLEAR], 1000, "{counts: {estimate: 10%}}", "same", 0),
        ([None], 2000, "{}", "heavier", 1),
        ([None], 1000, "{}", "correct", 0),
        ([HALF, None], 2000, "{}", "heavier", 1),
    ],
)
def test_the_outcome_and_the_exit_code(tmp_path, new, lines, written, outcome, code):
    done = gate(tmp_path, new, "--json", lines=lines, written=written)
    (verdict,) = done.json["variants"]
    assert (verdict["outcome"], done.code) == (outcome, code), verdict["details"]
    assert verdict["estimated"] == (outcome not in ("heavier", "correct"))
    assert not done.json["timed"]


@pytest.mark.parametrize("written", ["{}", "{on_undecided: warn}"])
def test_estimates_of_two_models_never_pass(tmp_path, written):
    done = gate(tmp_path, [estimate_of(5000, model=2)] * 2, written=written)
    assert done.code == 3
    assert "undecided by estimate" in done.said and "Run BASE again" in done.said
    assert "faster" not in done.said


def test_an_estimate_is_no_time_but_its_verdict_can_be_accepted(tmp_path):
    assert gate(tmp_path, [HALF], "--require-timing").code == 3
    assert gate(tmp_path, [DOUBLE], "--accept", "a", "--reason", "on purpose").code == 0


def test_compare_gives_the_verdict_and_exits_0(tmp_path):
    done = gate(tmp_path, [DOUBLE], command="compare")
    assert (done.code, "Slower by estimate: a" in done.said) == (0, True)


def test_every_output_marks_the_verdict_as_an_estimate(tmp_path):
    done = gate(tmp_path, [DOUBLE, HALF], "--markdown", "gate.md", "--junit", "gate.xml", lines=2000)
    markdown = (tmp_path / "gate.md").read_text(encoding="utf-8")
    for text in (done.said, markdown):
        for words in ("slower by estimate", "≈2.000", "≈0.500", "not a measurement", "2,000 cache lines touched"):
            assert words in text
    cases = ElementTree.parse(tmp_path / "gate.xml").iter("testcase")
    failed = [case.get("name") for case in cases if case.find("failure") is not None]
    assert failed == ["verdict", "outcome", "4x2880x512 (estimate)"]


def test_unverified_code_is_not_shown_as_faster(tmp_path):
    new = run_of([HALF], number=1)
    new.results[0].status = "unverified"
    done = harness("gate", *store(tmp_path, run_of([BASE]), new), cwd=tmp_path)
    assert (done.code, "faster" in done.said) == (3, False)


def test_init_writes_no_limits(tmp_path):
    assert harness("init", "new", cwd=tmp_path).code == 0
    written = yaml.safe_load((tmp_path / "new/harness.yaml").read_text(encoding="utf-8"))["gate"]
    assert "threshold" in written and not {"counts", "resources"} & written.keys()


ESTIMATES = st.builds(
    estimate_of,
    st.integers(4001, 40_000) | st.integers(9700, 10_300),
    spread=st.floats(1.01, 2),
    model=st.sampled_from([1] * 9 + [2]),
    cause=st.sampled_from(["kernel", "kernel", "memory", None]),
)


@settings(max_examples=150)
@given(st.lists(st.tuples(ESTIMATES, ESTIMATES), min_size=1, max_size=3), st.booleans(), st.integers(1, 30))
def test_nothing_passes_that_is_estimated_past_the_limit_or_grew_without_a_clear_gain(pairs, grew, percent):
    base = run_of([before for before, _ in pairs]).results
    new = run_of([after for _, after in pairs], lines=2000 if grew else 1000).results
    limits = CountLimits(estimate=f"{percent}%")
    found = judge_estimates(base, new, limits)
    changes = [difference(before, after) for before, after in pairs]

    if found.verdict in ("same", "faster"):
        assert not found.losses
        for change in changes:
            assert change and change.ratio <= 1 + percent / 100 + 1e-9
            assert change.direction == "faster" or found.rows[-1].verdict == "faster" or not grew
    if any(change and change.low > 1 + percent / 100 for change in changes):
        assert found.verdict == "slower"
    if found.verdict == "faster":
        assert judge_estimates(new, base, limits).verdict != "faster" or len(pairs) > 1
    if all(change and change.direction == "faster" for change in changes):
        assert found.verdict == "faster"
    assert judge_estimates(base, new[::-1], limits) == found
    assert judge_estimates(base, base, limits).verdict == "same"


@given(st.lists(ESTIMATES, min_size=1, max_size=6), st.sampled_from(["geom", "mean", "last"]))
def test_the_causes_of_a_score_add_up_to_it(estimates, ranking):
    score = estimated_score(estimates, ranking)
    counted = estimates[-1:] if ranking == "last" else estimates
    expected = score.ns if all(estimate.by_cause for estimate in counted) else 0
    assert sum(score.by_cause.values()) == pytest.approx(expected)


def test_candidates_tie_by_the_range_of_their_ratio():
    wide, wide_half = estimate_of(10_000, spread=3), estimate_of(5000, spread=3)
    assert wide.low < wide_half.high and not tied(wide, wide_half)
    assert tied(BASE, BASE) and tied(BASE, UNCLEAR)
    verdicts = [candidate_pair("shape", BASE, other).verdict for other in (HALF, BASE, UNCLEAR, DOUBLE)]
    assert verdicts == ["faster", "same", "undecided", "slower"]


@pytest.mark.slow
@pytest.mark.triton
@pytest.mark.parametrize(
    ("base", "new", "outcome", "code"), [("slow", "fast", "faster", 0), ("fast", "slow", "slower", 1)]
)
def test_a_better_tiling_passes_though_its_counts_grew(tmp_path, samples, base, new, outcome, code):
    files = [samples / f"cases/tiles_{name}.py" for name in (base, new)]
    done = harness("gate", *files, "--shape", "16x2112x7168", "--device", "cpu", cwd=tmp_path)
    assert (done.code, f"{outcome} by estimate" in done.said) == (code, True), done.said


@pytest.mark.slow
def test_bisect_finds_the_commit_that_is_estimated_slower(tmp_path):
    def commit(subject, source):
        write_variant(tmp_path, "a", ANSWER + source)
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "--allow-empty", "-m", subject)

    slow = TEMPLATE.replace("    return", "    for _ in range(8):\n        made.zero_()\n    return")
    (tmp_path / "harness.yaml").write_text(json.dumps({"variants": {"a": "a.py"}}))
    git(tmp_path, "init")
    for subject, source in [("Start", TEMPLATE), ("Harmless", TEMPLATE), ("Planted", slow), ("Later", slow)]:
        commit(subject, source)
    done = harness("bisect", "HEAD~3", "HEAD", "--shape", SHAPE, "--device", "cpu", cwd=tmp_path)
    assert done.code == 0, done.said
    assert '"Planted"' in done.said.partition("The first bad commit is")[2]
    assert "a same by estimate" in done.said and "a slower by estimate" in done.said


WAITING = """
import torch
from triton_fused import custom_kernel as multiply

def custom_kernel(data):
    answer = multiply(data)
    {}
    return answer
"""


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("torch.tensor(3).item()", 0),  # This tensor is on the host.
        ("torch.cuda.synchronize()", 1),
        pytest.param("torch.cuda.current_stream().synchronize()", 1, marks=pytest.mark.slow),
        pytest.param("answer[0, 0].item()", 1, marks=pytest.mark.slow),
        pytest.param("bool(answer[0, 0])", 1, marks=pytest.mark.slow),
        pytest.param("answer[0].tolist()", 1, marks=pytest.mark.slow),
    ],
)
def test_a_call_that_begins_to_wait_for_the_gpu_fails(tmp_path, line, code):
    shutil.copy(builtin_root() / "variants/triton_fused.py", tmp_path)
    (tmp_path / "old.py").write_text(WAITING.format("pass"))
    (tmp_path / "new.py").write_text(WAITING.format(line))
    done = harness("gate", "old.py", "new.py", "--shape", SHAPE, "--device", "cpu", cwd=tmp_path)
    assert (done.code, "now waits for the GPU" in done.said) == (code, code == 1), done.said


@pytest.mark.slow
def test_a_call_that_already_waited_may_move_its_wait_but_not_add_one(tmp_path):
    shutil.copy(builtin_root() / "variants/triton_fused.py", tmp_path)
    wait = "torch.cuda.synchronize()"
    for name, lines in {"old": [wait], "moved": ["pass", wait], "more": [wait, wait]}.items():
        (tmp_path / f"{name}.py").write_text(WAITING.format("\n    ".join(lines)))
    options = ("--shape", SHAPE, "--device", "cpu")
    codes = [harness("gate", "old.py", new, *options, cwd=tmp_path).code for new in ("moved.py", "more.py")]
    assert codes == [0, 1]
