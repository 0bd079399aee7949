"""What tuning keeps: a study with every candidate that was tried, and the winners. Times are nanoseconds."""

import typing
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from harness.errors import HarnessError
from harness.model.launches import Estimate
from harness.model.records import FORMAT, Case, Environment, Params as Params, Protocol, Result, Status, shape_of
from harness.model.rules import RulesName
from harness.store.files import MAX_RUN_BYTES, read_json_text, write_whole

ESTIMATED = "estimated MI355X"  # stands for the device model of a winner that was chosen by estimates


class Trial(Struct, kw_only=True):
    """One candidate on one shape. Empty parameters are the variant as it is written."""

    case: Case
    params: Params
    status: Status | Literal["pruned"]
    message: str = ""
    mean: float | None = None  # of the search's samples, which never count in the finals
    samples: int = 0
    estimate: Estimate | None = None  # without a GPU
    stand_in: bool = False  # the GEMM was ours, not aiter's

    @property
    def ns(self) -> float | None:
        """What the search goes by: the mean time, or without a GPU the estimate. A study never has both."""
        if self.estimate and self.status == "pass":
            return self.estimate.ns
        return self.mean

    @classmethod
    def of(cls, case: Case, params: Params, result: Result) -> "Trial":
        """Return the trial of a candidate whose first check gave this result."""
        return cls(case=case, params=params, status=result.status, message=result.message, stand_in=result.stand_in)


class Study(Struct, kw_only=True):
    """The search for one source on one device model, under one protocol."""

    format: int = FORMAT
    variant: str
    source_sha256: str
    problem: str
    environment: Environment
    protocol: Protocol
    trials: list[Trial] = []

    def on(self, case: Case) -> list[Trial]:
        """Return the trials on this case's shape."""
        shape = shape_of(case)
        return [trial for trial in self.trials if shape_of(trial.case) == shape]

    def used_stand_in(self, case: Case) -> bool:
        """Return whether our stand-in did the GEMM in any trial on this case's shape."""
        return any(trial.stand_in for trial in self.on(case))

    def survivors(self, case: Case) -> list[Trial]:
        """Return the shape's trials that passed, by rising estimate. Trials without an estimate come last."""
        passed = (trial for trial in self.on(case) if trial.status == "pass")
        return sorted(passed, key=lambda trial: trial.estimate.ns if trial.estimate else float("inf"))


class Winner(Struct, kw_only=True):
    """The best parameters of one variant for one shape and device model."""

    problem: str
    path: str  # of the variant, as a run's plan gives it
    model: str  # the device model that it is used on
    case: Case
    params: Params
    source_sha256: str
    timed_on: str  # differs from `model` only after --force
    mean: float | None  # None if it was chosen by estimates
    stand_in: bool = False  # the GEMM that was timed is ours, not aiter's
    rules: RulesName | None = None  # that it was tuned under; None in files from before the serving rules

    @property
    def place(self) -> tuple[object, ...]:
        """What the winner is for. A new winner replaces the one that has the same place."""
        return self.problem, self.path, self.model, shape_of(self.case)


class Winners(Struct, kw_only=True):
    """The content of tuned.json."""

    format: int = FORMAT
    winners: list[Winner]


class _HasFormat(typing.Protocol):
    format: int


Kept = TypeVar("Kept", bound=_HasFormat)


def read_kept(path: Path, kind: type[Kept], remedy: str) -> Kept | None:
    """Read a file that is kept beside the runs, or return None if it is absent. A damaged one's error has `remedy`."""
    if not path.exists():
        return None
    try:
        if path.stat().st_size > MAX_RUN_BYTES:
            raise ValueError(f"it has more than {MAX_RUN_BYTES // 2**20} MiB")
        kept = msgspec.json.decode(read_json_text(path), type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise HarnessError(f"{path}: damaged: {error}. {remedy}") from None
    if kept.format > FORMAT:
        raise HarnessError(f"{path} has format {kept.format}, and this harness reads up to {FORMAT}. Upgrade it.")
    return kept


def write_kept(path: Path, kept: Study | Winners) -> None:
    write_whole(path, msgspec.json.format(msgspec.json.encode(kept)) + b"\n")
