"""One submission's report, whichever form it was printed in."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from harness.model.records import Case, Stats, Status

Stage = Literal["test", "benchmark", "leaderboard"]
STAGES: tuple[Stage, ...] = ("test", "benchmark", "leaderboard")  # in the order that a ranked submission runs them


class Refusal(Exception):
    """The reason why a part of a log gives no run. `damaged` says that the part should have given one."""

    def __init__(self, line: int, reason: str, damaged: bool = False) -> None:
        super().__init__(reason)
        self.line = line
        self.reason = reason
        self.damaged = damaged


@dataclass
class Entry:
    """One case in a report."""

    line: int
    case: Case
    passed: bool | None  # None if the case has no mark
    notes: list[str] = field(default_factory=list)
    stats: Stats | None = None


@dataclass(frozen=True)
class StageOutcome:
    status: Status
    text: str

    @classmethod
    def of(cls, stage: Stage, passed: bool) -> "StageOutcome":
        """Return the outcome of a stage for which the report gives no words of its own."""
        return cls("pass", "") if passed else cls("fail", f"The {stage} run failed")


@dataclass
class PopcornReport:
    line: int  # where the report starts in its log
    board: str | None = None
    file_name: str | None = None
    mode: str | None = None  # the mode that the submission asked for
    gpu: str | None = None
    torch: str | None = None
    job: str = ""  # the server's number for the submission, which tells two reports with the same figures apart
    workflow: int | None = None  # the same number, if it is that of a GitHub workflow
    local: bool = False  # whether it was run at Modal by `popcorn submit --local`
    ended: datetime | None = None
    stages: dict[Stage, StageOutcome] = field(default_factory=dict)  # the outcomes of the public run
    secret: dict[Stage, StageOutcome] = field(default_factory=dict)  # the outcomes of the secret run
    entries: dict[Stage, list[Entry]] = field(default_factory=dict)
    details: list[str] = field(default_factory=list)  # what the report says about a crash
    by_case: bool = True  # False for a report that has only verdicts and a score
    score: float | None = None  # in nanoseconds
