"""The fork server: it imports torch and Triton once, never touches the device, and forks a worker on each request.

Its arguments are DESCRIPTOR and DEVICE. It ends when the supervisor closes the descriptor. With a third, SECONDS, the
descriptor is a listening socket and the process a warm server, whose children are fork servers.
"""

import gc
import importlib
import os
import signal
import socket
import sys
from functools import partial
from typing import cast

import torch

from harness import torch_private
from harness.errors import HarnessError
from harness.model.messages import Event, Refused, frame
from harness.portable import install
from harness.portable.observe import Backend
from harness.problem.shared_inputs import SharedInputs
from harness.worker.device import environment, hardware
from harness.worker.process import warm
from harness.worker.process.reaper import run_and_reap


def serve(control: socket.socket, wanted: str) -> None:
    """Describe the device to the supervisor, and then fork a worker for each request."""
    try:
        backend, device = choose_device(wanted)
    except HarnessError as error:
        control.sendall(frame(Refused(str(error))))
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if os.fork() == 0:  # describing a GPU starts its runtime, after which a process cannot fork
        try:
            control.sendall(frame(_describe(backend, device, wanted)))
        finally:
            os._exit(0)

    install.preload(backend)
    # These come after the preload, which has to be the first to import Triton.
    from harness.worker.device.context import DeviceContext
    from harness.worker.main import work

    shared_inputs = SharedInputs() if backend == "cpu" else None  # A GPU generates an input sooner than it copies one.
    gc.freeze()  # so that no collection in a worker walks, and copies, all of torch
    gc.enable()
    while True:
        key, descriptors, _, _ = socket.recv_fds(control, 64, 3)
        if not key:
            return
        lifeline, channel, output = descriptors
        if os.fork() == 0:
            control.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.dup2(output, 1)
            os.dup2(output, 2)
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            worker = partial(work, socket.socket(fileno=channel), key, DeviceContext(backend, device, shared_inputs))
            run_and_reap(socket.socket(fileno=lifeline), worker)
        for descriptor in descriptors:
            os.close(descriptor)


def stay_warm(listener: socket.socket, wanted: str, seconds: int) -> socket.socket:
    """Be a warm server. This returns only in each command's fork server, with its control socket."""
    if backend := _choose_backend_in_child(wanted):  # otherwise each command's fork server reports the cause
        install.preload(backend)
        importlib.import_module("harness.worker.main")
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control = warm.accept(listener, seconds)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return control


def choose_device(wanted: str) -> tuple[Backend, torch.device]:
    """Return the back end and the device for `wanted`, which is auto, cpu or cuda:N. No GPU runtime is started."""
    torch_for = _backend_of_torch()
    # Counting through NVML honours CUDA_VISIBLE_DEVICES, and does not start the runtime.
    visible = torch_for == "cuda" and wanted != "cpu" and torch_private.nvidia_gpu_count() > 0
    backend = hardware.choose_backend(wanted, torch_for, visible, hardware.gpu_vendors())
    if backend != "cpu":
        return backend, torch.device("cuda:0" if wanted == "auto" else wanted)
    if torch_for != "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        os.environ["HIP_VISIBLE_DEVICES"] = "-1"
    return backend, torch.device("cpu")


def _choose_backend_in_child(wanted: str) -> Backend | None:
    """Return the back end for `wanted`, or None if that device cannot be used.

    A child chooses it, because a process that has counted NVIDIA's GPUs keeps the driver open until it ends.
    """
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            backend, _ = choose_device(wanted)
            os.write(writing, backend.encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return cast(Backend, answer) if answer else None


def _backend_of_torch() -> Backend:
    if torch.version.hip:
        return "rocm"
    if torch.version.cuda:
        return "cuda"
    return "cpu"


def _describe(backend: Backend, device: torch.device, wanted: str) -> Event:
    try:
        return environment.describe(backend, device, wanted)
    except HarnessError as error:
        return Refused(str(error))
    except Exception as error:
        return Refused(f"torch cannot use {device}: {error}. See `harness doctor`.")


if __name__ == "__main__":
    descriptor_text, wanted_device, *warm_seconds = sys.argv[1:]
    given = socket.socket(fileno=int(descriptor_text))
    if warm_seconds:
        given = stay_warm(given, wanted_device, int(warm_seconds[0]))
    serve(given, wanted_device)
    os._exit(0)  # taking torch down in order costs half a second
