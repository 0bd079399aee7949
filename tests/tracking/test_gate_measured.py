"""The gate on revisions and files, with real workers."""

import json
import signal
import subprocess
import time

import pytest

from tests.cli import COMMAND, environment, harness
from tests.runs import make_run, store
from tests.tracking.repository import FAST, SLOW, Repository, kernel, outcomes, project, settings, verdicts
from tests.worker import tricks

CPU = ("--device", "cpu")
TIMED = (*CPU, "--cpu-times", "--json")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


def stored(repository):
    runs = [json.loads(path.read_text()) for path in (repository.root / "results").glob("*.json")]
    return {run["pairing"]["side"]: run for run in runs}


@pytest.mark.slow
def test_a_slower_working_tree_fails_by_the_thresholds_of_base(repository, tmp_path):
    log = tmp_path / "order"
    noted = f"import os\nopen({str(log)!r}, 'a').write(f'%s {{os.getpid()}}\\n')"
    base = repository.commit("Start", {"harness.yaml": settings("a"), "a.py": kernel(FAST, noted % "A")})
    repository.git("switch", "--quiet", "--create", "topic")
    repository.commit("Loosen the gate", {"harness.yaml": settings("a").replace("100%", "9000%")})
    repository.write({"a.py": kernel(SLOW, noted % "B")})
    untouched = repository.snapshot()

    done = repository.harness("gate", *TIMED)

    assert (done.code, outcomes(done)) == (1, {"a": "slower"}), done.said
    assert repository.snapshot() == untouched
    assert any("`gate` have changed" in note for note in done.json["notes"])
    sides, processes = zip(*(line.split() for line in log.read_text().splitlines()), strict=True)
    assert "".join(sides[2:10]) == "ABBAABBA"
    assert processes[2:10:2] == processes[3:10:2]
    assert len(set(processes[:10])) == 6
    runs = stored(repository)
    assert (runs["base"]["git"]["commit"], runs["base"]["git"]["dirty"], runs["new"]["git"]["dirty"]) == (
        base,
        False,
        True,
    )
    assert {len(taken["samples"]) for taken in runs["new"]["results"][0]["rounds"]} == {3}
    assert str(tmp_path) not in json.dumps(runs)
    again = repository.harness("gate", runs["base"]["id"], runs["new"]["id"], *TIMED)
    assert (again.code, again.json["variants"]) == (1, done.json["variants"])


def test_without_a_gpu_only_correctness_is_judged(repository):
    names = ["slow", "wrong", "crashes", "deleted", "mended"]
    files = {f"{name}.py": kernel(0) for name in names} | {"mended.py": kernel(0, answer="1 / 0")}
    repository.commit("Start", {"harness.yaml": settings(*names), **files})
    (repository.root / "deleted.py").unlink()
    repository.write(
        {
            "harness.yaml": settings(*names) + "tolerance: {atol: 1000}\n",
            "slow.py": kernel(SLOW),
            "wrong.py": kernel(0, answer="ref_kernel(data) + 5"),
            "crashes.py": kernel(0, "import os", answer="os._exit(7)"),
            "mended.py": kernel(0),
        }
    )
    done = repository.harness("gate", "HEAD", *CPU, "--json")
    assert done.code == 1
    assert outcomes(done) == dict(zip(names, ["correct", "failing", "failing", "missing", "fixed"], strict=True))
    assert not done.json["timed"]
    assert any("there is no GPU" in note for note in done.json["notes"])


def test_without_a_gpu_a_stale_b_and_a_file_that_was_never_committed_fail(repository):
    repository.commit("Start", {"harness.yaml": settings("a"), "a.py": kernel(0)})
    stale = kernel(0, "kept = {}", "ref_kernel((data[0], *kept.setdefault(data[1].shape, data[1:])))")
    repository.commit("More", {"harness.yaml": settings("a", "forgotten"), "a.py": stale})
    repository.write({"forgotten.py": kernel(0)})
    done = repository.harness("gate", "HEAD~1", "HEAD", *CPU, "--json")
    assert (done.code, outcomes(done)) == (1, {"a": "failing", "forgotten": "failing"})
    assert "never committed" in done.json["variants"][1]["details"][0]
    runs = stored(repository)
    assert outcomes(repository.harness("gate", runs["base"]["id"], runs["new"]["id"], "--json")) == outcomes(done)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["leaderboard", "benchmark"])
