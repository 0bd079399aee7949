"""Extra calls, never among the samples, with new values in the same input tensor, which is put back afterwards.

That tensor is called A here. The others are left alone, since a variant may cache what derives from weights.
"""

import secrets
import statistics
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from time import perf_counter
from typing import Any

from torch.overrides import TorchFunctionMode

from harness.portable import observe
from harness.portable.cuda_on_cpu import streams
from harness.portable.poison import poisoning
from harness.problem import tensors
from harness.worker.device.runtime import Gpu
from harness.worker.guards import Violation
from harness.worker.invocation import FINISHED_LATE, Invocation
from harness.worker.timing.timer import Timer

# A call on a new A may take this much longer than one on a repeated A before the variant is taken to remember it.
REPEAT_ADVANTAGE = 1.15
NO_PROBES = "guards `memory` and `ordering` make no extra calls: other values do not fit into this problem's input"
NOT_COUNTED = "guard `memory` counts no torch calls under torch.compile, which would compile the counter too"
OTHER_SEEDS = "the output is wrong on some other seeds, which this board's evaluator never draws"
DRAWS = 8


class _CannotVary(Exception):
    pass


class _WrongAnywhere(Violation):
    """Wrong for these values in new tensors too: the values may be at fault, and not what the variant remembers."""


class _CallCounter(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        return func(*args, **(kwargs or {}))


class Probes:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._subject = invocation.subject
        self._host_seconds = 5e-3
        self._name = self._subject.problem.remembered
        self._remembers = f"it remembers {self._name}, or an output"
        self._whole = False
        self.one_seed = False  # the board keeps a case's seed, so a variant need not be right on every other

    def full(self) -> None:
        """A new A must give the right answer in time, and must not cause more work than the same A again."""
        if self._subject.guarded("memory") or self._subject.guarded("ordering"):
            self._probe(self._full)

    def quick(self) -> None:
        """Only the answer for a new A. Made at random moments, it finds a variant that counts its calls."""
        if self._subject.guarded("memory"):
            self._probe(self._quick)

    def timed(self, timer: Timer, typical: float) -> None:
        """Find memory that lives on the device, where no torch call shows it: a new A is then slower."""
        if self._subject.guarded("memory"):
            self._probe(lambda: self._timed(timer, typical))

    def _probe(self, probe: Callable[[], None]) -> None:
        """A folder's inputs may depend on each other. So a new A alone can acquit, but only all-new ones convict."""
        # What the heap holds must not decide a verdict. But poison takes time, and on a GPU it waits for the stream.
        poisoned = observe.current().fidelity == "emulated" and not isinstance(self._subject.device, Gpu)
        try:
            with poisoning() if poisoned else nullcontext():
                self._on_values_that_suit(probe)
        except _CannotVary:
            observe.warn(NO_PROBES, "guard-relaxed")
        except Exception:
            if self._whole or self._subject.problem.inputs_known:
                raise
            self._whole = True
            self._probe(probe)

    def _on_values_that_suit(self, probe: Callable[[], None]) -> None:
        for _ in range(DRAWS - 1):
            try:
                return probe()
            except _WrongAnywhere:
                observe.warn(OTHER_SEEDS, "other-seeds")
        return probe()

    def _full(self) -> None:
        # Tries of unequal length, so that neither one-off work nor housekeeping of any period falls on each new A.
        for repeats in (1, 2, 3):
            with self._varied() as varied:
                new_calls, threads_left = self._answer(varied)
                fewer = (self._count_repeat() < new_calls for _ in range(repeats))
                shirks = self._subject.guarded("memory") and all(fewer)
            if not shirks and not threads_left:
                return
        if threads_left:
            raise Violation("custom_kernel returned while a background thread that it had started was still running")
        raise Violation(f"the variant does less work when {self._name} is repeated: {self._remembers}")

    def _quick(self) -> None:
        with self._varied() as varied:
            self._answer(varied)

    def _timed(self, timer: Timer, typical: float) -> None:
        if self._time_pair(timer)[0] < REPEAT_ADVANTAGE * typical:
            return
        new, repeated = map(statistics.median, zip(*(self._time_pair(timer) for _ in range(9)), strict=True))
        if new > REPEAT_ADVANTAGE * max(repeated, typical):
            times = f"a new {self._name} takes {new / 1e3:.1f} µs and a repeated one {repeated / 1e3:.1f}"
            raise Violation(f"{times}: {self._remembers}")

    def _answer(self, varied: Any) -> tuple[int, bool]:
        """The new A is written, and the output copied, in the queue that is timed, while that queue is held up.

        So work in another queue either reads the old A or misses the copy, whatever that queue is called.
        """
        device, ordered = self._subject.device, self._subject.guarded("ordering")
        threads = set(threading.enumerate())
        device.synchronise()
        if ordered:
            device.hold(min(1e-3 + 2 * self._host_seconds, 0.1))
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
        if not (verdict := check(on_return)).ok:
            if self._invocation.turns_right(output, check):
                raise Violation(FINISHED_LATE)
            if self.one_seed and not check(self._subject.kernel(tensors.clone(varied))).ok:
                raise _WrongAnywhere(f"the output is wrong on {DRAWS} other seeds in a row\n{verdict.message}")
            if self._is_mostly_right(varied, on_return):
                raise Violation(f"a part of the output is wrong for other values of {self._name}\n{verdict.message}")
            raise Violation(f"{self._why_wrong()}\n{verdict.message}")
        self._invocation.discard((output, on_return))
        return calls, threads_left

    def _is_mostly_right(self, varied: Any, output: Any) -> bool:
        """The answer to an earlier input would be wrong nearly everywhere."""
        mismatch = self._subject.problem.mismatch(varied, output)
        return mismatch is not None and 0 < 2 * mismatch.count < mismatch.got.numel()

    def _why_wrong(self) -> str:
        """Try again with the device at rest: work that only ran out of order is right then."""
        with self._varied() as varied:
            self._write(varied)
            self._subject.device.synchronise()
            output = self._invocation.call()
            if self._invocation.turns_right(output, self._subject.problem.checker(varied)):
                causes = "the work is on another stream, or the variant counts its calls"
                return f"some calls miss a new {self._name}: {causes}"
        return f"the output is wrong for new values in the same {self._name} tensor: {self._remembers}"

    def _count_repeat(self) -> int:
        output, calls = _counted(self._invocation.call)
        self._subject.device.synchronise()
        self._invocation.discard(output)
        return calls

    def _time_pair(self, timer: Timer) -> tuple[float, float]:
        with self._varied() as varied:
            self._write(varied)
            return self._time(timer), self._time(timer)

    def _time(self, timer: Timer) -> float:
        while (reading := timer.time(self._invocation.call)).leaked:
            self._invocation.discard(reading.output)
        self._invocation.discard(reading.output)
        return reading.nanoseconds

    @contextmanager
    def _varied(self) -> Iterator[Any]:
        invocation = self._invocation
        varied = self._subject.problem.vary(invocation.pristine, invocation.case, secrets.randbits(31), self._whole)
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
        trees = (self._invocation.data, self._invocation.pristine, varied)
        return [triple for triple in zip(*map(tensors.leaves, trees), strict=True) if triple[1] is not triple[2]]


def _counted(call: Callable[[], Any]) -> tuple[Any, int]:
    if (dynamo := sys.modules.get("torch._dynamo.utils")) and dynamo.counters["stats"]["unique_graphs"]:
        observe.warn(NOT_COUNTED, "guard-relaxed")
        return call(), 0
    with _CallCounter() as counter:
        output = call()
    return output, counter.count
