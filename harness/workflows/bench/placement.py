"""Where and how a run is measured: here, or in Slurm jobs."""

from dataclasses import dataclass
from functools import partial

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
    """The options that say where a run is measured, and with which flush and time limit."""

    device: str = "auto"
    jobs: int | None = None
    executor: ExecutorName | None = None  # None means local, or for a resumed run the executor that it began with
    detach: bool = False
    flush: FlushChoice | None = None
    timeout: float | None = None
    verbose: bool = False

    def session(self, workspace: Workspace, runner: JobRunner) -> Session:
        """Return a session on this runner, with the flush and the time limit that were asked for."""
        return Session(config=workspace, runner=runner, flush=self.flush, timeout=self.timeout)

    def finish(self, workspace: Workspace, recording: Recording) -> StoredRun:
        """Measure what the run lacks, and return it. The caller holds the run's file."""
        if self.executor == "slurm":
            return self._finish_on_slurm(workspace, recording)
        if self.detach:
            raise UsageError("--detach works only for a run on Slurm. Add --executor slurm.")
        with open_runner(self.device, self.verbose, self.jobs) as runner:
            return self.session(workspace, runner).complete(recording)

    def _finish_on_slurm(self, workspace: Workspace, recording: Recording) -> StoredRun:
        require_slurm()
        # These import submitit, which is optional.
        from harness.running.slurm.executor import Slurm
        from harness.workflows.bench.slurm import submit

        slurm = Slurm.of(workspace, self.device, self.verbose, self.jobs)
        return submit(workspace, recording, slurm, open_session=partial(self.session, workspace), wait=not self.detach)
