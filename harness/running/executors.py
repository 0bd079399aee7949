"""Where work runs: on this machine, which is the default, or in Slurm jobs."""

import importlib.util
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import ExecutorName
from harness.running.runner import JobRunner, open_runner

T = TypeVar("T")


class Executor(Protocol):
    def map(self, functions: Sequence[Callable[[JobRunner], T]]) -> list[T]:
        """Call each function with a runner, and return their results in order. Their HarnessErrors are raised here.

        A function keeps one runner throughout, so whatever has to be compared on one GPU belongs in one function. On a
        cluster it runs in another process, which may be pre-empted. So it must pickle, and be safe to start again.
        """


@dataclass(frozen=True)
class Local:
    """The executor that runs everything on this machine, with one runner."""

    device: str = "auto"
    verbose: bool = False
    jobs: int | None = None

    def map(self, functions: Sequence[Callable[[JobRunner], T]]) -> list[T]:
        with open_runner(self.device, self.verbose, self.jobs) as runner:
            return [function(runner) for function in functions]


def choose_executor(workspace: Workspace, name: ExecutorName, device: str, verbose: bool = False) -> Executor:
    if name == "local":
        return Local(device, verbose)
    require_slurm()
    from harness.running.slurm.executor import Slurm

    return Slurm.of(workspace, device, verbose)


def require_slurm() -> None:
    """Raise unless Slurm can be used here. Call this before importing anything from `running.slurm`."""
    if not importlib.util.find_spec("submitit"):
        raise HarnessError("Slurm needs submitit: pip install 'mxfp4-harness[slurm]', or `make setup-slurm`.")
    for program in ("sbatch", "squeue", "scancel", "srun"):
        if not shutil.which(program):
            raise HarnessError(f"Slurm's {program} is not on the PATH. Run this on a login node of the cluster.")
