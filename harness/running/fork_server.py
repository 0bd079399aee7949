"""The supervisor's end of the fork server."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

import msgspec

from harness.errors import DeviceError, HarnessError, UsageError
from harness.model.messages import DeviceFound, Refused, unframe
from harness.paths import PACKAGE, cache_root
from harness.running.devices import count_gpus, last_line, only_gpu, parse_device
from harness.worker.process import warm

START_SECONDS = 600
NVIDIA_NODE = "/dev/nvidiactl"
GPU_NODES = ("/dev/kfd", NVIDIA_NODE, "/dev/dxg")
# The current folder stays off the import path, so that a user's triton.py or utils.py hides nothing.
# The garbage collector slows torch's import down, so it starts off. Each module turns it on after its imports.
_START = (
    "import gc, runpy, sys; gc.disable(); "
    "sys.path.remove('') if '' in sys.path else None; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


class LaunchLine(NamedTuple):
    """How to start a process of the worker's side."""

    command: list[str]
    device: str  # as that process sees it
    variables: dict[str, str]


class ForkServer:
    def __init__(self, device: str) -> None:
        """Start a fork server for one device, without waiting for it."""
        self._launch = launch_line("harness.worker.server", device)
        self._name = parse_device(device)
        kind, _, number = self._name.partition(":")
        self._gpu_index = int(number) if kind == "cuda" else None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `close`)
        self._process: subprocess.Popen[bytes] | None = None
        if seconds := _seconds_to_keep_warm():
            self._control = self._connect_to_warm_server(str(seconds))
        else:
            self._control, servers_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with servers_end:
                self._process = self._start(servers_end)

    def device(self) -> DeviceFound:
        """Wait until the server has looked at the device, and return what it found."""
        self._control.settimeout(START_SECONDS)
        try:
            body = unframe(bytearray(self._control.recv(1 << 16)))
        except OSError:
            body = None
        if body is None:
            raise self.failure()
        answer = msgspec.msgpack.decode(body, type=DeviceFound | Refused)
        if isinstance(answer, Refused):
            raise self._device_error(answer)
        # The server sees only its own GPU or core, so it does not know the number that the user gave.
        if ":" in self._name:
            answer.label = self._name
            if self._gpu_index is None:
                answer.identity = self._name
        return answer

    def fork(self, key: bytes, descriptors: list[int]) -> None:
        """Ask for a new worker, which gets the key of its messages, and its lifeline, channel and output."""
        try:
            socket.send_fds(self._control, [key], descriptors)
        except OSError:
            raise self.failure() from None

    def failure(self) -> HarnessError:
        """Return the error for a server that has ended or does not answer."""
        self._log.seek(0)
        cause = last_line(self._log.read().decode(errors="replace"))
        return DeviceError(f"The process that loads torch and Triton failed: {cause}. See `harness doctor`.")

    def close(self) -> None:
        self._control.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._log.close()

    def _start(self, servers_end: socket.socket, *further_arguments: str) -> subprocess.Popen[bytes]:
        descriptor = servers_end.fileno()
        return subprocess.Popen(
            [*self._launch.command, str(descriptor), self._launch.device, *further_arguments],
            env=self._launch.variables,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[descriptor],
            start_new_session=True,  # Ctrl-C is for the supervisor alone
        )

    def _connect_to_warm_server(self, seconds: str) -> socket.socket:
        def start_warm_server(listener: socket.socket) -> None:
            process = self._start(listener, seconds)
            threading.Thread(target=process.wait, daemon=True).start()  # it outlives this command

        command = [*self._launch.command, self._launch.device, seconds]
        return warm.connect(command, self._launch.variables, self._log.fileno(), start_warm_server)

    def _device_error(self, refusal: Refused) -> DeviceError:
        if not self._gpu_index:
            return DeviceError(refusal.message)
        count = count_gpus()
        if 0 < count <= self._gpu_index:
            return DeviceError(f"--device {self._name}: torch sees {count} GPU(s), numbered from 0.")
        return DeviceError(refusal.message.replace("cuda:0", self._name))


def launch_line(module: str, device: str) -> LaunchLine:
    """Return how to run a module of the worker's side on one device."""
    if sys.platform != "linux":
        raise HarnessError("Kernels run on Linux only, as Triton does. On a Mac, use the project's Dockerfile.")
    _check_cache()
    kind, _, number = parse_device(device).partition(":")
    program = _START
    variables = dict(os.environ)
    if kind == "cuda":
        variables |= only_gpu(int(number), variables)
    elif number:
        core = sorted(os.sched_getaffinity(0))[int(number)]
        program = f"import os; os.sched_setaffinity(0, [{core}]); {program}"
    # torch's idle threads would otherwise spin, and take the cores from the emulator's threads.
    if _runs_on_cpu(device):
        variables.setdefault("OMP_WAIT_POLICY", "passive")
    # ninja lies beside Python in a venv that nobody activated.
    variables["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    command = [sys.executable, "-u", "-c", program, str(PACKAGE.parent), module]
    return LaunchLine(command, "cuda:0" if kind == "cuda" else kind, variables)


def _seconds_to_keep_warm() -> int:
    """Return HARNESS_KEEP_WARM, or 0 if it is unset."""
    text = os.environ.get("HARNESS_KEEP_WARM", "").strip() or "0"
    if not re.fullmatch("[0-9]{1,6}", text):
        raise UsageError(f"HARNESS_KEEP_WARM={text}: give whole seconds, such as 600, and fewer than a million.")
    return int(text)


def _runs_on_cpu(device: str) -> bool:
    """Return whether this device is sure to be the CPU."""
    has_gpu = any(Path(node).exists() for node in GPU_NODES)
    return device.startswith("cpu") or (device == "auto" and not has_gpu)


def _check_cache() -> None:
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_root()).close()
    except OSError as error:
        raise HarnessError(f"{cache_root()}: cannot keep builds here: {error.strerror}. Set HARNESS_CACHE.") from None