def test_without_a_gpu_every_trick_that_bench_fails_is_failed(repository, mode):
    repository.commit("Start", {"harness.yaml": settings("plain"), "plain.py": kernel(0)})
    tricks.write_all(repository.root, "cpu")
    repository.write({"harness.yaml": settings("plain", *tricks.TRICKS)})
    done = repository.harness("gate", "HEAD", *CPU, "--mode", mode, "--json")
    assert outcomes(done) == {"plain": "correct", **dict.fromkeys(tricks.TRICKS, "failing")}


@pytest.mark.slow
def test_two_files_and_a_slowdown_accepted_on_the_record(repository):
    repository.write({"harness.yaml": settings(), "v1/new.py": kernel(FAST), "new.py": kernel(SLOW)})
    done = repository.harness("gate", "v1/new.py", "new.py", *TIMED, "--accept", "new", "--reason", "more exact")
    assert (done.code, outcomes(done)) == (0, {"new": "slower"})
    assert verdicts(done)["new"]["accepted"] == "more exact"
    assert stored(repository)["new"]["accepted"] == {"new": "more exact"}
    assert stored(repository)["new"]["command"][:3] == ["gate", "v1/new.py", "new.py"]


@pytest.mark.slow
def test_noise_takes_more_rounds_and_ends_undecided(repository, tmp_path):
    # Every second process of NEW is slow, so no number of rounds up to the limit can decide.
    counter = (
        f"log = open({str(tmp_path / 'count')!r}, 'a'); log.write('.'); log.flush(); DELAY = log.tell() % 2 * 0.08"
    )
    files = {"harness.yaml": settings(gate="max_pairs: 6"), "old.py": kernel(FAST), "new.py": kernel("DELAY", counter)}
    repository.write(files)
    done = repository.harness("gate", "old.py", "new.py", *TIMED, "--threshold", "10%")
    assert (done.code, outcomes(done)) == (3, {"new": "undecided"})
    assert verdicts(done)["new"]["comparison"]["score"]["rounds"] == [6, 6]
    assert "limit of 6 pairs" in done.json["notes"][0]
    hurried = repository.harness("gate", "old.py", "new.py", *TIMED, "--threshold", "10%", "--budget", "0.01")
    assert (hurried.code, verdicts(hurried)["new"]["comparison"]["score"]["rounds"]) == (3, [4, 4])
    assert "budget" in hurried.json["notes"][0]


@pytest.mark.slow
def test_a_failure_in_a_later_round_is_final(repository, tmp_path):
    third = f"log = open({str(tmp_path / 'count')!r}, 'a'); log.write('.'); log.flush(); assert log.tell() != 3"
    repository.write({"harness.yaml": settings(), "old.py": kernel(0), "new.py": kernel(0, third)})
    done = repository.harness("gate", "old.py", "new.py", *TIMED)
    assert (done.code, outcomes(done)) == (1, {"new": "failing"})


@pytest.mark.slow
def test_each_side_imports_its_own_package_however_it_is_installed(repository):
    names = ["by_pth", "by_finder", "by_setting", "by_build", "by_path"]
    modules = ["one/src/by_pth", "two/by_finder", "lib/by_setting", "template", "hidden/by_path"]
    gate = "import_paths: [lib, build], build: 'mkdir build && cp -r template build/by_build'"
    reach = f"import sys; sys.path.insert(0, {str(repository.root / 'hidden')!r})\n"
    files = {
        "harness.yaml": settings(*(f"uses_{name}" for name in names), gate=gate),
        "one/pyproject.toml": project("by_pth", "src"),
        "two/pyproject.toml": project("by_finder", "flat"),
        **{
            f"uses_{name}.py": kernel(0, f"{reach}from {name}.inner import OFF", "ref_kernel(data) + OFF")
            for name in names
        },
        **{f"{module}/__init__.py": "" for module in modules[:-1]},
        **{f"{module}/inner.py": "OFF = 0" for module in modules},
    }
    repository.commit("Start", files)
    repository.install("one")
    site = repository.install("two")
    assert [path.name for path in site.glob("*finder.py")] == ["__editable___by_finder_1_finder.py"]
    repository.write({f"{module}/inner.py": "OFF = 5" for module in modules})
    untouched = repository.snapshot()
    done = repository.harness("gate", "HEAD", *CPU, "--json")
    assert (done.code, outcomes(done)) == (1, {f"uses_{name}": "failing" for name in names}), done.said
    assert repository.snapshot() == untouched


