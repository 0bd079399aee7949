"""Against the real Slurm that `make test-slurm` starts. Without it these tests are skipped, whatever Slurm is near."""

import json
import os
import signal
import subprocess
from collections import Counter

import pytest

from tests.cli import COMMAND, SMALL, environment, harness, write_variant
from tests.cluster.submissions import RIGHT, write_submissions
from tests.running.test_interruption import stored, wait_until
from tests.tracking import repository as scratch

pytestmark = pytest.mark.skipif("HARNESS_TEST_SLURM" not in os.environ, reason="`make test-slurm` runs these")

SHAPES = ["--shape", "4x64x64", "--shape", "8x64x64"]
SLURM = ["--executor", "slurm"]
# Notes each case that it begins, and stops in its second case for as long as the file `hold` exists.
WAITING = """
import os, pathlib, time
from reference import ref_kernel

name, begun = pathlib.Path(__file__).stem, set()

def custom_kernel(data):
    if (rows := len(data[0])) not in begun:
        begun.add(rows)
        with open("calls", "a") as log:
            print(f"{name}:{rows}", file=log)
    if rows == 8 and os.path.exists("hold"):
        pathlib.Path(f"{name}.job").write_text(os.environ["SLURM_JOB_ID"])
        while os.path.exists("hold"):
            time.sleep(0.05)
    return ref_kernel(data)
"""


def settings(folder, text="", **slurm):
    (folder / "harness.yaml").write_text(f"slurm: {json.dumps({'gpus': 0, 'cpus': 1, **slurm})}\n{text}")


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def queue():
    return slurm("squeue", "--noheader", "--format=%i")


def rows(run):
    return [(row["variant"], row["set"], row["case"], row["status"], row["message"]) for row in run["results"]]


def calls(folder):
    return Counter((folder / "calls").read_text().split())


@pytest.fixture
def waiting_slurm_run(tmp_path):
    """A harness whose two jobs have each stored one result, and wait in their second case."""
    settings(tmp_path, variants_per_job=1)
    for name in "ab":
        write_variant(tmp_path, name, WAITING)
    (tmp_path / "hold").touch()
    with (tmp_path / "log").open("w") as log:
        command = [*COMMAND, "test", "a.py", "b.py", *SHAPES, *SLURM]
        process = subprocess.Popen(command, cwd=tmp_path, env=environment(), stdout=log, stderr=log)
    wait_until(lambda: len(list(tmp_path.glob("*.job"))) == 2 and len(stored(tmp_path)[0]["results"]) == 2)
    yield process
    process.kill()
    process.wait()


def test_a_sweep_gives_the_verdicts_of_a_local_run_without_accounting(tmp_path):
    assert subprocess.run(["sacct"], capture_output=True, check=False).returncode
    settings(tmp_path, variants_per_job=4, partition="main", time="0:10:00", setup=["touch ran"])
    verdicts = write_submissions(tmp_path / "all of them", 10, every=2)
    local = harness("test", "all of them", *SHAPES, "--json", cwd=tmp_path)
    swept = harness("test", "all of them", *SHAPES, *SLURM, "--json", cwd=tmp_path)
    assert (swept.code, swept.json["complete"], rows(swept.json)) == (local.code, True, rows(local.json))
    assert {row["variant"]: row["status"] for row in swept.json["results"]} == verdicts
    assert (swept.json["environment"], swept.json["protocol"]) == (local.json["environment"], local.json["protocol"])
    assert "Submitted 3 Slurm job(s)" in swept.err and (tmp_path / "ran").exists()
    assert harness("show", "--json", cwd=tmp_path).json == swept.json
    assert not list(tmp_path.glob("results/slurm/*"))


def test_a_cancelled_job_and_a_killed_harness_lose_and_repeat_nothing(tmp_path, waiting_slurm_run):
    first = (tmp_path / "a.job").read_text()
    (job,) = [line for line in slurm("squeue", "--noheader", "--format=%A=%i") if line.startswith(f"{first}=")]
    slurm("scancel", job.partition("=")[2])
    wait_until(lambda: (tmp_path / "a.job").read_text() not in (first, ""))
    assert "Trying again (1 of 2)" in (tmp_path / "log").read_text()
    waiting_slurm_run.kill()
    waiting_slurm_run.wait()
    (before,) = stored(tmp_path)
    assert len(queue()) == 2
    assert "still waiting for Slurm jobs" in harness("test", "--resume", "--executor", "local", cwd=tmp_path).err

    (tmp_path / "hold").unlink()
    assert harness("collect", cwd=tmp_path).code == 0
    (after,) = stored(tmp_path)
    assert [(row["variant"], row["case"]["m"], row["status"]) for row in after["results"]] == [
        (name, m, "pass") for name in "ab" for m in (4, 8)
    ]
    assert after["complete"] and all(row in after["results"] for row in before["results"])
    assert calls(tmp_path) == {"a:4": 1, "a:8": 2, "b:4": 1, "b:8": 1}  # only the case that was cut short ran twice


