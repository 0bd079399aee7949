"""The supervisor's end of the fork server."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import msgspec

from harness.errors import DeviceError, HarnessError, UsageError
from harness.model.messages import DeviceFound, Refused, unframe
from harness.paths import PACKAGE, cache_root
from harness.running.devices import count_gpus, only_gpu, parse_device
from harness.worker.process import warm

START_SECONDS = 600
NVIDIA_NODE = "/dev/nvidiactl"
GPU_NODES = ("/dev/kfd", NVIDIA_NODE, "/dev/dxg")
# The current folder stays off the import path, so that a user's triton.py or utils.py hides nothing.
_START = (
    "import runpy, sys; sys.path.remove('') if '' in sys.path else None; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


class ForkServer:
    def __init__(self, device: str) -> None:
        words, wanted, variables = launch_line("harness.worker.process.server", device)
        self._name = parse_device(device)
        self._gpu = int(self._name.partition(":")[2]) if self._name.startswith("cuda") else None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `close`)
        self._process: subprocess.Popen[bytes] | None = None

        def start(theirs: socket.socket, *more: str) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                [*words, str(theirs.fileno()), wanted, *more],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the supervisor alone
            )

        def start_warm(listener: socket.socket) -> None:
            threading.Thread(target=start(listener, seconds).wait, daemon=True).start()  # it outlives this command

        if (seconds := str(_seconds_to_keep_warm(wanted))) != "0":
            self._control = warm.connect([*words, wanted, seconds], variables, self._log.fileno(), start_warm)
        else:
            self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                self._process = start(theirs)

    def device(self) -> DeviceFound:
        """Wait until the server has looked at the device."""
        self._control.settimeout(START_SECONDS)
        try:
            body = unframe(bytearray(self._control.recv(1 << 16)))
        except OSError:
            body = None
        if body is None:
            raise self.failure()
        answer = msgspec.msgpack.decode(body, type=DeviceFound | Refused)
        if isinstance(answer, Refused):
            if self._gpu and 0 < (count := count_gpus()) <= self._gpu:
                raise DeviceError(f"--device {self._name}: torch sees {count} GPU(s), numbered from 0.")
            raise DeviceError(answer.message.replace("cuda:0", self._name) if self._gpu else answer.message)
        if ":" in self._name:
            answer.label = self._name
            answer.identity = self._name if self._gpu is None else answer.identity
        return answer

    def fork(self, key: bytes, descriptors: list[int]) -> None:
        try:
            socket.send_fds(self._control, [key], descriptors)
        except OSError:
            raise self.failure() from None

    def failure(self) -> HarnessError:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines() or ["it ended without a word"]
        return DeviceError(f"The process that loads torch and Triton failed: {lines[-1]}. See `harness doctor`.")

    def close(self) -> None:
        self._control.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._log.close()


def launch_line(module: str, device: str) -> tuple[list[str], str, dict[str, str]]:
    """To run a module on the worker's side: the command, the device as that process sees it, and its environment."""
    if sys.platform != "linux":
        raise HarnessError("Kernels run on Linux only, as Triton does. On a Mac, use the project's Dockerfile.")
    _check_cache()
    wanted, _, number = parse_device(device).partition(":")
    program, variables = _START, dict(os.environ)
    if wanted == "cuda":
        wanted, variables = "cuda:0", variables | only_gpu(int(number), variables)
    elif number:
        program = f"import os; os.sched_setaffinity(0, [{sorted(os.sched_getaffinity(0))[int(number)]}]); {program}"
    # ninja lies beside Python in a venv that nobody activated.
    variables["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return [sys.executable, "-u", "-c", program, str(PACKAGE.parent), module], wanted, variables


def _seconds_to_keep_warm(wanted: str) -> int:
    """0 where a GPU may run: what is measured always starts the same way."""
    text = os.environ.get("HARNESS_KEEP_WARM", "").strip() or "0"
    if not re.fullmatch("[0-9]{1,6}", text):
        raise UsageError(f"HARNESS_KEEP_WARM={text}: give whole seconds, such as 600, and fewer than a million.")
    on_cpu = wanted == "cpu" or (wanted == "auto" and not any(Path(node).exists() for node in GPU_NODES))
    return int(text) if on_cpu else 0


def _check_cache() -> None:
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_root()).close()
    except OSError as error:
        raise HarnessError(f"{cache_root()}: cannot keep builds here: {error.strerror}. Set HARNESS_CACHE.") from None
