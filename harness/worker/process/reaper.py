"""The parent of one worker. When the worker ends, or the supervisor lets go of it, nothing that it started lives on."""

import ctypes
import os
import select
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def run_and_reap(lifeline: socket.socket, work: Callable[[], None]) -> NoReturn:
    """Run `work` in a child, until it ends or the lifeline is closed, and then kill whatever is left of it.

    The lifeline gets two lines: the child's process id, and its exit code once all of its descendants are gone.
    """
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans become our children, even those that left the process group
    wake, waker = socket.socketpair()
    waker.setblocking(False)
    worker = os.fork()
    if worker == 0:
        os.setsid()
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for unused in (lifeline, wake, waker):
            unused.close()
        _run_and_exit(work)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    with suppress(OSError):
        lifeline.sendall(f"{worker}\n".encode())
        while not os.waitid(os.P_PID, worker, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            readable, _, _ = select.select([lifeline, wake], [], [])
            if lifeline in readable:
                break
            wake.recv(4096)
    code = _kill_all(worker)
    with suppress(OSError):
        lifeline.sendall(f"{code}\n".encode())
    os._exit(0)


def _run_and_exit(work: Callable[[], None]) -> NoReturn:
    try:
        work()
    finally:
        with suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(0)  # skips exit handlers and threads, which a variant could keep busy for ever


def _kill_all(worker: int) -> int:
    """Kill the worker and all of its descendants, and return the worker's exit code."""
    os.kill(worker, signal.SIGKILL)
    _, status = os.waitpid(worker, 0)
    while children := psutil.Process().children():
        for child in children:
            os.kill(child.pid, signal.SIGKILL)
            os.waitpid(child.pid, 0)
    return os.waitstatus_to_exitcode(status)
