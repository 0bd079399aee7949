"""Run candidates of a variant. Each is the variant's source with its parameters written in, imported afresh."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness.config.settings import TimedMode
from harness.config.tunable import Tunable
from harness.model.jobs import CandidateSource, Job
from harness.model.records import Case, Result, shape_of
from harness.model.rules import RULES
from harness.model.tasks import Task, Time
from harness.model.variant import Variant
from harness.store.tuning import Params, Trial
from harness.workflows.alternation import Alternation, alternate
from harness.workflows.session import Session

Choice = tuple[Case, Params]  # the parameters that are tried on a case
Group = Sequence[Choice]  # choices for the same case, which are to be compared with each other
GroupResults = list[list[Result]]  # for each choice of a group, a result for each round


class Candidate(NamedTuple):
    """A case, and the source to run on it."""

    case: Case
    source: bytes

    @classmethod
    def of(cls, tunable: Tunable, case: Case, params: Params) -> "Candidate":
        """Return the variant's source with these parameters written in for this case."""
        return cls(case, tunable.source([(case, params)]))


class CandidateRunner:
    """Checks and times the candidates of one variant.

    Starting a worker costs more than compiling and timing a candidate. So a worker stays for the next candidate,
    until the runner is stopped or gets other work.
    """

    def __init__(self, session: Session, tunable: Tunable) -> None:
        self.session = session.tuned_by(None)
        self.runner = session.runner
        self.tunable = tunable
        self.parallel_workers = max(self.runner.together, len(self.runner.device_ids))
        self.sharing_obstacle: str | None = None  # why `time_in_turn` has to use separate processes

    def using(self, mode: TimedMode) -> "CandidateRunner":
        """Return a runner for the same variant and device, under the protocol of another mode."""
        return CandidateRunner(self.session.using(mode), self.tunable)

    def side_by_side(
        self, task: Task, candidates: Sequence[Candidate], wanted: Callable[[int], bool] = lambda index: True
    ) -> Iterator[tuple[int, Result]]:
        """Compile and run candidates in parallel, and yield each one's index and result as they come.

        When a candidate's turn comes, `wanted` is called with its index, and may return False to skip it.
        """
        jobs = [self._job(self.session, task, candidate) for candidate in candidates]
        return self.session.results(jobs, narrow=lambda job: job if wanted(job.ticket) else None)

    def time(self, candidates: Sequence[Candidate], samples: int) -> Iterator[tuple[int, Result]]:
        """Time candidates one by one on one device, with a fixed number of samples. Yield each index and result."""
        session = self.session.with_samples(samples)
        jobs = [self._job(session, Time(), candidate) for candidate in candidates]
        if not RULES[session.protocol.rules].warms_every_case:
            for job in jobs[1:]:
                job.protocol = replace(job.protocol, warm_up=None)  # as for the later cases of a run
        return session.results(jobs, alone=True)

    def check_in_full(self, trials: Sequence[Trial]) -> list[Result]:
        """Put trials through every check of `bench`, and return the results. Each trial must be of another case.

        A trial that does not pass takes the status and message of its result. This is needed because a candidate's
        own check leaves out what costs most and seldom depends on the parameters.
        """
        source = self.tunable.source((trial.case, trial.params) for trial in trials)
        variant = replace(self.tunable.variant, source=source)
        results = self.session.check(variant, "benchmark", [trial.case for trial in trials])
        for trial in trials:
            for result in results:
                if shape_of(result.case) != shape_of(trial.case):
                    continue
                trial.stand_in |= result.stand_in
                if result.status != "pass":
                    trial.status = result.status
                    trial.message = result.message
                    trial.mean = None
        return results

    def time_in_turn(self, groups: Sequence[Group], samples: int, rounds: range) -> list[GroupResults]:
        """Time the choices of each group against each other, and return the results of each group.

        Each round has a new worker, in which the choices take samples in turn. If they cannot share a worker, each
        gets its own.
        """
        session = self.session.with_samples(samples)
        variants = self._variants_for(groups)
        if not self.sharing_obstacle:
            cases = _cases_of(groups)
            shared = Alternation([session.job(Time(), variant, "benchmark", cases) for variant in variants])
            alternate(session, [(shared, number, cases) for number in rounds])
            self.sharing_obstacle = shared.obstacle or shared.unattributed_fault
            if not self.sharing_obstacle:
                return _shared_results(shared, groups, len(variants))
        return _time_separately(session, groups, variants, rounds)

    def _variants_for(self, groups: Sequence[Group]) -> list[Variant]:
        """Return files of which the i-th holds the i-th choice of every group. A short group is repeated."""
        variants = []
        for position in range(max(len(group) for group in groups)):
            source = self.tunable.source(group[position % len(group)] for group in groups)
            variants.append(replace(self.tunable.variant, source=source))
        return variants

    def _job(self, session: Session, task: Task, candidate: Candidate) -> Job:
        job = session.job(task, self.tunable.variant, "benchmark", [candidate.case])
        return replace(job, candidate=CandidateSource(candidate.source))


def best_of_each_first(proposed: Sequence[tuple[Case, list[Params]]]) -> list[Choice]:
    """Join the cases' proposals into a batch. The most promising of each case come first, as it may be cut short."""
    by_case = [[(case, params) for params in candidates] for case, candidates in proposed]
    return [choice for same_rank in itertools.zip_longest(*by_case) for choice in same_rank if choice]


def _cases_of(groups: Sequence[Group]) -> list[Case]:
    first_choices = [group[0] for group in groups]
    return [case for case, _ in first_choices]


def _shared_results(shared: Alternation, groups: Sequence[Group], variant_count: int) -> list[GroupResults]:
    """Sort the results of shared rounds by group and choice. Of a repeated choice, only the failures are kept."""
    results: list[tuple[int, Result]] = []
    for position in range(variant_count):
        results += [(position, result) for result in shared.results(position)]
    results += shared.failures

    cases = _cases_of(groups)
    by_group: list[GroupResults] = [[[] for _ in group] for group in groups]
    for position, result in results:
        by_choice = by_group[cases.index(result.case)]
        is_repeat = position >= len(by_choice)
        if not is_repeat or result.status != "pass":
            by_choice[position % len(by_choice)].append(result)
    return by_group


def _time_separately(
    session: Session, groups: Sequence[Group], variants: Sequence[Variant], rounds: range
) -> list[GroupResults]:
    """Time each round of each variant in a worker of its own. Every other round goes in reverse order."""
    positions = range(len(variants))
    order: list[int] = []
    for number in rounds:
        order += reversed(positions) if number % 2 else positions

    jobs = []
    for position in order:
        long_enough = [group for group in groups if position < len(group)]
        jobs.append(session.job(Time(), variants[position], "benchmark", _cases_of(long_enough)))

    cases = _cases_of(groups)
    by_group: list[GroupResults] = [[[] for _ in group] for group in groups]
    for index, result in session.results(jobs, alone=True):
        by_choice = by_group[cases.index(result.case)]
        by_choice[order[index]].append(result)
    return by_group
