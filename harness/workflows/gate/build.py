"""Run a side's build command in its checkout."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from harness.config.workspace import Workspace
from harness.errors import Exit, HarnessError
from harness.running.executors import Executor, Local
from harness.running.progress import tell
from harness.running.runner import JobRunner
from harness.terminal import plain
from harness.workflows.gate.sides import Side

SHOWN_LINES = 8  # how many lines of a failed build's output the error shows
_TAIL_BYTES = 4096  # how much of the output's end is read to find them

T = TypeVar("T")


class BuildFailed(HarnessError):
    """A side's build has failed. For NEW that fails the gate. For BASE it leaves nothing to compare with."""

    code = "build-failed"

    def __init__(self, message: str, is_new: bool) -> None:
        super().__init__(message)
        self.exit_code = Exit.FAILED if is_new else Exit.NO_VERDICT


@dataclass(frozen=True)
class BuildContext:
    """The executor on which a gate measures, and the builds that must run before it does."""

    executor: Executor
    builds: Sequence[Callable[[], None]]

    def run(self, function: Callable[[JobRunner], T]) -> T:
        """Run the builds, then call `function` on the executor, and return what it returns."""
        if isinstance(self.executor, Local):
            # A build does not need the GPU, and must not hold its lock.
            self._build()
            return self.executor.map([function])[0]
        # A login node may lack the compilers, so the builds run in the same job as the function.
        return self.executor.map([partial(self._build_and_call, function)])[0]

    def _build(self) -> None:
        for run_build in self.builds:
            run_build()

    def _build_and_call(self, function: Callable[[JobRunner], T], runner: JobRunner) -> T:
        self._build()
        return function(runner)


def build(side: Side, is_new: bool) -> None:
    """Run the side's `gate.build` command, if it has one. Raise BuildFailed if the command fails or times out."""
    command = side.workspace.settings.gate.build
    if not command:
        return
    tell(f"Building {side.label}: {command}")
    with tempfile.TemporaryFile() as log:
        failure = _run_command(command, side.workspace, log)
        if failure:
            role = "NEW" if is_new else "BASE"
            headline = f"gate.build of {role} ({side.label}) {failure}."
            raise BuildFailed("\n  ".join([headline, *_last_lines(log)]), is_new)


def _run_command(command: str, workspace: Workspace, log: IO[bytes]) -> str | None:
    """Run a shell command in the workspace's folder. Return how it failed, or None if it succeeded."""
    timeout = workspace.settings.timeouts.compile
    # `python` must be the one that will import what is built, also in a venv that nobody activated.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    process = subprocess.Popen(
        command,
        shell=True,
        cwd=workspace.root,
        env={**os.environ, "PATH": search_path},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"timed out after {timeout:g} s (timeouts.compile)"
    finally:
        with suppress(ProcessLookupError):  # nothing of the build may run beside the measurement
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if code != 0:
        return f"exited with code {code}"
    return None


def _last_lines(log: IO[bytes]) -> list[str]:
    size = log.seek(0, os.SEEK_END)
    log.seek(max(0, size - _TAIL_BYTES))
    text = plain(log.read().decode(errors="replace"))
    return text.strip().splitlines()[-SHOWN_LINES:]
