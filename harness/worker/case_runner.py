"""The leaderboard's steps for one case: a checked call, then samples, with the guards between them."""

import random
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harness.model.diagnostics import Warnings
from harness.model.launches import Launch
from harness.model.records import Case, Flush, KernelTime, Limits, Protocol, Round, reseeded
from harness.model.rules import RULES, SEED_STEP
from harness.portable import emulation, observe
from harness.portable.emulation.torch_calls import TorchCalls
from harness.portable.poison import OTHER_POISONS, poisoning
from harness.problem import tensors
from harness.worker.device.health import HealthCheck
from harness.worker.guards import Violation
from harness.worker.guards.probes import Probes
from harness.worker.invocation import Invocation, Subject, Wrong
from harness.worker.recycling import recycled
from harness.worker.timing.sampling import Sampler
from harness.worker.timing.timer import HostNotHidden, Reading, Timer, make_timer

PROBE_CHANCE = 1 / 40
FEW_SAMPLES = 10
SYNCHRONISES = "the call synchronises, or its host work is very long, so it is timed under the official flush"
USES_NEW_MEMORY = "a repeated call is wrong where `torch.empty` gives {}: is a buffer or a flag never zeroed?"
STALE = "right at first, but wrong on the new inputs of a ranked call: is something of the earlier ones cached?"
STALE_BY_ADDRESS = (
    "wrong on new inputs at the address and id() of freed ones, as a ranked run brings them: is something cached "
    "under data_ptr() or id()? Such a cache must keep the tensor itself too"
)


@dataclass
class CaseOutcome:
    """What a case has given so far. It outlives a failure."""

    invocation: Invocation | None = None
    rounds: list[Round] = field(default_factory=list)
    host_time: float | None = None
    kernels: list[KernelTime] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)  # gfx950's compile errors
    warnings: Warnings = field(default_factory=dict)  # about the samples in `rounds`


