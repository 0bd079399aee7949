"""`harness run`: run a script in a process that is set up like a worker."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import msgspec

from harness.config.workspace import Workspace
from harness.model.jobs import Job
from harness.model.records import Protocol
from harness.model.tasks import Check
from harness.model.variant import Variant
from harness.running.fork_server import launch_line


def run_script(workspace: Workspace, script: Path, arguments: Sequence[str], device: str) -> NoReturn:
    """Replace this process with one that runs the script on `device`. The job only carries the settings to it."""
    settings = workspace.settings
    job = Job(
        task=Check(),
        problem=settings.problem,
        variant=Variant(name=script.stem, path=str(script.absolute()), source=b"", target=workspace.spec.target),
        set="test",
        cases=[],
        protocol=Protocol(mode="test", flush="none", rtol=settings.tolerance.rtol, atol=settings.tolerance.atol),
        timeout=0,
        compile_timeout=0,
        aiter_source=settings.aiter_source,
    )
    launch = launch_line("harness.worker.script", device)
    command = [*launch.command, msgspec.json.encode(job).decode(), launch.device, *arguments]
    os.execve(command[0], command, launch.variables)