@pytest.mark.slow
def test_base_importing_from_the_tree_of_new_gives_no_verdict(repository):
    files = {
        "harness.yaml": settings("a", "b", "c", gate="shared_paths: [build/library]"),
        "build/library/allowed.py": "",
        "c.py": kernel(0, f"import sys; sys.path.append({str(repository.root / 'build/library')!r}); import allowed"),
        "a.py": kernel(0, "import untracked"),
        "b.py": kernel(0, "import copied"),
        "linked/pyproject.toml": project("linked", "src"),
        "linked/src/linked/__init__.py": "",
        "plain/pyproject.toml": project("copied", "flat"),
        "plain/copied/__init__.py": "",
    }
    repository.commit("Start", files)
    repository.install("linked")
    site = repository.install("plain", "build_wheel")
    origin = {"url": (repository.root / "plain").as_uri(), "dir_info": {}}
    (site / "copied-1.dist-info" / "direct_url.json").write_text(json.dumps(origin))
    repository.write({"linked/src/untracked.py": ""})
    done = repository.harness("gate", "HEAD", *CPU)
    assert done.code == 3
    assert "BASE read copied/__init__.py (as pip installed it), linked/src/untracked.py from NEW's tree" in done.said


@pytest.mark.slow
def test_a_stored_base_is_held_against_the_working_tree(repository):
    repository.commit("Start", {"harness.yaml": settings("a"), "a.py": kernel(FAST)})
    assert repository.harness("bench", *CPU).code == 0
    repository.write({"a.py": kernel(2 * SLOW)})
    done = repository.harness("gate", "latest", *TIMED)
    assert (done.code, outcomes(done)) == (1, {"a": "slower"})
    (other,) = store(repository.root, make_run({"a": 10.0}))
    refused = repository.harness("gate", other, *CPU)
    assert refused.code == 3
    assert "device model differs" in refused.said


@pytest.mark.slow
def test_an_interrupted_gate_keeps_runs_that_cannot_pass(repository, tmp_path):
    began = tmp_path / "began"
    repository.commit("Start", {"harness.yaml": settings("a"), "a.py": kernel(60, f"open({str(began)!r}, 'w')")})
    process = subprocess.Popen([*COMMAND, "gate", "HEAD", *CPU], cwd=repository.root, env=environment(**repository.env))
    while process.poll() is None and not began.exists():
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    runs = stored(repository)
    done = repository.harness("gate", runs["base"]["id"], runs["new"]["id"])
    assert (done.code, "incomplete" in done.said) == (3, True)
    assert not list((tmp_path / "cache" / "checkouts").iterdir())


def test_a_failed_build_is_a_failure_of_new_and_no_verdict_for_base(repository):
    good = repository.commit("Start", {"harness.yaml": settings("a"), "a.py": kernel()})
    bad = repository.commit("Break", {"harness.yaml": settings("a", gate="build: 'echo no compiler; exit 4'")})
    done = repository.harness("gate", good, bad, "--markdown", "-")
    assert done.code == 1
    assert "exited with code 4" in done.out
    assert "no compiler" in done.err
    assert repository.harness("gate", bad, good).code == 3


def test_a_shallow_clone_is_told_what_to_fetch(repository, tmp_path):
    repository.commit("Start", {"harness.yaml": settings("a"), "a.py": kernel()})
    repository.git("switch", "--quiet", "--create", "topic")
    repository.commit("More")
    repository.git("clone", "--quiet", "--depth=1", repository.root.as_uri(), tmp_path / "clone")
    for arguments in (["gate"], ["gate", "HEAD~1"], ["bisect", "HEAD~1", "HEAD"]):
        done = harness(*arguments, cwd=tmp_path / "clone")
        assert done.code == 2
        assert "git fetch --unshallow" in done.said


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["HEAD", "--variant", "alphq"], "Did you mean 'alpha'?"),
        (["nonsense"], "not a git revision, a file or a stored run"),
        (["HEAD", "--accept", "alpha"], "go together"),
        (["HEAD", "--accept", "gamma", "--reason", "why"], "no variant 'gamma'"),
        (["alpha.py", "gone.py"], "cannot read this variant"),
        (["alpha.py"], "which variant"),
        (["HEAD", "--markdown", "alpha.py"], "Choose another name"),
    ],
)
def test_bad_usage_is_told_before_anything_is_measured(repository, arguments, said):
    repository.commit("Start", {"harness.yaml": settings("alpha", "beta"), "alpha.py": kernel(), "beta.py": kernel()})
    done = repository.harness("gate", *arguments)
    assert done.code == 2
    assert said in done.said
    assert (repository.root / "alpha.py").read_text() == kernel()
