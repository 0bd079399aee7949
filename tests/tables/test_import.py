"""`harness import` of aiter's tuned CSV, its way back out, and its times beside a sweep."""

import pytest
from hypothesis import given, strategies as st

from harness.config.aiter_csv import read_tuned_csv
from harness.errors import HarnessError
from harness.store.aiter_tables import as_csv, times_in
from tests.cli import harness
from tests.runs import CPU, H100, store
from tests.sweeps.test_answers import estimate_from_times, sweep_run

ASSEMBLY = "_ZN5aiter41f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128E"
HEADER = "gfx,cu_num,M,N,K,kernelId,splitK,us,kernelName,tflops,bw,errRatio\n"
TABLE = f"""{HEADER}\
gfx950,256,1,8192,8192,21,0,7.7712,{ASSEMBLY},0.78,194.57,0.0
gfx942,256,1,512,8192,21,0,5.551,{ASSEMBLY},0.78,194.57,0.0
gfx950,128,4096,512,8192,21,0,6.661,{ASSEMBLY},0.78,194.57,0.0
gfx950,256,4096,8192,8192,21,0,,{ASSEMBLY},,,0.0
gfx950,256,2,64,256,-1,0,-1,None,0,0,1.0
"""


def read(folder, text, encoding="utf-8"):
    (folder / "table.csv").write_text(text, encoding=encoding)
    return read_tuned_csv(folder / "table.csv")


def test_a_table_is_no_run_and_keeps_its_rows(tmp_path):
    (tmp_path / "mine.txt").write_text(TABLE)
    (table,) = harness("import", "mine.txt", "--json", cwd=tmp_path).json["tables"]
    assert table == {"name": "mine", "rows": 5, "mi355x_times": 1, "without_time": 2, "other_gpus": 2, "new": True}
    assert harness("show", cwd=tmp_path).code == 2
    assert harness("export", "--format", "aiter", cwd=tmp_path).out == TABLE

    assert "already" in harness("import", "mine.txt", cwd=tmp_path).out
    (tmp_path / "mine.txt").write_text(TABLE.replace("7.7712", "8"))
    assert "mine-2" in harness("import", "mine.txt", cwd=tmp_path).out
    first = harness("export", "mine", "--format", "aiter", cwd=tmp_path)
    assert first.out == TABLE
    assert "has not checked them" in first.err


@pytest.mark.parametrize(
    ("mode", "environment", "shown"),
    [("serving", CPU, True), ("leaderboard", CPU, False), ("serving", H100, False)],
    ids=["estimates", "other rules", "other GPU"],
)
def test_its_times_stand_beside_a_sweep_of_the_same_chip_and_rules(tmp_path, mode, environment, shown):
    (tmp_path / "mine.csv").write_text(TABLE)
    run = sweep_run({"a": [10, 200, 8, 20]}, environment=environment, mode=mode)
    if mode == "serving":
        run.protocol.rules = "serving"
    if environment is CPU:
        estimate_from_times(run.results)
    store(tmp_path, run)
    harness("import", "mine.csv", cwd=tmp_path)
    said = harness("show", cwd=tmp_path).said
    assert "a wins 4 of 4 shapes" in said
    assert ("7.77" in said) == ("without quantising A" in said) == shown
    assert "5.55" not in said and "6.66" not in said
    assert ("`--rules serving` to see them here" in said) == (mode == "leaderboard")
    if shown:
        assert harness("report", cwd=tmp_path).code == 0
        page = (tmp_path / "reports/index.html").read_text()
        assert "7.77" in page and "assembly 32x128" in page and "has not checked those kernels" in page


def test_a_spreadsheets_copy_and_an_older_table_give_the_same_times(tmp_path):
    clean = read(tmp_path, TABLE)
    saved = "Tuned on Monday\r\n" + TABLE.replace(",", ";").replace(".", ",").replace("kernelName", "Kernel Name")
    saved = saved.replace(";21;0;", ";21,00;0,00;")
    assert read(tmp_path, saved, "utf-16").rows == clean.rows
    older = "\n".join(line.partition(",")[2] for line in TABLE.splitlines() if "gfx942" not in line)
    assert times_in(read(tmp_path, older)) == times_in(clean)
    assert [time.ns for time in times_in(clean).values()] == [pytest.approx(7771.2)]


@given(times=st.lists(st.floats(1e-3, 1e7), min_size=1, max_size=5))
def test_any_times_come_back_as_they_were_written(tmp_path_factory, times):
    text = HEADER + "".join(f"gfx950,256,{m},64,256,21,0,{us},{ASSEMBLY},0,0,0\n" for m, us in enumerate(times, 1))
    table = read(tmp_path_factory.getbasetemp(), text)
    assert [row.ns for row in table.rows] == [1e3 * us for us in times]
    assert as_csv(table.columns, (row.cells for row in table.rows)).decode() == text


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("7.7712", "7.7 ms", "table.csv:2: us must be a number"),
        ("7.7712", '"7,771"', "table.csv:2: the comma in us"),
        (ASSEMBLY, "a8w8_rowwise_256x128", "table.csv:2: .* not a kernel of aiter's FP4 GEMM"),
        (",us,", ",ms,", "table.csv:1: .* lacks us"),
        (",tflops,", ",US,", "table.csv:1: us appears twice"),
        ("gfx942,256", "gfx942,many", "table.csv:3: cu_num must be a whole number"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, old, new, cause):
    with pytest.raises(HarnessError, match=cause):
        read(tmp_path, TABLE.replace(old, new))
