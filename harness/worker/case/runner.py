"""The steps that a task takes on one case: checked calls, samples, and the guards' extra calls."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from harness.model.diagnostics import Warnings
from harness.model.jobs import Job
from harness.model.launches import Launch
from harness.model.records import Case, Flush, KernelTime, Limits, Params, Round, reseeded, shape_label
from harness.model.rules import RULES, SEED_STEP
from harness.portable import emulation, observe
from harness.portable.aiter import gemm_log
from harness.portable.emulation.torch_calls import TorchCalls
from harness.portable.poison import OTHER_POISONS, poisoning
from harness.worker.case.invocation import STALE, Invocation, Subject, Wrong
from harness.worker.case.layers import checked_layer
from harness.worker.case.measurement import CaseInputs, Measurement
from harness.worker.case.replays import check_replay, check_replays_on_new_values, uses_graphs
from harness.worker.device.health import HealthCheck
from harness.worker.device.runtime import Gpu
from harness.worker.guards import Violation
from harness.worker.guards.recycling import recycled
from harness.worker.own_parameters import own_parameters
from harness.worker.timing import profiling
from harness.worker.timing.sampling import Sampler
from harness.worker.timing.timers import HostNotHidden, choose_timer

SYNCHRONISES = "the call synchronises, or its host work is very long, so it is timed under the official flush"
USES_NEW_MEMORY = "a repeated call is wrong when `torch.empty` gives {}: is a buffer or a flag never zeroed?"
STALE_BY_ADDRESS = (
    "the output is wrong when new inputs reuse the address and id() of freed ones, as they can in a timed run: "
    "is something cached by data_ptr() or id()? Such a cache must also keep a reference to the tensor"
)


@dataclass
class CaseOutcome:
    """What a case has given so far. It is still there when a step raises."""

    invocation: Invocation | None = None
    rounds: list[Round] = field(default_factory=list)
    host_time: float | None = None
    kernels: list[KernelTime] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)  # gfx950's compile errors
    warnings: Warnings = field(default_factory=dict)  # about the samples in `rounds`
    params: Params = field(default_factory=dict)  # those that the variant was seen to choose


class CaseRunner:
    """Runs one variant on one case of a job, by the rules of the job's protocol. A step that fails raises."""

    def __init__(self, subject: Subject, job: Job, health: HealthCheck, case: Case, outcome: CaseOutcome) -> None:
        self._subject = subject
        self._job = job
        self._protocol = job.protocol
        self._rules = RULES[job.protocol.rules]
        self._health = health
        self._case = case
        self._outcome = outcome
        self.restart()

    @property
    def invocation(self) -> Invocation:
        return self._inputs.invocation

    @property
    def emulated(self) -> bool:
        """Whether any kernel of this case has run in the emulator so far."""
        return observe.current().fidelity == "emulated"

    @property
    def needs_warm_up(self) -> bool:
        if not self._protocol.warm_up:
            return False
        return self._case is self._job.cases[0] or (self._job.is_ranked and self._rules.warms_every_case)

    def restart(self) -> None:
        """Begin again on new tensors with the case's first values."""
        self._outcome.warnings.clear()
        self._inputs = CaseInputs.generate(self._subject, self._rules, self._case)
        self._outcome.invocation = self._inputs.invocation
        self._has_counted = False
        self._other_layer: Any = None  # It stays alive, as a server's weights do.

    def check(self) -> None:
        """Call the variant once, and check its output."""
        self.invocation.judge(self._call_and_note_launches())
        if uses_graphs(self._subject, self._rules):
            check_replay(self.invocation)

    def inspect(self) -> None:
        """Note the launches of a second call, since the first may do one-off work. Kernels are only compiled."""
        self._call_and_note_launches()
        with TorchCalls():
            self._call_and_note_launches()

    def read_parameters(self, names: list[str]) -> None:
        """Call the variant once, and note the values that it gives these parameters."""
        assert self._job.variant
        self._outcome.params = own_parameters(self._call_and_note_launches, self._job.variant.path, names)

    def warm_up(self) -> None:
        """Take the samples of the protocol's warm-up."""
        assert self._protocol.warm_up
        self._measure(self._protocol.warm_up, is_warm_up=True)

    def measure(self, limits: Limits | None = None) -> None:
        """Take one round of samples. The protocol's stopping rule holds unless another is given."""
        limits = limits or self._protocol.limits
        assert limits
        self._measure(limits, is_warm_up=False)

    def measurement(self, limits: Limits, flush: Flush, is_warm_up: bool = False, shifts: bool = True) -> Measurement:
        """Return a round that has no samples yet."""
        return Measurement(self._inputs, self._protocol, self._health, limits, flush, is_warm_up, shifts)

    def keep(self, measurement: Measurement) -> None:
        """Make a finished measurement the case's round."""
        self._outcome.warnings |= measurement.warnings
        self._outcome.host_time = measurement.host_time
        self._keep_samples(measurement.series)

    def compare_flushes(self) -> None:
        """Take one round under the official flush and one under the fast flush, a sample of each in turn."""
        if self.emulated:
            return
        assert self._protocol.limits
        count = self._protocol.limits.max_samples
        official = self.measurement(Limits.exactly(count), "official")
        fast = self.measurement(Limits.exactly(count), "fast")
        official.sample()  # makes the flush's buffer, which is no part of a sample's cost
        try:
            for wanted in range(1, count + 1):
                # The order is random, because strict turns could keep step with the allocator.
                for measurement in random.SystemRandom().sample([official, fast], 2):
                    while len(measurement.series.samples) < wanted:
                        measurement.take_sample()
        except HostNotHidden:
            self._outcome.warnings[SYNCHRONISES] = "synchronises"
            return
        self._outcome.rounds = [official.series.as_round(), fast.series.as_round()]

    def profile(self, trace_folder: str) -> None:
        """Write a trace of a few calls. On a CPU, an emulated call is counted instead of timed."""
        device = self._subject.device
        timer = choose_timer(device, self._protocol, self._protocol.flush)
        file_name = re.sub(r"[^\w=,.-]", "_", shape_label(self._case))[:200]
        trace = Path(trace_folder) / f"{file_name}.json"
        counting = self.emulated and not isinstance(device, Gpu)
        if counting:
            self._next_input()
        call = self._counted_call if counting else self.invocation.call
        calls = 1 if self.emulated else profiling.CALLS
        profiler, output = profiling.profile_calls(call, calls, device, timer)
        self.invocation.judge(output, official=False)
        profiling.write_trace(profiler, trace)
        if not counting:  # the emulator's own operators are no kernels
            self._outcome.kernels = profiling.kernels_in_trace(trace, isinstance(device, Gpu))

    def probe(self) -> None:
        """Make the guards' extra calls: on other poisons, and on new values in the same tensors.

        An emulated call takes seconds, so an emulated variant is probed only on the job's smallest case. Other poisons
        are also tried on any case with atomics or flags, to which the usual poison may be harmless.
        """
        is_smallest = self._case == min(self._job.cases, key=self._subject.problem.size)
        probed = is_smallest or not self.emulated
        if probed or observe.current().communicates:
            self._check_on_other_poisons()
        if probed:
            self._inputs.probes.full()

    def check_ranked_calls(self) -> None:
        """Check calls on the new inputs that a ranked run brings, if the job is ranked and its rules draw new seeds.

        Tuning's candidates are spared this, since they differ from the variant only in their parameters.
        """
        if not self._job.is_ranked or self._job.candidate:
            return
        if uses_graphs(self._subject, self._rules):
            check_replays_on_new_values(self.invocation, self._rules.seed_step or 0)
        elif self._rules.layers:
            self.count()
        elif self._rules.seed_step:
            self._check_on_new_inputs(self._rules.seed_step)

    def count(self) -> None:
        """Make one more call, for its launches. The first call will not do, since it may fill caches or autotune."""
        self._next_input()
        self.invocation.judge(self._counted_call(), official=False)

    def count_if_missing(self) -> None:
        """Count an emulated benchmark case on a CPU, unless an earlier step has."""
        if self._job.set == "benchmark" and emulation.watching() and self.emulated and not self._has_counted:
            self.count()

    def _measure(self, limits: Limits, is_warm_up: bool) -> None:
        first_call = self._time_first_call()
        if self.emulated:
            self._keep_samples(first_call)
            return
        try:
            measurement = self.measurement(limits, self._protocol.flush, is_warm_up)
            measurement.run()
        except HostNotHidden:
            self._outcome.warnings[SYNCHRONISES] = "synchronises"
            measurement = self.measurement(limits, "official", is_warm_up)
            measurement.run()
        self.keep(measurement)

    def _time_first_call(self) -> Sampler:
        """Check one call, timed without a flush. That time is an emulated kernel's only sample."""
        series = Sampler(Limits.exactly(1))
        timer = choose_timer(self._subject.device, self._protocol, "none")
        while not series.done():
            with poisoning():
                series.take(partial(self._inputs.batch.time_and_judge, timer, official=True))
        return series

    def _keep_samples(self, series: Sampler) -> None:
        if series.impossible:
            self._outcome.warnings[f"{series.impossible} readings of zero or less were dropped"] = "bad-readings"
        self._outcome.rounds = [series.as_round()]

    def _next_input(self) -> None:
        """Move on to a new input, if a ranked run would. A server calls another layer, and then brings a new A."""
        if self._rules.layers:
            self._other_layer = checked_layer(self.invocation, 1)
            self.invocation.renew_activations(seed=SEED_STEP)
        elif self._protocol.mode != "benchmark" and self._rules.seed_step:
            self.invocation.renew(reseeded(self.invocation.case, self._rules.seed_step))

    def _check_on_other_poisons(self) -> None:
        for word, name in OTHER_POISONS.items():
            with poisoning(word), emulation.findings.trial():
                output = self.invocation.call()
            try:
                self.invocation.judge(output)
            except Wrong as failure:
                raise Violation(f"{USES_NEW_MEMORY.format(name)}\n{failure}") from None

    def _check_on_new_inputs(self, seed_step: int) -> None:
        """Check new inputs at new addresses, and then at the addresses of the call before.

        A ranked run makes each input while the last one lives, so an address comes back no sooner than that.
        """
        invocation = self.invocation
        retired = [invocation.data]
        invocation.renew(reseeded(invocation.case, seed_step))
        self._check_with_hint(self._counted_call, STALE)
        data = recycled(retired, invocation.pristine)
        if data is not None:
            invocation.data = data
            emulation.forget_repeats()  # Only the addresses differ from the last call, and they are what is checked.
            self._check_with_hint(invocation.call_on_poison, STALE_BY_ADDRESS)

    def _check_with_hint(self, call: Callable[[], Any], hint: str) -> None:
        self._subject.device.synchronise()
        try:
            self.invocation.judge(call())
        except Wrong as failure:
            failure.hint = hint
            raise

    def _counted_call(self) -> Any:
        """Call the variant, and count its launches if all of them are emulated. On NVIDIA, Triton's are not."""
        on_gpu = not emulation.watching()
        if on_gpu and (not self.emulated or "Triton" in observe.current().calls):
            return self.invocation.call_on_poison()
        self._has_counted = True
        layers = self._rules.layers.count if self._rules.layers else None
        with emulation.counted(layers), TorchCalls(on_gpu):
            return self._call_and_note_launches()

    def _call_and_note_launches(self) -> Any:
        gemm_log.take()  # Only the last call is reported.
        output = self.invocation.call_and_time()
        found = emulation.take()
        self._outcome.launches = found.launches
        self._outcome.rejections += found.errors
        return output
