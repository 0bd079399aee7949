"""Take samples until the stopping rule is met. The same code serves every device."""

import math
from collections.abc import Callable
from time import perf_counter

from harness.model.records import Limits, Round
from harness.worker.timing.timers import Reading

MAX_IMPOSSIBLE_IN_A_ROW = 10
STEPS_IN_A_BLOCK = 8


class BrokenTimer(Exception):
    """The timer keeps reading times that cannot be."""


class Sampler:
    """The samples of one case so far. Mean and variance are kept by Welford's method, so each step costs the same."""

    def __init__(self, limits: Limits, clock: Callable[[], float] = perf_counter) -> None:
        self._limits = limits
        self._clock = clock
        self._mean = 0.0
        self._squares = 0.0  # the sum of the squared distances from the mean
        self._seconds = 0.0  # on the clock
        self._impossible_in_a_row = 0
        self.samples: list[float] = []
        self.leaked = 0
        self.impossible = 0

    def take(self, sample: Callable[[], Reading]) -> None:
        """Take one reading, and keep it unless host time leaked into it or it is impossible."""
        began = self._clock()
        reading = sample()
        self._seconds += self._clock() - began
        if reading.leaked:
            self.leaked += 1
        elif 0 < reading.nanoseconds < math.inf:
            self._add(round(reading.nanoseconds, 1))
        else:
            self.impossible += 1
            self._impossible_in_a_row += 1
            if self._impossible_in_a_row >= MAX_IMPOSSIBLE_IN_A_ROW:
                raise BrokenTimer(f"the timer read zero or less {self._impossible_in_a_row} times in a row")

    def done(self) -> bool:
        """Whether the stopping rule is met."""
        runs = len(self.samples)
        limits = self._limits
        if runs >= limits.max_samples:
            return True
        if runs < limits.min_samples or self._seconds < limits.min_seconds:
            return False
        error = math.sqrt(self._squares / (runs - 1) / runs) if runs > 1 else math.inf
        return (
            error < limits.relative_error * self._mean
            or self._mean * runs > limits.time_cap * 1e9
            or self._seconds > limits.wall_cap
        )

    def as_round(self) -> Round:
        return Round(samples=self.samples, retaken=self.leaked + self.impossible, seconds=round(self._seconds, 6))

    def _add(self, nanoseconds: float) -> None:
        self._impossible_in_a_row = 0
        self.samples.append(nanoseconds)
        step = nanoseconds - self._mean
        self._mean += step / len(self.samples)
        self._squares += step * (nanoseconds - self._mean)


def turn_order(step: int, count: int) -> list[int]:
    """Return the order in which `count` variants take their samples at this step.

    Going forwards and backwards in turn cancels a drift. The allocator's addresses also come round every two steps, and
    can be worth 5%, so each block of steps starts with another variant.
    """
    block = step // STEPS_IN_A_BLOCK
    first = block + block // count
    order = [(first + place) % count for place in range(count)]
    if step % 2:
        order.reverse()
    return order
