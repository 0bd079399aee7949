"""Signals, resuming, and two harnesses at once."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.cli import COMMAND, SMALL, environment, harness, write_variant

SHAPES = ["--shape", "4x64x64", "--shape", "8x64x64"]
# Stops in its second case while the file `hold` exists, and leaves a lock file as a killed build would.
WAITING = """
import os, pathlib, time
from reference import ref_kernel

lock = pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"], "module", "lock")
assert not lock.exists()

def custom_kernel(data):
    with open("calls-cpu" if data[0].is_cpu else "calls-cuda", "a") as log:
        print(len(data[0]), file=log)
    if len(data[0]) == 8 and os.path.exists("hold"):
        lock.parent.mkdir(parents=True, exist_ok=True)
        lock.touch()
        pathlib.Path("waiting").touch()
        while os.path.exists("hold"):
            time.sleep(0.05)
    return ref_kernel(data)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stored(folder):
    return [json.loads(path.read_text()) for path in folder.glob("results/*.json")]


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments):
        with (tmp_path / f"log{len(started)}").open("w") as log:
            command = [*COMMAND, *arguments]
            started.append(subprocess.Popen(command, cwd=tmp_path, env=environment(), stdout=log, stderr=log))
        return started[-1]

    write_variant(tmp_path, "waiting", WAITING)
    (tmp_path / "harness.yaml").write_text("protocol: {yardstick_samples: 0, rounds: 1, leaderboard: {max_samples: 3}}")
    (tmp_path / "hold").touch()
    yield start
    for process in started:
        process.kill()
        process.wait()


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_loses_nothing_and_resume_finishes(tmp_path, start, device, number):
    process = start("bench", "waiting.py", *SHAPES, "--device", device)
    wait_until(lambda: (tmp_path / "waiting").exists() and stored(tmp_path)[0]["results"])
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: not any(map(is_running, family)))
    (before,) = stored(tmp_path)
    assert (before["complete"], len(before["results"])) == (False, 1)
    assert "Incomplete" in harness("show", cwd=tmp_path).out
    if number == signal.SIGTERM:
        return

    for name in ("hold", f"calls-{device}"):
        (tmp_path / name).unlink()
    if number == signal.SIGINT:
        (tmp_path / "waiting.py").write_text("edited since")
    assert harness("bench", "--resume", cwd=tmp_path).code == 0
    (after,) = stored(tmp_path)
    assert (after["id"], after["complete"], after["results"][0]) == (before["id"], True, before["results"][0])
    assert [result["status"] for result in after["results"]] == ["pass", "pass"]
    assert set((tmp_path / f"calls-{device}").read_text().split()) == {"8"}
    assert "Nothing to resume" in harness("bench", "--resume", cwd=tmp_path).err


@pytest.mark.slow
def test_a_live_run_is_neither_overwritten_nor_resumed(tmp_path, start):
    first = start("test", "waiting.py", *SHAPES, "--device", "cpu", "--out", "run.json")
    wait_until((tmp_path / "waiting").exists)
    for arguments in (["test", "waiting.py"], ["bench", "--resume"]):
        second = harness(*arguments, "--out", "run.json", cwd=tmp_path)
        assert (second.code, "Another harness is writing" in second.err) == (2, True)
    (tmp_path / "hold").unlink()
    assert first.wait() == 0


@pytest.mark.gpu
def test_a_second_harness_waits_for_the_gpu(tmp_path, start):
    first = start("bench", "waiting.py", *SHAPES)
    wait_until((tmp_path / "waiting").exists)
    second = start("bench", "waiting.py", "--shape", "16x64x64")
    wait_until(lambda: "Another harness is using cuda:0" in (tmp_path / "log1").read_text())
    (tmp_path / "hold").unlink()
    assert (first.wait(), second.wait(), len(stored(tmp_path))) == (0, 0, 2)
    calls = [int(rows) for rows in (tmp_path / "calls-cuda").read_text().split()]
    assert calls == sorted(calls)


@pytest.mark.gpu
def test_a_stranger_on_the_gpu_is_a_warning(tmp_path):
    write_variant(tmp_path, "plain", "from reference import ref_kernel as custom_kernel")
    program = "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        stranger.stdout.readline()
        done = harness("bench", "plain.py", "--shape", SMALL, "--flush", "fast", cwd=tmp_path)
        stranger.kill()
    assert "another process was using the GPU" in done.said


def test_a_lock_is_held_by_one_process_at_a_time(tmp_path):
    program = """
import os, sys, time
from harness.running.locks import locked
for _ in range(30):
    with locked(sys.argv[1], lambda: None):
        os.mkdir("inside")
        time.sleep(0.001)
        os.rmdir("inside")
"""
    command = [sys.executable, "-c", program, str(tmp_path)]
    rivals = [subprocess.Popen(command, cwd=tmp_path, env=environment()) for _ in range(3)]
    assert [rival.wait() for rival in rivals] == [0, 0, 0]


@pytest.mark.parametrize(
    ("options", "words"), [("size=64k", "the disk is full"), ("ro", "cannot store a run here: Read-only file system")]
)
def test_a_full_or_read_only_disk_is_found_before_measuring(tmp_path, options, words):
    write_variant(tmp_path, "waiting", WAITING)
    (tmp_path / "results").mkdir()
    mounted = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-c"]
    mounted += [f'mount -t tmpfs -o {options} none results && exec "$@"', "sh"]
    if subprocess.run([*mounted, "true"], cwd=tmp_path, capture_output=True, check=False).returncode:
        pytest.skip("this user may not mount a private tmpfs")
    command = [*mounted, *COMMAND, "bench", "waiting.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True, check=False)
    assert (done.returncode, words in done.stderr) == (2, True)
    assert not list(tmp_path.glob("calls-*"))


@pytest.mark.slow
def test_every_finished_round_outlives_a_kill(start, tmp_path):
    counting = "import os, time\nfrom reference import ref_kernel as custom_kernel\n"
    counting += "print(file=open('workers', 'a'), flush=True)\ntime.sleep(600 * (len(open('workers').read()) > 3))\n"
    write_variant(tmp_path, "counting", counting)
    process = start("bench", "counting.py", "--shape", SMALL, "--rounds", "5", "--device", "cpu", "--jobs", "1")

    def rounds():
        return [len(row["rounds"]) for run in stored(tmp_path) for row in run["results"]]

    wait_until(lambda: rounds() == [3])
    process.kill()
    process.wait()
    assert rounds() == [3]
