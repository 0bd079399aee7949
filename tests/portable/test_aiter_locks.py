"""aiter's build locks, with a module that takes them as aiter's does: empty, or stamped with a process and a host."""

import socket
import subprocess
import sys

import pytest

from tests.cli import environment

BATON = """
import os, socket

class FileBaton:
    def __init__(self, lock_file_path):
        self.lock_file_path = lock_file_path

    def try_acquire(self):
        try:
            with open(self.lock_file_path, "x") as file:
                file.write({stamp})
        except FileExistsError:
            return False
        return True

    def release(self):
        os.remove(self.lock_file_path)
"""
STAMPS = {"empty": "''", "stamped": r"f'{os.getpid()}\n{socket.gethostname()}\n'"}
WORKER = """
from pathlib import Path
from harness.portable import real_aiter
real_aiter.isolate(Path("configs"))
from file_baton import FileBaton
baton = FileBaton("lock_module")
print("asks", flush=True)
acquired = baton.try_acquire()
print("builds" if acquired else "waits", flush=True)
if acquired:
    input()
    baton.release()
"""


@pytest.fixture(params=STAMPS)
def start(request, tmp_path):
    (tmp_path / "file_baton.py").write_text(BATON.format(stamp=STAMPS[request.param]))
    workers = []

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers.append(subprocess.Popen([sys.executable, "-c", WORKER], cwd=tmp_path, env=environment(), **pipes))
        assert workers[-1].stdout.readline() == "asks\n"
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        worker.wait()


def test_a_killed_workers_lock_is_taken_over_by_one_that_waits_and_by_a_later_one(start, tmp_path):
    first = start()
    assert first.stdout.readline() == "builds\n"
    second = start()
    first.kill()
    assert second.stdout.readline() == "builds\n"
    second.kill()
    second.wait()
    third = start()
    assert third.stdout.readline() == "builds\n"
    third.communicate("\n")
    assert not (tmp_path / "lock_module").exists()


def test_a_finished_build_is_not_repeated(start):
    first = start()
    assert first.stdout.readline() == "builds\n"
    second = start()
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(0.3)
    first.communicate("\n")
    assert second.stdout.readline() == "waits\n"


@pytest.mark.parametrize("start", ["stamped"], indirect=True)
def test_aiters_stamp_stays_so_that_another_aiter_does_not_break_a_live_lock(start, tmp_path):
    worker = start()
    assert worker.stdout.readline() == "builds\n"
    assert (tmp_path / "lock_module").read_text().splitlines()[:2] == [str(worker.pid), socket.gethostname()]


@pytest.mark.parametrize(("start", "text"), [("empty", ""), ("stamped", "1\nanother-host\n")], indirect=["start"])
def test_another_programs_lock_is_left_alone(start, text, tmp_path):
    (tmp_path / "lock_module").write_text(text)
    assert start().stdout.readline() == "waits\n"
    assert (tmp_path / "lock_module").exists()
