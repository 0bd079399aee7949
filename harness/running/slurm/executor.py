"""The executor that calls each function in a Slurm job of its own."""

import secrets
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from harness.config.settings import SlurmSettings
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.running.devices import parse_devices
from harness.running.interrupts import Interrupted
from harness.running.progress import Progress
from harness.running.runner import JobRunner
from harness.running.slurm.job_array import ArraySpec, JobArray

T = TypeVar("T")


def job_folders(workspace: Workspace) -> Path:
    """Return the folder through which the login node and the jobs talk. All of them must see it."""
    return workspace.results / "slurm"


@dataclass(frozen=True)
class Slurm:
    settings: SlurmSettings
    home: Path
    verbose: bool = False
    jobs: int | None = None

    @classmethod
    def of(cls, workspace: Workspace, device: str, verbose: bool, jobs: int | None = None) -> "Slurm":
        names = parse_devices(device)
        if names not in (["auto"], ["all"], ["cpu"]):
            raise HarnessError(f"--device {device}: Slurm chooses the GPUs. Leave it out, and set slurm.gpus.")
        settings = workspace.settings.slurm
        if names == ["cpu"]:
            settings = replace(settings, gpus=0)
        return cls(settings, job_folders(workspace), verbose, jobs)

    def map(self, functions: Sequence[Callable[[JobRunner], T]]) -> list[T]:
        folder = self.prepare(secrets.token_hex(6), functions)
        with closing(Progress(first="submitting")) as progress:
            array = JobArray(folder, progress)
            try:
                array.advance()  # so that a controller that is down is told at once
                array.wait()
            except (HarnessError, Interrupted):
                array.cancel()  # nobody could take their answers later
                shutil.rmtree(folder, ignore_errors=True)
                raise
        answers = array.answers()  # where some are missing, the logs stay
        shutil.rmtree(folder, ignore_errors=True)
        for answer in answers:
            if isinstance(answer, HarnessError):
                raise answer
        return answers

    def prepare(self, name: str, functions: Sequence[Callable[[JobRunner], object]]) -> Path:
        """Write and return the folder of a JobArray. This is for a caller that may leave before the jobs end."""
        # The GPUs are named by number, so that a node on which torch sees none fails, and does not run on its CPU.
        device = ",".join(map(str, range(self.settings.gpus))) or "cpu"
        jobs = self.jobs or self.settings.cpus
        spec = ArraySpec(name=f"harness-{name}", settings=self.settings, device=device, verbose=self.verbose, jobs=jobs)
        shutil.rmtree(self.home / name, ignore_errors=True)
        JobArray.prepare(self.home / name, spec, functions)
        return self.home / name
