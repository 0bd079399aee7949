"""Take over a run that was left with Slurm, by `--detach` or by a harness that was killed."""

from pathlib import Path

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.running.executors import require_slurm
from harness.running.recorder import destination
from harness.store.files import read_run
from harness.store.references import find_run
from harness.workflows.bench.slurm_folder import SlurmFolder
from harness.workflows.recording import StoredRun


def collect(workspace: Workspace, reference: str | None, wait: bool) -> StoredRun:
    """Return the run that `reference` names, with what its Slurm jobs have measured.

    Without a reference, this is the run that was submitted last. With `wait`, it first waits for the jobs to end.
    """
    folders = SlurmFolder.all_open(workspace)
    if not reference:
        if not folders:
            raise HarnessError(f"Nothing to collect: no run in {workspace.results} is waiting for Slurm jobs.")
        return take_over(workspace, folders[-1], wait)
    matching = [folder for folder in folders if folder.run_id.startswith(reference.lower())]
    if len(matching) == 1:
        return take_over(workspace, matching[0], wait)

    path = find_run(reference, workspace.results)
    run = read_run(path)
    folder = SlurmFolder.of(workspace, run.id)
    if folder.is_open:
        return take_over(workspace, folder, wait)
    if not run.complete:
        raise HarnessError(
            f"Run {run.id} is not waiting for Slurm jobs. `harness bench --resume --out {path}` finishes it."
        )
    return StoredRun.of(run, path)


def take_over(workspace: Workspace, folder: SlurmFolder, wait: bool) -> StoredRun:
    """Hold the file of a run that is with Slurm, merge its jobs' results into it, and return the run."""
    require_slurm()
    from harness.workflows.bench.slurm import follow  # this imports submitit, which is optional

    path = folder.run_path
    if _holds_another_run(path, folder.run_id):  # a later run was given the same --out
        path = workspace.results / f"{folder.run_id}.json"
    with destination(path):
        return follow(folder, path, wait)


def _holds_another_run(path: Path, run_id: str) -> bool:
    if not path.is_file() or path.stat().st_size == 0:
        return False
    return read_run(path).id != run_id
