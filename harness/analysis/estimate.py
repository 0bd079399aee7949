"""What the leaderboard's timer would read on an MI355X, from a call's counts. docs/estimates.md has the model's errors.

A launch takes as long as its workgroups' longest chain of waits, or as the busiest part of the chip needs for its
share of the work. Where these are close they hinder each other, so they are combined as a norm and not a maximum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.launches import Chain, Counts, Estimate, Launch
from harness.model.targets import COMPUTE_UNITS, LINE_BYTES, SIMDS

VERSION = 1

_CYCLES_PER_NS = 2.39
_SHARES_A_SIMD = ("vector", "mfma")


@dataclass(frozen=True)
class Chip:
    """The model's constants, in cycles unless named otherwise. docs/estimates.md gives the source of each."""

    timer_ns: float = 4360  # what a call that launches nothing reads
    gap_ns: float = 2420  # from the end of one kernel to the start of the next
    library_ns: float = 450  # a kernel that we do not have, apart from its bytes
    library_bytes: float = 246  # that such a kernel moves in a cycle
    code_byte: float = 0.2  # to fetch a byte of code into a cold instruction cache
    cold_trip: float = 896
    warm_trip: float = 210
    lds_trip: float = 51
    line_request: float = 3.74  # for a compute unit to look a line up in L1
    line_fetch: float = 2  # for it to fetch one that is not there
    memory_bytes: float = 2550  # that HBM moves in a cycle
    overlap: float = 2.24  # the norm: 1 would add the limits, and a large one would take the worst


MI355X = Chip()
RANGE = 1.18  # the factor that covers nine in ten of the times that the fit did not see
LIBRARY_RANGE = 1.36, 2.0  # for calls with library launches: that factor, and the one that covers all


def estimate(launches: Sequence[Launch], chip: Chip = MI355X) -> Estimate:
    times = [launch_ns(launch, chip) for launch in launches]
    ns = chip.timer_ns + sum(times) + chip.gap_ns * (len(launches) - 1)
    unknown = sum(time for time, launch in zip(times, launches, strict=True) if launch.kind == "library")
    usual, worst = LIBRARY_RANGE
    factor = usual + (worst - usual) * unknown / ns if unknown else RANGE
    return Estimate(ns=ns, low=max(ns / factor, chip.timer_ns), high=ns * factor, model=VERSION)


def launch_ns(launch: Launch, chip: Chip = MI355X) -> float:
    counts = launch.counts or Counts()
    start = chip.library_ns if launch.kind == "library" else chip.code_byte * counts.code_bytes / _CYCLES_PER_NS
    return (
        start
        + sum(cycles**chip.overlap for cycles in limits(counts, chip).values()) ** (1 / chip.overlap) / _CYCLES_PER_NS
    )


def limits(counts: Counts, chip: Chip = MI355X) -> dict[str, float]:
    """The cycles that each part of the chip would need, were it the only limit."""
    moved = counts.loaded_bytes + counts.stored_bytes
    if not (counts.workgroups and counts.longest_chain and counts.total_chain):
        return {"memory": moved / chip.library_bytes}
    share = math.ceil(counts.workgroups / COMPUTE_UNITS) / counts.workgroups  # of the busiest compute unit
    rounds = math.ceil(counts.workgroups / counts.resident_workgroups)
    later_rounds = (rounds - 1) * _cycles(counts.total_chain, counts, chip) / counts.workgroups
    return {
        "chain": _cycles(counts.longest_chain, counts, chip) + later_rounds,
        "issue": share * sum(counts.issue_cycles.get(kind, 0) for kind in _SHARES_A_SIMD) / SIMDS,
        "requests": share * counts.lines * chip.line_request,
        "fetches": share * counts.workgroup_lines * chip.line_fetch,
        "lds": share * counts.lds_cycles,
        "memory": moved / chip.memory_bytes,
    }


def explain(launch: Launch) -> tuple[float, str]:
    """A launch's time in nanoseconds, without the timer's floor or a gap, and what bounds it."""
    counts, ns = launch.counts or Counts(), launch_ns(launch)
    moved = f"{(counts.loaded_bytes + counts.stored_bytes) / 1e6:.2g} MB"
    if launch.kind == "library" or not (chain := counts.longest_chain):
        return ns, f"a kernel that was not emulated, counted as a launch and {moved}"
    bounds = {"code": MI355X.code_byte * counts.code_bytes, **limits(counts)}
    units, waves = min(counts.workgroups, COMPUTE_UNITS), max(1, counts.workgroups)
    trips = chain.cold_trips + chain.warm_trips
    waiting = f"{trips} dependent trip{'s' * (trips != 1)} to memory"
    issuing = f"{chain.issue} cycles of instructions in a row"
    vector, mfma = (counts.instructions.get(kind, 0) for kind in _SHARES_A_SIMD)
    used = counts.requested_bytes // max(1, counts.lines)
    words = {
        "code": f"fetching {counts.code_bytes / 1000:.1f} kB of code into a cold cache",
        "chain": issuing if chain.issue > _cycles(chain, counts, MI355X) / 2 else waiting,
        "issue": f"{vector} vector and {mfma} MFMA instructions",
        "requests": f"{counts.lines} requests for cache lines, {used} of {LINE_BYTES} bytes used each",
        "fetches": f"fetching {counts.workgroup_lines * LINE_BYTES / waves / 1000:.0f} kB for each workgroup",
        "lds": f"{counts.lds_cycles} LDS cycles, {counts.bank_conflicts} of them bank conflicts",
        "memory": f"moving {moved} through HBM",
    }
    return ns, f"{words[max(bounds, key=lambda name: bounds[name])]} on {units} of {COMPUTE_UNITS} compute units"


def _cycles(chain: Chain, counts: Counts, chip: Chip) -> float:
    """A line that is new to a workgroup comes from L2 if another workgroup of its chiplet has fetched it."""
    misses = counts.chiplet_lines / max(1, counts.workgroup_lines)
    cold_trip = chip.warm_trip + misses * (chip.cold_trip - chip.warm_trip)
    trips = chain.cold_trips * cold_trip + chain.warm_trips * chip.warm_trip + chain.lds_trips * chip.lds_trip
    return chain.issue + trips
