"""task.yml, shapes and settings, with no kernel run."""

import pytest
from hypothesis import given, strategies as st

from harness.config.cases import select_cases
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.model.records import shape_label, shape_of, value_label
from harness.problem.folder.cases import case_line, number_repeats, parse_value
from harness.problem.folder.formula import evaluate
from harness.problem.folder.spec import FolderSpec
from tests.cli import ROOT
from tests.problems.folders import BLEND, FP4, ROWS, copy_of, run


def workspace_with(folder, text, problem=None):
    (folder / "harness.yaml").write_text(text)
    return open_workspace(folder / "harness.yaml", problem)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lang: py", "lang: [py", r"task.yml:\d+: not valid YAML"),
        ("lang: py", "lang: cu", "only Python problems"),
        ("lang: py", "multi_gpu: true", "blend is a multi-GPU problem"),
        ("size: 4096", "world_size: 8, size: 4096", "blend is a multi-GPU problem"),
        ("lang: py", "ranking_by: median", "last, mean or geom"),
        ("../utils.py", "../tools.py", r"files\[2\]: cannot read ../tools.py"),
        ("name: utils.py", "name: ../utils.py", "must lie beside the submission"),
        ("name: reference.py", "name: other.py", "no entry with the name reference.py"),
        ('"@SUBMISSION@"', "template.py", "no entry with the source @SUBMISSION@"),
        ("files:", "filez:", "missing required field files"),
        ("test_timeout: 60", "test_timeout: soon", "test_timeout"),
        ("size: 4096", "size: {a: 1}", r"benchmarks\[0\]: size must be"),
        ("seed: 3", "seed: x", "seed must be a whole number"),
        ("{size: 4096, share: 0.5, seed: 3}", "7", r"benchmarks\[0\]"),
    ],
)
def test_a_broken_task_is_refused_with_its_cause(tmp_path, old, new, cause):
    file = copy_of(BLEND, tmp_path) / "task.yml"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(HarnessError, match=cause):
        FolderSpec(file.parent)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("x = (", "reference.py:1: not valid Python"), ("def generate_input(): ...", "defines no check_implementation")],
)
def test_a_broken_reference_is_refused_before_it_runs(tmp_path, source, cause):
    (problem := copy_of(BLEND, tmp_path)).joinpath("reference.py").write_text(source)
    with pytest.raises(HarnessError, match=cause):
        FolderSpec(problem)


def test_bad_problems_are_exit_2_and_store_nothing(tmp_path):
    (problem := copy_of(BLEND, tmp_path)).joinpath("task.py").unlink()
    for arguments, cause in [
        (["--problem", problem], "cannot read task.py"),
        (["--problem", problem.parent], "one of the folders in it: blend, fp4, rows"),
        (["--official"], "Add --problem"),
    ]:
        done = run(tmp_path, "bench", *arguments)
        assert (done.code, cause in done.said, "Traceback" in done.err) == (2, True, False), done.said
    assert not (tmp_path / "results").exists()
    (problem.parent / "rows/template.py").unlink()
    done = run(tmp_path, "init", "new", "--problem", problem.parent / "rows")
    assert done.code == 2 and "template.py" in done.said and not (tmp_path / "new").exists()


def test_a_task_saved_on_windows_reads_the_same(tmp_path):
    file = copy_of(ROWS, tmp_path) / "task.yml"
    file.write_text(file.read_text().replace("mean", "Mean"), encoding="utf-8-sig", newline="\r\n")
    task = FolderSpec(file).task
    assert (task.benchmarks, task.document.ranking_by) == (FolderSpec(ROWS).task.benchmarks, "mean")


def test_a_problem_is_named_after_its_board_or_its_family():
    facts = [(spec.name, spec.target) for spec in map(FolderSpec, (BLEND, ROWS, FP4))]
    assert facts == [("drill-blend", "any"), ("drills/rows", "any"), ("amd-mxfp4-mm", "gfx950")]


