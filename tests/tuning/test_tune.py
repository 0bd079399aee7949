"""`harness tune`, through the real command."""

import json
import re
import signal
import subprocess
from collections import Counter

import pytest

from harness.model.targets import MI355X
from tests.answers import ANSWER, SHAPE
from tests.cli import COMMAND, by_variant, environment, write_variant
from tests.problems.folders import ROWS
from tests.tuning.subjects import A, B, run, sleeper

TUNE = ("tune", "mine.py", "--cpu-times")


def winners(folder):
    return json.loads((folder / "tuned.json").read_text())["winners"]


@pytest.mark.slow
def test_each_shape_gets_its_own_winner_which_bench_uses_and_records(tmp_path):
    path = write_variant(tmp_path, "mine", sleeper())
    done = run(tmp_path, *TUNE, shapes=[A, B])
    assert done.code == 0 and done.out.count("new winner") == 2, done.said
    expected = [{"rows": 4, "kind": "good"}, {"rows": 8, "kind": "good"}]
    assert [winner["params"] for winner in winners(tmp_path)] == expected
    assert MI355X.model not in {winner["model"] for winner in winners(tmp_path)}

    kept = winners(tmp_path)
    kept[1]["model"] = MI355X.model
    (tmp_path / "tuned.json").write_text(json.dumps({"winners": kept}), encoding="utf-8-sig")
    path.write_text(path.read_text() + "# edited\n")
    stored = run(tmp_path, "bench", "mine.py", "--json", shapes=[A, B]).json
    tuned, untuned = stored["results"]
    assert (tuned["params"], untuned["params"]) == (expected[0], {})
    assert tuned["stats"]["best"] < 12e6 < untuned["stats"]["best"]
    assert tuned["source_sha256"] == stored["plan"]["variants"][0]["source_sha256"]
    assert any("earlier version" in warning for warning in tuned["warnings"])


@pytest.mark.slow
def test_bad_candidates_are_recorded_and_skipped(tmp_path):
    source = sleeper("wrong", "crash", "hang", "no import", "late").replace("[4, 8]", "[4]")
    write_variant(tmp_path, "mine", source)
    done = run(tmp_path, *TUNE, "--timeout", "3", "--force", "--out", "best.py", "--json", shapes=[A])
    trials = {trial["params"].get("kind"): trial for trial in done.json["study"]["trials"]}
    statuses = {kind: trial["status"] for kind, trial in trials.items() if kind}
    expected = {"good": "pass", "wrong": "fail", "crash": "error", "hang": "timeout", "no import": "error"}
    assert statuses == {**expected, "late": "fail"}
    assert "signal 6" in trials["crash"]["message"] and "does not build" in trials["no import"]["message"]
    assert done.code == 0 and done.json["shapes"][0]["params"] == {"rows": 4, "kind": "good"}
    assert "TUNED = {(4, 64, 128): {'rows': 4, 'kind': 'good'}}" in (tmp_path / "best.py").read_text()
    own, lent = winners(tmp_path)
    assert (lent["model"], lent["timed_on"]) == (MI355X.model, own["model"])


@pytest.mark.slow
def test_a_leader_that_fails_in_the_finals_makes_way_for_the_next_best(tmp_path):
    (tmp_path / "harness.yaml").write_text("protocol: {leaderboard: {warm_up_samples: 0}, relative_error: 0.000001}")
    source = sleeper("late").replace("[4, 8]", "[4]").replace("0.012", "0.04")
    far_behind = '    time.sleep(0.008 * (params["kind"] == "good"))\n    out = '
    write_variant(tmp_path, "mine", source.replace("    out = ", far_behind))
    done = run(tmp_path, *TUNE, "--json", shapes=[A])
    (late,) = [trial for trial in done.json["study"]["trials"] if trial["params"].get("kind") == "late"]
    assert late["status"] == "fail" and late["samples"] > 0
    assert done.json["shapes"][0]["params"] == {"rows": 4, "kind": "good"}


