"""`harness tune` marks the shapes on which our stand-in did the GEMM."""

import json

import pytest

from harness.report.wording import STAND_IN_LEGEND
from tests.cli import write_variant
from tests.tuning.subjects import A, B, run, sleeper

# A stand-in has times only on a GPU, so this variant reports one for its first shape as the stand-in itself does.
CLAIMS_STAND_IN = """
from harness.portable import observe

sleeping_kernel = custom_kernel

def custom_kernel(data):
    observe.note("aiter.gemm_a4w4", "native", stand_in_gemm=len(data[0]) == 4)
    return sleeping_kernel(data)
"""


@pytest.mark.slow
def test_pruning_marks_its_tables_and_its_study_and_opens_a_study_without_marks(tmp_path):
    shape = "16x256x1024"
    tune = ("tune", "a16wfp4", "--device", "cpu", "--budget", "0.1")
    done = run(tmp_path, *tune, shapes=[shape])
    assert done.code == 0, done.said
    rows = [line for line in done.out.splitlines() if line.startswith(shape)]
    assert len(rows) > 1
    assert all(row.startswith(f"{shape} †") for row in rows)
    assert done.said.count(STAND_IN_LEGEND) == 1
    assert f"nothing was searched on {shape}: the budget of 0.1 s allowed no trial" in done.err
    assert not any(row.endswith(("same", "undecided")) for row in rows)

    (path,) = (tmp_path / "results/tuning").iterdir()
    study = json.loads(path.read_text())
    marks = [trial.pop("stand_in") for trial in study["trials"]]
    assert set(marks) == {True}
    path.write_text(json.dumps(study))
    resumed = run(tmp_path, *tune, "--resume", shapes=[shape])
    assert resumed.code == 0, resumed.said
    assert f"{shape} †" in resumed.out


@pytest.mark.slow
def test_a_search_marks_its_table_its_json_and_its_winners(tmp_path):
    write_variant(tmp_path, "mine", sleeper() + CLAIMS_STAND_IN)
    tune = ("tune", "mine.py", "--cpu-times")
    done = run(tmp_path, *tune, shapes=[A, B])
    assert done.code == 0, done.said
    assert f"{A} †" in done.out
    assert f"{B} †" not in done.out
    assert STAND_IN_LEGEND in done.said

    winners = json.loads((tmp_path / "tuned.json").read_text())["winners"]
    assert [winner["stand_in"] for winner in winners] == [True, False]
    shapes = run(tmp_path, *tune, "--json", shapes=[A, B]).json["shapes"]
    assert [shape["stand_in"] for shape in shapes] == [True, False]
