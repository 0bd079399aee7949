"""Extra calls, never among the samples, with new values in the same input tensor, which is put back afterwards.

That tensor is called A here. The others are left alone, since a variant may cache what derives from weights.
"""

import secrets
import statistics
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from time import perf_counter
from typing import Any

from torch.overrides import TorchFunctionMode

from harness import torch_private
from harness.portable import observe
from harness.portable.cuda_on_cpu import streams
from harness.portable.poison import poisoning
from harness.problem import tensors
from harness.worker.case.invocation import FINISHED_LATE, Invocation
from harness.worker.device.runtime import Gpu
from harness.worker.guards import Violation
from harness.worker.timing.timers import Timer

# A call on a new A may take this much longer than one on a repeated A before the variant is taken to remember it.
REPEAT_ADVANTAGE = 1.15
NO_PROBES = (
    "guards `memory` and `ordering` could not make their extra calls, "
    "because new values cannot be written into this problem's input"
)
NOT_COUNTED = "guard `memory` does not count torch calls under torch.compile, which would compile the counter too"
OTHER_SEEDS = "the output is wrong on some other seeds, which this problem's evaluator never uses"
DRAWS = 8  # of other seeds, before a variant that is wrong on all of them fails
TIMED_PAIRS = 9
LONGEST_HOLD_SECONDS = 0.1


class _CannotVary(Exception):
    """Other values do not fit into the tensors of this input."""


class _WrongAnywhere(Violation):
    """Wrong for these values in new tensors too: the values may be at fault, and not what the variant remembers."""


class _CallCounter(TorchFunctionMode):
    """Counts the calls of torch's functions."""

    count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        return func(*args, **(kwargs or {}))


