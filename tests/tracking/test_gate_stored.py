"""The gate on stored runs, through the real command."""

import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.store.files import write_run
from tests.cli import harness
from tests.runs import imported_run, make_history, make_run, store
from tests.tracking.repository import Repository, outcomes, verdicts


def gate(folder, base, new, *arguments):
    return harness("gate", *store(folder, base, new), *arguments, cwd=folder)


def test_a_slowdown_exits_1_and_every_output_says_so(tmp_path):
    base, new = make_run({"a": 10.0, "b": 10.0}), make_run({"a": 11.0, "b": 10.0}, number=1)
    new.environment.triton = "3.9.0"
    done = gate(tmp_path, base, new, "--markdown", "out/gate.md", "--junit", "out/gate.xml")
    assert done.code == 1
    for words in ("Failed (slower: a).", "NVIDIA H100", "native", "1.100", "default of 0.70%", "3.9.0 in NEW"):
        assert words in done.said
        assert words in MarkdownIt().render((tmp_path / "out/gate.md").read_text())
    suites = {suite.get("name"): suite for suite in ElementTree.parse(tmp_path / "out/gate.xml").getroot()}
    assert [(suites[name].get("tests"), suites[name].get("failures")) for name in "ab"] == [("8", "8"), ("8", "0")]


def test_thresholds_come_from_the_settings_at_the_commit_of_base(tmp_path):
    repository = Repository(tmp_path)
    rules = "gate: {thresholds: [{variant: a, threshold: 20%}, {variant: a, shape: 4x2880x512, threshold: 0.01}]}"
    base, new = make_run({"a": 10.0}), make_run({"a": 11.0}, number=1)
    base.git.commit = repository.commit("Start", {"harness.yaml": rules})
    repository.write({"harness.yaml": "gate: {threshold: 90%}"})
    done = gate(repository.root, base, new, "--json")
    assert done.code == 1
    assert [shape["verdict"] for shape in verdicts(done)["a"]["comparison"]["shapes"]] == ["slower"] + ["same"] * 5
    assert gate(repository.root, base, new, "--threshold", "20%").code == 0


def test_undecided_exits_3_unless_the_settings_say_warn(tmp_path):
    base, new = make_run({"a": 10.0}), make_run({"a": 10.15}, number=1)
    assert gate(tmp_path, base, new).code == 3
    (tmp_path / "harness.yaml").write_text("gate: {on_undecided: warn}")
    done = gate(tmp_path, base, new)
    assert (done.code, "Passed (undecided: a)" in done.said) == (0, True)


def test_one_round_runs_use_the_noise_of_the_devices_history(tmp_path):
    store(tmp_path, *make_history({"a": [10.0] * 12}, run_noise=0.05))
    done = gate(tmp_path, make_run({"a": 10.0}, number=20), make_run({"a": 10.6}, number=21), "--json")
    assert (done.code, outcomes(done)) == (3, {"a": "undecided"})
    assert any("seen in this device's history" in note for note in done.json["notes"])


def test_an_imported_shape_may_move_by_more(tmp_path):
    base, new = imported_run({"a": [6.0] * 6}), imported_run({"a": [6.06, 5.94] * 3}, number=1)
    done = gate(tmp_path, base, new, "--json")
    comparison = verdicts(done)["a"]["comparison"]
    assert (done.code, comparison["shapes"][0]["threshold"], comparison["score"]["threshold"]) == (0, 0.07, 0.02)


def test_users_text_stays_text(tmp_path):
    name = "<b>[red]x|`y`*z* @all"
    base, new = make_run({name: 10.0, "b": 10.0}), make_run({name: 12.0, "b": "error"}, number=1)
    new.results[-1].message = "```\n# <script>\x1b[2J\x00\uffff"
    new.git.subject = "![i](http://example.invalid/i) <img>"
    reason = ("--accept", name, "--reason", "<i>needed</i>")
    done = gate(tmp_path, base, new, *reason, "--markdown", "gate.md", "--junit", "gate.xml")
    assert (done.code, name in done.said, "\x1b" in done.out) == (1, True, False)
    page = MarkdownIt().enable("table").render((tmp_path / "gate.md").read_text())
    assert not [tag for tag in ("<b>", "<i>", "<em>", "<img", "<script", "<a ", "<h1") if tag in page]
    assert "<code>@all</code>" in page
    assert "accepted: &lt;i&gt;needed" in page
    assert ElementTree.parse(tmp_path / "gate.xml").getroot()[1].get("name") == name


@pytest.mark.parametrize("content", ["{", json.dumps({"benchmarks": []})])
def test_a_damaged_or_foreign_file_is_exit_2_in_every_output(tmp_path, content):
    (good,) = store(tmp_path, make_run({"a": 10.0}))
    (tmp_path / "other.json").write_text(content)
    done = harness("gate", good, "other.json", "--junit", "gate.xml", cwd=tmp_path)
    assert (done.code, "other.json" in done.err) == (2, True)
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().get("errors") == "1"


def test_a_bad_threshold_is_refused_with_its_place(tmp_path):
    done = harness("gate", "--threshold", "3", cwd=tmp_path)
    assert (done.code, "Write 3% or 300%" in done.said) == (2, True)
    (tmp_path / "harness.yaml").write_text("gate:\n  thresholds:\n    - {variant: a, threshold: .nan}\n")
    done = harness("gate", cwd=tmp_path)
    assert (done.code, "harness.yaml:3: gate.thresholds[0].threshold" in done.said) == (2, True)


def test_a_run_of_inspect_is_never_called_correct(tmp_path):
    base, new = (make_run({"a": 10.0}, number=number, mode="inspect") for number in range(2))
    for result in (*base.results, *new.results):
        result.stats, result.rounds = None, []
    done = gate(tmp_path, base, new)
    assert (done.code, "Passed (compiles: a)" in done.said, "correct" in done.said) == (0, True, False)
    (tmp_path / "a.py").write_text("def custom_kernel(data): ...")
    for arguments in (("gate", "latest", "a.py"), ("export", "--format", "evaluator")):
        refused = harness(*arguments, cwd=tmp_path)
        assert (refused.code, "checked no answer" in refused.err) == (3, True)


def test_a_pass_that_an_earlier_release_stored_beside_a_fallback_is_unverified(tmp_path):
    for number in (0, 1):
        run = make_run({"a": 10.0}, number=number)
        for result in run.results:
            result.warn("FALLBACK: a build failed", "fallback")
        write_run(run, tmp_path / f"{number}.json")
    done = harness("gate", "0.json", "1.json", cwd=tmp_path)
    assert (done.code, "unverified: a" in done.said) == (3, True)
