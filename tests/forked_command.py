"""Run `python -m harness` in a fork of a process that has imported it, which saves most of a short command's time."""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

# Python and its libraries read these as they start.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "HOME", "TZ", "TMPDIR", "MPL")
_LIBRARIES = (
    "scipy.special",
    "harness.workflows.reports",
    "harness.report.html.rendering",
    "harness.report.charts.png",
)


def _read_at_start(variables):
    return {name: value for name, value in variables.items() if name.startswith(_READ_AT_START)}


class Server:
    """It ends with the process that started it."""

    def __init__(self, variables):
        self._variables = _read_at_start(variables)
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(
                command,
                cwd=Path(__file__).parents[1],
                env=variables,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def fits(self, variables):
        return _read_at_start(variables) == self._variables

    def run(self, arguments, cwd, variables, timeout):
        """The exit code, the output and the errors."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours, tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            with theirs:
                request = json.dumps([arguments, str(Path(cwd).resolve(strict=True)), variables]).encode()
                socket.send_fds(self._requests, [request], [theirs.fileno(), out.fileno(), err.fileno()])
            ours.settimeout(timeout)
            command = int(ours.recv(32))
            try:
                code = int(ours.recv(32))
            except BaseException:
                os.kill(command, signal.SIGKILL)
                raise
            out.seek(0)
            err.seek(0)
            return code, out.read(), err.read()


def _serve(requests):
    """Returns in each command's process, with its request."""
    from harness.cli import COMMANDS

    for module in (*(f"harness.cli.{name}" for name in COMMANDS), *_LIBRARIES):
        importlib.import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 1 << 18, 3)
        if not request:
            os._exit(0)
        if waiter := os.fork() == 0:
            requests.close()
            _fork_and_report(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        if waiter:
            return json.loads(request)


def _fork_and_report(answer, out, err):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if command := os.fork():
        try:
            os.write(answer, b"%d" % command)
            os.write(answer, b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
        finally:
            os._exit(0)
    os.dup2(out, 1)
    os.dup2(err, 2)


def _exit_at_once(codes):
    """End without taking the modules down, which takes longer than a short command."""
    for code in codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    exit_codes = []
    atexit.register(_exit_at_once, exit_codes)  # It is the first handler, and so runs last.
    sys.argv[1:], folder, variables = _serve(socket.socket(fileno=int(sys.argv[1])))
    os.chdir(folder)
    sys.path[0] = folder
    os.environ.clear()
    os.environ.update(variables)
    try:
        runpy.run_module("harness", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if isinstance(ending.code, int):
            exit_codes.append(ending.code)
        raise
