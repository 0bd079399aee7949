"""What the supervisor and a worker say to each other. Both sides import this, so it is free of torch."""

import struct

import msgspec
from msgspec import Struct

from harness.model.aiter_tables import ConfigFile, Gemm
from harness.model.jobs import Job
from harness.model.probes import Listed, Probed
from harness.model.records import Environment, Result, Yardsticks
from harness.model.sharing import SharedFailure, SharedRound, State


class Start(Struct):
    """The supervisor's only message: a job, and what the worker shares the machine with."""

    job: Job
    neighbours: int = 0  # how many of our idle workers have the same GPU open
    threads: int | None = None  # the worker's share of the cores, where several workers run together


class DeviceFound(Struct, tag=True):
    """The fork server has looked at its device."""

    environment: Environment
    label: str  # such as cpu or cuda:0
    identity: str  # the same in every process that means this GPU
    warnings: dict[str, str]  # each text with its code


class Refused(Struct, tag=True):
    """The device cannot be used, variants cannot share a worker, or the harness itself failed in a worker."""

    message: str
    fatal: bool = False  # no other worker would do better, so the command ends
    foreseen: bool = False  # nothing broke: the variants were seen to share something


class Ready(Struct, tag=True):
    """The worker waits for a job."""


class Idle(Struct, tag=True):
    """The job is done, and the worker waits to be ended. Closing a GPU takes a while, and would delay the next job."""


class Began(Struct, tag=True):
    """The variant is imported, and the next case starts."""


class Compiling(Struct, tag=True):
    """A build starts or ends."""

    what: str | None  # None when the build has ended


class Finished(Struct, tag=True):
    """A case has its result."""

    result: Result
    imported: list[str] = []  # the user's own files that the worker has imported or read, or tried to import
    replaced: list[str] = []  # the files of aiter's checkout in whose place our stand-ins ran
    state: State | None = None  # of the process, after the last case of a check that has rivals
    gemms: list[Gemm] = []  # those of aiter in the variant's last call, if the task logs them
    exit_code: int | None = None  # of a worker that ended by itself during this case; negative for a signal


class Measured(Struct, tag=True):
    """A case has its yardsticks."""

    yardsticks: Yardsticks


class Compared(Struct, tag=True):
    """One line of the self-test: an aiter call against our reference."""

    name: str
    problem: str  # empty where they agree
    digest: str


class Surveyed(Struct, tag=True):
    """What a checkout of aiter says about its tables."""

    config_files: list[ConfigFile]
    kernel_ids: dict[str, int]  # of the kernels that a row for gemm_a4w4 may name


Event = (
    DeviceFound
    | Refused
    | Ready
    | Idle
    | Began
    | Compiling
    | Finished
    | SharedRound
    | SharedFailure
    | Measured
    | Compared
    | Surveyed
    | Listed
    | Probed
)

_LENGTH = struct.Struct("!I")


def frame(message: Start | Event, key: bytes = b"") -> bytes:
    """Encode a message for a stream: the key, the length of the body, and the body."""
    body = msgspec.msgpack.encode(message)
    return key + _LENGTH.pack(len(body)) + body


def unframe(buffer: bytearray, key: bytes = b"") -> bytes | None:
    """Take the first message off the buffer and return its body, or None if it has not arrived whole.

    Raises ValueError for bytes that do not start with the key.
    """
    if buffer[: len(key)] != key[: len(buffer)]:
        raise ValueError("not a message")
    start = len(key) + _LENGTH.size
    if len(buffer) < start:
        return None
    (length,) = _LENGTH.unpack_from(buffer, len(key))
    end = start + length
    if len(buffer) < end:
        return None
    body = bytes(buffer[start:end])
    del buffer[:end]
    return body
