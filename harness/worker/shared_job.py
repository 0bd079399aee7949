"""Time several variants in one worker, a sample of each in turn, so that the noise of the process cancels.

Whatever goes wrong ends the job. Whose fault that is, the supervisor finds out.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType

from harness.model.diagnostics import code_of
from harness.model.messages import Began, Refused
from harness.model.records import Case, Limits, Result, Round, shape_label
from harness.model.sharing import FAILED, SharedFailure, SharedRound, state_change
from harness.model.variant import Variant
from harness.portable import observe
from harness.problem.interface import ProblemFault
from harness.worker.board_runner import runner_for
from harness.worker.case_runner import CaseOutcome, CaseRunner
from harness.worker.device.health import HealthCheck
from harness.worker.footprint import BUILDS, Footprint, spelled, written_obstacle
from harness.worker.guards import Violation
from harness.worker.invocation import Subject, Wrong
from harness.worker.loading import describe_exception, load_kernel
from harness.worker.process import build_folder
from harness.worker.results import ResultMaker, Seen
from harness.worker.timing.sampling import Sampler, turn_order
from harness.worker.timing.timer import HostNotHidden
from harness.worker.variant_job import VariantJob

ALONE_SAMPLES = 8


class _Unsound(Exception):
    pass


class _Entrant:
    """One variant, with what it would have for its own in a worker of its own."""

    subject: Subject

    def __init__(self, variant: Variant, builds: Path) -> None:
        self.variant = variant
        self._builds = str(builds / "extensions")
        self._module = ModuleType("submission")
        self._observed = observe.Observed()

    @contextmanager
    def turn(self) -> Iterator[None]:
        os.environ[BUILDS], sys.modules["submission"] = self._builds, self._module
        with observe.aside(self._observed):
            try:
                yield
            except (_Unsound, HostNotHidden, ProblemFault):
                raise
            except Exception as failure:
                raise _Failed(self, failure) from None
            self._module, self._observed = sys.modules["submission"], observe.current()


class _Failed(Exception):
    def __init__(self, entrant: _Entrant, failure: Exception) -> None:
        self.entrant, self.failure = entrant, failure


class SharedJob(VariantJob):
    def alternate(self) -> None:
        try:
            self._send(self._round())
        except _Unsound as reason:
            self._send(Refused(str(reason), foreseen=True))
        except _Failed as failed:
            self._send(self._blame(failed.entrant.variant, failed.failure))
        except HostNotHidden:
            self._send(Refused("a side synchronises with the host", foreseen=True))
        except BaseException as error:
            self._send(_anyones(error))

    def _blame(self, variant: Variant, failure: Exception) -> SharedFailure | Refused:
        """A device fault shows late, and memory is everyone's. Anything else belongs to whoever had the turn."""
        place = [id(each) for each in (self._variant, *self._job.rivals)].index(id(variant))
        result = partial(_maker(variant).result, self._case, outcome=CaseOutcome())
        if isinstance(failure, Wrong | Violation):
            failed = result("fail", str(failure), code=failure.code)
            if isinstance(failure, Wrong):
                self._examine(failed, failure, [], time.monotonic())
            return SharedFailure(place, failed)
        if not self._survived(failure):
            return _anyones(failure)
        message = describe_exception(failure, variant)
        return SharedFailure(place, result("error", message, code=code_of(failure, "exception")))

    def _round(self) -> SharedRound:
        job, context, self._case = self._job, self._context, self._job.cases[0]
        variants, limits = [self._variant, *job.rivals], job.protocol.limits or Limits.exactly(ALONE_SAMPLES)
        if obstacle := written_obstacle(variants):
            raise _Unsound(obstacle)
        problem, seal = self.prepare()
        self._smallest = min(job.cases, key=problem.size)
        footprint, names = Footprint(self._variant, self.builds, self._reads, job.rivals), spelled(variants)

        def load(variant: Variant, builds: Path) -> _Entrant:
            entrant = _Entrant(variant, builds)
            with entrant.turn():
                kernel = load_kernel(variant)
            entrant.subject = Subject(kernel, problem, context.device, seal, frozenset(job.protocol.guards_off))
            return entrant

        first = load(self._variant, self.builds)  # before anything starts the runtime, which reads its variables once
        self._watch = HealthCheck(context.torch_device, context.own_processes(job.neighbours))
        alone = [self._alone(first, case, min(ALONE_SAMPLES, limits.max_samples)) for case in job.cases]
        state = footprint.state(names)
        if obstacle := footprint.obstacle(names):
            raise _Unsound(obstacle)
        entrants = [first, *(load(rival, build_folder.claim(rival, context.backend)) for rival in job.rivals)]
        by_case = [self._alternate(entrants, case, limits) for case in job.cases]
        if self._isolation and (strays := self._isolation.strays()):
            raise _Unsound(f"a side uses {strays[0]}, which both would share")
        if obstacle := footprint.obstacle(names) or state_change(state, footprint.state(names), one_process=True):
            raise _Unsound(obstacle)
        return SharedRound([list(results) for results in zip(*by_case, strict=True)], alone, state)

    def _runner(self, entrant: _Entrant, case: Case, outcome: CaseOutcome, warm_up: bool = False) -> CaseRunner:
        protocol, self._case = self._job.protocol, case
        return runner_for(protocol)(entrant.subject, protocol, self._watch, case, outcome, warm_up)

    def _alone(self, entrant: _Entrant, case: Case, samples: int) -> Round:
        self._send(Began())
        outcome, warm_up = CaseOutcome(), self._job.protocol.warm_up
        with entrant.turn():
            if warm_up and case is self._job.cases[0]:
                self._runner(entrant, case, outcome, warm_up=True).measure(warm_up)
            self._runner(entrant, case, outcome).measure(Limits.exactly(samples))
        return outcome.rounds[0]

    def _alternate(self, entrants: list[_Entrant], case: Case, limits: Limits) -> list[Result]:
        self._send(Began())
        outcomes, series = [CaseOutcome() for _ in entrants], [Sampler(limits) for _ in entrants]
        runners = [self._runner(each, case, outcome) for each, outcome in zip(entrants, outcomes, strict=True)]
        stacks, turns = [ExitStack() for _ in entrants], []
        for entrant, runner, taken, stack in zip(entrants, runners, series, stacks, strict=True):
            with entrant.turn():
                runner.check()
                if runner.emulated:
                    raise _Unsound(f"a side is emulated on {shape_label(case)}")
                runner.join(runners)
                turns.append((entrant, taken, sample := stack.enter_context(runner.sampling(taken, runner.flush))))
                sample()
        for step in range(limits.max_samples):
            for entrant, taken, sample in (turns[index] for index in turn_order(step, len(turns))):
                with entrant.turn():
                    while len(taken.samples) <= step:
                        taken.take(sample)
        results = []
        for entrant, runner, taken, outcome, stack in zip(entrants, runners, series, outcomes, stacks, strict=True):
            with entrant.turn():
                stack.close()
                runner.leave(taken)
                if entrant is not entrants[0]:  # which is another in the next round
                    runner.probe(case == self._smallest)
                    if self._ranked:
                        runner.check_ranked_calls()
                results.append(_maker(entrant.variant).result(case, "pass", "", outcome))
        return results


def _anyones(error: BaseException) -> Refused:
    return Refused(FAILED.format(str(error).strip().partition("\n")[0][:200] or type(error).__name__))


def _maker(variant: Variant) -> ResultMaker:
    return ResultMaker(variant.name, "benchmark", Seen(observe.Observed(), []), strict=False)
