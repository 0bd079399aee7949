"""The inputs that one sample calls the variant on. Most rules have one, and some have up to fifty."""

from harness.model.records import reseeded
from harness.model.rules import Batch
from harness.problem import tensors
from harness.worker.case.invocation import Invocation
from harness.worker.timing.timers import Reading, Timer


class InputBatch:
    def __init__(self, first: Invocation) -> None:
        self._invocations = [first]

    def __len__(self) -> int:
        return len(self._invocations)

    def fill(self, batch: Batch) -> None:
        """Make the further inputs that the rules ask for, and check one call on each new input."""
        if len(self) > 1:
            return
        first = self._invocations[0]
        count = batch.inputs
        if batch.bytes:
            size = sum(tensor.nbytes for tensor in tensors.leaves(first.data))
            count = max(1, min(count, batch.bytes // max(size, 1)))
        unchecked = []
        if batch.first_step:
            first.renew(reseeded(first.case, batch.first_step))
            unchecked.append(first)
        for number in range(1, count):
            self._invocations.append(Invocation(first.subject, reseeded(first.case, number * batch.seed_step)))
        unchecked += self._invocations[1:]
        for invocation in unchecked:
            invocation.judge(invocation.call())

    def keep_only_first(self) -> None:
        del self._invocations[1:]

    def time(self, timer: Timer) -> Reading:
        """Time a call on each input. The reading has the list of the outputs, and the time for one input."""
        first = self._invocations[0]
        if len(self) == 1:
            reading = timer.time(first.call)
            return Reading([reading.output], reading.nanoseconds, reading.leaked)
        kernel = first.subject.kernel
        inputs = [invocation.data for invocation in self._invocations]
        reading = timer.time(lambda: [kernel(data) for data in inputs])
        return Reading(reading.output, reading.nanoseconds / len(self), reading.leaked)

    def time_and_judge(self, timer: Timer, official: bool) -> Reading:
        """Time the calls and check their outputs. `official` says whether the evaluator checks them too."""
        reading = self.time(timer)
        for invocation, output in zip(self._invocations, reading.output, strict=True):
            invocation.judge(output, official)
        return reading

    def time_and_discard(self, timer: Timer) -> Reading:
        """Time the calls and overwrite their outputs, so that no later call finds an answer in its memory."""
        reading = self.time(timer)
        for invocation, output in zip(self._invocations, reading.output, strict=True):
            invocation.discard(output)
        return reading
