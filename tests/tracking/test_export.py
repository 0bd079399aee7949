"""`harness export`, and each of its formats."""

import csv
import io
import json
import subprocess
import sys

import pytest

from harness.errors import HarnessError, NoVerdict
from harness.report.export import FORMATS, TIMES_ONLY
from tests.cli import harness
from tests.runs import CPU, imported_run, make_run, store

SETTING = "(NVIDIA H100 80GB HBM3, leaderboard mode, fast flush, native)"
MIXED = make_run({"a": 10, "broken": "fail", "slow": 5000}, fidelity={"slow": "emulated"})


def test_the_real_pytest_benchmark_compares_our_exports(tmp_path):
    runs = [MIXED, make_run({"a": 12}, number=1), imported_run({"a": 8}, number=2)]
    runs.append(imported_run({"a": 7}, number=3, score_only=True))
    for index, run in enumerate(runs):
        (tmp_path / f"{index}.json").write_text(FORMATS["pytest-benchmark"](run))
    command = [sys.executable, "-m", "pytest_benchmark", "compare", *(f"{index}.json" for index in range(4))]
    done = subprocess.run([*command, "--csv=table"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "'4x2880x512 on NVIDIA H100 80GB HBM3, leaderboard mode, fast flush': 2 tests" in done.stdout
    assert "'geomean of 6 on AMD Instinct MI355X, leaderboard mode, official flush': 2 tests" in done.stdout
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    scores = [float(row["mean"]) for row in rows if "geomean" in row["name"]]
    assert len(rows) == 22
    assert sorted(scores) == pytest.approx([7e-6, 8e-6, 10e-6, 12e-6])


def test_bencher_gets_nanoseconds_and_bounds():
    exported = json.loads(FORMATS["bencher"](MIXED))
    stats = MIXED.results[0].stats
    bounds = {"lower_value": stats.mean - stats.err, "upper_value": stats.mean + stats.err}
    assert exported[f"a 4x2880x512 {SETTING}"] == {"latency": {"value": pytest.approx(6250), **bounds}}
    assert exported[f"a geomean of 6 {SETTING}"]["latency"]["value"] == pytest.approx(10_000)
    assert len(exported) == 7


def test_the_action_gets_microseconds_and_is_told_what_is_left_out(tmp_path):
    store(tmp_path, MIXED)
    done = harness("export", "--format", "GitHub-Action-Benchmark", cwd=tmp_path)
    assert [entry["value"] for entry in done.json] == pytest.approx([6.25, 16, 8, 20 / 3, 15, 12.5, 10])
    assert set(done.json[0]) == {"name", "unit", "value", "range", "extra"}
    assert done.json[0]["unit"] == "us"
    assert "broken has times left out: its status is 'fail'" in done.err
    assert "emulated" in done.err


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_names_the_device_and_a_stand_in(form):
    run = make_run({"a": 10}, fidelity="ported")
    for result in run.results:
        result.stand_in = True
    assert "NVIDIA H100" in FORMATS[form](run)
    assert "ported, stand-in time" in FORMATS[form](run)
    assert "MI355X" in FORMATS[form](imported_run({"a": 9}, score_only=True))


@pytest.mark.parametrize("form", TIMES_ONLY)
def test_emulated_times_reach_no_tracker(form):
    with pytest.raises(NoVerdict, match="no time that can be exported"):
        FORMATS[form](make_run({"a": 10}, environment=CPU, fidelity="emulated"))


def test_csv_keeps_text_as_text():
    run = make_run({"=1+1": 10, "b": "fail"})
    run.results[-1].message = '@a, "b"\nc'
    rows = list(csv.DictReader(io.StringIO(FORMATS["csv"](run), newline="")))
    assert (rows[0]["variant"], rows[-1]["message"]) == ("'=1+1", '\'@a, "b"\nc')
    assert [row["set"] for row in rows] == ["benchmark"] * 6 + ["score"] + ["benchmark"] * 6
    assert [float(rows[index]["mean_ns"]) for index in (0, 6)] == pytest.approx([6250, 10_000])


def test_the_evaluators_lines():
    def lines(run):
        return dict(line.split(": ", 1) for line in FORMATS["evaluator"](run).splitlines())

    good = lines(make_run({"a": 10}))
    assert (good["benchmark-count"], good["check"], good["benchmark.5.runs"]) == ("6", "pass", "20")
    assert good["benchmark.0.spec"] == "m: 4; n: 2880; k: 512; seed: 0"
    assert float(good["benchmark.0.mean"]) == pytest.approx(6250)
    run = make_run({"a": [5, 5, 5, 5, 5, "fail"]})
    run.results[-1].message = "wrong\ncheck: pass"
    bad = lines(run)
    assert bad["benchmark.5.status"] == "fail"
    assert bad["benchmark.5.error"] == r"wrong\ncheck: pass"
    assert bad["check"] == "fail"
    assert "benchmark.0.mean" not in lines(make_run({"a": 10}, fidelity="emulated"))
    with pytest.raises(HarnessError, match="--variant: a, broken, slow"):
        lines(MIXED)


def test_the_command_chooses_a_variant_and_harms_no_run(tmp_path):
    [path] = store(tmp_path, MIXED)
    assert harness("export", "--format", "evaluator", "--variant", "a", "--out", "new/a.txt", cwd=tmp_path).code == 0
    assert (tmp_path / "new" / "a.txt").read_text().endswith("check: pass\n")
    before = path.read_bytes()
    assert harness("export", "--format", "csv", "--out", path, cwd=tmp_path).code == 2
    assert path.read_bytes() == before
    path.write_bytes(before[:100])
    damaged = harness("export", path, "--format", "csv", cwd=tmp_path)
    assert damaged.code == 2
    assert "damaged" in damaged.err


def test_an_export_never_replaces_a_variant(tmp_path):
    store(tmp_path, MIXED)
    (tmp_path / "a.py").write_text("mine")
    done = harness("export", "--format", "csv", "--out", "a.py", cwd=tmp_path)
    assert (done.code, (tmp_path / "a.py").read_text()) == (2, "mine")
