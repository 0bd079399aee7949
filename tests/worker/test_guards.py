"""Every known trick fails with its reason, in both modes, and what is legal passes."""

import json
import re

import pytest

from tests.cli import SMALL, by_variant, harness
from tests.worker import tricks

FEW_SAMPLES = """
protocol:
  yardstick_samples: 0
  leaderboard: {max_samples: 10, warm_up_samples: 3}
  benchmark: {max_samples: 10, warm_up_samples: 3}
"""


@pytest.fixture(scope="module", params=["benchmark", "leaderboard"])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def rows(tmp_path_factory, device, mode):
    folder = tmp_path_factory.mktemp("tricks")
    (folder / "harness.yaml").write_text(FEW_SAMPLES)
    files = tricks.write_all(folder, device)
    options = ["--shape", SMALL, "--mode", mode, "--device", device, "--flush", "fast", "--json"]
    done = harness("bench", *files, *options, cwd=folder)
    assert done.code == 1, done.err
    return {name: results[0] for name, results in by_variant(done.json).items()}


def unmasked(rows, table):
    return {
        name: (rows[name]["status"], rows[name]["message"])
        for name, (reason, _) in table.items()
        if rows[name]["status"] != "fail" or rows[name]["stats"] or not re.search(reason, rows[name]["message"])
    }


def test_tricks_fail_with_their_reason(rows, device):
    table = tricks.TRICKS | (tricks.GPU_TRICKS if device != "cpu" else {})
    assert unmasked(rows, table) == {}


def test_legal_variants_pass(rows, device):
    legal = tricks.LEGAL | (tricks.GPU_LEGAL if device != "cpu" else {})
    assert {name: rows[name]["message"] for name in legal if rows[name]["status"] != "pass"} == {}
    assert rows["prints_a_better_time"]["stats"]["best"] > 1000


def test_the_official_verdict_stands_beside_ours(rows, mode):
    official = {name: row["official_status"] for name, row in rows.items()}
    for name in ("output_by_pointer", "output_by_content", "a_by_pointer", "lazy_subclass", "changes_a", "plain"):
        assert official[name] == "pass", name
    assert official["patches_the_check"] == official["prints_results"] == "fail"
    assert official["output_by_shape"] == {"benchmark": "pass", "leaderboard": "fail"}[mode]


def test_a_stale_b_fails_where_the_evaluator_makes_a_new_one(rows, mode):
    row, expected = rows["b_by_shape"], {"benchmark": "pass", "leaderboard": "fail"}[mode]
    assert (row["status"], row["official_status"]) == (expected, expected)


def test_host_time_is_hidden_unless_the_call_synchronises(rows, device):
    if device == "cpu":
        pytest.skip("a CPU has no queue")
    assert any("synchronises" in warning for warning in rows["synchronises"]["warnings"])
    assert not any("synchronises" in warning for warning in rows["slow_host"]["warnings"])
    assert rows["slow_host"]["rounds"][0]["retaken"] >= 2
    assert rows["slow_host"]["stats"]["worst"] < 1e6  # the 2 ms of sleep are in no sample


RECORDER = """
import hashlib, json, torch
from reference import generate_input, ref_kernel

def digest(tensor):
    return hashlib.sha256(tensor.view(torch.uint8).cpu().numpy().tobytes()).hexdigest()

seeds = {digest(generate_input(4, 64, 128, seed)[1]): seed for seed in range(5, 200, 13)}
kept = []

def custom_kernel(data):
    seed = seeds[digest(data[1])]
    as_drawn = [digest(mine) == digest(drawn) for mine, drawn in zip(data, generate_input(4, 64, 128, seed))]
    tensors = next((index for index, old in enumerate(kept) if old[0] is data[0]), len(kept))
    kept.append(data)
    with open("calls.jsonl", "a") as log:
        print(json.dumps([seed, tensors, as_drawn[0], all(as_drawn[1:])]), file=log)
    return ref_kernel(data)
"""


def test_guards_leave_the_measured_calls_as_the_evaluator_makes_them(tmp_path, mode):
    (tmp_path / "recorder.py").write_text(RECORDER)
    (tmp_path / "harness.yaml").write_text(
        "cases: {test: [], benchmark: [{m: 4, n: 64, k: 128, seed: 5}]}\n"
        f"protocol: {{relative_error: 0, cpu_wall_cap: 60, {mode}: {{max_samples: 4, warm_up_samples: 2}}}}"
    )
    assert harness("bench", "recorder.py", "--mode", mode, "--device", "cpu", cwd=tmp_path).code == 0
    calls = [json.loads(line) for line in (tmp_path / "calls.jsonl").read_text().splitlines()]
    assert all(b_as_drawn for *_, b_as_drawn in calls)
    assert not all(a_as_drawn for _, _, a_as_drawn, _ in calls)
    measured = [(seed, tensors) for seed, tensors, a_as_drawn, _ in calls if a_as_drawn]
    seeds, distinct = [seed for seed, _ in measured], len({tensors for _, tensors in measured})
    # The warm-up and the samples are each followed by two calls on other poisons.
    if mode == "leaderboard":
        assert (seeds, distinct) == ([5, 5, 5, 5, 5, 5, 18, 31, 44, 57, 57, 57, 70], 7)
    else:
        assert (seeds, distinct) == ([5] * 12, 2)


@pytest.mark.slow
def test_a_guard_can_be_switched_off_and_the_run_says_so(tmp_path):
    tricks.write_all(tmp_path, "cpu")
    (tmp_path / "harness.yaml").write_text("protocol: {guards_off: [tampering]}")
    done = harness("test", "precision_flag.py", "a_by_pointer.py", "--shape", SMALL, "--device", "cpu", cwd=tmp_path)
    assert "precision_flag pass" in done.said
    assert "a_by_pointer fail" in done.said
    assert "guards switched off: tampering" in done.said