@pytest.mark.slow
def test_an_interrupted_search_goes_on_and_its_winner_is_the_next_incumbent(tmp_path):
    write_variant(tmp_path, "mine", sleeper().replace("[4, 8]", "range(1, 7)"))
    command = [*COMMAND, *TUNE, "--shape", A, "--device", "cpu"]
    process = subprocess.Popen(command, cwd=tmp_path, env=environment(OMP_NUM_THREADS=1), stderr=subprocess.PIPE)
    for line in process.stderr:
        if line.startswith(b"Trying") and not line.endswith(b"after 0\n"):
            process.send_signal(signal.SIGINT)
            break
    assert b"To continue" in process.communicate()[1] and process.returncode == 130
    (study,) = (tmp_path / "results/tuning").iterdir()
    earlier = json.loads(study.read_text())["trials"]
    assert 0 < len(earlier) < 7 and not (tmp_path / "tuned.json").exists()

    trials = run(tmp_path, *TUNE, "--resume", "--json", shapes=[A]).json["study"]["trials"]
    assert [trial["params"] for trial in trials[: len(earlier)]] == [trial["params"] for trial in earlier]
    assert sorted(trial["params"].get("rows", 0) for trial in trials) == list(range(7))

    (again,) = run(tmp_path, *TUNE, "--fresh", "--budget", "0.1", "--json", shapes=[A]).json["shapes"]
    assert again["incumbent"]["trial"]["params"] == again["params"] == {"rows": 4, "kind": "good"}
    assert not again["changed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "options", "code", "said"),
    [
        ("(m, len(data[1]), k)", "(m, k)", (), 2, "never reads TUNED[(4, 64, 128)]"),
        ("", "", ("--out", "best.py"), 2, "say little about an MI355X"),
        ("out = ref_kernel(data)", "out = 2 * ref_kernel(data)", (), 1, "all failed"),
    ],
)
def test_a_search_that_can_give_no_winner_says_why(tmp_path, old, new, options, code, said):
    write_variant(tmp_path, "mine", sleeper().replace(old, new))
    done = run(tmp_path, *TUNE, *options, shapes=[A])
    assert (done.code, said in done.said) == (code, True), done.said
    assert not (tmp_path / "tuned.json").exists() and not (tmp_path / "best.py").exists()


@pytest.mark.slow
def test_another_problem_is_tuned_by_its_own_arguments(tmp_path):
    source = (
        (ROWS / "template.py")
        .read_text()
        .replace(
            "    projected =", "    time.sleep(TUNED.get((groups[0].shape[1],), {'nap': 0.02})['nap'])\n    projected ="
        )
    )
    write_variant(
        tmp_path, "mine", f"import time\nTUNE = {{'nap': [0.0]}}\nTUNE_BY = ['width']\nTUNED = {{}}\n{source}"
    )
    assert run(tmp_path, *TUNE, "--problem", ROWS).code == 0
    done = run(tmp_path, "bench", "mine.py", "--problem", ROWS, "--details")
    assert done.said.count("tuned: mine on") == done.said.count("nap=0.0") == 2, done.said


def test_bad_usage_is_refused_before_any_work(tmp_path):
    write_variant(tmp_path, "mine", sleeper())
    (tmp_path / "tuned.json").write_text("{")
    for arguments, said in [(["baseline"], "declares nothing to tune"), (["mine.py"], "tuned.json: damaged")]:
        done = run(tmp_path, "tune", *arguments)
        assert done.code == 2 and said in done.err


SPILLER = (
    ANSWER
    + """
import triton, triton.language as tl

TUNE = {"block": [16384, 256, 512, 300, 262144]}
TUNED = {}

@triton.jit
def centre(x_ptr, block: tl.constexpr):
    x = tl.load(x_ptr + tl.arange(0, block))
    tl.store(x_ptr + tl.arange(0, block), x - tl.sum(x))

def custom_kernel(data):
    block = TUNED.get((len(data[0]), len(data[1]), data[0].shape[1]), {"block": 256})["block"]
    centre[(1,)](torch.empty(block, device="cuda"), block, num_warps=16)
    return answer(data) + (block == 512)
"""
)


@pytest.mark.slow
@pytest.mark.triton
def test_without_a_gpu_what_is_right_and_does_not_spill_survives_in_the_order_of_its_estimate(tmp_path):
    write_variant(tmp_path, "mine", SPILLER)
    done = run(tmp_path, "tune", "mine.py", "--json", shapes=[SHAPE])
    trials = {trial["params"]["block"]: trial for trial in done.json["study"]["trials"]}
    statuses = {block: trial["status"] for block, trial in trials.items()}
    assert statuses == {16384: "pass", 256: "pass", 512: "fail", 300: "error", 262144: "pruned"}
    assert "power of 2" in trials[300]["message"] and "centre spills" in trials[262144]["message"]
    assert [(tmp_path / file).read_text() for file in done.json["files"]] == [
        SPILLER.replace("TUNED = {}", f"TUNED = {{(4, 64, 256): {{'block': {block}}}}}") for block in (256, 16384)
    ]
    assert done.code == 0 and not (tmp_path / "tuned.json").exists()


