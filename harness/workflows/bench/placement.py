"""Where and how a run is measured: here, or in Slurm jobs."""

from dataclasses import dataclass

from harness.config.settings import FlushChoice
from harness.config.workspace import Workspace
from harness.errors import UsageError
from harness.model.records import ExecutorName
from harness.running.executors import require_slurm
from harness.running.runner import JobRunner, open_runner
from harness.workflows.recording import Recording, StoredRun
from harness.workflows.session import Session


@dataclass(frozen=True)
class Placement:
    device: str = "auto"
    jobs: int | None = None
    executor: ExecutorName | None = None  # None: local, or for a resumed run the one that it began with
    detach: bool = False
    flush: FlushChoice | None = None
    timeout: float | None = None
    verbose: bool = False

    def session(self, workspace: Workspace, runner: JobRunner) -> Session:
        return Session(config=workspace, runner=runner, flush=self.flush, timeout=self.timeout)

    def finish(self, workspace: Workspace, recording: Recording) -> StoredRun:
        """Measure what the run lacks. The caller holds its file."""
        if self.executor == "slurm":
            require_slurm()
            from harness.workflows.bench.slurm import submit

            return submit(workspace, recording, self)
        if self.detach:
            raise UsageError("--detach leaves a run with Slurm. Add --executor slurm.")
        with open_runner(self.device, self.verbose, self.jobs) as runner:
            return self.session(workspace, runner).complete(recording)
