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

import torch

from harness.errors import HarnessError
from harness.model.messages import Event, Refused, frame
from harness.portable import install
from harness.portable.observe import Backend
from harness.worker.device import environment, hardware
from harness.worker.process import warm
from harness.worker.process.reaper import keep


def serve(control: socket.socket, wanted: str) -> None:
    try:
        backend, device = choose_device(wanted)
    except HarnessError as error:
        control.sendall(frame(Refused(str(error))))
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if os.fork() == 0:
        try:
            control.sendall(frame(_describe(backend, device, wanted)))
        finally:
            os._exit(0)

    install.preload(backend)
    from harness.worker.device.context import (
        DeviceContext,  # after the preload, which has to be the first to import Triton
    )
    from harness.worker.process.main import work

    gc.freeze()  # so that no collection in a worker walks, and copies, all of torch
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
            keep(
                socket.socket(fileno=lifeline),
                partial(work, socket.socket(fileno=channel), key, DeviceContext(backend, device)),
            )
        for descriptor in descriptors:
            os.close(descriptor)


def stay_warm(listener: socket.socket, seconds: int) -> socket.socket:
    """Returns in each command's fork server, with its control socket."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    install.preload("cpu")
    importlib.import_module("harness.worker.process.main")
    gc.freeze()
    control = warm.accept(listener, seconds)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return control


def choose_device(wanted: str) -> tuple[Backend, torch.device]:
    torch_for: Backend = "rocm" if torch.version.hip else "cuda" if torch.version.cuda else "cpu"
    # Counting through NVML honours CUDA_VISIBLE_DEVICES, and does not start the runtime.
    visible = torch_for == "cuda" and wanted != "cpu" and torch.cuda._device_count_nvml() > 0
    backend = hardware.choose_backend(wanted, torch_for, visible, hardware.gpu_vendors())
    if backend == "cpu" and torch_for != "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["HIP_VISIBLE_DEVICES"] = "-1"
    return backend, torch.device("cpu" if backend == "cpu" else "cuda:0" if wanted == "auto" else wanted)


def _describe(backend: Backend, device: torch.device, wanted: str) -> Event:
    try:
        return environment.describe(backend, device, wanted)
    except HarnessError as error:
        return Refused(str(error))
    except Exception as error:
        return Refused(f"torch cannot use {device}: {error}. See `harness doctor`.")


if __name__ == "__main__":
    given = socket.socket(fileno=int(sys.argv[1]))
    serve(stay_warm(given, int(sys.argv[3])) if sys.argv[3:] else given, sys.argv[2])
    os._exit(0)  # taking torch down in order costs half a second