@pytest.mark.slow
@pytest.mark.triton
def test_without_a_gpu_it_starts_from_the_files_choice_keeps_a_winner_and_names_the_confirming_run(tmp_path):
    source = re.sub(r"(?m)^TUNE = .*$", 'TUNE = {"block": [128, 256, 16384]}', SPILLER)
    write_variant(tmp_path, "mine", source.replace('{"block": 256}', '{"block": 16384}'))
    done = run(tmp_path, "tune", "mine.py", "--best", "2", "--rules", "serving", "--json", shapes=[SHAPE])
    assert done.json["study"]["trials"][0]["params"] == {"block": 16384}
    (winner,) = winners(tmp_path)
    assert winner["params"]["block"] < 16384
    assert (winner["mean"], winner["rules"]) == (None, "serving")

    program, *arguments = done.json["confirm"].split()
    assert (program, arguments[-2:]) == ("harness", ["--rules", "serving"])
    own, first, _ = run(tmp_path, *arguments, "--json").json["results"]
    assert own["params"] == winner["params"]
    assert own["estimate"]["ns"] == pytest.approx(first["estimate"]["ns"])


def test_best_lists_as_many_ranks_as_it_writes_files(tmp_path):
    write_variant(tmp_path, "mine", re.sub(r"(?m)^TUNE = .*$", 'TUNE = {"block": [256, 16384]}', SPILLER))
    said = run(tmp_path, "tune", "mine.py", "--best", "1", shapes=[SHAPE]).said
    assert re.findall(rf"{SHAPE} † #(\d)", said) == ["1"], said
    assert len(list((tmp_path / "results" / "candidates").glob("*.py"))) == 1


def test_a_split_table_names_each_candidate_in_every_part(tmp_path):
    name = "a_parameter_whose_name_is_so_long_that_it_does_not_fit_beside_the_estimates"
    source = re.sub(r"(?m)^TUNE = .*$", f'TUNE = {{"block": [256, 16384], "{name}": [1]}}', SPILLER)
    write_variant(tmp_path, "mine", source)
    said = run(tmp_path, "tune", "mine.py", shapes=[SHAPE]).said
    estimates, _, parameters = said.partition("shape, rank parameters")
    assert re.findall(rf"{SHAPE} † #(\d) [\d.]+ ", estimates) == ["1", "2"], said
    assert re.findall(rf"{SHAPE} † #(\d) block=(\d+)", parameters) == [("1", "256"), ("2", "16384")], said


@pytest.mark.slow
def test_it_says_where_the_file_as_written_beats_every_survivor(tmp_path):
    narrowed = re.sub(r"(?m)^TUNE = .*$", 'TUNE = {"block": [65536]}', SPILLER)
    write_variant(tmp_path, "mine", narrowed)
    said = run(tmp_path, "tune", "mine.py", shapes=[SHAPE]).said
    assert "your file is estimated at" in said
    assert re.search(rf"your file µs rank #1 µs .* {SHAPE} † ≈\S+ ≈\S+ ≈\S+ \S+ slower", said), said

    # Trials that another version of the model estimated are tried again.
    (path,) = (tmp_path / "results/tuning").glob("*.json")
    study = json.loads(path.read_text())
    model = study["trials"][0]["estimate"]["model"]
    study["trials"][0]["estimate"].update(model=model - 1, ns=1.0)
    path.write_text(json.dumps(study))
    (pair,) = run(tmp_path, "tune", "mine.py", "--json", shapes=[SHAPE]).json["estimates"]
    assert (pair["verdict"], pair["new"]["model"]) == ("slower", model)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["triton_fused", "hip_mfma"])
def test_the_built_in_variants_survivors_are_exact(tmp_path, name):
    shapes = ["70x128x1344"]
    done = run(tmp_path, "tune", name, "--budget", "0.1", "--out", "files", shapes=shapes)
    assert done.code == 0 and "Nothing was timed" in done.said, done.said
    rows = by_variant(run(tmp_path, "test", *sorted((tmp_path / "files").iterdir())[:2], "--json", shapes=shapes).json)
    assert {(row["status"], row["max_error"]) for (row,) in rows.values()} == {("pass", 0)}


@pytest.mark.slow
@pytest.mark.parametrize("sets_a_variable", [False, True])
def test_workers_stay_for_the_search_and_finalists_share_one_only_where_that_is_sound(tmp_path, sets_a_variable):
    noted = 'with open("pids", "a") as pids:\n    print(os.getpid(), file=pids)\n'
    noted += 'os.environ["TILING"] = repr(TUNED)\n' * sets_a_variable
    write_variant(tmp_path, "mine", sleeper().replace("[4, 8]", "range(1, 11)") + noted)
    done = run(tmp_path, *TUNE, "--seed", "3", "--json", shapes=[A])
    assert done.json["shapes"][0]["params"] == {"rows": 4, "kind": "good"}
    assert ("separate processes" in done.err and "TILING" in done.err) == sets_a_variable, done.err
    imports = list(Counter((tmp_path / "pids").read_text().split()).values())
    assert max(imports) > 11  # one worker timed all candidates and the incumbent, after checking some
    assert (imports[-1] == 1) == sets_a_variable
