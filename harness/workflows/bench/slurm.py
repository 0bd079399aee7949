"""Measure a run on Slurm. Each job stores a part in a shared folder, and the parts merge into one ordinary run."""

import math
import os
import secrets
import shutil
import signal
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import Run
from harness.model.variant import Variant
from harness.running.interrupts import Interrupted
from harness.running.progress import Progress, tell
from harness.running.recorder import Recorder
from harness.running.runner import JobRunner
from harness.running.slurm.executor import Slurm
from harness.running.slurm.job_array import JobArray
from harness.running.slurm.node import TryAgain
from harness.store.files import read_run, write_run, write_whole
from harness.workflows.bench.slurm_folder import SlurmFolder
from harness.workflows.forecast import forecast_for_slurm
from harness.workflows.merging import add_controls, add_yardsticks, result_key, sort_and_warn
from harness.workflows.recording import Recording, StoredRun
from harness.workflows.session import Session, control_variant

OTHER_VERSIONS = "some jobs ran under other library or driver versions than the first"


@dataclass(frozen=True)
class Part:
    """The function that one Slurm job calls. If the job is started again, it goes on where it stopped."""

    open_session: Callable[[JobRunner], Session]
    begun: Recording  # this job's variants, with the results that they had when the run was submitted
    control: Variant | None
    header: Path  # the file with the environment and protocol that the first job found

    def __call__(self, runner: JobRunner) -> None:
        try:
            session = self.open_session(runner)
            run = self._open_run(session)
            recording = replace(self.begun, run=run)
            session = session.adopt(run)
            session.announce(recording)
            recorder = Recorder(run, self.begun.path)
            try:
                session.fill(recording, recorder, self.control)
            finally:
                recorder.save()
        except HarnessError as error:
            raise TryAgain(str(error)) from None

    def _open_run(self, session: Session) -> Run:
        """Return this job's part of the run, with the environment and the protocol that all jobs share."""
        first = self._agree_on_header(session)
        here = session.environment
        if here.model != first.environment.model:
            raise HarnessError(
                f"this node has {here.model} and the run is on {first.environment.model}, which cannot "
                "share a ranking. Choose one model with slurm.partition, or a constraint in slurm.options"
            )
        path = self.begun.path
        run = read_run(path) if path.exists() else structs.replace(self.begun.run)
        run.add_warnings(first.coded_warnings)
        run.environment = first.environment
        run.protocol = first.protocol
        if here != first.environment:
            run.warn(OTHER_VERSIONS, "other-versions")
        return run

    def _agree_on_header(self, session: Session) -> Run:
        """Write the header unless another job has, and return it. So the first job fixes the model and the protocol."""
        ours = structs.replace(self.begun.run, results=[], warnings=[], warning_codes=[])
        session.adopt(ours)
        draft = self.header.with_name(f".{secrets.token_hex(8)}")
        write_run(ours, draft)
        with suppress(FileExistsError):
            os.link(draft, self.header)  # unlike a rename, this replaces nothing
        draft.unlink()
        return read_run(self.header)


def submit(
    workspace: Workspace,
    recording: Recording,
    slurm: Slurm,
    *,
    open_session: Callable[[JobRunner], Session],
    wait: bool,
) -> StoredRun:
    """Submit jobs that measure what the run lacks, and return the run. The caller holds the run's file.

    Each job calls `open_session` on its node, so that function must be picklable.
    """
    run = recording.run
    if text := forecast_for_slurm(workspace, recording):
        tell(text)
    folder = SlurmFolder.of(workspace, run.id)
    shares = _divide(recording, folder, slurm.settings.variants_per_job)
    control = control_variant(workspace, recording.variants) if recording.is_timed else None
    parts = [Part(open_session=open_session, begun=share, control=control, header=folder.header) for share in shares]
    slurm.prepare(run.id, parts)
    write_run(run, folder.begun)
    write_whole(folder.destination, os.fsencode(recording.path.absolute()))
    return follow(folder, recording.path, wait, is_new=True)


def _divide(recording: Recording, folder: SlurmFolder, variants_per_job: int) -> list[Recording]:
    """Divide the unfinished variants among jobs, and return each job's share. The first also gets the yardsticks."""
    run = recording.run
    by_name = {missing.variant.name: missing.variant for missing in recording.missing()}
    unfinished = list(by_name.values())
    job_count = max(1, math.ceil(len(unfinished) / variants_per_job))
    shares = []
    for index in range(job_count):
        variants = unfinished[index::job_count]
        names = {variant.name for variant in variants}
        results = [result for result in run.results if result.variant in names]
        yardsticks = run.yardsticks if index == 0 else []
        begun = structs.replace(run, plan=None, results=results, yardsticks=yardsticks)
        shares.append(replace(recording, run=begun, variants=variants, path=folder.part(index)))
    return shares


def follow(folder: SlurmFolder, path: Path, wait: bool, is_new: bool = False) -> StoredRun:
    """Submit the jobs that are due, merge their parts into the run in `path`, and return it. The caller holds `path`.

    With `wait`, this goes on until the jobs have ended, and replaces those that are lost. `is_new` says that no job of
    this run has been submitted yet.
    """
    run = read_run(folder.begun)
    recorder = Recorder(run, path)
    submitted = not is_new
    pending = True
    stopped_by: Interrupted | HarnessError | None = None
    with closing(Progress(first="asking Slurm")) as progress:
        array = JobArray(folder.path, progress)
        progress.expect(_planned_result_count(run))
        progress.advance(len(run.results))
        gather = partial(_gather_parts, folder, run, recorder, progress)
        try:
            pending = array.advance()
            submitted = True
            if pending and wait:
                array.wait(gather)
                pending = False
            if not pending:
                array.answers()  # this raises if a job never finished
                run.complete = True
        except Interrupted as interruption:
            stopped_by = interruption
            if interruption.number != signal.SIGHUP:  # a dropped connection does not mean that the user wants to stop
                array.cancel()
                pending = False
        except HarnessError as error:
            if not submitted:  # there is no run to keep
                shutil.rmtree(folder.path)
                raise
            stopped_by = error
        gather()
    sort_and_warn(run)
    recorder.save()
    if not pending:
        folder.close(keep_logs=isinstance(stopped_by, HarnessError))
    return StoredRun.of(run, path, stopped_by=stopped_by, pending=pending)


def _planned_result_count(run: Run) -> int:
    if not run.plan:
        return 0
    case_count = sum(len(cases) for cases in run.plan.cases.values())
    return len(run.plan.variants) * case_count


def _gather_parts(folder: SlurmFolder, run: Run, recorder: Recorder, progress: Progress) -> None:
    """Merge the parts that have changed into the run, and save it if that is due."""
    for part in folder.changed_parts():
        known = len(run.results)
        _merge_part(run, part)
        progress.advance(len(run.results) - known)
        recorder.mark_changed()
    recorder.save_if_due()


def _merge_part(run: Run, part: Run) -> None:
    """Add a job's part to the run. Where the run has a result already, the part's result takes its place."""
    run.environment = part.environment
    run.protocol = part.protocol
    run.add_warnings(part.coded_warnings)
    by_key = {result_key(result): result for result in (*run.results, *part.results)}
    run.results = list(by_key.values())
    add_controls(run, part.controls)
    for measured in part.yardsticks:
        add_yardsticks(run, measured)
