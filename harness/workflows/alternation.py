"""Take rounds in which several variants take turns in one worker, for as long as they cannot affect each other.

A round that breaks is taken once more, with the same order of loading. If one variant disturbs another, the round
breaks again, and the variants must then be timed apart. If it does not break again, the cause was a variant's own rare
fault, such as a race, and that fault is kept for the caller.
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
from harness.workflows.measurer import Measurer


@dataclass
class Alternation:
    """The shared rounds of some variants, and what went wrong in them."""

    jobs: Sequence[Job]  # the jobs that would time each variant on its own
    lead: int = 0  # the index of the job whose variant round 0 loads first. Each round begins with the next one.
    rounds: list[SharedRound] = field(default_factory=list)  # their results are in the order of `jobs`
    obstacle: str | None = None  # why the variants must be timed apart. The rounds and faults then do not count.
    broke: bool = False  # the obstacle is a failure or a crash, which a variant may also have on its own
    failures: list[tuple[int, Result]] = field(default_factory=list)  # rare failures, each with its job's index
    unattributed_fault: str | None = None  # a rare crash or device fault, which any of the variants may have caused
    _state: State | None = None  # the state of a process that has loaded only one of the variants
    _broken: dict[int, SharedFailure | Refused] = field(default_factory=dict)  # the rounds to take once more

    def results(self, index: int, since: int = 0) -> list[Result]:
        """Return the results of one job's variant, for each case of each round. `since` rounds are skipped."""
        results = []
        for shared_round in self.rounds[since:]:
            results += shared_round.results[index]
        return results

    def job(self, number: int, cases: list[Case]) -> Job:
        """Return the job that takes the round with this number."""
        first = self._loaded_first(number)
        others = [*self.jobs[first + 1 :], *self.jobs[:first]]
        rivals = [job.variant for job in others if job.variant]
        return replace(self.jobs[first], task=Alternate(rivals=rivals, round=number), cases=cases)

    def wants(self, number: int) -> bool:
        """Return whether this round should be taken now. After a round has broken, that round comes next."""
        if self.obstacle:
            return False
        return not self._broken or number in self._broken

    def add(self, number: int, taken: SharedRound) -> None:
        """Record a round that all variants completed."""
        # What a variant does to the process shows in a round that loads it first. It has to be the same for all.
        if not self._state:
            self._state = taken.state
        if not self.obstacle:
            self.obstacle = state_change(self._state, taken.state, one_process=False)

        # The worker gives the results in the order of loading. Rotate them back into the order of `jobs`.
        first = self._loaded_first(number)
        split = len(taken.results) - first
        self.rounds.append(replace(taken, first=first, results=taken.results[split:] + taken.results[:split]))

        # If this round broke on its first try, the cause was a rare fault.
        fault = self._broken.pop(number, None)
        if isinstance(fault, SharedFailure):
            index = (fault.place + first) % len(self.jobs)
            self.failures.append((index, replace(fault.result, message=scrub(fault.result.message))))
        elif fault:
            self.unattributed_fault = _describe(fault)

    def add_break(self, number: int, cause: SharedFailure | Refused) -> None:
        """Record a round that broke. Sharing ends if it broke before, or if the worker saw that it is unsafe."""
        foreseen = isinstance(cause, Refused) and cause.foreseen
        if not self.obstacle and (foreseen or number in self._broken):
            self.obstacle = _describe(cause)
            self.broke = bool(self._broken or self.failures or self.unattributed_fault)
        self._broken[number] = cause

    def _loaded_first(self, number: int) -> int:
        """Return the index of the job whose variant this round loads first."""
        return (self.lead + number) % len(self.jobs)


def alternate(measurer: Measurer, wanted: Sequence[tuple[Alternation, int, list[Case]]]) -> None:
    """Take rounds, each given by its alternation, its number and its cases, and add them to their alternations.

    The measurer's protocol must have a fixed number of samples.
    """
    alternations = []
    numbers = []
    unfinished: dict[int, Job] = {}  # by ticket, which is also the index into those two lists
    for ticket, (alternation, number, cases) in enumerate(wanted):
        alternations.append(alternation)
        numbers.append(number)
        unfinished[ticket] = replace(alternation.job(number, cases), ticket=ticket)

    def if_wanted(job: Job) -> Job | None:
        return job if alternations[job.ticket].wants(numbers[job.ticket]) else None

    while True:
        waiting = [job for job in unfinished.values() if not alternations[job.ticket].obstacle]
        if not waiting:
            return
        for job, outcome in measurer.runner.run(waiting, alone=True, on="home", narrow=if_wanted):
            alternation = alternations[job.ticket]
            if isinstance(outcome, SharedRound):
                alternation.add(numbers[job.ticket], outcome)
                del unfinished[job.ticket]
            elif isinstance(outcome, SharedFailure | Refused):
                alternation.add_break(numbers[job.ticket], outcome)


def _describe(cause: SharedFailure | Refused) -> str:
    """Return one line that says why a round broke, without a path of this machine."""
    text = FAILED.format(cause.result.message) if isinstance(cause, SharedFailure) else cause.message
    return scrub(text.partition("\n")[0])
