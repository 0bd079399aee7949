"""One round of samples of one case, taken as the protocol's rules say, with the guards around them."""

import random
import statistics
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from harness.model.diagnostics import Warnings
from harness.model.records import Case, Flush, Limits, Protocol, reseeded
from harness.model.rules import RULES, Rules
from harness.worker.case.batch import InputBatch
from harness.worker.case.invocation import Invocation, Subject
from harness.worker.case.layers import LayerInputs
from harness.worker.case.probes import Probes
from harness.worker.case.replays import check_replay, uses_graphs
from harness.worker.device.health import HealthCheck
from harness.worker.device.monitor import Health
from harness.worker.guards import Violation
from harness.worker.timing.sampling import Sampler
from harness.worker.timing.timers import GraphTimer, Reading, Timer, choose_timer, device_only_timer

PROBE_CHANCE = 1 / 40
# A check between two samples leaves the host's caches cold, which shows where host time counts. So where the evaluator
# makes no check, ours come at random moments, on calls of their own.
SPOT_CHECK_CHANCE = 1 / 16
QUICK_INPUT_SECONDS = 0.25  # an input that takes longer to make is varied only after the samples
DEVICE_ONLY_SAMPLES = Limits(min_samples=1, max_samples=9, relative_error=0, time_cap=0.02, wall_cap=0.05)
COLD_HOST_NANOSECONDS = 100e3  # how much longer a cold host may take over a call that waits for the device
WAITS = (
    "the call waits for the device, so its host time cannot be separated from its GPU time; "
    "`harness profile` times its kernels alone"
)

_random = random.SystemRandom()  # a variant can neither seed nor predict it


@dataclass(frozen=True)
class CaseInputs:
    """The inputs of one case, and the probes that vary them. They last over several measurements."""

    invocation: Invocation
    batch: InputBatch
    layers: LayerInputs | None  # under the serving rules
    probes: Probes
    probe_chance: float  # of a probe before each sample

    @classmethod
    def generate(cls, subject: Subject, rules: Rules, case: Case) -> "CaseInputs":
        began = perf_counter()
        invocation = Invocation(subject, case)
        is_quick = perf_counter() - began < QUICK_INPUT_SECONDS
        probe_chance = PROBE_CHANCE if is_quick or rules.allows_extra_steps else 0
        probes = Probes(invocation, one_seed=rules.seed_step == 0)
        layers = LayerInputs(invocation, rules.layers) if rules.layers else None
        return cls(invocation, InputBatch(invocation), layers, probes, probe_chance)


