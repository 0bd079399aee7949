"""The launches and compile errors of the current call. The worker starts watching, and takes them after each case."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness.model.diagnostics import Coded
from harness.model.launches import Counts, Launch
from harness.portable.emulation.counts import bytes_in, dense_tensors
from harness.portable.observe import warn


@dataclass
class Findings:
    """The launches that a call has made, and the messages with which gfx950 has refused its code."""

    launches: list[Launch] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@dataclass
class _State:
    watching: bool = False
    executing: bool = True
    keep_isa: bool = False
    keep_lines: bool = False
    counting: bool = False
    layers: int | None = None
    each_cold: bool = False
    on_trial: bool = False
    findings: Findings = field(default_factory=Findings)
    used_buffers: set[int] = field(default_factory=set)


_state = _State()


class Rejected(Coded, RuntimeError):
    """gfx950 refuses this code. That is recorded before it is raised, so a variant that catches it hides nothing."""

    code = "gfx950-rejects"

    def __init__(self, message: str, signature: str = "") -> None:
        RuntimeError.__init__(self, message)  # a subclass may have a second parent, with other parameters
        report_rejection(message, signature)


def report_rejection(message: str, signature: str = "") -> None:
    """Record that gfx950 refuses some code, and put a warning on the current result."""
    if message not in _state.findings.errors:
        _state.findings.errors.append(message)
    warn(message, "gfx950-rejects", signature)


def watch(*, execute: bool = True, isa: bool = False, lines: bool = False) -> None:
    """Record launches from now on, with their assembly if `isa` and their counts by source line if `lines`.

    Without `execute`, kernels are compiled for gfx950 and do not run.
    """
    _state.watching = True
    _state.executing = execute
    _state.keep_isa = isa
    _state.keep_lines = lines


def watching() -> bool:
    """Return whether launches are recorded."""
    return _state.watching


def keeping_isa() -> bool:
    """Return whether a recorded launch keeps its assembly."""
    return _state.keep_isa


def keeping_lines() -> bool:
    """Return whether a counted launch keeps its counts for each source line."""
    return _state.keep_lines


def executing() -> bool:
    """Return whether kernels run. If not, they are only compiled."""
    return _state.executing


def counting() -> bool:
    """Return whether launches are recorded with their counts."""
    return _state.counting and not _state.on_trial


def repeated_layers() -> int | None:
    """Return on how many layers in turn the counted call is taken to be repeated, or None if it follows a flush."""
    return _state.layers


def on_trial() -> bool:
    """Return whether a `trial` block is open."""
    return _state.on_trial


def report(launch: Launch) -> None:
    """Record a launch, unless nobody watches or it is only a trial."""
    if not _state.watching or _state.on_trial:
        return
    if not _state.keep_isa:
        launch = replace(launch, isa=None)
    _state.findings.launches.append(launch)


def report_library(name: str, loaded: Sequence[object] = (), stored: Sequence[object] = ()) -> None:
    """Record a launch of a kernel that we do not have, with the tensors that it reads and writes."""
    report(Launch(kind="library", name=name, counts=Counts() if counting() else None))
    report_operands(loaded, stored)


def report_operands(loaded: Sequence[object], stored: Sequence[object]) -> None:
    """Add tensors to the library launch that was recorded last."""
    if not counting() or not _state.findings.launches:
        return
    last = _state.findings.launches[-1]
    if last.kind == "library" and last.counts is not None:
        last.counts.loaded_bytes += bytes_in(loaded)
        last.counts.stored_bytes += bytes_in(stored)
        note_used(tensor.untyped_storage().data_ptr() for tensor in dense_tensors([*loaded, *stored]))


def note_used(addresses: Iterable[int]) -> None:
    """Note that a launch of the counted call has used the buffers at these addresses."""
    _state.used_buffers.update(addresses)


def used_buffers() -> frozenset[int]:
    """Return the addresses of the buffers that the counted call has used so far."""
    return frozenset(() if _state.each_cold else _state.used_buffers)


def take() -> Findings:
    """Return what was found so far, and start afresh."""
    taken = _state.findings
    _state.findings = Findings()
    return taken


@contextmanager
def counted(layers: int | None = None, *, each_cold: bool = False) -> Iterator[None]:
    """Forget the launches so far, and record those of this block with their counts.

    With `layers` they are timed as a call that is repeated on so many layers in turn. With `each_cold` the launches
    are not one call, so none finds in the caches what an earlier one has used.
    """
    _state.layers = layers
    _state.each_cold = each_cold
    was_watching = _state.watching
    _state.findings.launches = []
    _state.used_buffers = set()
    _state.counting = True
    _state.watching = True
    try:
        yield
    finally:
        _state.counting = False
        _state.watching = was_watching


@contextmanager
def trial() -> Iterator[None]:
    """Treat this block's launches as trials, like an autotuner's. They are not recorded, and may fail to fit."""
    was_on_trial = _state.on_trial
    _state.on_trial = True
    try:
        yield
    finally:
        _state.on_trial = was_on_trial


@contextmanager
def compiling_only() -> Iterator[None]:
    """Compile the kernels that this block launches, and do not run them."""
    was_executing = _state.executing
    _state.executing = False
    try:
        yield
    finally:
        _state.executing = was_executing
