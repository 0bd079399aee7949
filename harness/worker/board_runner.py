"""One case by the rules of another board than the built-in one: its inputs, its timer, and when it checks."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any

from harness.model.records import Case, Flush, Limits, Protocol, reseeded
from harness.model.rules import DEFAULT_RULES, RULES
from harness.problem import tensors
from harness.worker.case_runner import PROBE_CHANCE, STALE, CaseOutcome, CaseRunner
from harness.worker.device.health import HealthCheck
from harness.worker.device.runtime import Gpu
from harness.worker.guards import Violation
from harness.worker.invocation import Invocation, Subject, Wrong
from harness.worker.timing.board_timers import EventTimer, GraphTimer, HeldTimer, HostTimer
from harness.worker.timing.sampling import Sampler
from harness.worker.timing.timer import Reading, Timer

# A check between two samples leaves the host's caches cold, which shows where host time counts. So where the evaluator
# makes none, ours come at random moments, on calls of their own.
SPOT_CHECK_CHANCE = 1 / 16
QUICK_INPUT_SECONDS = 0.25  # an input that takes longer to make is varied after the samples only
RANKED_REPLAYS = 10
HELD_SAMPLES = Limits(min_samples=1, max_samples=9, relative_error=0, time_cap=0.02, wall_cap=0.05)
# In nanoseconds: how much longer a cold host may take over a call that waits for the device.
COLD_HOST = 100e3
WAITS = "the call waits for the device, so its host time cannot be told apart; `harness profile` times its kernels"


class BoardRunner(CaseRunner):
    def __init__(
        self,
        subject: Subject,
        protocol: Protocol,
        watch: HealthCheck,
        case: Case,
        outcome: CaseOutcome,
        warm_up: bool = False,
    ) -> None:
        began = perf_counter()
        super().__init__(subject, protocol, watch, case, outcome, warm_up)
        self._probe_chance = PROBE_CHANCE if perf_counter() - began < QUICK_INPUT_SECONDS else 0
        self._rules, self._device = RULES[protocol.rules], subject.device
        self._in_graph = self._rules.clock == "graph" and isinstance(subject.device, Gpu)
        caps = self._rules.leaderboard if protocol.mode == "leaderboard" else self._rules.benchmark
        self._graph_seconds = caps.warm_up_seconds if warm_up else caps.seconds
        self._flush_bytes = protocol.official_flush_bytes or 0
        self._batch = [self.invocation]
        self._device_waited = False
        self._probes.one_seed = self._rules.seed_step == 0

    def timer(self, flush: Flush) -> Timer:
        if flush != "official":
            return super().timer(flush)
        kind = HostTimer if self._rules.clock == "host" else EventTimer
        return kind(self._device, self._rules, self._flush_bytes)

    def check(self) -> None:
        super().check()
        self._check_replays(0)

    def check_ranked_calls(self) -> None:
        """Only a board that draws other seeds can fail a variant on them."""
        if self._in_graph:
            self._check_replays(RANKED_REPLAYS)
        elif self._rules.seed_step:
            super().check_ranked_calls()

    def next_input(self) -> None:
        if self._rules.seed_step:
            super().next_input()

    def _check_replays(self, new_inputs: int) -> None:
        """A board that times graphs also checks them: on the captured input, then on new values in its tensors."""
        if not self._in_graph:
            return
        invocation = self.invocation
        try:
            replay = self._device.capture(invocation.call)
        except Exception as error:
            cause = str(error.__context__ or error).strip().partition("\n")[0]
            raise Wrong(f"this board times a CUDA graph, and the call cannot be captured in one: {cause}") from None
        try:
            invocation.judge(replay())
        except Wrong as failure:
            raise Wrong(f"right when called, but wrong when replayed in a CUDA graph\n{failure}") from None
        for _ in range(new_inputs):
            captured = invocation.data
            invocation.renew(reseeded(invocation.case, self._rules.seed_step or 0))
            for tensor, values in zip(tensors.leaves(captured), tensors.leaves(invocation.data), strict=True):
                tensors.overwrite(tensor, values)
            invocation.data = captured
            try:
                invocation.judge(replay())
            except Wrong as failure:
                raise Wrong(f"{STALE}\n{failure}") from None

    def join(self, runners: list[CaseRunner]) -> None:
        """Each keeps its own inputs, and takes the evaluator's steps as if it were alone."""

    @contextmanager
    def sampling(self, series: Sampler, flush: Flush) -> Iterator[Callable[[], Reading]]:
        self._fill_batch()
        self._check_replays(0)
        timer = self.timer(flush)
        if self._in_graph and flush == "official":
            timer = GraphTimer(self._device, self._rules, self._flush_bytes, self._graph_seconds)
        checked = self._ranked or self._rules.checks_benchmark or isinstance(timer, GraphTimer)
        with self._watch.sampling(self._outcome.warnings) as warmed:
            warmed()
            yield partial(self._checked_sample if checked else self._unchecked_sample, timer)
        if not checked:
            self._spot_check(timer)
        if changed := self.invocation.changed_input():
            raise Violation(changed)
        if flush != "none":
            self._look_behind(timer, series.samples)

    def _fill_batch(self) -> None:
        if not (batch := self._rules.batch) or len(self._batch) > 1:
            return
        first, case = self.invocation, self.invocation.case
        size = sum(tensor.nbytes for tensor in tensors.leaves(first.data))
        count = max(1, min(batch.inputs, batch.bytes // max(size, 1))) if batch.bytes else batch.inputs
        if batch.first_step:
            first.renew(reseeded(case, batch.first_step))
        self._batch += [Invocation(first.subject, reseeded(first.case, n * batch.seed_step)) for n in range(1, count)]
        for each in self._batch[not batch.first_step :]:
            each.judge(each.call())

    def _time(self, timer: Timer) -> Reading:
        """Of the whole batch. The output is a list, and the time that of one input."""
        if len(self._batch) == 1:
            reading = timer.time(self.invocation.call)
            outputs: list[Any] = [reading.output]
        else:
            kernel, inputs = self.invocation.subject.kernel, [each.data for each in self._batch]
            reading = timer.time(lambda: [kernel(data) for data in inputs])
            outputs = reading.output
        return Reading(outputs, reading.nanoseconds / len(self._batch), reading.leaked)

    def _judged(self, timer: Timer, official: bool) -> Reading:
        reading = self._time(timer)
        for each, output in zip(self._batch, reading.output, strict=True):
            each.judge(output, official)
        return reading

    def _checked_sample(self, timer: Timer) -> Reading:
        is_graph = isinstance(timer, GraphTimer)
        if self._ranked and self._rules.seed_step is not None and not is_graph:
            self.invocation.renew(reseeded(self.invocation.case, self._rules.seed_step))
        elif self._random.random() < self._probe_chance:
            self._probes.quick()
        reading = self._judged(timer, official=not is_graph)
        self._device_waited |= isinstance(timer, EventTimer) and timer.device_waited
        return reading

    def _unchecked_sample(self, timer: Timer) -> Reading:
        if (draw := self._random.random()) < SPOT_CHECK_CHANCE:
            if draw < self._probe_chance:
                self._probes.quick()
            else:
                self._spot_check(timer)
            self._time(timer)  # warms the host again
        reading = self._time(timer)
        self._device_waited |= isinstance(timer, EventTimer) and timer.device_waited
        return reading

    def _spot_check(self, timer: Timer) -> None:
        """A call that the variant cannot tell from a sample. No earlier answer is left in the memory that it gets."""
        self._discarded(timer)
        self._judged(timer, official=False)

    def _discarded(self, timer: Timer) -> Reading:
        reading = self._time(timer)
        for each, output in zip(self._batch, reading.output, strict=True):
            each.discard(output)
        return reading

    def _look_behind(self, timer: Timer, samples: list[float]) -> None:
        """With the host hidden: how much of the time was the host's, and whether a new input takes longer."""
        host_seconds = timer.host_seconds if isinstance(timer, EventTimer) else 0
        held = HeldTimer(self._device, self._rules, self._flush_bytes, host_seconds)
        typical, waits = self._held(held)
        if self._rules.counts_host_time and isinstance(timer, EventTimer):
            if not self._device_waited:
                self._outcome.host_time = 0
            elif waits:
                self._outcome.warnings[WAITS] = "host-time-unknown"
            else:
                most = host_seconds * 1e9 / len(self._batch)
                self._outcome.host_time = round(min(max(statistics.fmean(samples) - typical, 0), most), 1)
        if self._ranked and self._rules.seed_step and not self._in_graph:
            return  # every sample had a new input
        if len(self._batch) > 1:
            del self._batch[1:]
            typical, waits = self._held(held)
        self._probes.timed(held, typical + COLD_HOST * waits)

    def _held(self, timer: HeldTimer) -> tuple[float, bool]:
        """The median of a few samples, and whether the host showed in most of them all the same."""
        series, waited = Sampler(HELD_SAMPLES), []
        while not series.done():
            series.take(partial(self._discarded, timer))
            waited.append(timer.device_waited)
        return statistics.median(series.samples), 2 * sum(waited) > len(waited)


def runner_for(protocol: Protocol) -> type[CaseRunner]:
    return CaseRunner if protocol.rules == DEFAULT_RULES else BoardRunner
