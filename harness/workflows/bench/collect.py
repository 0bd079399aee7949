"""Take over a run that was left with Slurm, by `--detach` or by a harness that was killed."""

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.running.executors import require_slurm
from harness.running.recorder import destination
from harness.store.files import read_run
from harness.store.references import find_run
from harness.workflows.bench.slurm_folder import SlurmFolder
from harness.workflows.recording import StoredRun


def collect(workspace: Workspace, reference: str | None, wait: bool) -> StoredRun:
    """Without a reference, the run that was submitted last."""
    folders = SlurmFolder.all_open(workspace)
    matching = [folder for folder in folders if folder.path.name.startswith((reference or "").lower())]
    if not reference and not folders:
        raise HarnessError(f"Nothing to collect: no run in {workspace.results} is with Slurm.")
    if not reference or len(matching) == 1:
        return take_over(workspace, matching[-1], wait)
    path = find_run(reference, workspace.results)
    run = read_run(path)
    if (folder := SlurmFolder.of(workspace, run.id)).is_open:
        return take_over(workspace, folder, wait)
    if not run.complete:
        raise HarnessError(f"Run {run.id} is not with Slurm. `harness bench --resume --out {path}` finishes it.")
    return StoredRun.of(run, path)


def take_over(workspace: Workspace, folder: SlurmFolder, wait: bool) -> StoredRun:
    require_slurm()
    from harness.workflows.bench.slurm import follow

    path, run_id = folder.run_path, folder.path.name
    if path.is_file() and path.stat().st_size and read_run(path).id != run_id:  # a later --out has taken the place
        path = workspace.results / f"{run_id}.json"
    with destination(path):
        return follow(folder, path, wait)