def test_the_task_gives_the_defaults_and_the_file_overrides_them(tmp_path):
    text = f"problem: {ROWS}\ncases: {{test: [{{Rows: [2, 2], width: 4, bias: no, act: relu}}]}}\ntimeouts: {{test: 9}}"
    workspace = workspace_with(tmp_path, text + "\nwork: {flops: 2 * width ** 2}")
    settings = workspace.settings
    assert settings.cases.test == [{"Rows": (2, 2), "width": 4, "bias": False, "act": "relu"}]
    assert (settings.timeouts.test, settings.timeouts.benchmark, settings.protocol.ranking_by) == (9, 180, "mean")
    assert [workspace.spec.flops(case) for case in settings.cases.benchmark] == [2048, 8192]
    assert list(workspace.variants) == ["template"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("work: {flops: 2 * sise}", "Did you mean 'size'"),
        ("work: {bytes: open(size)}", "a formula has"),
        ("work: {bytes: 9 ** 9 ** 9}", "does not give a number"),
        ("tolerance: {rtol: 0.5}", "has its own check"),
        ("cases: {test: [{size: 4}]}", "share is missing"),
    ],
)
def test_settings_that_do_not_fit_the_problem_are_refused(tmp_path, text, cause):
    with pytest.raises(HarnessError, match=f"harness.yaml:2: .*{cause}"):
        workspace_with(tmp_path, f"problem: {BLEND}\n{text}")


def test_another_problems_cases_and_variants_are_left_out_with_a_note(tmp_path):
    for workspace in (
        open_workspace(ROOT / "harness.yaml", BLEND),
        workspace_with(tmp_path, f"problem: {ROWS}", BLEND),
    ):
        assert (list(workspace.variants), workspace.settings.cases.benchmark[0]["size"]) == (["template"], 4096)
        assert "is for another problem" in workspace.notes[0]
    assert "asm" in open_workspace(ROOT / "harness.yaml", FP4).variants
    assert list(workspace_with(tmp_path, "variants: {mine: mine.py}", BLEND).variants) == ["mine"]


def test_shapes_are_written_as_tables_show_them(tmp_path):
    for problem in (BLEND, ROWS, FP4):
        workspace = workspace_with(tmp_path, "", problem)
        cases = workspace.settings.cases.test
        assert select_cases(workspace, "test", [shape_label(case) for case in cases]) == {"test": cases}
    workspace = workspace_with(tmp_path, "", BLEND)
    chosen = select_cases(workspace, "benchmark", ["size=4096", "size=7, share=1e-1"])["benchmark"]
    assert chosen == [{"size": 4096, "share": 0.5, "seed": 3}, {"size": 7, "share": 0.1, "seed": 0}]
    for text, cause in [("4x4x4", "as in size=4096,share=0.5"), ("sise=4", "Did you mean"), ("size=7", "is missing")]:
        with pytest.raises(HarnessError, match=cause):
            select_cases(workspace, "benchmark", [text])


SCALARS = st.booleans() | st.integers(-(2**40), 2**40) | st.floats(-1e9, 1e9) | st.sampled_from(["relu", "band"])


@given(SCALARS | st.lists(SCALARS, max_size=3).map(tuple))
def test_a_value_reads_back_from_its_label(value):
    assert repr(parse_value(value_label(value))) == repr(value)


@given(st.lists(st.fixed_dictionaries({"size": st.integers(1, 3), "seed": st.integers(0, 3)})))
def test_repeated_shapes_stay_apart_and_the_evaluator_sees_no_difference(cases):
    numbered = number_repeats(cases)
    assert len(set(map(shape_of, numbered))) == len(set(map(shape_label, numbered))) == len(cases)
    assert list(map(case_line, numbered)) == list(map(case_line, cases))


@given(st.text("mn12+-*/(). ", max_size=12))
def test_a_formula_gives_a_count_or_a_cause(formula):
    try:
        count = evaluate(formula, {"m": 3, "n": 0})
    except ValueError as error:
        assert str(error)
    else:
        assert type(count) is int and count >= 0
