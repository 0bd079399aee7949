"""`--official`: once our run is complete, give the same variants and cases to the problem's own evaluator."""

from msgspec.structs import replace

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.jobs import Job
from harness.model.records import Run
from harness.model.tasks import RunEvaluator
from harness.problem.folder.spec import FolderSpec
from harness.running.devices import parse_devices
from harness.running.interrupts import Interrupted
from harness.running.recorder import Recorder, destination
from harness.running.runner import open_runner
from harness.store.files import read_run
from harness.workflows.bench.placement import Placement
from harness.workflows.recording import Recording, StoredRun, result_key
from harness.workflows.session import Session

# An evaluator warms up for as long as it times a case, which is two minutes at most, before it reports anything.
WARM_UP_SECONDS = 120


def ask_for_official(workspace: Workspace, recording: Recording, place: Placement, resuming: bool) -> None:
    """Note `--official` in the run, or raise if the evaluator cannot run. Call this before anything is measured."""
    if not isinstance(spec := workspace.spec, FolderSpec):
        raise HarnessError(
            "--official runs a problem folder's eval.py, which the harness does not ship. "
            "Add --problem CHECKOUT/problems/amd_202602/mxfp4-mm, from github.com/gpu-mode/reference-kernels."
        )
    if (main := spec.task.document.config.main) not in spec.task.files:
        raise spec.task.error(f"--official needs {main}, and files has no entry with that name")
    devices = parse_devices(place.device)
    if resuming or place.executor == "slurm" or devices == ["all"] or len(devices) > 1:
        raise HarnessError("--official compares two runs on one device. Leave out --resume, Slurm and further devices.")
    recording.options.official = True
    recording.run.command.append("--official")


def cross_check(workspace: Workspace, recording: Recording, place: Placement) -> StoredRun:
    interrupted = None
    with destination(recording.path), open_runner(place.device, place.verbose, jobs=1) as runner:
        run = read_run(recording.path)
        ours = {result_key(row): row for row in run.results}
        session = place.session(workspace, runner).adopt(run)
        try:
            for _, theirs in session.results(_jobs(session, recording, run), alone=True):
                own = ours[result_key(theirs)]
                theirs.set_warnings(
                    {text: code for text, code in theirs.coded_warnings.items() if text not in own.warnings}
                )
                run.official.append(replace(theirs, fidelity=own.fidelity, stand_in=own.stand_in))
        except Interrupted as signal:
            interrupted = signal
            run.warn("the official evaluator was interrupted", "interrupted")
        finally:
            Recorder(run, recording.path).save()
    return StoredRun.of(run, recording.path, interrupted)


def _jobs(session: Session, recording: Recording, run: Run) -> list[Job]:
    jobs = []
    for variant in recording.variants:
        for case_set in recording.cases:
            rows = [row for row in run.results if (row.variant, row.set) == (variant.name, case_set)]
            if not (rows := [row for row in rows if row.status != "unsupported"]):
                continue
            # A hundred samples of an emulated kernel would take long, and mean nothing.
            timed = case_set == "benchmark" and not any(row.fidelity == "emulated" for row in rows)
            job = session.job(RunEvaluator(), variant, case_set, [row.case for row in rows])
            job.protocol = replace(run.protocol, mode=run.protocol.mode if timed else "test")
            job.timeout += WARM_UP_SECONDS * (timed and not session.timeout)
            jobs.append(job)
    return jobs
