"""Say beforehand what a run will take, and refuse cases that cannot fit into memory.

Only the built-in problem's needs are known. A problem folder's worker has its memory capped instead.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import TIMED_MODES, Case, Environment, Protocol, case_label
from harness.model.targets import ANY_TARGET, GFX950, runs_on
from harness.problem.mxfp4.forecast import cpu_seconds, gpu_seconds, memory_bytes
from harness.report.wording import count, listing
from harness.running.protocols import settle_protocol
from harness.running.runner import JobRunner
from harness.worker.process.memory import free_memory
from harness.workflows.recording import Recording

LONG_SECONDS = 120  # A run that is no sweep gets a forecast only if one of its cases takes longer than this.
_SHARE_WITHOUT_TIMING = 0.5  # A test makes one input and one call, where a benchmark makes two and three.


@dataclass(frozen=True)
class _Memory:
    """A memory that workers share."""

    name: str
    size: float
    on_gpu: bool


def make_room(workspace: Workspace, runner: JobRunner, cases: Sequence[Case]) -> None:
    """Let only as many workers run at once as the largest case leaves memory for. Raise if even one has too little."""
    if workspace.spec.folder or not cases:
        return
    seats = []
    for memory in _memories(runner):
        needs = sorted({(memory_bytes(case, memory.on_gpu), case_label(case)) for case in cases}, reverse=True)
        too_large = [label for need, label in needs if need > memory.size]
        most = needs[0][0]
        if too_large:
            raise HarnessError(
                f"Too large for {memory.name}, which is {_gigabytes(memory.size)}: {listing(too_large)}. "
                f"A worker would need about {_gigabytes(most)}. Leave such shapes out, or use a larger machine."
            )
        seats.append(int(memory.size // most))
    runner.limit_workers(min(seats, default=None))


def forecast(workspace: Workspace, runner: JobRunner, recording: Recording, timeout: float) -> str | None:
    """Return what the rest of a run will take here, or None if it is too small to need a word.

    `timeout` is the time limit of one case.
    """
    protocol = recording.run.protocol
    arch = runner.environment.arch or ""
    jobs = [missing.cases for missing in recording.missing() if runs_on(missing.variant.target, arch)]
    cases = [case for job in jobs for case in job]
    if workspace.spec.folder or not cases:
        return None
    seconds = [_seconds(case, protocol, runner.on_gpu) for case in cases]
    if not recording.options.sweep and max(seconds) < LONG_SECONDS:
        return None

    devices = len(runner.device_ids)
    workers = min(len(jobs), devices if runner.spread else runner.together)
    cores = len(os.sched_getaffinity(0))
    at_once = min(len(jobs), devices) if runner.on_gpu else min(workers, cores)
    memory = max(memory_bytes(case, runner.on_gpu) for case in cases)
    text = (
        f"Forecast for {count(len(cases), 'result')}: roughly {_duration(sum(seconds) / at_once)}, "
        f"and up to {_gigabytes(memory)} for each of {count(workers, 'worker')}."
    )
    if runner.on_gpu and runner.environment.platform.uses_stand_ins:
        emulating = sum(_seconds(case, protocol, on_gpu=False) for case in cases)
        text += f" What must be emulated adds up to {_duration(emulating)} of CPU time."
    if max(seconds) / (protocol.rounds if runner.on_gpu else 1) > timeout:
        text += f" The largest case may exceed its limit of {timeout:g} s, which --timeout raises."
    return text


def forecast_for_slurm(workspace: Workspace, recording: Recording) -> str | None:
    """Return what the rest of a sweep will take on nodes that are not known yet, or None for any other run."""
    on_gpu = workspace.settings.slurm.gpus > 0
    runnable = [each for each in recording.missing() if on_gpu or each.variant.target in (GFX950, ANY_TARGET)]
    cases = [case for missing in runnable for case in missing.cases]
    if workspace.spec.folder or not recording.options.sweep or not cases:
        return None
    protocol = recording.run.protocol
    if protocol.limits is None:  # No device has settled it yet.
        protocol, _ = settle_protocol(
            workspace.settings, Environment(device="", backend="rocm"), protocol.mode, "official"
        )
    seconds = sum(_seconds(case, protocol, on_gpu) for case in cases)
    memory = max(memory_bytes(case, on_gpu) for case in cases)
    return (
        f"Forecast for {count(len(cases), 'result')}: roughly {_duration(seconds)} of "
        f"{'GPU' if on_gpu else 'CPU'} time in all jobs, and up to {_gigabytes(memory)} for each worker."
    )


def _memories(runner: JobRunner) -> list[_Memory]:
    """Return where a case has to fit. Beside a GPU that is not AMD's, it also runs on the CPU, for gfx950."""
    environment = runner.environment
    memories = []
    if runner.on_gpu and environment.memory:
        memories.append(_Memory("the GPU's memory", environment.memory, on_gpu=True))
    if environment.platform.uses_stand_ins:
        memories.append(_Memory("this machine's free memory", free_memory(), on_gpu=False))
    return memories


def _seconds(case: Case, protocol: Protocol, on_gpu: bool) -> float:
    is_timed = protocol.mode in TIMED_MODES
    if not on_gpu:
        return cpu_seconds(case) * (1 if is_timed else _SHARE_WITHOUT_TIMING)
    limits = protocol.limits
    if not is_timed or not limits:
        return gpu_seconds(case, samples=1)
    return protocol.rounds * min(gpu_seconds(case, limits.max_samples), limits.wall_cap)


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


def _duration(seconds: float) -> str:
    if seconds < 55:
        return f"{10 * max(1, round(seconds / 10))} s"
    if seconds < 5400:
        return f"{round(seconds / 60)} min"
    return f"{seconds / 3600:.1f} h"
