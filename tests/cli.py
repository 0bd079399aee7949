"""Run the real command."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.running.fork_server import GPU_NODES
from tests import forked_command

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "harness"]
SMALL = "4x64x128"
# Each different environment imports torch again, so this is empty where it would change nothing.
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""} if any(Path(node).exists() for node in GPU_NODES) else {}


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def said(self):
        """Everything printed, on one line, so that wrapping does not matter."""
        return " ".join(f"{self.out} {self.err}".split())


def environment(**extra):
    folders = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), str(ROOT)]
    path = os.pathsep.join(dict.fromkeys(filter(None, folders)))
    return {**os.environ, "PYTHONPATH": path, **{name: str(value) for name, value in extra.items()}}


_AT_START = environment()  # before any test patches it


def warm_environment(**extra):
    """In it, a command forks its workers from a server that has torch imported."""
    return environment(**{"HARNESS_KEEP_WARM": 300, **extra})


def keep_warm(monkeypatch):
    """Let the Python API in this process use the server that the commands use."""
    for name in ("HARNESS_KEEP_WARM", "PYTHONPATH"):
        monkeypatch.setenv(name, warm_environment()[name])


def harness(*arguments, cwd, env=None, timeout=900):
    """The command, forked where it can be. For a start from nothing, run `COMMAND` in `environment()`."""
    arguments, variables = list(map(str, arguments)), warm_environment(**(env or {}))
    if _server().fits(variables):
        return Done(*_server().run(arguments, cwd, variables, timeout))
    done = subprocess.run(
        [*COMMAND, *arguments], cwd=cwd, env=variables, capture_output=True, text=True, timeout=timeout, check=False
    )
    return Done(done.returncode, done.stdout, done.stderr)


@cache
def _server():
    return forked_command.Server(_AT_START)


def git(folder, *arguments):
    settings = ["-c", "user.name=Tester", "-c", "user.email=tester@example.invalid", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *settings, *arguments], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def write_variant(folder, name, source):
    path = Path(folder) / f"{name}.py"
    path.write_text(textwrap.dedent(source))
    return path


def by_variant(run):
    """A run's results, as lists by variant."""
    rows = {}
    for result in run["results"]:
        rows.setdefault(result["variant"], []).append(result)
    return rows