class Probes:
    def __init__(self, invocation: Invocation, one_seed: bool) -> None:
        """`one_seed` says that the board keeps a case's seed, so that a variant need not be right on every other."""
        self._invocation = invocation
        self._subject = invocation.subject
        self._one_seed = one_seed
        self._host_seconds = 5e-3  # that the last probe's launches took; a guess at first
        self._name = self._subject.problem.remembered
        self._remembers = f"it seems to cache {self._name}, or an earlier output"
        self._varies_whole_input = False

    def full(self) -> None:
        """Check that a new A gives the right answer in time, and causes no more work than the same A again."""
        if self._subject.guarded("memory") or self._subject.guarded("ordering"):
            self._probe(self._full)

    def quick(self) -> None:
        """Check only the answer for a new A. Made at random moments, this finds a variant that counts its calls."""
        if self._subject.guarded("memory"):
            self._probe(self._quick)

    def timed(self, timer: Timer, typical: float) -> None:
        """Check that a new A is no slower than `typical`. This finds a cache that no torch call shows."""
        if self._subject.guarded("memory"):
            self._probe(lambda: self._timed(timer, typical))

    def _probe(self, probe: Callable[[], None]) -> None:
        """Run a probe. If it fails for a problem folder, run it again with every input new.

        A folder's inputs may depend on each other, so a new A alone may be no valid input.
        """
        # What the heap holds must not decide a verdict. But poison takes time, and on a GPU it waits for the stream.
        poisoned = observe.current().fidelity == "emulated" and not isinstance(self._subject.device, Gpu)
        try:
            with poisoning() if poisoned else nullcontext():
                self._retry_on_other_seeds(probe)
        except _CannotVary:
            observe.warn(NO_PROBES, "guard-relaxed")
        except Exception:
            if self._varies_whole_input or self._subject.problem.inputs_independent:
                raise
            self._varies_whole_input = True
            self._probe(probe)

    def _retry_on_other_seeds(self, probe: Callable[[], None]) -> None:
        for _ in range(DRAWS - 1):
            try:
                return probe()
            except _WrongAnywhere:
                observe.warn(OTHER_SEEDS, "other-seeds")
        return probe()

    def _full(self) -> None:
        # The tries differ in length, so that neither one-off work nor periodic work can fall on every new A.
        for repeats in (1, 2, 3):
            with self._varied() as varied:
                calls_on_new, threads_left = self._answer(varied)
                skips_work = self._subject.guarded("memory") and self._repeats_make_fewer_calls(calls_on_new, repeats)
            if not skips_work and not threads_left:
                return
        if threads_left:
            raise Violation("custom_kernel returned while a background thread that it had started was still running")
        raise Violation(f"the variant does less work when {self._name} is repeated: {self._remembers}")

    def _quick(self) -> None:
        with self._varied() as varied:
            self._answer(varied)

    def _timed(self, timer: Timer, typical: float) -> None:
        new, _ = self._time_pair(timer)
        if new < REPEAT_ADVANTAGE * typical:
            return
        pairs = [self._time_pair(timer) for _ in range(TIMED_PAIRS)]
        new = statistics.median(first for first, _ in pairs)
        repeated = statistics.median(second for _, second in pairs)
        if new > REPEAT_ADVANTAGE * max(repeated, typical):
            times = f"a call takes {new / 1e3:.1f} µs with a new {self._name}, and {repeated / 1e3:.1f} µs on a repeat"
            raise Violation(f"{times}: {self._remembers}")

    def _answer(self, varied: Any) -> tuple[int, bool]:
        """Check the answer for a new A. Return the number of torch calls, and whether a new thread still runs.

        The new A is written, and the output copied, in the stream that is timed, while that stream is held up. So work
        in any other stream either reads the old A or misses the copy.
        """
        device = self._subject.device
        ordered = self._subject.guarded("ordering")
        threads = set(threading.enumerate())
        device.synchronise()
        if ordered:
            device.hold(min(1e-3 + 2 * self._host_seconds, LONGEST_HOLD_SECONDS))
        began = perf_counter()
        with streams.around_a_call() if ordered else nullcontext():
            self._write(varied)
            if not ordered:
                device.synchronise()
            output, calls = _counted(self._invocation.call)
            if not ordered:
                device.synchronise()
            on_return = tensors.clone(output)
        self._host_seconds = perf_counter() - began
        threads_left = ordered and bool(set(threading.enumerate()) - threads)
        device.synchronise()
        check = self._subject.problem.checker(varied)
        verdict = check(on_return)
        if not verdict.ok:
            if self._invocation.turns_right(output, check):
                raise Violation(FINISHED_LATE)
            if self._one_seed and not check(self._subject.kernel(tensors.clone(varied))).ok:
                raise _WrongAnywhere(f"the output is wrong on {DRAWS} other seeds in a row\n{verdict.message}")
            if self._is_mostly_right(varied, on_return):
                raise Violation(f"a part of the output is wrong for other values of {self._name}\n{verdict.message}")
            raise Violation(f"{self._why_wrong()}\n{verdict.message}")
        self._invocation.discard((output, on_return))
        return calls, threads_left

    def _is_mostly_right(self, varied: Any, output: Any) -> bool:
        """Whether less than half of the output is wrong. An earlier input's answer would be wrong nearly all over."""
        mismatch = self._subject.problem.mismatch(varied, output)
        return mismatch is not None and 0 < 2 * mismatch.count < mismatch.got.numel()

    def _why_wrong(self) -> str:
        """Return the likely cause, found by a call with the device at rest. Work on another stream is right then."""
        with self._varied() as varied:
            self._write(varied)
            self._subject.device.synchronise()
            output = self._invocation.call()
            if self._invocation.turns_right(output, self._subject.problem.checker(varied)):
                causes = "the work is on another stream, or the variant counts its calls"
                return f"some calls do not see the new values of {self._name}: {causes}"
        return f"the output is wrong for new values in the same {self._name} tensor: {self._remembers}"

    def _repeats_make_fewer_calls(self, calls_on_new: int, repeats: int) -> bool:
        """Whether each of so many calls on the same A makes fewer torch calls than the call on a new A did."""
        for _ in range(repeats):
            output, calls = _counted(self._invocation.call)
            self._subject.device.synchronise()
            self._invocation.discard(output)
            if calls >= calls_on_new:
                return False
        return True

    def _time_pair(self, timer: Timer) -> tuple[float, float]:
        """Return the time of a call on a new A, and that of a second call on the same A."""
        with self._varied() as varied:
            self._write(varied)
            return self._time(timer), self._time(timer)

    def _time(self, timer: Timer) -> float:
        while True:
            reading = timer.time(self._invocation.call)
            self._invocation.discard(reading.output)
            if not reading.leaked:
                return reading.nanoseconds

    @contextmanager
    def _varied(self) -> Iterator[Any]:
        """Yield the input with new values. `_write` puts them into the live tensors until the block ends."""
        invocation = self._invocation
        seed = secrets.randbits(31)
        varied = self._subject.problem.vary(invocation.pristine, invocation.case, seed, self._varies_whole_input)
        if varied is None:
            raise _CannotVary
        invocation.restore()
        invocation.standing = varied
        try:
            yield varied
        finally:
            invocation.standing = invocation.pristine
            invocation.restore()
            for live, original, _ in self._changes(varied):
                tensors.overwrite(live, original)

    def _write(self, varied: Any) -> None:
        for live, _, new in self._changes(varied):
            tensors.overwrite(live, new)

    def _changes(self, varied: Any) -> list[tuple[Any, Any, Any]]:
        """Return the live tensor, its original values and its new values, for each tensor that is varied."""
        triples = zip(
            tensors.leaves(self._invocation.data),
            tensors.leaves(self._invocation.pristine),
            tensors.leaves(varied),
            strict=True,
        )
        return [(live, original, new) for live, original, new in triples if new is not original]


def _counted(call: Callable[[], Any]) -> tuple[Any, int]:
    """Return the call's output, and how many torch functions it called."""
    if torch_private.has_compiled_graphs():
        observe.warn(NOT_COUNTED, "guard-relaxed")
        return call(), 0
    with _CallCounter() as counter:
        output = call()
    return output, counter.count
