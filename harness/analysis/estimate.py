"""Estimate what the timer would read for a call on an MI355X.

On the leaderboard a call takes the timer's floor, its launches, and a gap between each two. Under the serving rules it
takes its launches, and a dispatch for each. The time of an emulated launch comes from harness/gfx950/timing.
docs/validation.md gives the model's errors.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.launches import Counts, Estimate, Launch
from harness.model.rules import SERVING, RulesName

VERSION = 2  # of the model, with its constants here and in gfx950/timing; every estimate stores it

# torch's operators that do far more arithmetic than their bytes show. A convolution or a distance can stand for a GEMM.
_TORCH_PRODUCT = re.compile(
    r"(mm|mv|dot|inner|dist)(_|$)|matmul|linear|einsum|conv(?!ert)|attention|linalg|rnn|lstm|gru"
)


@dataclass(frozen=True)
class CallCosts:
    """What a call takes apart from its emulated kernels. docs/internals/emulator.md gives each constant's source."""

    timer_ns: float = 4360  # what the timer reads for a call that launches nothing
    gap_ns: float = 2760  # from the end of one kernel to the start of the next
    dispatch_ns: float = 0  # what the timer reads of each launch beyond the time of its waves
    library_bytes_per_ns: float = 600  # for a library's kernel, whose code we do not have


LEADERBOARD = CallCosts()
# A profiler adds up the kernels' own times, so it sees neither a floor nor gaps.
PROFILER = CallCosts(timer_ns=0, gap_ns=0, dispatch_ns=2555)
# At least nine in ten of the times that the fit did not see lie within this factor of their estimate.
RANGE = 1.15
# The same for calls with library launches, which took a small share of each call. The range grows with that share,
# towards the second factor. That one is a guess, since no real time is of a call that is mostly a library's.
LIBRARY_RANGE = 1.2
WIDEST_LIBRARY_RANGE = 2.0
# For nine in ten configs, the estimate of a stand-in's kernels lies within this factor of that of aiter's own.
STAND_IN_RANGE = 1.1


def costs_under(rules: RulesName) -> CallCosts:
    return PROFILER if rules == SERVING else LEADERBOARD


def estimate(launches: Sequence[Launch], costs: CallCosts = LEADERBOARD, *, stand_in: bool = False) -> Estimate:
    """Return the time of a call that makes these launches.

    The range widens with the call's share of library time, and if a stand-in did its GEMM.
    """
    causes_by_launch = [_causes(launch, costs) for launch in launches]
    by_cause = defaultdict[str, float](float)
    if costs.dispatch_ns:
        by_cause["dispatch"] = costs.dispatch_ns * len(launches)
    else:
        by_cause["timer"] = costs.timer_ns
        by_cause["gaps"] = costs.gap_ns * (len(launches) - 1)
    for causes in causes_by_launch:
        for cause, ns in causes.items():
            by_cause[cause] += ns
    total = sum(by_cause.values())

    factor = RANGE
    if "library" in by_cause:
        factor = LIBRARY_RANGE + (WIDEST_LIBRARY_RANGE - LIBRARY_RANGE) * by_cause["library"] / total
    if stand_in:
        factor *= STAND_IN_RANGE
    return Estimate(
        ns=total,
        low=max(total / factor, costs.timer_ns),
        high=total * factor,
        model=VERSION,
        by_cause=dict(by_cause),
        by_launch=[sum(causes.values()) for causes in causes_by_launch],
        stand_in=stand_in,
    )


def _causes(launch: Launch, costs: CallCosts) -> dict[str, float]:
    """Return one launch's nanoseconds by cause. Of a library's launch only the bytes are known."""
    if launch.kind != "library":
        assert launch.timing, "the launch was not counted by this version"
        return launch.timing.by_cause
    counts = launch.counts or Counts()
    return {"library": (counts.loaded_bytes + counts.stored_bytes) / costs.library_bytes_per_ns}


def why_no_estimate(launches: Sequence[Launch]) -> str | None:
    """Return why a call must not be estimated, or None if it may be.

    Of a library's launch only the bytes are known. That will do for a copy or a cast, and not for a matrix product.
    """
    libraries = [launch.name for launch in launches if launch.kind == "library"]
    for name in libraries:
        if name.startswith("aiter.") and "gemm" in name:
            return f"our stand-in for {name} does not do the work that AMD's kernel does: run `harness setup`"
        if name.startswith("torch.") and _TORCH_PRODUCT.search(name):
            return f"the model knows only how many bytes {name} moves, which is not enough to estimate a matrix product"
    if len(libraries) == len(launches):
        return "every launch is a library call, and the model knows only how many bytes such a call moves"
    return None
