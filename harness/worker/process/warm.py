"""Both ends of the socket of a warm server: a process with torch imported, which forks a fork server for each command.

It serves only commands that would have started the very same process, since its socket is named by all that went into
it. This module imports no torch.
"""

import hashlib
import json
import os
import select
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.errors import HarnessError
from harness.paths import PACKAGE

# Variables that no import reads. Each command brings its own.
_PER_COMMAND = ("HARNESS_", "PWD", "OLDPWD", "PYTEST_CURRENT_TEST")
_INHERITED = ("Umask", "Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "Cpus_allowed", "Mems_allowed")
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")


def connect(
    command: list[str], variables: dict[str, str], log: int, start: Callable[[socket.socket], None]
) -> socket.socket:
    """Return the control socket of a new fork server. If no warm server listens, `start` is called to start one."""
    from filelock import FileLock  # only in the supervisor: it adds an audit hook, which workers would inherit

    own = {name: value for name, value in variables.items() if name.startswith(_PER_COMMAND)}
    shared = {name: value for name, value in variables.items() if name not in own and name != "_"}
    folder = _private_folder()
    identity = repr((command, sorted(shared.items()), _inheritance(variables)))
    path = folder / hashlib.sha256(identity.encode()).hexdigest()[:16]
    control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with FileLock(folder / "starting.lock"):
        try:
            control.connect(str(path))
        except (FileNotFoundError, ConnectionRefusedError):
            path.unlink(missing_ok=True)
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(str(path))
                listener.listen()
                control.connect(str(path))
                start(listener)
    here = os.open(".", os.O_PATH)
    with suppress(OSError):  # a server that is gone gives no answer either, and that is reported
        socket.send_fds(control, [json.dumps(own).encode()], [log, here])
    os.close(here)
    return control


def accept(listener: socket.socket, seconds: float) -> socket.socket:
    """Fork for each command, and return in the child, which has that command's folder, variables and log.

    The parent ends after `seconds` without a command, or when its socket is deleted.
    """
    os.chdir("/")
    for control in _commands(listener, seconds):
        if os.fork() == 0:
            listener.close()
            os.setsid()
            _take_over(control)
            return control
        control.close()
    os._exit(0)


def _commands(listener: socket.socket, seconds: float) -> Iterator[socket.socket]:
    """Yield each command's connection, until none has come for `seconds`. Those that wait by then are still served."""
    path = Path(listener.getsockname())
    last = time.monotonic()
    while path.exists() and time.monotonic() - last < seconds:
        readable, _, _ = select.select([listener], [], [], min(seconds, 1))
        if readable:
            yield listener.accept()[0]
            last = time.monotonic()
    path.unlink(missing_ok=True)
    listener.shutdown(socket.SHUT_RD)  # refuses further commands, which then start a new server
    listener.setblocking(False)
    with suppress(OSError):
        while True:
            yield listener.accept()[0]


def _take_over(control: socket.socket) -> None:
    """Take on the command's log, current folder and variables."""
    message, descriptors, _, _ = socket.recv_fds(control, 1 << 17, 2)
    if not message:
        os._exit(0)
    log, here = descriptors
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.fchdir(here)
    for descriptor in descriptors:
        os.close(descriptor)
    for name in [name for name in os.environ if name.startswith(_PER_COMMAND)]:
        del os.environ[name]
    os.environ.update(json.loads(message))


def _private_folder() -> Path:
    """Return the sockets' folder. It must be private, as whoever reaches a socket can run code as this user."""
    parent = os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir()
    folder = Path(parent, f"mxfp4-harness-{os.getuid()}").absolute()
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise HarnessError(f"{folder} is open to other users. Delete it, or unset HARNESS_KEEP_WARM.")
    return folder


def _inheritance(variables: dict[str, str]) -> list[object]:
    """Return what a new process would inherit from this one, and when its code last changed.

    For installed packages the time of their folder is enough, since pip changes it.
    """
    status = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(_INHERITED)]
    limits = [Path("/proc/self", name).read_text() for name in ("limits", "cgroup")]
    namespaces = sorted(str(link.readlink()) for link in Path("/proc/self/ns").iterdir() if "children" not in link.name)
    searched = os.pathsep.join(variables.get(name, "") for name in _SEARCH_PATHS)
    named = [Path(entry).absolute() for entry in searched.split(os.pathsep) if entry]
    packages = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    code = [*named, *packages, *sorted(PACKAGE.rglob("*.py"))]
    times = [(str(path), path.stat().st_mtime_ns) for path in code if os.access(path, os.F_OK)]
    return [status, limits, namespaces, os.getpriority(os.PRIO_PROCESS, 0), _memory_policy(), times]


def _memory_policy() -> str | None:
    """Return the policy that `numactl` sets, or None on a kernel without NUMA."""
    with suppress(OSError, ValueError), Path("/proc/self/numa_maps").open() as mappings:
        _, policy, *_ = mappings.readline().split()
        return policy
    return None
