"""A run on Slurm. Each job stores a part of it in a shared folder, and the parts are merged into one ordinary run."""

import math
import os
import secrets
import shutil
import signal
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import Run
from harness.model.variant import Variant
from harness.running.interrupts import Interrupted
from harness.running.progress import Progress
from harness.running.recorder import Recorder
from harness.running.runner import JobRunner
from harness.running.slurm.executor import Slurm
from harness.running.slurm.job_array import JobArray
from harness.running.slurm.node import TryAgain
from harness.store.files import read_run, write_run, write_whole
from harness.workflows.bench.placement import Placement
from harness.workflows.bench.slurm_folder import SlurmFolder
from harness.workflows.recording import Recording, StoredRun, add_controls, add_yardsticks, result_key, tidy
from harness.workflows.session import Session, control_variant

OTHER_VERSIONS = "some jobs ran under other library or driver versions than the first"


@dataclass(frozen=True)
class Part:
    """The work of one job. Started again, it goes on where it stopped."""

    workspace: Workspace
    place: Placement
    begun: Recording  # these variants, with what the run had of them when it was submitted
    control: Variant | None
    header: Path

    def __call__(self, runner: JobRunner) -> None:
        try:
            session = self.place.session(self.workspace, runner)
            run = self._open(session)
            recorder = Recorder(run, self.begun.path)
            try:
                session.adopt(run).fill(replace(self.begun, run=run), recorder, self.control)
            finally:
                recorder.save()
        except HarnessError as error:
            raise TryAgain(str(error)) from None

    def _open(self, session: Session) -> Run:
        """The first job to start fixes the device model and the protocol for all."""
        runner, path = session.runner, self.begun.path
        ours = structs.replace(self.begun.run, results=[], warnings=[], warning_codes=[])
        session.adopt(ours)
        draft = self.header.with_name(f".{secrets.token_hex(8)}")
        write_run(ours, draft)
        with suppress(FileExistsError):
            os.link(draft, self.header)  # unlike a rename, this replaces nothing
        draft.unlink()
        first = read_run(self.header)
        if runner.environment.model != first.environment.model:
            raise HarnessError(
                f"this node has {runner.environment.model} and the run is on {first.environment.model}, which cannot "
                "share a ranking. Choose one model with slurm.partition, or a constraint in slurm.options"
            )
        run = read_run(path) if path.exists() else structs.replace(self.begun.run)
        run.add_warnings(first.coded_warnings)
        run.environment, run.protocol = first.environment, first.protocol
        if runner.environment != first.environment:
            run.warn(OTHER_VERSIONS, "other-versions")
        return run


def submit(workspace: Workspace, recording: Recording, place: Placement) -> StoredRun:
    """Have Slurm measure what the run lacks. The caller holds its file."""
    run, path = recording.run, recording.path
    slurm = Slurm.of(workspace, place.device, place.verbose, place.jobs)
    folder = SlurmFolder.of(workspace, run.id)
    lacking = list({variant.name: variant for variant, _, _ in recording.missing()}.values())
    count = max(1, math.ceil(len(lacking) / slurm.settings.variants_per_job))
    control = control_variant(workspace, recording.variants) if recording.is_timed else None
    parts = []
    for index in range(count):
        variants = lacking[index::count]
        names = {variant.name for variant in variants}
        results = [result for result in run.results if result.variant in names]
        begun = structs.replace(run, plan=None, results=results, yardsticks=run.yardsticks if index == 0 else [])
        share = replace(recording, run=begun, variants=variants, path=folder.part(index))
        parts.append(Part(workspace, place, share, control, folder.header))
    slurm.prepare(run.id, parts)
    write_run(run, folder.begun)
    write_whole(folder.destination, os.fsencode(path.absolute()))
    return follow(folder, path, wait=not place.detach, is_new=True)


def follow(folder: SlurmFolder, path: Path, wait: bool, is_new: bool = False) -> StoredRun:
    """Merge the parts as they grow, and replace lost jobs. The caller holds `path`."""
    run = read_run(folder.begun)
    recorder, going = Recorder(run, path), True
    stopped_by: Interrupted | HarnessError | None = None
    with closing(Progress(first="asking Slurm")) as progress:
        array = JobArray(folder.path, progress)
        progress.expect(len(run.plan.variants) * sum(map(len, run.plan.cases.values())) if run.plan else 0)
        progress.advance(len(run.results))

        def gather() -> None:
            for part in folder.changed_parts():
                progress.advance(_merge(run, part))
                recorder.mark_changed()
            recorder.save_if_due()

        try:
            going = array.advance()
            is_new = False
            if going and wait:
                array.wait(gather)
                going = False
            if not going:
                array.answers()
                run.complete = True
        except Interrupted as interruption:
            stopped_by = interruption
            if interruption.number != signal.SIGHUP:  # a dropped connection is no wish to stop
                array.cancel()
                going = False
        except HarnessError as error:
            if is_new:  # nothing was submitted, so there is no run to keep
                shutil.rmtree(folder.path)
                raise
            stopped_by = error
        gather()
    tidy(run)
    recorder.save()
    if not going:
        folder.close(keep_logs=isinstance(stopped_by, HarnessError))
    return StoredRun.of(run, path, stopped_by, pending=going)


def _merge(run: Run, part: Run) -> int:
    """Gives the number of new results. Where the run has a result already, the part's takes its place."""
    run.environment, run.protocol = part.environment, part.protocol
    run.add_warnings(part.coded_warnings)
    before = len(run.results)
    run.results = list({result_key(result): result for result in (*run.results, *part.results)}.values())
    add_controls(run, part.controls)
    for measured in part.yardsticks:
        add_yardsticks(run, measured)
    return len(run.results) - before
