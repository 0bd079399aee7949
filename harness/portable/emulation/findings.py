"""The launches and compile errors of the current call. The worker starts watching, and takes them after each case."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness.model.diagnostics import Coded
from harness.model.launches import Counts, Launch
from harness.portable.emulation.counts import bytes_in
from harness.portable.observe import warn


@dataclass
class Findings:
    launches: list[Launch] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@dataclass
class _State:
    watching: bool = False
    executing: bool = True
    keep_isa: bool = False
    keep_lines: bool = False
    counting: bool = False
    on_trial: bool = False
    findings: Findings = field(default_factory=Findings)


_state = _State()


class Rejected(Coded, RuntimeError):
    """gfx950 refuses this code. Creating one records it and warns, so catching it hides nothing."""

    code = "gfx950-rejects"

    def __init__(self, message: str) -> None:
        RuntimeError.__init__(self, message)  # a subclass may have a second parent, with other parameters
        if message not in _state.findings.errors:
            _state.findings.errors.append(message)
        warn(message, self.code)


def watch(*, execute: bool = True, isa: bool = False, lines: bool = False) -> None:
    """From now on compile each kernel for gfx950 and record its launches. Without `execute`, kernels do not run."""
    _state.watching, _state.executing, _state.keep_isa, _state.keep_lines = True, execute, isa, lines


def watching() -> bool:
    return _state.watching


def keeping_isa() -> bool:
    return _state.keep_isa


def keeping_lines() -> bool:
    return _state.keep_lines


def executing() -> bool:
    return _state.executing


def report(launch: Launch) -> None:
    """Record a launch, if anybody watches."""
    if _state.watching and not _state.on_trial:
        _state.findings.launches.append(launch if _state.keep_isa else replace(launch, isa=None))


def report_library(name: str, loaded: Iterable[object] = (), stored: Iterable[object] = ()) -> None:
    """Record a launch of a kernel that we do not have, with the tensors that it reads and writes."""
    report(Launch(kind="library", name=name, counts=Counts() if counting() else None))
    report_operands(loaded, stored)


def report_operands(loaded: Iterable[object], stored: Iterable[object]) -> None:
    """Add tensors to the library launch that was recorded last."""
    launches = _state.findings.launches
    if counting() and launches and launches[-1].kind == "library" and (counts := launches[-1].counts):
        counts.loaded_bytes += bytes_in(loaded)
        counts.stored_bytes += bytes_in(stored)


@contextmanager
def counted() -> Iterator[None]:
    """Inside, launches are recorded with their counts. Earlier ones are forgotten."""
    watched = _state.watching
    _state.findings.launches, _state.counting, _state.watching = [], True, True
    try:
        yield
    finally:
        _state.counting, _state.watching = False, watched


def counting() -> bool:
    return _state.counting and not _state.on_trial


def take() -> Findings:
    """Return what was found so far, and start afresh."""
    taken, _state.findings = _state.findings, Findings()
    return taken


@contextmanager
def trial() -> Iterator[None]:
    """An autotuner tries a configuration. Those launches are not the call's own, and may fail to fit."""
    before, _state.on_trial = _state.on_trial, True
    try:
        yield
    finally:
        _state.on_trial = before


@contextmanager
def compiling_only() -> Iterator[None]:
    """Inside, kernels are compiled and not run."""
    before, _state.executing = _state.executing, False
    try:
        yield
    finally:
        _state.executing = before


def on_trial() -> bool:
    return _state.on_trial
