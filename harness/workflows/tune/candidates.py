"""Run candidates of a variant. Each is the variant's source with its parameters written in, imported afresh."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.config.tunable import Tunable
from harness.model.jobs import CandidateSource, Job
from harness.model.records import Case, Result
from harness.model.rules import RULES
from harness.model.tasks import Task, Time
from harness.store.tuning import Params, Trial
from harness.workflows.alternation import Alternation, alternate
from harness.workflows.session import Session

Choice = tuple[Case, Params]


class Candidate(NamedTuple):
    case: Case
    source: bytes

    @classmethod
    def of(cls, tunable: Tunable, case: Case, params: Params) -> "Candidate":
        return cls(case, tunable.source([(case, params)]))


class CandidateRunner:
    """Starting a worker costs more than compiling and timing a candidate, so workers stay for the next one, until the
    runner is stopped or gets other work."""

    def __init__(self, session: Session, tunable: Tunable) -> None:
        self.session = session.tuned_by(None)
        self.runner = runner = session.runner
        self.tunable = tunable
        self.width = max(runner.together, len(runner.device_ids))
        self.obstacle: str | None = None  # why the rounds of `in_turn` are taken in separate processes

    def side_by_side(
        self, task: Task, candidates: Sequence[Candidate], wanted: Callable[[int], bool] = lambda index: True
    ) -> Iterator[tuple[int, Result]]:
        """Each candidate's index and result, as they come. This is where they are compiled.

        `wanted` is asked about an index when its turn comes.
        """
        jobs = [self._job(self.session, task, candidate) for candidate in candidates]
        return self.session.results(jobs, narrow=lambda job: job if wanted(job.ticket) else None)

    def time(self, candidates: Sequence[Candidate], samples: int) -> Iterator[tuple[int, Result]]:
        """One at a time on one device, under the protocol but with a fixed number of samples."""
        session = self.session.with_samples(samples)
        jobs = [self._job(session, Time(), candidate) for candidate in candidates]
        for job in jobs[1:] if not RULES[session.protocol.rules].warms_every_case else []:
            job.protocol = replace(job.protocol, warm_up=None)  # as for the later cases of a run
        return session.results(jobs, alone=True)

    def check_in_full(self, trials: Sequence[Trial]) -> list[Result]:
        """Hold these trials, each of another case, to all that `bench` would. A trial that does not pass says so.

        A candidate's own check leaves out what costs most and seldom depends on the parameters.
        """
        source = self.tunable.source((trial.case, trial.params) for trial in trials)
        variant = replace(self.tunable.variant, source=source)
        results = self.session.check(variant, "benchmark", [trial.case for trial in trials])
        for trial in trials:
            for result in results:
                if result.case == trial.case and result.status != "pass":
                    trial.status, trial.message, trial.mean = result.status, result.message, None
        return results

    def in_turn(self, fields: Sequence[Sequence[Choice]], samples: int, rounds: range) -> list[list[list[Result]]]:
        """By field and choice, a result for each round. A field has the choices of one case, which are to be compared.

        Each round has a new worker, in which they alternate samples. If they cannot share one, each gets its own.
        """
        session, cases = self.session.with_samples(samples), [field[0][0] for field in fields]
        places = range(max(map(len, fields)))
        # File i holds the i-th choice of every field. A short field comes round again, and those times are dropped.
        sources = [self.tunable.source(field[place % len(field)] for field in fields) for place in places]
        variants = [replace(self.tunable.variant, source=source) for source in sources]
        found: list[list[list[Result]]] = [[[] for _ in field] for field in fields]
        if not self.obstacle:
            shared = Alternation([session.job(Time(), variant, "benchmark", cases) for variant in variants])
            alternate(session, [(shared, number, cases) for number in rounds])
            self.obstacle = shared.obstacle or shared.unattributed_fault
        if not self.obstacle:
            for place, result in [*((at, each) for at in places for each in shared.results(at)), *shared.failures]:
                field = found[cases.index(result.case)]
                if place < len(field) or result.status != "pass":
                    field[place % len(field)].append(result)
            return found
        order = [place for number in rounds for place in places[:: -1 if number % 2 else 1]]
        held = [[case for case, field in zip(cases, fields, strict=True) if place < len(field)] for place in places]
        jobs = [session.job(Time(), variants[place], "benchmark", held[place]) for place in order]
        for index, result in session.results(jobs, alone=True):
            found[cases.index(result.case)][order[index]].append(result)
        return found

    def _job(self, session: Session, task: Task, candidate: Candidate) -> Job:
        job = session.job(task, self.tunable.variant, "benchmark", [candidate.case])
        return replace(job, candidate=CandidateSource(candidate.source))
