"""The supervisor's end of one worker: its messages, its output and its end."""

import os
import secrets
import signal
import socket
from collections import deque
from contextlib import suppress

import msgspec
import psutil

from harness.model.messages import Event, Start, frame, unframe
from harness.running.fork_server import ForkServer

MAX_OUTPUT_BYTES = 64 * 2**20
TAIL_BYTES = 16 * 1024
MAX_CHUNKS_A_READ = 64
_COMPILERS = ("ninja", "hipcc", "amdclang", "clang", "nvcc", "ptxas", "cc1plus", "cc1", "g++", "c++", "zig", "ld.lld")
_DECODER = msgspec.msgpack.Decoder(Event)


class WorkerHandle:
    def __init__(self, server: ForkServer) -> None:
        # Results travel on a socket of their own, marked with this key. Nothing that a variant prints is taken for one.
        self._key = secrets.token_bytes(8)
        self._channel, workers_channel = socket.socketpair()
        self._lifeline, reapers_lifeline = socket.socketpair()
        self._output, workers_output = os.pipe()
        try:
            server.fork(self._key, [reapers_lifeline.fileno(), workers_channel.fileno(), workers_output])
        finally:
            workers_channel.close()
            reapers_lifeline.close()
            os.close(workers_output)
        self._open = {self._lifeline.fileno(), self._channel.fileno(), self._output}
        for descriptor in self._open:
            os.set_blocking(descriptor, False)
        self._received = bytearray()  # from the channel, and not decoded yet
        self._from_reaper = bytearray()
        self._printed_bytes = 0
        self._unseen = b""  # output that `take_output` has not returned yet
        self.tail = b""  # the end of all output
        self.events: deque[Event] = deque()
        self.stopped = False
        self.misconduct: str | None = None  # what the variant did, if it was stopped for that

    @property
    def descriptors(self) -> set[int]:
        return self._open

    @property
    def ended(self) -> bool:
        """True once the worker and all its children are gone."""
        return self._lifeline.fileno() not in self._open

    @property
    def exit_code(self) -> int | None:
        return self._reapers_line(1)

    @property
    def _pid(self) -> int | None:
        return self._reapers_line(0)

    def start(self, start: Start) -> None:
        """Send the worker its job."""
        message = frame(start)
        self._channel.setblocking(True)
        with suppress(OSError):  # a worker that is gone shows as ended
            sent = 0
            if start.job.has_debugger:
                # Its standard output is our standard error, which leaves ours to the table or the JSON.
                sent = socket.send_fds(self._channel, [message[:1]], [0, 2, 2])
            self._channel.sendall(message[sent:])
        self._channel.setblocking(False)

    def read(self) -> None:
        """Take in what has arrived from the reaper, the worker's output and the worker's channel."""
        self._from_reaper += self._drain(self._lifeline.fileno())
        printed = self._drain(self._output)
        self._unseen += printed
        self.tail = (self.tail + printed)[-TAIL_BYTES:]
        self._printed_bytes += len(printed)
        if self._printed_bytes > MAX_OUTPUT_BYTES:
            self.stop(f"the variant printed more than {MAX_OUTPUT_BYTES // 2**20} MiB")
        self._received += self._drain(self._channel.fileno())
        try:
            while (body := unframe(self._received, self._key)) is not None:
                self.events.append(_DECODER.decode(body))
        except (ValueError, msgspec.DecodeError):
            self._received.clear()
            self.stop("the variant wrote to the channel that the harness uses to talk to its worker")

    def take_output(self) -> str:
        """Return the whole lines printed since the last call. A line that will not end is cut."""
        cut = self._unseen.rfind(b"\n") + 1
        if self.ended or len(self._unseen) > TAIL_BYTES:
            cut = len(self._unseen)
        lines = self._unseen[:cut]
        self._unseen = self._unseen[cut:]
        return lines.decode(errors="replace")

    def compiler(self) -> str | None:
        """Return the name of a compiler among the worker's descendants. This is how aiter's and torch's builds show."""
        if not self._pid:
            return None
        with suppress(psutil.Error):
            for child in psutil.Process(self._pid).children(recursive=True):
                name = child.name()
                if name.startswith(_COMPILERS) and child.status() != psutil.STATUS_ZOMBIE:
                    return name
        return None

    def ask_where(self) -> None:
        """Have the worker print its Python stack."""
        if self._pid and self.exit_code is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGUSR1)

    def stop(self, misconduct: str | None = None) -> None:
        """Close the lifeline, which tells the reaper to end the worker."""
        self.stopped = True
        self.misconduct = self.misconduct or misconduct
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._lifeline.close()
        self._channel.close()
        os.close(self._output)

    def _reapers_line(self, line: int) -> int | None:
        """Return a number that the reaper has sent. Line 0 is the worker's process id, and line 1 its exit code."""
        lines = self._from_reaper.split(b"\n")[:-1]
        return int(lines[line]) if line < len(lines) else None

    def _drain(self, descriptor: int) -> bytes:
        """Return what has arrived, up to a bound, so that endless printing cannot hold the supervisor here."""
        chunks: list[bytes] = []
        while descriptor in self._open and len(chunks) < MAX_CHUNKS_A_READ:
            try:
                chunk = os.read(descriptor, 1 << 16)
            except BlockingIOError:
                break
            except ConnectionError:
                chunk = b""
            if not chunk:
                self._open.remove(descriptor)
            chunks.append(chunk)
        return b"".join(chunks)
