"""What the supervisor and a worker say to each other. Both sides import this, so it is free of torch."""

import struct
from typing import Literal

import msgspec
from msgspec import Struct

from harness.model.records import Case, CaseSet, Environment, Protocol, Result, Value, Yardsticks
from harness.model.sharing import SharedFailure, SharedRound, State
from harness.model.variant import Variant

Task = Literal[
    "check", "count", "time", "alternate", "calibrate", "profile", "inspect", "yardsticks", "selftest", "official"
]


class TunedCase(Struct):
    case: Case
    params: dict[str, Value]
    warnings: list[str]


class Job(Struct, kw_only=True):
    """The work of one worker process, or one candidate's part of it."""

    task: Task
    problem: str | None = None  # a problem's folder; None for the built-in one
    variant: Variant | None = None
    set: CaseSet = "benchmark"
    cases: list[Case]
    protocol: Protocol
    timeout: float
    compile_timeout: float
    precompile: list[Case] = []  # called once after the cases, only to fill the compilers' caches
    source: bytes | None = None  # in tuning: a candidate for the one case. Its worker stays for further candidates.
    fresh: bool = False  # such a job must not go to a worker that has had another
    rivals: list[Variant] = []  # those that it is to take turns with; only `alternate` loads them
    trace_folder: str | None = None
    autotune_choice: dict[str, str] = {}  # by kernel, the configuration that is to win. Nothing else is checked then.
    keep_isa: bool = False
    may_refuse: list[Case] = []  # cases that the leaderboard does not have
    dump_folder: str | None = None  # for the cases with a wrong output
    pdb: bool = False  # the worker gets the terminal, and has no time limit
    aiter_source: str | None = None
    file_sha256: str | None = None  # of the variant's file, where tuned parameters were written into its source
    tuned: list[TunedCase] = []
    round: int = 0  # of several jobs that time the same
    ticket: int = 0  # by which the caller knows the job again
    neighbours: int = 0  # our idle workers on the same GPU; the pool fills this in
    threads: int | None = None  # the pool shares the cores out among the workers that run together


class DeviceFound(Struct, tag=True):
    environment: Environment
    label: str  # cpu, cuda:0
    identity: str  # the same for every process that means this GPU
    warnings: dict[str, str]  # each text with its code


class Refused(Struct, tag=True):
    """The device cannot be used, variants cannot share a worker, or the harness itself failed in one."""

    message: str
    fatal: bool = False  # no other worker would fare better, so the command ends
    foreseen: bool = False  # nothing broke: the variants were seen to share something


class Ready(Struct, tag=True):
    """The worker waits for its job."""


class Idle(Struct, tag=True):
    """The job is done, and the worker waits to be ended. Closing a GPU takes a while, and would delay the next job."""


class Began(Struct, tag=True):
    """The variant is imported, and the next case starts."""


class Compiling(Struct, tag=True):
    what: str | None  # None when the build has ended


class Finished(Struct, tag=True):
    result: Result
    imported: list[str] = []  # the user's own files that the worker has imported or read, or tried to import
    replaced: list[str] = []  # the files of aiter's checkout in whose place our stand-ins ran
    state: State | None = None  # after the last case of a job with rivals


class Measured(Struct, tag=True):
    yardsticks: Yardsticks


class Compared(Struct, tag=True):
    """One line of the self-test: an aiter call against our reference."""

    name: str
    problem: str  # empty where they agree
    digest: str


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
)

_LENGTH = struct.Struct("!I")


def frame(message: Job | Event, key: bytes = b"") -> bytes:
    body = msgspec.msgpack.encode(message)
    return key + _LENGTH.pack(len(body)) + body


def unframe(buffer: bytearray, key: bytes = b"") -> bytes | None:
    """Take one whole message off the buffer. Raises ValueError for bytes that do not start with the key."""
    if buffer[: len(key)] != key[: len(buffer)]:
        raise ValueError("not a message")
    start = len(key) + _LENGTH.size
    if len(buffer) < start or len(buffer) < (end := start + _LENGTH.unpack_from(buffer, len(key))[0]):
        return None
    body = bytes(buffer[start:end])
    del buffer[:end]
    return body
