"""`--official`: once our run is complete, give the same variants and cases to the problem's own evaluator."""

from msgspec.structs import replace

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.jobs import Job
from harness.model.records import CaseSet, Run
from harness.model.rules import SERVING
from harness.model.tasks import RunEvaluator
from harness.model.variant import Variant
from harness.problem.folder.spec import FolderSpec
from harness.running.devices import parse_devices
from harness.running.interrupts import Interrupted
from harness.running.recorder import Recorder, destination
from harness.running.runner import open_runner
from harness.store.files import read_run
from harness.workflows.bench.placement import Placement
from harness.workflows.merging import result_key
from harness.workflows.recording import Recording, StoredRun
from harness.workflows.session import Session

# An evaluator warms up for as long as it times a case, which is two minutes at most, before it reports anything.
WARM_UP_SECONDS = 120


def ask_for_official(workspace: Workspace, recording: Recording, placement: Placement, resuming: bool) -> None:
    """Note `--official` in the run, or raise if the evaluator cannot run. Call this before anything is measured."""
    spec = workspace.spec
    if not isinstance(spec, FolderSpec):
        raise HarnessError(
            "--official runs a problem folder's eval.py, which the harness does not ship. "
            "Add --problem CHECKOUT/problems/amd_202602/mxfp4-mm, from github.com/gpu-mode/reference-kernels."
        )
    if recording.run.protocol.mode == SERVING:
        raise HarnessError(
            "--official runs the problem's eval.py, which does not support --rules serving. Leave one of them out."
        )
    main = spec.task.document.config.main
    if main not in spec.task.files:
        raise spec.task.error(f"--official needs {main}, and `files` has no entry with that name")
    devices = parse_devices(placement.device)
    if resuming or placement.executor == "slurm" or devices == ["all"] or len(devices) > 1:
        raise HarnessError(
            "--official needs a new run on one local device. Leave out --resume, Slurm and any further devices."
        )
    recording.options.official = True
    recording.run.command.append("--official")


def run_official_evaluator(workspace: Workspace, recording: Recording, placement: Placement) -> StoredRun:
    """Run the evaluator on the variants and cases of a stored run, and return the run with its results added."""
    interrupted = None
    with destination(recording.path), open_runner(placement.device, placement.verbose, jobs=1) as runner:
        run = read_run(recording.path)
        session = placement.session(workspace, runner).adopt(run)
        try:
            _add_official_results(session, recording, run)
        except Interrupted as signal:
            interrupted = signal
            run.warn("the official evaluator was interrupted", "interrupted")
        finally:
            Recorder(run, recording.path).save()
    return StoredRun.of(run, recording.path, stopped_by=interrupted)


def _add_official_results(session: Session, recording: Recording, run: Run) -> None:
    """Add each of the evaluator's results to the run as it comes, without the warnings that our result has too."""
    jobs = []
    for variant in recording.variants:
        for case_set in recording.cases:
            job = _evaluator_job(session, run, variant, case_set)
            if job:
                jobs.append(job)
    our_results = {result_key(result): result for result in run.results}
    for _, theirs in session.results(jobs, alone=True):
        ours = our_results[result_key(theirs)]
        theirs.set_warnings({text: code for text, code in theirs.coded_warnings.items() if text not in ours.warnings})
        run.official.append(replace(theirs, fidelity=ours.fidelity, stand_in=ours.stand_in))


def _evaluator_job(session: Session, run: Run, variant: Variant, case_set: CaseSet) -> Job | None:
    """Return the evaluator's job for the cases of this set that can run here, or None if there are none."""
    results = [
        result
        for result in run.results
        if result.variant == variant.name and result.set == case_set and result.status != "unsupported"
    ]
    if not results:
        return None
    # A hundred samples of an emulated kernel would take long, and mean nothing.
    timed = case_set == "benchmark" and not any(result.fidelity == "emulated" for result in results)
    job = session.job(RunEvaluator(), variant, case_set, [result.case for result in results])
    job.protocol = replace(run.protocol, mode=run.protocol.mode if timed else "test")
    if timed and not session.timeout:
        job.timeout += WARM_UP_SECONDS
    return job
