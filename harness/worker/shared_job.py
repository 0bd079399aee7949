"""Time several variants in one worker, a sample of each in turn, so that the noise of the process cancels.

Whatever goes wrong ends the job. The supervisor then finds out whose fault it was.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from harness.model.diagnostics import code_of
from harness.model.messages import Began, Event, Refused, Start
from harness.model.records import Case, Limits, Result, Round, shape_label
from harness.model.sharing import FAILED, USES_FILE, SharedFailure, SharedRound, state_change
from harness.model.variant import Variant
from harness.portable import observe
from harness.problem.interface import ProblemFault
from harness.worker.case.autopsy import examine
from harness.worker.case.invocation import Subject, Wrong
from harness.worker.case.measurement import Measurement
from harness.worker.case.results import ResultMaker, Seen
from harness.worker.case.runner import CaseOutcome, CaseRunner
from harness.worker.device.context import DeviceContext
from harness.worker.device.health import HealthCheck
from harness.worker.footprint import BUILDS_VARIABLE, Footprint, names_in_sources, obstacle_in_sources
from harness.worker.guards import Violation
from harness.worker.loading import describe_exception, load_kernel
from harness.worker.preparation import Prepared, prepare
from harness.worker.process import build_folder
from harness.worker.process.file_access import PythonReads
from harness.worker.process.isolation import Isolation
from harness.worker.timing.sampling import turn_order
from harness.worker.timing.timers import HostNotHidden

ALONE_SAMPLES = 8


class _CannotShare(Exception):
    """The variants could affect each other in one process. The message says how."""


class _Entrant:
    """One of the variants, with what it would have to itself in a worker of its own."""

    subject: Subject

    def __init__(self, variant: Variant, place: int, builds: Path) -> None:
        self.variant = variant
        self.place = place  # in the order of loading
        self._builds = str(builds / "extensions")
        self._module = ModuleType("submission")
        self._observed = observe.Observed()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Give the process to this variant. A failure inside the block is blamed on it."""
        os.environ[BUILDS_VARIABLE] = self._builds
        sys.modules["submission"] = self._module
        with observe.aside(self._observed):
            try:
                yield
            except (_CannotShare, HostNotHidden, ProblemFault):
                raise
            except Exception as failure:
                raise _EntrantFailed(self, failure) from None
            self._module = sys.modules["submission"]
            self._observed = observe.current()

    def result_maker(self) -> ResultMaker:
        nothing_seen = Seen(observe.Observed(), [])
        return ResultMaker(self.variant.name, "benchmark", nothing_seen, rejection_fails=False)


class _EntrantFailed(Exception):
    def __init__(self, entrant: _Entrant, failure: Exception) -> None:
        self.entrant = entrant
        self.failure = failure


@dataclass(frozen=True)
class _Lane:
    """One variant on the case that is being timed."""

    entrant: _Entrant
    runner: CaseRunner
    outcome: CaseOutcome
    measurement: Measurement


