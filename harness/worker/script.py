"""`harness run`: a script with all that a variant gets. The arguments are a job as JSON, DEVICE, and the script's."""

import os
import runpy
import sys
from pathlib import Path

import msgspec

from harness.errors import Exit, HarnessError
from harness.model.diagnostics import SEVERITIES
from harness.model.jobs import Job
from harness.portable import install, observe
from harness.portable.hip.runtime import raise_pending
from harness.portable.poison import poisoning
from harness.problem.interface import ProblemFault
from harness.worker.server import choose_device


def run(job: Job, wanted: str, arguments: list[str]) -> Exit:
    backend, device = choose_device(wanted)
    install.preload(backend)
    from harness.worker.device.context import DeviceContext  # the preload has to be the first to import Triton
    from harness.worker.preparation import prepare

    assert job.variant
    here = Path.cwd()
    prepare(job, job.variant, DeviceContext(backend, device))
    observe.take()  # what the preparation did is not the script's doing
    os.chdir(here)  # a problem's folder has moved us to where its files are laid out
    sys.argv = [job.variant.path, *arguments]
    sys.path.append(str(Path(job.variant.path).parent))
    try:
        with poisoning():
            runpy.run_path(job.variant.path, run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise
    finally:
        seen = observe.take()
        for warning in seen.warnings:
            print(f"warning: {warning}", file=sys.stderr)
    raise_pending()
    return _exit_code(seen)


def _exit_code(seen: observe.Observed) -> Exit:
    """Return the exit code of a script that ended well. It may have caught an error that costs a variant its pass."""
    for feature in seen.unsupported:
        print(f"cannot run here: {feature}", file=sys.stderr)
    severities = {SEVERITIES.get(code) for code in seen.coded_warnings.values()}
    if "failure" in severities:
        return Exit.FAILED
    if "unverified" in severities or seen.unsupported:
        return Exit.NO_VERDICT
    return Exit.OK


if __name__ == "__main__":
    job_as_json, wanted_device, *script_arguments = sys.argv[1:]
    try:
        sys.exit(run(msgspec.json.decode(job_as_json, type=Job), wanted_device, script_arguments))
    except (HarnessError, ProblemFault) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.BAD_INPUT)
