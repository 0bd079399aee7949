"""Rounds in which several variants take turns in one worker, for as long as they cannot affect each other.

A round that breaks is taken once more. What one variant does to another comes back with that order of loading, and they
are then timed apart. What does not come back is a variant's own rare fault, such as a race, and is not forgotten.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness.model.jobs import Job
from harness.model.messages import Refused
from harness.model.records import Case, Result
from harness.model.sharing import FAILED, SharedFailure, SharedRound, State, state_change
from harness.model.tasks import Alternate
from harness.store.privacy import scrub
from harness.workflows.session import Session


@dataclass
class Alternation:
    """`jobs` would time each variant on its own. Each round loads the next one first, beginning with `lead`."""

    jobs: Sequence[Job]
    lead: int = 0
    rounds: list[SharedRound] = field(default_factory=list)  # their results are in the order of `jobs`
    obstacle: str | None = None  # why they must be timed apart. All else here then counts for nothing.
    broke: bool = False  # the obstacle is a failure or a crash, which one of them may also have on its own
    failures: list[tuple[int, Result]] = field(default_factory=list)  # rare failures, each with its job's index
    unattributed_fault: str | None = None  # a rare crash or device fault, which may be anyone's
    _state: State | None = None  # of a process that holds one of them
    _broken: dict[int, SharedFailure | Refused] = field(default_factory=dict)  # the rounds to take once more

    def results(self, index: int, since: int = 0) -> list[Result]:
        """Of one variant: a result for each case of each round."""
        return [result for taken in self.rounds[since:] for result in taken.results[index]]

    def job(self, number: int, cases: list[Case]) -> Job:
        first = self._first(number)
        leader, *others = (*self.jobs[first:], *self.jobs[:first])
        rivals = [job.variant for job in others if job.variant]
        return replace(leader, task=Alternate(rivals=rivals, round=number), cases=cases)

    def wants(self, number: int) -> bool:
        """After a round has broken, that one comes next."""
        return not self.obstacle and (not self._broken or number in self._broken)

    def add(self, number: int, taken: SharedRound) -> None:
        """What each variant does to the process shows where it was loaded first, and has to be the same for all."""
        self._state = self._state or taken.state
        self.obstacle = self.obstacle or state_change(self._state, taken.state, one_process=False)
        first = self._first(number)
        self.rounds.append(replace(taken, first=first, results=[*taken.results[-first:], *taken.results[:-first]]))
        if isinstance(earlier := self._broken.pop(number, None), SharedFailure):
            result = replace(earlier.result, message=scrub(earlier.result.message))
            self.failures.append(((earlier.place + first) % len(self.jobs), result))
        elif earlier:
            self.unattributed_fault = _in_words(earlier)

    def add_break(self, number: int, cause: SharedFailure | Refused) -> None:
        foreseen = isinstance(cause, Refused) and cause.foreseen
        if not self.obstacle and (foreseen or number in self._broken):
            self.obstacle, self.broke = _in_words(cause), bool(self._broken or self.failures or self.unattributed_fault)
        self._broken[number] = cause

    def _first(self, number: int) -> int:
        return (self.lead + number) % len(self.jobs)


def alternate(session: Session, wanted: Sequence[tuple[Alternation, int, list[Case]]]) -> None:
    """Take rounds, each given by its number and its cases. The session's protocol has a fixed number of samples."""
    jobs = {index: replace(each.job(number, cases), ticket=index) for index, (each, number, cases) in enumerate(wanted)}

    def narrow(job: Job) -> Job | None:
        alternation, number, _ = wanted[job.ticket]
        return job if alternation.wants(number) else None

    while waiting := [job for job in jobs.values() if not wanted[job.ticket][0].obstacle]:
        for job, outcome in session.runner.run(waiting, alone=True, on="home", narrow=narrow):
            alternation, number, _ = wanted[job.ticket]
            if isinstance(outcome, SharedRound):
                alternation.add(number, outcome)
                del jobs[job.ticket]
            elif isinstance(outcome, SharedFailure | Refused):
                alternation.add_break(number, outcome)


def _in_words(cause: SharedFailure | Refused) -> str:
    text = FAILED.format(cause.result.message) if isinstance(cause, SharedFailure) else cause.message
    return scrub(text.partition("\n")[0])
