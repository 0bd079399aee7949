"""The order of runs is stored, and no file time changes it afterwards."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import given, strategies as st

from harness.model.order import Order, in_order, natural
from harness.store.catalog import scan
from harness.store.references import find_run
from tests.cli import harness
from tests.popcorn import benchmark_log, json_report
from tests.runs import make_run, store


@dataclass(frozen=True)
class Stamp:
    created: str
    order: Order | None


def write_logs(folder, logs):
    """Write each log's text, with a file time that is the given number of seconds after a fixed moment."""
    for name, (text, saved) in logs.items():
        (folder / name).write_text(text, encoding="utf-8")
        file_time = 1.7e9 + saved
        os.utime(folder / name, (file_time, file_time))


def without_job(factor):
    """Return a log that has neither a date nor a workflow number."""
    return benchmark_log(factor, 1).replace("Workflow [1]", "Job")


@pytest.mark.parametrize(
    ("logs", "basis"),
    [
        ({"v10.log": (json_report(number=1), 900), "v9.log": (json_report(number=2), 0)}, "date"),
        ({"v10.log": (benchmark_log(1, 70), 900), "v9.log": (benchmark_log(2, 300), 0)}, "workflow number"),
        ({"v10.log": (without_job(1), 0), "v9.log": (without_job(2), 900)}, "file time"),
        ({"v9.log": (without_job(1), 1.01), "v10.log": (without_job(2), 0.99)}, "name"),
    ],
)
def test_each_kind_of_evidence_goes_before_the_next_and_is_named(tmp_path, logs, basis):
    write_logs(tmp_path, logs)
    assert harness("import", *reversed(logs), "--json", cwd=tmp_path).json["ordered_by"] == [basis]
    for seconds, path in enumerate(reversed([path for path, _ in scan(tmp_path / "results").runs])):
        os.utime(path, (seconds, seconds))
    assert [f"{header.label}.log" for _, header in scan(tmp_path / "results").runs] == list(logs)


def test_runs_of_one_second_keep_their_order_in_a_copy(tmp_path):
    runs = [make_run({"a": time}, seed=seed) for seed, time in enumerate([12, "fail", 11, 10, 9])]
    for place, run in enumerate(runs):
        run.order = Order(started=1e9 + place / 10)
    (tmp_path / "copy" / "results").mkdir(parents=True)
    for seconds, path in enumerate(reversed(store(tmp_path, *runs))):
        os.utime(shutil.copy(path, tmp_path / "copy" / "results"), (seconds, seconds))
    assert find_run("latest", tmp_path / "copy" / "results").stem == runs[-1].id
    [series] = harness("history", "--json", cwd=tmp_path / "copy").json["tracks"][0]["series"]
    assert [round(point["score"]) for point in series["points"]] == [12000, 11000, 10000, 9000]
    assert not series["failing"]


orders = st.builds(
    Order,
    saved=st.none() | st.floats(0, 5),
    workflow=st.none() | st.integers(1, 4),
    log=st.sampled_from(["v9", "v10", "V2a", "7"]),
    place=st.integers(0, 1),
)
stamps = st.builds(Stamp, st.sampled_from(["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"]), orders)


def sort_keys(runs):
    return [(run.created, run.order.workflow, run.order.log) for run in runs]


@given(st.lists(stamps, unique_by=lambda stamp: stamp.order, max_size=8), st.randoms())
def test_the_order_does_not_depend_on_how_runs_are_listed(runs, random):
    ordered = in_order(runs)
    shuffled = random.sample(runs, len(runs))
    assert sort_keys(in_order(shuffled)) == sort_keys(ordered)
    assert set(ordered) == set(runs)
    numbers = [run.order.workflow for run in ordered if run.order.workflow and run.order.saved is not None]
    assert numbers == sorted(numbers)


def test_names_sort_as_people_number_them():
    assert sorted(["v10", "V9b", "v9", "", "2", "v9a"], key=natural) == ["", "2", "v9", "v9a", "V9b", "v10"]


@pytest.mark.parametrize(("log", "imports_natsort"), [("", False), ("v9", True)])
def test_natsort_is_imported_only_for_the_name_of_a_log(log, imports_natsort):
    script = f"""
import sys
from types import SimpleNamespace
from harness.model.order import Order, in_order

in_order([SimpleNamespace(created="2026-01-01T00:00:00Z", order=Order(log={log!r}))])
print("natsort" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str(imports_natsort)