class SharedJob:
    _health: HealthCheck

    def __init__(
        self, start: Start, variants: list[Variant], context: DeviceContext, send: Callable[[Event], None]
    ) -> None:
        """The variants are loaded in the order given."""
        self._start = start
        self._job = start.job
        self._variants = variants
        self._context = context
        self._send = send
        self._case = start.job.cases[0]  # the one under way
        self._reads = PythonReads()
        tree = variants[0].tree
        self._isolation = Isolation(tree, self._reads) if tree else None

    def run(self) -> None:
        """Take one round, and send either the round or the reason why there is none."""
        try:
            self._send(self._take_round())
        except _CannotShare as reason:
            self._send(Refused(str(reason), foreseen=True))
        except _EntrantFailed as failed:
            self._send(self._blame(failed.entrant, failed.failure))
        except HostNotHidden:
            self._send(
                Refused("one version waits for the GPU in its call, so it needs the official flush", foreseen=True)
            )
        except BaseException as error:
            self._send(_unattributed(error))

    def _take_round(self) -> SharedRound:
        job = self._job
        first_variant, *rivals = self._variants
        limits = job.protocol.limits or Limits.exactly(ALONE_SAMPLES)
        _refuse_if(obstacle_in_sources(self._variants))
        prepared = prepare(job, first_variant, self._context, self._isolation, self._start.threads)
        footprint = Footprint(first_variant, prepared.builds, self._reads, rivals)
        names = names_in_sources(self._variants)

        # The import comes before anything starts the runtime, which reads its environment variables only once.
        entrants = [self._load(prepared, 0, prepared.builds)]
        self._health = self._context.health_check(self._start.neighbours)
        alone = [self._time_alone(entrants[0], case, min(ALONE_SAMPLES, limits.max_samples)) for case in job.cases]
        state = footprint.state(names)
        _refuse_if(footprint.obstacle(names))

        for place, rival in enumerate(rivals, start=1):
            entrants.append(self._load(prepared, place, build_folder.claim(rival, self._context.backend)))
        by_case = [self._time_in_turn(entrants, case, limits) for case in job.cases]

        if self._isolation and (strays := self._isolation.strays()):
            raise _CannotShare(USES_FILE.format(strays[0]))
        _refuse_if(footprint.obstacle(names))
        _refuse_if(state_change(state, footprint.state(names), one_process=True))
        by_variant = [list(results) for results in zip(*by_case, strict=True)]
        return SharedRound(by_variant, alone, state)

    def _load(self, prepared: Prepared, place: int, builds: Path) -> _Entrant:
        entrant = _Entrant(self._variants[place], place, builds)
        with entrant.turn():
            kernel = load_kernel(entrant.variant)
        entrant.subject = prepared.subject(kernel, self._job)
        return entrant

    def _begin(self, case: Case) -> None:
        self._case = case
        self._send(Began())

    def _time_alone(self, entrant: _Entrant, case: Case, samples: int) -> Round:
        """Take a few samples before any other variant is loaded. They show whether the others change its time."""
        self._begin(case)
        outcome = CaseOutcome()
        with entrant.turn():
            runner = CaseRunner(entrant.subject, self._job, self._health, case, outcome)
            if self._job.protocol.warm_up and case is self._job.cases[0]:
                runner.warm_up()
                runner.restart()
            runner.measure(Limits.exactly(samples))
        return outcome.rounds[0]

    def _time_in_turn(self, entrants: list[_Entrant], case: Case, limits: Limits) -> list[Result]:
        """Return each variant's result on this case."""
        self._begin(case)
        lanes = [self._open_lane(entrant, case, limits) for entrant in entrants]
        for lane in lanes:
            with lane.entrant.turn():
                self._start_lane(lane, lanes)
        for step in range(limits.max_samples):
            for index in turn_order(step, len(lanes)):
                lane = lanes[index]
                with lane.entrant.turn():
                    while len(lane.measurement.series.samples) <= step:
                        lane.measurement.take_sample()
        results = []
        for lane in lanes:
            with lane.entrant.turn():
                results.append(self._finish_lane(lane))
        return results

    def _open_lane(self, entrant: _Entrant, case: Case, limits: Limits) -> _Lane:
        outcome = CaseOutcome()
        runner = CaseRunner(entrant.subject, self._job, self._health, case, outcome)
        measurement = runner.measurement(limits, self._job.protocol.flush, shifts=entrant.place == 0)
        return _Lane(entrant, runner, outcome, measurement)

    def _start_lane(self, lane: _Lane, lanes: list[_Lane]) -> None:
        lane.runner.check()
        if lane.runner.emulated:
            raise _CannotShare(f"one version runs in the emulator on {shape_label(self._case)}")
        lane.measurement.share_inputs([each.runner.invocation for each in lanes])
        lane.measurement.prepare()
        lane.measurement.sample()  # a warm-up, which is not kept

    def _finish_lane(self, lane: _Lane) -> Result:
        lane.measurement.finish()
        lane.runner.keep(lane.measurement)
        lane.outcome.rounds[0].shared = True
        lane.measurement.stop_sharing_inputs()
        if lane.entrant.place > 0:  # the first variant gets these checks in the next round, where another is first
            lane.runner.probe()
            lane.runner.check_ranked_calls()
        return lane.entrant.result_maker().result(self._case, "pass", "", lane.outcome)

    def _blame(self, entrant: _Entrant, failure: Exception) -> SharedFailure | Refused:
        """Blame the variant that had the turn, unless the failure is a device fault or a lack of memory.

        A device fault shows late, and memory is everyone's.
        """
        maker = entrant.result_maker()
        if isinstance(failure, Wrong | Violation):
            result = maker.result(self._case, "fail", str(failure), CaseOutcome(), failure.code)
            if isinstance(failure, Wrong):
                examine(result, failure, self._job, suspects=[], case_began=time.monotonic())
            return SharedFailure(entrant.place, result)
        if not self._context.survived(failure):
            return _unattributed(failure)
        message = describe_exception(failure, entrant.variant)
        result = maker.result(self._case, "error", message, CaseOutcome(), code_of(failure, "exception"))
        return SharedFailure(entrant.place, result)


def _refuse_if(obstacle: str | None) -> None:
    if obstacle:
        raise _CannotShare(obstacle)


def _unattributed(error: BaseException) -> Refused:
    """Describe a failure that any of the variants may have caused."""
    first_line = str(error).strip().partition("\n")[0][:200]
    return Refused(FAILED.format(first_line or type(error).__name__))
