"""Submit, list and cancel our jobs. They share a name that no other job has.

submitit submits them. Its view of a job comes from sacct, which fails on a cluster without accounting, so their state
is asked of squeue.
"""

import io
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from harness.config.settings import SlurmSettings
from harness.errors import HarnessError, NoVerdict

ANSWER_SECONDS = 120


class Unreachable(NoVerdict):
    """The controller gave no answer, which says nothing about the jobs."""


def submit(name: str, settings: SlurmSettings, logs: Path, calls: Sequence[Callable[[], None]]) -> list[str]:
    """Submit the calls as one job array, and return the id of each call's job."""
    python = settings.python or shlex.quote(sys.executable)
    executor = submitit.SlurmExecutor(logs, python=f"exec {python}")  # exec, so that Slurm waits for it after SIGTERM
    # Slurm would requeue a pre-empted job without bound. Retries are ours, and counted.
    options = {"time": settings.time, **_sbatch_options(settings), "job_name": name, "no_requeue": True}
    executor.update_parameters(
        partition=settings.partition or None,
        account=settings.account or None,
        gres=f"gpu:{settings.gpus}" if settings.gpus else None,
        cpus_per_task=settings.cpus,
        array_parallelism=settings.parallel,
        setup=["set -e", *settings.setup],
        use_srun=False,
        wckey=None,
        additional_parameters=options,
    )
    try:
        with redirect_stderr(io.StringIO()), executor.batch():  # submitit prints the reason as well as raising it
            jobs = [executor.submit(call) for call in calls]
    except (FailedJobError, FailedSubmissionError) as error:
        raise HarnessError(f"Slurm refused the job: {_one_line(str(error))}. See `slurm` in harness.yaml.") from None
    return [job.job_id for job in jobs]


def queued(name: str) -> dict[str, str]:
    """Return the state, in words, of each of our jobs that has not ended."""
    listed = _ask("squeue", "--all", "--array", "--noheader", f"--name={name}", "--format=%i|%T|%r")
    states = {}
    for line in listed.splitlines():
        if line.count("|") < 2:
            continue
        job, state, reason = line.strip().split("|", 2)
        states[job] = state.lower()
        if state == "PENDING" and reason != "None":
            states[job] += f" ({reason})"
    return states


def cancel(name: str) -> None:
    _ask("scancel", f"--name={name}")


def _sbatch_options(settings: SlurmSettings) -> dict[str, str | bool]:
    """Return the user's own options as submitit takes them. True stands for a flag that has no value."""
    options: dict[str, str | bool] = {}
    for flag, value in settings.options.items():
        if value.lower() in ("", "true"):
            options[flag.lstrip("-")] = True
        elif value.lower() != "false":
            options[flag.lstrip("-")] = value
    return options


def _ask(program: str, *arguments: str) -> str:
    """Run one of Slurm's commands on this user's jobs, and return its output."""
    # A user's SQUEUE_STATES or SCANCEL_PARTITION would hide some of our jobs.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(f"{program.upper()}_")}
    command = [program, f"--user={os.getuid()}", *arguments]
    try:
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        raise Unreachable(f"Slurm cannot be reached: {program} gave no answer in {ANSWER_SECONDS} s.") from None
    if done.returncode:
        raise Unreachable(f"Slurm cannot be reached: {_one_line(done.stderr) or f'{program} failed'}.")
    return done.stdout


def _one_line(text: str) -> str:
    return "; ".join(line.strip() for line in text.strip().splitlines()).rstrip(".")
