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

from harness.model.messages import (
    Began,
    Compared,
    Compiling,
    Event,
    Idle,
    Job,
    Measured,
    Ready,
    Refused,
    frame,
    unframe,
)
from harness.portable import cache_fault, install, observe
from harness.problem.loading import selftest
from harness.worker.device.context import DeviceContext
from harness.worker.footprint import still_running
from harness.worker.official.job import run_official
from harness.worker.process import build_folder
from harness.worker.shared_job import SharedJob
from harness.worker.timing.yardsticks import measure_yardsticks
from harness.worker.variant_job import VariantJob


def work(channel: socket.socket, key: bytes, context: DeviceContext) -> None:
    lock, threads = threading.Lock(), torch.get_num_threads()

    def send(event: Event) -> None:
        with lock:
            channel.sendall(frame(event, key))

    def next_job() -> Job:
        send(Ready())
        job = _receive(channel)
        if (wanted := job.threads or threads) != torch.get_num_threads():
            torch.set_num_threads(wanted)
        return job

    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGUSR1, all_threads=False)  # the supervisor asks where a hung variant is
    try:
        context.prepare()
        job = next_job()
        observe.build_listeners.append(lambda what: send(Compiling(what)))
        cache_fault.listeners.append(lambda message: send(Refused(message, fatal=True)))
        _announce_triton_builds()
        _do(job, context, send, next_job)
        if context.may_linger() and not still_running():
            build_folder.release()
            send(Idle())
            channel.recv(1)
    except Exception as error:
        traceback.print_exc()
        send(Refused(f"{type(error).__name__}: {error}"))


def _receive(channel: socket.socket) -> Job:
    """A job for the debugger comes with the descriptors that are to be the standard ones."""
    buffer = bytearray()
    while (body := unframe(buffer)) is None:
        chunk, terminal, _, _ = socket.recv_fds(channel, 1 << 16, 3)
        if not chunk:
            raise SystemExit
        for standard, descriptor in enumerate(terminal):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        buffer += chunk
    return msgspec.msgpack.decode(body, type=Job)


def _do(job: Job, context: DeviceContext, send: Callable[[Event], None], next_job: Callable[[], Job]) -> None:
    if job.task == "official":
        run_official(job, context.backend, send)
    elif job.variant and job.task == "alternate":
        SharedJob(job, job.variant, context, send).alternate()
    elif job.variant:
        VariantJob(job, job.variant, context, send).run(next_job)
    elif job.task == "yardsticks" and job.protocol.limits:
        for case in job.cases:
            send(Began())
            send(Measured(measure_yardsticks(context, job.protocol, job.protocol.limits, case)))
    elif job.task == "selftest":
        with tempfile.TemporaryDirectory() as folder:
            install.install(context.backend, Path(folder))
            context.device.synchronise()
            for line in selftest(context.torch_device):
                send(Compared(*line))
                send(Began())


def _announce_triton_builds() -> None:
    """Triton compiles inside the process, where the supervisor cannot see it as it sees hipcc or ninja."""
    import triton.compiler

    original = triton.compiler.compile

    @wraps(original)
    def compile_aloud(source: Any, *arguments: Any, **options: Any) -> Any:
        with observe.compiling(str(getattr(source, "name", "a Triton kernel"))):
            return original(source, *arguments, **options)

    triton.compiler.compile = compile_aloud