class CaseRunner:
    def __init__(
        self,
        subject: Subject,
        protocol: Protocol,
        watch: HealthCheck,
        case: Case,
        outcome: CaseOutcome,
        warm_up: bool = False,
    ) -> None:
        self._ranked = protocol.mode == "leaderboard" and not warm_up  # the evaluator warms up on one input
        self._protocol = protocol
        self.flush = protocol.flush
        self.has_counted = False
        self._watch = watch
        self._outcome = outcome
        outcome.warnings.clear()
        self.invocation = outcome.invocation = Invocation(subject, case)
        self._probes = Probes(self.invocation)
        self._random = random.SystemRandom()
        self._peers: list[Invocation] = []  # of the variants that it shares inputs with
        self._leads = True

    @staticmethod
    def passes_ranked_calls(subject: Subject, case: Case, seed_step: int) -> bool:
        """The evaluator's verdict on a variant that a guard stopped: its first ranked calls, and only its check."""
        with suppress(Exception):
            for step in (1, 2, 3):
                data = subject.problem.generate(reseeded(case, step * seed_step))
                pristine = tensors.clone(data)
                subject.device.synchronise()
                output = subject.kernel(data)
                subject.device.synchronise()
                if not subject.problem.checker(pristine)(output).ok:
                    return False
            return True
        return False

    @property
    def emulated(self) -> bool:
        return observe.current().fidelity == "emulated"

    def timer(self, flush: Flush) -> Timer:
        timer = make_timer(self.invocation.subject.device, self._protocol, flush)
        timer.shifts = self._leads
        return timer

    def check(self) -> None:
        self.invocation.judge(self._call_and_note_launches())

    def inspect(self) -> None:
        """Kernels are compiled and not run. The second call counts, since the first may do one-off work."""
        self._call_and_note_launches()
        with TorchCalls():
            self._call_and_note_launches()

    def probe(self, smallest: bool) -> None:
        """An emulated call takes seconds, so those variants are probed on their smallest case alone.

        Other poisons are also tried on any case with atomics or flags, to which the usual one may be harmless.
        """
        probed = smallest or not self.emulated
        if probed or observe.current().communicates:
            self._check_on_other_poisons()
        if probed:
            self._probes.full()

    def check_ranked_calls(self) -> None:
        """New inputs at new addresses, and then at those of the call before.

        A ranked run makes each input while the last one lives, so an address comes back no sooner than that.
        """
        retired = [self.invocation.data]
        self.invocation.renew(reseeded(self.invocation.case, SEED_STEP))
        self._check_ranked_call(STALE, self.counted_call)
        if (data := recycled(retired, self.invocation.pristine)) is not None:
            self.invocation.data = data
            self._check_ranked_call(STALE_BY_ADDRESS, self.invocation.call_on_poison)

    def count(self) -> None:
        """One more call, for its launches. The first will not do, since it may fill caches or autotune."""
        self.next_input()
        self.invocation.judge(self.counted_call(), official=False)

    def next_input(self) -> None:
        """A new one, as in a ranked run, unless the mode is benchmark."""
        if self._protocol.mode != "benchmark":
            self.invocation.renew(reseeded(self.invocation.case, RULES[self._protocol.rules].seed_step or 0))

    def counted_call(self) -> Any:
        """On NVIDIA the launches are known only if all were emulated, and Triton's run on the GPU there."""
        on_gpu = not emulation.watching()
        if on_gpu and (not self.emulated or "Triton" in observe.current().calls):
            return self.invocation.call_on_poison()
        self.has_counted = True
        with emulation.counted(), TorchCalls(on_gpu):
            return self._call_and_note_launches()

    def measure(self, limits: Limits) -> None:
        # The first call is timed without a flush. That time is kept only for an emulated kernel, as its one sample.
        series = Sampler(Limits.exactly(1))
        while not series.done():
            with poisoning():
                series.take(partial(self._take, self.timer("none"), official=True))
        if not self.emulated:
            try:
                series = self._series(limits, self.flush)
            except HostNotHidden:
                self._outcome.warnings[SYNCHRONISES] = "synchronises"
                series = self._series(limits, "official")
            if len(series.samples) < FEW_SAMPLES:
                self._outcome.warnings[f"fewer than {FEW_SAMPLES} samples, so the error is itself unsure"] = (
                    "few-samples"
                )
        self._keep(series)

    def join(self, runners: "list[CaseRunner]") -> None:
        """Take turns with these. Where no call may change its inputs they share them, so that where the inputs lie
        cancels too, and each is made and solved once."""
        subject, self._leads = self.invocation.subject, self is runners[0]
        if subject.problem.inputs_known and subject.guarded("inputs"):
            self._peers = [runner.invocation for runner in runners]
            if not self._leads:
                self.invocation.adopt(self._peers[0])

    def leave(self, series: Sampler) -> None:
        """Keep the samples of those turns, and go on with inputs of its own."""
        self._keep(series)
        self._outcome.rounds[0].shared = True
        if self._peers:
            self._peers = []
            self.invocation.renew(reseeded(self.invocation.case, SEED_STEP if self._ranked else 0))

    @contextmanager
    def sampling(self, series: Sampler, flush: Flush) -> Iterator[Callable[[], Reading]]:
        """Yields what takes one sample for `series`. The guards that need all the samples run at the end."""
        timer = self.timer(flush)
        with self._watch.sampling(self._outcome.warnings) as warmed:

            def sample() -> Reading:
                if len(series.samples) == 1:
                    warmed()
                return self._sample(timer)

            yield sample
        if not self._ranked:
            if changed := self.invocation.changed_input():
                raise Violation(changed)
            if flush != "none":
                self._probes.timed(timer, statistics.median(series.samples))

    def compare_flushes(self, count: int) -> None:
        """Two rounds, official and fast, taken in turn."""
        self.check()
        if self.emulated:
            return
        sides = [
            (Sampler(Limits.exactly(count)), self.timer("official")),
            (Sampler(Limits.exactly(count)), self.timer("fast")),
        ]
        self._sample(sides[0][1])  # makes the flush's buffer, which is no part of a sample's cost
        try:
            for wanted in range(1, count + 1):
                for series, timer in self._random.sample(sides, 2):  # strict turns could keep step with the allocator
                    while len(series.samples) < wanted:
                        series.take(partial(self._sample, timer))
        except HostNotHidden:
            self._outcome.warnings[SYNCHRONISES] = "synchronises"
            return
        self._outcome.rounds = [series.as_round() for series, _ in sides]

    def _check_on_other_poisons(self) -> None:
        for word, name in OTHER_POISONS.items():
            with poisoning(word), emulation.findings.trial():
                output = self.invocation.call()
            try:
                self.invocation.judge(output)
            except Wrong as failure:
                raise Violation(f"{USES_NEW_MEMORY.format(name)}\n{failure}") from None

    def _check_ranked_call(self, hint: str, call: Callable[[], Any]) -> None:
        self.invocation.subject.device.synchronise()
        try:
            self.invocation.judge(call())
        except Wrong as failure:
            failure.hint = hint
            raise

    def _call_and_note_launches(self) -> Any:
        output = self.invocation.call_and_time()
        found = emulation.take()
        self._outcome.launches = found.launches
        self._outcome.rejections += found.errors
        return output

    def _series(self, limits: Limits, flush: Flush) -> Sampler:
        with self.sampling(series := Sampler(limits), flush) as sample:
            while not series.done():
                series.take(sample)
        return series

    def _keep(self, series: Sampler) -> None:
        if series.impossible:
            self._outcome.warnings[f"{series.impossible} readings of zero or less were dropped"] = "bad-readings"
        self._outcome.rounds = [series.as_round()]

    def _sample(self, timer: Timer) -> Reading:
        newer = [peer for peer in self._peers if peer.generation > self.invocation.generation]
        if newer:
            self.invocation.adopt(max(newer, key=lambda peer: peer.generation))
        elif self._ranked:
            self.invocation.renew(reseeded(self.invocation.case, SEED_STEP))
        elif self._random.random() < PROBE_CHANCE:
            self._probes.quick()
        reading = self._take(timer, official=self._ranked)
        if self._peers and not self._ranked and (changed := self.invocation.changed_input()):
            raise Violation(changed)  # now, or the next variant would be blamed
        return reading

    def _take(self, timer: Timer, official: bool) -> Reading:
        reading = timer.time(self.invocation.call)
        self.invocation.judge(reading.output, official)
        return reading
