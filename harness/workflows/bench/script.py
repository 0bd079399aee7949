"""`harness run`: run a script in a process that is set up like a worker."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import msgspec

from harness.config.aiter import find_checkout, package_in
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.jobs import Job, Script
from harness.model.records import Protocol
from harness.model.tasks import Check
from harness.model.variant import Variant
from harness.running.fork_server import launch_line


def run_script(
    workspace: Workspace,
    script: str,
    arguments: Sequence[str],
    device: str,
    *,
    is_module: bool = False,
    profile: bool = False,
    aiter: Path | None = None,
) -> NoReturn:
    """Replace this process with one that runs a script or a module on `device`."""
    path = Path(script)
    if not is_module and not path.is_file():
        raise HarnessError(f"{script} is not a file. To run a module, put -m before its name.")
    if profile and device not in ("auto", "cpu"):
        raise HarnessError("--profile counts in the emulator, so it needs --device cpu.")
    settings = workspace.settings
    aiter_source = aiter or settings.aiter_source or _enclosing_checkout()
    checkout = find_checkout(aiter_source)
    job = Job(
        task=Check(),
        problem=settings.problem,
        variant=Variant(name=path.stem, path=str(path.absolute()), source=b"", target=workspace.spec.target),
        set="test",
        cases=[],
        protocol=Protocol(mode="test", flush="none", rtol=settings.tolerance.rtol, atol=settings.tolerance.atol),
        timeout=0,
        compile_timeout=0,
        aiter_source=str(checkout.package) if checkout and aiter_source else None,
        import_paths=workspace.import_paths_for(path.absolute()),
    )
    launch = launch_line("harness.worker.script", "cpu" if profile else device)
    request = Script(job=job, module=script if is_module else None, profile=profile)
    command = [*launch.command, msgspec.json.encode(request).decode(), launch.device, *arguments]
    os.execve(command[0], command, launch.variables)


def _enclosing_checkout() -> Path | None:
    """Return the checkout of aiter that holds the current folder. Its tests must not run on another commit's code."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if package_in(folder)), None)
