"""What the variant really called. Stand-ins and emulators report here; the worker reads it after each case."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.model.diagnostics import Code, Coded, Warnings
from harness.model.records import Fidelity
from harness.model.targets import BackendName

Backend = BackendName

_DISTANCE_FROM_NATIVE: dict[Fidelity, int] = {"native": 0, "ported": 1, "emulated": 2}


@dataclass
class Observed:
    """What the stand-ins have reported during one case, or during the variant's import."""

    fidelity: Fidelity = "native"
    stand_in_gemm: bool = False
    communicates: bool = False  # an emulated kernel's workgroups use atomics or flags
    calls: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)  # the warnings that would explain a wrong answer
    codes: Warnings = field(default_factory=dict)  # of the warnings and the unsupported features
    signatures: dict[str, str] = field(default_factory=dict)  # of the warnings that an audit reports, by their text
    races: list[str] = field(default_factory=list)  # the warnings of those kernel faults that are races

    @property
    def coded_warnings(self) -> Warnings:
        return {text: self.codes[text] for text in self.warnings}


_current = Observed()
_pending: BaseException | None = None
build_listeners: list[Callable[[str | None], None]] = []


class Unsupported(Exception):
    """The variant needs a feature that the real target has and we lack.

    The feature is recorded before the exception is raised, so a variant that catches it hides nothing.
    """

    def __init__(self, feature: str, code: Code = "unsupported-feature") -> None:
        super().__init__(feature)
        lack(feature, code)


class KernelFault(Coded):
    """An emulated kernel did what would corrupt memory or stop a GPU.

    This is no subclass of Exception. A GPU raises nothing at the launch, so a submission's `except Exception` must not
    take its fallback. It is recorded before it is raised, so neither Python nor native code can hide it.
    """

    code = "kernel-fault"

    def __init__(self, message: str, detail: str = "", *, signature: str = "", is_race: bool = False) -> None:
        super().__init__(f"{message} ({detail})" if detail else message)
        warn(message, self.code, signature)
        if is_race:
            _add(_current.races, message)


def keep_pending(error: BaseException) -> None:
    """Keep an exception for `raise_pending`, because it cannot be raised through the native code that called us."""
    global _pending
    if _pending is None:
        _pending = error


def has_pending() -> bool:
    return _pending is not None


def raise_pending() -> None:
    """Raise the first exception that was kept, if any."""
    global _pending
    error = _pending
    _pending = None
    if error is not None:
        raise error


def note(call: str, fidelity: Fidelity, *, stand_in_gemm: bool = False) -> None:
    """Record that `call` ran at this fidelity. The case gets the lowest fidelity noted."""
    _add(_current.calls, call)
    if _DISTANCE_FROM_NATIVE[fidelity] > _DISTANCE_FROM_NATIVE[_current.fidelity]:
        _current.fidelity = fidelity
    _current.stand_in_gemm |= stand_in_gemm


def warn(text: str, code: Code, signature: str = "") -> None:
    """Put a warning on the current result. The code decides whether the case can still pass."""
    _add(_current.warnings, text)
    _current.codes[text] = code
    if signature:
        _current.signatures[text] = signature


def lack(feature: str, code: Code = "unsupported-feature") -> None:
    """Make the current case unsupported, since it needs a feature that the real target has and we lack."""
    _add(_current.unsupported, feature)
    _current.codes[feature] = code


def suspect(text: str) -> None:
    """Warn of a likely cause of a wrong answer. If the case then fails, its message names the cause."""
    warn(text, "portability")
    _add(_current.suspects, text)


def asks_for_chip() -> None:
    """Record that the variant asked which GPU it has. Another GPU may then have run other code than an MI355X would."""
    warn("the variant asks which GPU it runs on, and was told that it is an MI355X", "chip-dependent")


@contextmanager
def compiling(what: str) -> Iterator[None]:
    """Tell the listeners that a build starts, and with None that it ended. Builds have a time limit of their own."""
    for listener in build_listeners:
        listener(what)
    try:
        yield
    finally:
        for listener in build_listeners:
            listener(None)


@contextmanager
def aside(record: Observed | None = None) -> Iterator[Observed]:
    """Send the reports of this block to another record, and yield that record.

    Pass a variant's own record where several variants share the worker, and none for code that is not a variant's.
    """
    global _current
    outer = _current
    _current = record or Observed()
    try:
        yield _current
    finally:
        _current = outer


def current() -> Observed:
    """Return the record that reports go to now."""
    return _current


def take() -> Observed:
    """Return what was observed so far, and start afresh."""
    global _current
    taken = _current
    _current = Observed()
    return taken


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)
