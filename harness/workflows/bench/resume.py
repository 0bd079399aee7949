"""Finish a run that was cut short, with the sources, cases and protocol that it began with."""

from dataclasses import replace
from pathlib import Path

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import Mode, Plan, PlannedVariant, Run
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
    """Return the file of the run to resume: `out` if it is given, else the newest incomplete run, of `mode` if given.

    The sides of a gate are passed over, because they cannot be resumed.
    """
    if out:
        return out
    for path, header in reversed(scan(workspace.results).runs_of(workspace.spec.name)):
        if header.complete or mode not in (None, header.protocol.mode):
            continue
        if not read_run(path).pairing:
            return path
    runs = f"{mode} run" if mode else "run"
    raise HarnessError(f"Nothing to resume: every {runs} of {workspace.spec.name} in {workspace.results} is complete.")


def resume_run(workspace: Workspace, path: Path, placement: Placement, offered: list[Variant]) -> StoredRun:
    """Measure what the run in `path` lacks, and return the run. Its sources are also looked for among `offered`."""
    folder = SlurmFolder.of(workspace, read_run(path).id)
    if folder.is_open:
        if placement.executor == "local":
            raise HarnessError(
                f"{path} is still waiting for Slurm jobs. "
                "`harness collect` waits for them, and Ctrl-C there cancels them."
            )
        return take_over(workspace, folder, wait=not placement.detach)
    with destination(path):
        run = read_run(path)  # read it again, now that nobody else can be writing it
        plan = _plan_to_resume(workspace, run, path)
        variants = [_recover_variant(workspace, run, planned, offered) for planned in plan.variants]
        recording = Recording(run=run, variants=variants, cases=plan.cases, path=path, options=run.options)
        if run.protocol.mode == "profile":
            recording.output_folder = workspace.reports / "traces"
        return _placement_as_begun(placement, run).finish(workspace.with_rounds(run.options.rounds), recording)


def _plan_to_resume(workspace: Workspace, run: Run, path: Path) -> Plan:
    """Return the run's plan, or raise if the run cannot be resumed in this workspace."""
    if run.complete:
        raise HarnessError(f"Nothing to resume: {path} is complete.")
    if not run.plan:
        raise HarnessError(f"Nothing to resume: {path} does not record which cases it was meant to run.")
    if run.problem != workspace.spec.name:
        raise HarnessError(f"{path} is a run of {run.problem}, not of {workspace.spec.name}. Pass its --problem.")
    if run.pairing:
        raise HarnessError(f"{path} is one side of a gate, and both are measured together. Run the gate again.")
    if run.environment.backend and run.protocol.problem_sha256 != workspace.spec.sha256:
        raise HarnessError(
            f"{path} was begun with a different version of {run.problem}. "
            "Pass --problem with the folder as it was then."
        )
    return run.plan


def _placement_as_begun(placement: Placement, run: Run) -> Placement:
    """Return the placement with the run's own flush, and with its device and executor unless the user chose others."""
    if placement.device == "auto" and not run.environment.platform.is_gpu:
        placement = replace(placement, device="cpu")
    if not placement.executor:
        placement = replace(placement, executor=run.options.executor)
    if run.protocol.flush != "none":
        placement = replace(placement, flush=run.protocol.flush)
    return placement


def _recover_variant(workspace: Workspace, run: Run, planned: PlannedVariant, offered: list[Variant]) -> Variant:
    """Return the variant with the source that the run began with, or raise if that source is gone."""
    variant = find_variant(workspace, run, planned.name, [Path(given.path) for given in offered])
    if variant:
        return variant
    raise HarnessError(
        f"Run {run.id} needs {planned.path} as it was then, and that file has changed or moved. "
        "Name a copy of it: `harness bench --resume FILE`."
    )