class Measurement:
    """One round of samples of one case, under one flush.

    `run` takes the whole round. Variants that take turns call `prepare`, `take_sample` and `finish` themselves.
    """

    def __init__(
        self,
        inputs: CaseInputs,
        protocol: Protocol,
        health: HealthCheck,
        limits: Limits,
        flush: Flush,
        is_warm_up: bool = False,
        shifts: bool = True,
    ) -> None:
        self.series = Sampler(limits)
        self.warnings: Warnings = {}
        self.host_time: float | None = None  # the part of the mean in which the device waited for the host
        self._inputs = inputs
        self._invocation = inputs.invocation
        self._protocol = protocol
        self._rules = RULES[protocol.rules]
        self._flush = flush
        self._health = health
        self._health_before: Health | None = None
        self._peers: list[Invocation] = []
        self._device_waited = False  # in any sample
        # The evaluator warms up on one input, as it measures in benchmark mode.
        self._is_ranked = protocol.mode == "leaderboard" and not is_warm_up

        subject = self._invocation.subject
        graph_seconds = self._graph_seconds(is_warm_up) if uses_graphs(subject, self._rules) else None
        self._timer = choose_timer(subject.device, protocol, flush, shifts, graph_seconds)
        in_graph = isinstance(self._timer, GraphTimer)
        self._renews_inputs = self._is_ranked and self._rules.seed_step is not None and not in_graph
        self._evaluator_checks = (self._is_ranked or self._rules.checks_benchmark) and not in_graph
        self._layers = inputs.layers if flush != "none" else None  # A CPU has no profiler for kernels.
        may_check = in_graph or self._layers is not None or self._rules.allows_extra_steps
        self._checks_every_sample = self._evaluator_checks or may_check

    def run(self) -> None:
        self.prepare()
        while not self.series.done():
            self.take_sample()
        self.finish()

    def prepare(self) -> None:
        """Make and check the inputs and the graph that the rules ask for."""
        if self._rules.batch:
            self._inputs.batch.fill(self._rules.batch)
        if self._layers:
            self._layers.fill()
        if uses_graphs(self._invocation.subject, self._rules):
            check_replay(self._invocation)
        if not self._rules.allows_extra_steps:
            self._health_before = self._health.read()

    def take_sample(self) -> None:
        self.series.take(self.sample)

    def sample(self) -> Reading:
        """Take one sample, without adding it to the round."""
        if self._health_before is None and len(self.series.samples) == 1:
            self._health_before = self._health.read()  # before the first sample, an idle GPU's clock may be low
        reading = self._checked_sample() if self._checks_every_sample else self._unchecked_sample()
        self._device_waited |= self._timer.device_waited
        return reading

    def finish(self) -> None:
        """Run the guards that need all of the samples."""
        self.warnings |= self._health.warnings_since(self._health_before)
        if not self._checks_every_sample:
            self._spot_check()
        self._check_input_unchanged()
        if self._flush == "none":
            return
        if not self._rules.allows_extra_steps and not self._layers:
            self._measure_device_only()
        elif not self._is_ranked:
            self._inputs.probes.timed(self._timer, statistics.median(self.series.samples))

    def share_inputs(self, peers: list[Invocation]) -> None:
        """Use the same memory as the other variants that take turns, of which the first leads.

        Where the inputs lie then cancels, and each input is made and solved only once.
        """
        if not self._rules.allows_extra_steps or not self._invocation.can_share_inputs:
            return
        self._peers = peers
        if self._invocation is not peers[0]:
            self._invocation.adopt(peers[0])

    def stop_sharing_inputs(self) -> None:
        if not self._peers:
            return
        self._peers = []
        if self._renews_inputs:
            self._renew_input()
        else:
            self._invocation.renew(self._invocation.case)

    def _graph_seconds(self, is_warm_up: bool) -> float:
        caps = self._rules.leaderboard if self._protocol.mode == "leaderboard" else self._rules.benchmark
        return caps.warm_up_seconds if is_warm_up else caps.seconds

    def _checked_sample(self) -> Reading:
        newest = max(self._peers, key=lambda peer: peer.generation, default=self._invocation)
        if newest.generation > self._invocation.generation:
            self._invocation.adopt(newest)
        elif self._renews_inputs:
            self._renew_input()
        elif _random.random() < self._inputs.probe_chance:
            self._inputs.probes.quick()
        if self._layers:
            return self._layers.time_and_judge(self._timer)
        reading = self._inputs.batch.time_and_judge(self._timer, official=self._evaluator_checks)
        if self._peers and not self._evaluator_checks:
            self._check_input_unchanged()  # now, or the next variant would be blamed
        return reading

    def _unchecked_sample(self) -> Reading:
        draw = _random.random()
        if draw < SPOT_CHECK_CHANCE:
            if draw < self._inputs.probe_chance:
                self._inputs.probes.quick()
            else:
                self._spot_check()
            self._inputs.batch.time(self._timer)  # warms the host again
        return self._inputs.batch.time(self._timer)

    def _renew_input(self) -> None:
        self._invocation.renew(reseeded(self._invocation.case, self._rules.seed_step or 0))

    def _spot_check(self) -> None:
        """Check a call that the variant cannot tell from a sample. No earlier answer is left in its memory."""
        self._inputs.batch.time_and_discard(self._timer)
        self._inputs.batch.time_and_judge(self._timer, official=False)

    def _check_input_unchanged(self) -> None:
        if changed := self._invocation.changed_input():
            raise Violation(changed)

    def _measure_device_only(self) -> None:
        """With the host hidden, find how much of the time was the host's, and whether a new input takes longer."""
        subject = self._invocation.subject
        timer = device_only_timer(subject.device, self._protocol, self._timer.host_seconds)
        device_time, call_waits = self._median_time(timer)
        if self._rules.counts_host_time and self._flush == "official":
            self._note_host_time(device_time, call_waits)
        if self._is_ranked and self._rules.seed_step and not uses_graphs(subject, self._rules):
            return  # every sample had a new input
        if len(self._inputs.batch) > 1:
            self._inputs.batch.keep_only_first()
            device_time, call_waits = self._median_time(timer)
        allowance = COLD_HOST_NANOSECONDS if call_waits else 0
        self._inputs.probes.timed(timer, device_time + allowance)

    def _note_host_time(self, device_time: float, call_waits: bool) -> None:
        if not self._device_waited:
            self.host_time = 0
        elif call_waits:
            self.warnings[WAITS] = "host-time-unknown"
        else:
            difference = max(statistics.fmean(self.series.samples) - device_time, 0)
            launch_time = self._timer.host_seconds * 1e9 / len(self._inputs.batch)
            self.host_time = round(min(difference, launch_time), 1)

    def _median_time(self, timer: Timer) -> tuple[float, bool]:
        """Return the median of a few samples, and whether the device still waited for the host in most of them."""
        series = Sampler(DEVICE_ONLY_SAMPLES)
        waited = []
        while not series.done():
            series.take(partial(self._inputs.batch.time_and_discard, timer))
            waited.append(timer.device_waited)
        return statistics.median(series.samples), 2 * sum(waited) > len(waited)
