"""Rounds in which several variants take turns in one worker, for as long as they cannot affect each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from harness.model.messages import Job, Refused
from harness.model.records import Case, Result
from harness.model.sharing import FAILED, SharedFailure, SharedRound, State, state_change
from harness.store.privacy import scrub
from harness.workflows.session import Session

LOST = "a worker that held both sides ended without its times"


@dataclass
class Alternation:
    """`jobs` would time each variant on its own. Round r loads variant r first, counting round and round."""

    jobs: Sequence[Job]
    rounds: list[SharedRound] = field(default_factory=list)  # their results are in the order of `jobs`
    obstacle: str | None = None  # why they must be timed apart. The rounds then count for nothing.
    state: State | None = None  # of a process that holds one of them
    failures: list[tuple[int, Result]] = field(
        default_factory=list
    )  # each with its index. They stand without an obstacle.
    broke: bool = False  # the obstacle is a failure or a crash, which one of them may also have on its own

    def results(self, index: int, since: int = 0) -> list[Result]:
        """Of one variant: a result for each case of each round."""
        return [result for taken in self.rounds[since:] for result in taken.results[index]]

    def job(self, number: int, cases: list[Case]) -> Job:
        first = number % len(self.jobs)
        leader, *others = (*self.jobs[first:], *self.jobs[:first])
        rivals = [job.variant for job in others if job.variant]
        return replace(leader, task="alternate", cases=cases, rivals=rivals, round=number)

    def add(self, number: int, taken: SharedRound) -> None:
        """What each variant does to the process shows where it was loaded first, and has to be the same for all."""
        self.state = self.state or taken.state
        self.obstacle = self.obstacle or state_change(self.state, taken.state, one_process=False)
        first = number % len(self.jobs)
        self.rounds.append(replace(taken, first=first, results=[*taken.results[-first:], *taken.results[:-first]]))


def alternate(session: Session, wanted: Sequence[tuple[Alternation, int, list[Case]]]) -> None:
    """Take rounds, each given by its number and its cases. The session's protocol has a fixed number of samples."""
    jobs = [replace(each.job(number, cases), ticket=index) for index, (each, number, cases) in enumerate(wanted)]
    answered = set()

    def still_sound(job: Job) -> Job | None:
        return None if wanted[job.ticket][0].obstacle else job

    for job, outcome in session.runner.run(jobs, alone=True, on="home", narrow=still_sound):
        alternation = wanted[job.ticket][0]
        if isinstance(outcome, SharedRound):
            alternation.add(job.round, outcome)
            answered.add(job.ticket)
        elif isinstance(outcome, SharedFailure):
            outcome.result.message = scrub(outcome.result.message)
            alternation.failures.append(((outcome.place + job.round) % len(alternation.jobs), outcome.result))
            answered.add(job.ticket)
        elif isinstance(outcome, Refused) and not alternation.obstacle:
            alternation.obstacle = scrub(outcome.message.partition("\n")[0])
            alternation.broke = not outcome.foreseen
    for ticket, (alternation, _, _) in enumerate(wanted):
        if ticket not in answered and not alternation.obstacle:
            alternation.obstacle, alternation.broke = LOST, True
        # What one variant does to another comes back with that order of loading. A rarer failure is its own.
        if (
            len(alternation.failures) * (len(alternation.jobs) - 1) >= max(1, len(alternation.rounds))
            and not alternation.obstacle
        ):
            alternation.obstacle = FAILED.format(alternation.failures[0][1].message.partition("\n")[0])
            alternation.broke = True
