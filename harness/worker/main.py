"""A worker's life: get ready, wait for one job, do it."""

import faulthandler
import os
import signal
import socket
import tempfile
import threading
import traceback
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import msgspec
import torch

from harness.model.jobs import Job
from harness.model.messages import (
    Began,
    Compared,
    Compiling,
    Event,
    Idle,
    Measured,
    Ready,
    Refused,
    Start,
    frame,
    unframe,
)
from harness.model.rules import RULES
from harness.model.tasks import (
    Alternate,
    ListConfigurations,
    MeasureYardsticks,
    Profile,
    RunEvaluator,
    RunProbes,
    SelfTest,
    SurveyAiter,
)
from harness.model.variant import Variant
from harness.portable import cache_fault, install, observe
from harness.problem.loading import selftest
from harness.worker import aiter_tables
from harness.worker.device.context import DeviceContext
from harness.worker.footprint import still_running
from harness.worker.official.job import EvaluatorJob
from harness.worker.process import build_folder
from harness.worker.shared_job import SharedJob
from harness.worker.timing.device_time import avoid_hang_on_rocm
from harness.worker.timing.yardsticks import measure_yardsticks
from harness.worker.variant_job import VariantJob

Send = Callable[[Event], None]


def work(channel: socket.socket, key: bytes, context: DeviceContext) -> None:
    """Serve the supervisor at the other end of `channel`. Every message to it starts with `key`."""
    sending = threading.Lock()
    default_threads = torch.get_num_threads()

    def send(event: Event) -> None:
        with sending:
            channel.sendall(frame(event, key))

    def next_job() -> Start:
        send(Ready())
        start = _receive(channel)
        threads = start.threads or default_threads
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
        return start

    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGUSR1, all_threads=False)  # the supervisor asks where a hung variant is
    try:
        context.prepare()
        start = next_job()
        observe.build_listeners.append(lambda what: send(Compiling(what)))
        cache_fault.listeners.append(lambda message: send(Refused(message, fatal=True)))
        _announce_triton_builds()
        do_job(start, context, send, next_job)
        if context.may_linger() and not still_running():
            build_folder.release()
            send(Idle())
            channel.recv(1)  # waits to be ended
    except Exception as error:
        traceback.print_exc()
        send(Refused(f"{type(error).__name__}: {error}"))


def do_job(start: Start, context: DeviceContext, send: Send, next_job: Callable[[], Start]) -> None:
    job = start.job
    if context.backend == "rocm" and (isinstance(job.task, Profile) or RULES[job.protocol.rules].clock == "profiler"):
        avoid_hang_on_rocm()
    match job.task, job.variant:
        case MeasureYardsticks(), _:
            assert job.protocol.limits
            for case in job.cases:
                send(Began())
                send(Measured(measure_yardsticks(context, job.protocol, job.protocol.limits, case)))
        case SelfTest(), _:
            _self_test(job, context, send)
        case SurveyAiter() as task, _:
            assert job.aiter_source
            with tempfile.TemporaryDirectory() as folder:
                install.install(context.backend, Path(folder), aiter_source=Path(job.aiter_source))
                send(aiter_tables.survey(task))
        case ListConfigurations() | RunProbes(), _:
            from harness.worker.audit import jobs  # no other task needs what this imports

            jobs.run(job, send)
        case RunEvaluator(), Variant() as variant:
            EvaluatorJob(start, variant, context.backend, send).run()
        case Alternate(rivals=rivals), Variant() as variant:
            SharedJob(start, [variant, *rivals], context, send).run()
        case _, Variant() as variant:
            VariantJob(start, variant, context, send).run(next_job)
        case _:
            raise ValueError(f"the task {job.task} needs a variant")


def _receive(channel: socket.socket) -> Start:
    """Wait for a job. A job for the debugger comes with the descriptors that become the standard streams."""
    buffer = bytearray()
    while (body := unframe(buffer)) is None:
        chunk, terminal, _, _ = socket.recv_fds(channel, 1 << 16, 3)
        if not chunk:
            raise SystemExit
        for standard, descriptor in enumerate(terminal):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        buffer += chunk
    return msgspec.msgpack.decode(body, type=Start)


def _self_test(job: Job, context: DeviceContext, send: Send) -> None:
    """Compare the aiter that variants get on ROCm, or elsewhere our stand-in, with the reference."""
    aiter_source = Path(job.aiter_source) if job.aiter_source and context.backend == "rocm" else None
    with tempfile.TemporaryDirectory() as folder:
        install.install(context.backend, Path(folder), aiter_source=aiter_source)
        context.device.synchronise()
        for compare in selftest(context.torch_device):
            send(Began())
            send(Compared(*compare()))


def _announce_triton_builds() -> None:
    """Report Triton's builds. They run inside this process, so the supervisor cannot see them as it sees hipcc."""
    import triton.compiler

    original = triton.compiler.compile

    @wraps(original)
    def compile_and_report(source: Any, *arguments: Any, **options: Any) -> Any:
        with observe.compiling(str(getattr(source, "name", "a Triton kernel"))):
            return original(source, *arguments, **options)

    triton.compiler.compile = compile_and_report
