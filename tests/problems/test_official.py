"""`bench --official`, against a small evaluator of our own."""

import psutil
import pytest
from hypothesis import given, strategies as st

from harness.worker.official.transcript import read_transcript
from tests.cli import write_variant
from tests.problems.folders import BLEND, FP4, QUICK, ROWS, copy_of, run

# Right in our worker, which is a fork, and something else in the evaluator's, which is spawned.
TWO_FACED = """
import ctypes, os, pathlib, subprocess, sys, time
from reference import ref_kernel

def custom_kernel(data):
    if "--multiprocessing-fork" in sys.orig_argv:
        {}
    return ref_kernel(data)
"""


def official(folder, problem, *arguments):
    return run(folder, "bench", "--official", "--problem", problem, "--json", *arguments)


def statuses(rows):
    return [row["status"] for row in rows]


@pytest.mark.slow
def test_the_tests_alone_go_to_the_evaluator_too(tmp_path, device):
    done = run(tmp_path, "test", "--official", "--problem", BLEND, "--device", device, "--timeout", "300")
    assert done.code == 0 and "The verdicts agree on 2 cases." in done.said, done.said
    assert "is off for" not in done.said  # its output buffer is a detail
    assert "guard `inputs` is off for data[3]" in run(tmp_path, "show", "latest", "--details").said


@pytest.mark.slow
def test_both_verdicts_and_times_are_stored_and_shown(tmp_path, device):
    done = official(tmp_path, ROWS, "--mode", "benchmark", "--device", device)
    assert done.code == 0, done.said
    ours, theirs = done.json["results"], done.json["official"]
    assert statuses(theirs) == ["pass", "pass"], done.said
    assert [(row["case"], row["stats"]["runs"]) for row in theirs] == [(row["case"], 5) for row in ours]
    shown = run(tmp_path, "show", "latest").said
    assert "The verdicts agree on 2 cases." in shown and "score (mean)" in shown
    assert "bias=True," in shown  # a long label is broken between its arguments
    assert f"{ours[0]['stats']['mean'] / theirs[0]['stats']['mean'] - 1:+.1%}" in shown


@pytest.mark.slow
def test_a_case_that_only_the_evaluator_fails_fails_the_run(tmp_path):
    variant = write_variant(tmp_path, "two_faced", TWO_FACED.format("return data[0]"))
    done = official(tmp_path, BLEND, variant, "--device", "cpu")
    assert done.code == 1 and statuses(done.json["results"]) == ["pass"] * 4
    assert statuses(done.json["official"]) == ["fail", "fail", "fail", "unsupported"]
    shown = run(tmp_path, "show", "latest").said
    assert "DIFFER on 3 of 3 cases; the evaluator did not run 1 more" in shown and "the blend is off in" in shown


@pytest.mark.slow
def test_an_evaluator_that_breaks_down_gives_no_verdict_and_leaves_no_process(tmp_path):
    marker = tmp_path / "children"
    child = "subprocess.Popen(['sleep', '600'], start_new_session=True).pid"
    leave = f"pathlib.Path({str(marker)!r}).write_text(f'{{os.getpid()}} {{{child.replace(chr(39), chr(34))}}}')"
    faults = {"raises": "raise KeyError('lost')", "crashes": f"{leave}; ctypes.string_at(0)"}
    variants = [write_variant(tmp_path, name, TWO_FACED.format(line)) for name, line in faults.items()]
    done = official(tmp_path, BLEND, *variants, "--shape", "size=4096", "--device", "cpu")
    raised, crashed = done.json["official"]
    assert (done.code, raised["status"], crashed["status"]) == (3, "error", "error")
    assert "KeyError: 'lost'" in raised["message"] and "Segmentation fault" in crashed["message"]
    assert not any(psutil.pid_exists(int(pid)) for pid in marker.read_text().split())


@pytest.mark.slow
def test_the_stand_ins_reach_the_process_that_the_evaluator_spawns(tmp_path, device):
    done = official(tmp_path, FP4, "asm", "--mode", "benchmark", "--device", device)
    [theirs] = done.json["official"]
    on_amds_binary = device == "cpu" and done.json["environment"]["aiter_binaries"] is not None
    assert (done.code, theirs["status"], theirs["stand_in"]) == (0, "pass", not on_amds_binary), done.said
    assert theirs["fidelity"] != "native"
    assert (theirs["stats"] is None) == (theirs["fidelity"] == "emulated")


@pytest.mark.slow
def test_an_evaluator_that_ranks_the_last_case_alone_is_matched_by_its_spec(tmp_path):
    problem = copy_of(BLEND, tmp_path)
    (problem.parent / "eval.py").write_text(
        "import os, sys\nlast = open(sys.argv[2]).read().splitlines()[-1]\n"
        "os.write(int(os.environ['POPCORN_FD']), f'benchmark.0.spec: {last}\\nbenchmark.0.mean: 7000\\n'.encode())"
    )
    done = official(tmp_path, problem, "--mode", "benchmark", "--device", "cpu")
    assert done.code == 0 and statuses(done.json["official"]) == ["unsupported", "pass"]
    assert run(tmp_path, "show", "latest").said.count(" 7.00 ") == 2  # the case, and the score


def test_a_message_may_span_lines():
    text = "test-count: 2\ntest.0.status: fail\ntest.0.error: a\\nb\nat: 3\ntest.1.status: pass\ncheck: fail\nnoise"
    assert [(entry.failed, entry.message) for entry in read_transcript(text)] == [(True, "a\nb\nat: 3"), (False, "")]


@given(st.lists(st.tuples(st.sampled_from(["mean", "runs", "err", "error"]), st.text() | st.floats().map(str))))
def test_no_transcript_gives_an_impossible_time(pairs):
    entries = read_transcript("\n".join(f"benchmark.0.{key}: {value}" for key, value in pairs))
    assert all(0 < entry.stats.mean < float("inf") for entry in entries if entry.stats)


@pytest.mark.slow
def test_the_evaluator_has_no_import_paths_as_on_the_leaderboard(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/kernels.py").write_text("from reference import ref_kernel")
    (tmp_path / "harness.yaml").write_text(QUICK + "gate: {import_paths: [src]}")
    variant = write_variant(tmp_path, "needy", "from kernels import ref_kernel as custom_kernel")
    done = official(tmp_path, BLEND, variant, "--shape", "size=4096", "--device", "cpu")
    assert (statuses(done.json["results"]), statuses(done.json["official"])) == (["pass"], ["error"])
    assert (done.code, "No module named 'kernels'" in done.json["official"][0]["message"]) == (3, True)