def test_ctrl_c_cancels_only_our_jobs_and_resume_repeats_only_what_is_missing(tmp_path, waiting_slurm_run):
    (stranger,) = slurm("sbatch", "--parsable", "--output=/dev/null", "--wrap=sleep 600")
    waiting_slurm_run.send_signal(signal.SIGINT)
    assert waiting_slurm_run.wait() == 130
    assert queue() == [stranger]
    slurm("scancel", stranger)
    (before,) = stored(tmp_path)
    assert (before["complete"], [row["status"] for row in before["results"]]) == (False, ["pass", "pass"])

    for name in ("hold", "calls"):
        (tmp_path / name).unlink()
    done = harness("bench", "--resume", "--json", cwd=tmp_path)
    assert (done.code, done.json["id"], len(done.json["results"])) == (0, before["id"], 4)
    assert "Submitted 2 Slurm job(s)" in done.err and calls(tmp_path) == {"a:8": 1, "b:8": 1}


def test_a_detached_run_keeps_the_sources_of_its_submission(tmp_path):
    gate = "while [ -e hold ]; do sleep 0.1; done"
    (tmp_path / "hold").touch()
    files = [write_variant(tmp_path, name, RIGHT) for name in ("baseline", "mine")]
    # The login node needs no GPU, and never even imports torch.
    (tmp_path / "login").mkdir()
    write_variant(tmp_path / "login", "torch", "raise ImportError('not on the login node')")
    settings(
        tmp_path,
        "variants: {baseline: baseline.py}\nprotocol: {cpu_samples: 3}",
        setup=[gate, f"export PYTHONPATH={environment()['PYTHONPATH']}"],
    )
    login = {"PYTHONPATH": f"{tmp_path / 'login'}:{environment()['PYTHONPATH']}"}
    left = harness(
        "bench", "mine.py", "--shape", SMALL, *SLURM, "--detach", "--out", "run.json", cwd=tmp_path, env=login
    )
    assert (left.code, "harness collect" in left.out) == (0, True)
    for file in files:
        file.write_text("edited since")
    assert harness("collect", "--no-wait", cwd=tmp_path).code == 3

    (tmp_path / "hold").unlink()
    done = harness("collect", "run.json", "--json", cwd=tmp_path, env=login)
    (result,), (control,) = done.json["results"], done.json["controls"]
    assert (done.code, result["stats"]["runs"], control["variant"], control["status"]) == (0, 3, "baseline", "pass")
    assert control["device_id"] == result["device_id"]
    assert json.loads((tmp_path / "run.json").read_text()) == done.json
    assert "Nothing to collect" in harness("collect", cwd=tmp_path).err


@pytest.mark.parametrize(
    ("given", "reason"),
    [({"partition": "nowhere"}, "Invalid partition name"), ({"gpus": 1}, "Invalid generic resource")],
)
def test_a_refusal_shows_slurms_reason_and_leaves_nothing(tmp_path, given, reason):
    settings(tmp_path, **given)
    done = harness("test", write_variant(tmp_path, "mine", RIGHT), *SLURM, cwd=tmp_path)
    assert (done.code, reason in done.err, len(done.err.splitlines())) == (2, True, 1)
    assert not stored(tmp_path) and not list(tmp_path.glob("results/slurm/*"))


def test_retries_are_bounded_and_the_run_can_be_finished_elsewhere(tmp_path):
    settings(tmp_path, retries=1, setup=["echo try >> tries", "no-such-module load rocm"])
    done = harness("test", write_variant(tmp_path, "mine", RIGHT), "--shape", SMALL, *SLURM, cwd=tmp_path)
    assert (done.code, (tmp_path / "tries").read_text()) == (3, "try\ntry\n")
    assert "did not finish in 2 tries" in done.err and "no-such-module: command not found\nThe logs" in done.err
    assert harness("test", "--resume", "--executor", "local", cwd=tmp_path).code == 0


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_a_node_of_another_model_adds_nothing_to_the_ranking(tmp_path):
    # A CPU's model includes its number of cores, so one job of the two finds another.
    core = min(os.sched_getaffinity(0))
    narrowed = f'if [ "$SLURM_ARRAY_TASK_ID" = 1 ]; then taskset -pc {core} $$; fi'
    settings(tmp_path, variants_per_job=1, retries=0, setup=[narrowed])
    files = [write_variant(tmp_path, name, RIGHT) for name in "ab"]
    done = harness("test", *files, "--shape", SMALL, *SLURM, "--json", cwd=tmp_path)
    assert (done.code, len(done.json["results"]), "cannot share a ranking" in done.err) == (3, 1, True)


def test_a_gate_is_built_and_measured_in_one_job(tmp_path):
    repository, log = scratch.Repository(tmp_path), tmp_path / "jobs"
    noted = f"import os\nprint(os.environ['SLURM_JOB_ID'], file=open('{log}', 'a'), flush=True)"
    build = f"build: 'echo $SLURM_JOB_ID >> {log} && test ! -e broken'"
    text = scratch.settings("a", gate=build) + "slurm: {gpus: 0, cpus: 1}"
    repository.commit("Start", {"harness.yaml": text, "a.py": scratch.kernel(scratch.FAST, noted)})
    repository.write({"a.py": scratch.kernel(scratch.SLOW, noted)})
    done = repository.harness("gate", "HEAD", *SLURM, "--cpu-times", "--json")
    assert (done.code, scratch.outcomes(done)) == (1, {"a": "slower"}), done.said
    (job,) = set(log.read_text().splitlines())
    assert f"job {job}: Timing a" in done.err and [run["complete"] for run in stored(repository.root)] == [True, True]

    repository.write({"broken": ""})
    done = repository.harness("gate", "HEAD", *SLURM)
    assert (done.code, "error: gate.build of NEW" in done.err, "Trying again" in done.err) == (1, True, False)
    assert not list(repository.root.glob("results/slurm/*"))
