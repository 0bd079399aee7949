"""Finish a run that was cut short, with the sources, cases and protocol that it began with."""

from dataclasses import replace
from pathlib import Path

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import Mode, PlannedVariant, Run
from harness.model.variant import Variant
from harness.running.recorder import destination
from harness.store.catalog import scan
from harness.store.files import read_run
from harness.workflows.bench.collect import take_over
from harness.workflows.bench.placement import Placement
from harness.workflows.bench.slurm_folder import SlurmFolder
from harness.workflows.recording import Recording, StoredRun
from harness.workflows.sources import find_variant


def unfinished_run(workspace: Workspace, out: Path | None, mode: Mode | None = None) -> Path:
    if out:
        return out
    for path, header in reversed(scan(workspace.results).runs_of(workspace.spec.name)):
        if not header.complete and mode in (None, header.protocol.mode) and not read_run(path).pairing:
            return path
    runs = f"{mode} run" if mode else "run"
    raise HarnessError(f"Nothing to resume: every {runs} of {workspace.spec.name} in {workspace.results} is complete.")


def resume_run(workspace: Workspace, path: Path, place: Placement, offered: list[Variant]) -> StoredRun:
    """`offered` are further files in which to look for the run's sources."""
    if (folder := SlurmFolder.of(workspace, read_run(path).id)).is_open:
        if place.executor == "local":
            raise HarnessError(
                f"{path} is still with Slurm. `harness collect` waits for it, and Ctrl-C there cancels it."
            )
        return take_over(workspace, folder, wait=not place.detach)
    with destination(path):
        run = read_run(path)  # again, now that nobody else can be writing it
        if run.complete or not run.plan:
            raise HarnessError(f"Nothing to resume: {path} is {'complete' if run.complete else 'without a plan'}.")
        if run.problem != workspace.spec.name:
            raise HarnessError(f"{path} is a run of {run.problem}, not of {workspace.spec.name}. Pass its --problem.")
        if run.pairing:
            raise HarnessError(f"{path} is one side of a gate, and both are measured together. Run the gate again.")
        if run.environment.backend and run.protocol.problem_sha256 != workspace.spec.sha256:
            raise HarnessError(f"{path} was begun with other files of {run.problem}. Pass the --problem that it had.")
        variants = [_recover(planned, workspace, offered, run) for planned in run.plan.variants]
        traces = workspace.reports / "traces" if run.protocol.mode == "profile" else None
        device = "cpu" if place.device == "auto" and not run.environment.platform.is_gpu else place.device
        executor = place.executor or run.options.executor
        flush = place.flush if run.protocol.flush == "none" else run.protocol.flush
        place = replace(place, device=device, executor=executor, flush=flush)
        workspace = workspace.with_rounds(run.options.rounds)
        return place.finish(workspace, Recording(run, variants, run.plan.cases, path, run.options, traces))


def _recover(planned: PlannedVariant, workspace: Workspace, offered: list[Variant], run: Run) -> Variant:
    if variant := find_variant(workspace, run, planned.name, [Path(given.path) for given in offered]):
        return variant
    raise HarnessError(
        f"Run {run.id} needs {planned.path} as it was then, and that file has changed or moved. "
        "Name a copy of it: `harness bench --resume FILE`."
    )
