"""Sweeps through the real command, and the slices that let their layers fit."""

import json
from types import SimpleNamespace

import pytest
import torch

from harness.config.variants import select_variants
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.model.sweeps import Sweep
from harness.problem import check, slices
from harness.problem.mxfp4 import reference
from harness.problem.mxfp4.inputs import generate
from harness.problem.tensors import same_trees
from harness.workflows import forecast
from harness.workflows.recording import Recording
from tests.cli import ROOT, harness, write_variant
from tests.runs import CPU
from tests.sweeps.test_shapes_in import SMALL_LLAMA

RIGHT = """
from reference import ref_kernel

def custom_kernel(data):
    return ref_kernel(data)
"""
PICKY = """
from reference import ref_kernel

def custom_kernel(data):
    if len(data[0]) == 1:
        raise ValueError("m must be at least 2")
    return ref_kernel(data)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "toy.json").write_text(json.dumps(SMALL_LLAMA))
    (tmp_path / "harness.yaml").write_text("protocol: {cpu_samples: 3}")
    write_variant(tmp_path, "right", RIGHT)
    write_variant(tmp_path, "picky", PICKY)
    return tmp_path


def test_a_model_is_forecast_answered_and_resumed(folder):
    done = harness("bench", "right.py", "picky.py", "--model", "toy.json", "--tokens", "2,1", cwd=folder)
    assert done.code == 3, done.said
    assert "Forecast for 8 results: roughly" in done.err
    assert "toy at TP 1, measured on" in done.said and "picky no total" in done.said
    assert "unsupported on qkv_proj+gate_up_proj 1x256x128" in done.said and "m must be at least 2" in done.said

    (path,) = folder.glob("results/*.json")
    run = json.loads(path.read_text())
    assert run["command"][3:] == ["--model", "toy.json", "--tp", "1", "--tokens", "1,2"]
    assert {result["code"] for result in run["results"]} == {None, "shape-unsupported"}

    kept = run["results"][:3]
    path.write_text(json.dumps(run | {"complete": False, "results": kept}))
    (folder / "toy.json").unlink()
    resumed = harness("bench", "--resume", cwd=folder)
    assert "Forecast for 5 results" in resumed.err and "toy at TP 1" in resumed.said
    assert json.loads(path.read_text())["results"][:3] == kept

    history = harness("history", "right", "--shape", "1,2x256x128", "--json", cwd=folder)
    assert len(history.json["tracks"]) == 2


@pytest.mark.parametrize(
    "command",
    ["test", "inspect", "profile asm", "tune asm", "watch asm", "gate", "bisect a b", "calibrate", "history"],
)
def test_every_command_reads_the_model_before_it_starts(tmp_path, command):
    done = harness(*command.split(), "--model", "kimi-k2", "--tp", "3", cwd=tmp_path)
    assert done.code == 2 and "TP 3 does not divide the 64 attention heads" in done.said


def test_what_cannot_fit_is_refused_and_fewer_workers_take_what_just_fits(monkeypatch):
    limits = []
    runner = SimpleNamespace(environment=CPU, on_gpu=False, limit_workers=limits.append)
    workspace = open_workspace(ROOT / "harness.yaml")
    monkeypatch.setattr(forecast, "free_memory", lambda: 8e9)
    fitting = [{"m": 1, "n": 64, "k": 64}, {"m": 16, "n": 57344, "k": 8192}]
    forecast.make_room(workspace, runner, fitting)
    assert limits == [1]
    with pytest.raises(HarnessError, match=r"free memory, which is 8\.0 GB: 1x106496x16384\. A worker would need"):
        forecast.make_room(workspace, runner, [*fitting, {"m": 1, "n": 106496, "k": 16384}])


def test_a_sweep_for_slurm_is_forecast_without_a_device():
    workspace = open_workspace(ROOT / "harness.yaml")
    cases = {"benchmark": [{"m": 16, "n": 57344, "k": 8192, "seed": 0}]}
    recording = Recording.plan(workspace, "leaderboard", select_variants(workspace, ["asm"]), cases, sweep=Sweep())
    assert "of GPU time in all jobs, and up to 7.7 GB" in forecast.forecast_for_slurm(workspace, recording)


@pytest.mark.parametrize("values", [None, "scales"])
def test_slices_change_neither_the_inputs_nor_the_answer(monkeypatch, values):
    def inputs_and_answer():
        data = generate(37, 80, 192, 5, torch.device("cpu"), values)
        return *data, reference.reference(data)

    whole = inputs_and_answer()
    monkeypatch.setattr(slices, "CPU_SLICE_ELEMENTS", 7 * 192)
    monkeypatch.setattr(reference, "FEWEST_ROWS_OF_A", 10)
    monkeypatch.setattr(reference, "FEWEST_ROWS_OF_B", 9)
    assert same_trees(inputs_and_answer(), whole)


def test_wrong_elements_are_listed_across_slices(monkeypatch):
    monkeypatch.setattr(check, "_SEARCHED_AT_ONCE", 4)
    got = torch.eye(6)
    lines = check.compare(got, torch.zeros(6, 6), rtol=0, atol=0).message.splitlines()
    assert lines == ["6 of 36 elements mismatch", *(f"[{i}, {i}]: got 1, expected 0" for i in range(5))]


@pytest.mark.slow
def test_the_strategies_take_odd_widths_or_say_why_not(tmp_path):
    done = harness("test", "baseline", "asm", "ck", "a16wfp4", "--shape", "3x48,96x192", "--json", cwd=tmp_path)
    results = done.json["results"]
    others = {(row["variant"], row["case"]["n"], row["code"]) for row in results if row["status"] != "pass"}
    assert len(results) == 8 and others == {(name, 48, "shape-unsupported") for name in ("asm", "ck", "a16wfp4")}
