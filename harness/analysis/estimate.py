"""Estimate from a call's counts what the leaderboard's timer would read on an MI355X.

A launch takes as long as its workgroups' longest chain of waits, or as long as the busiest part of the chip needs for
its share of the work. Where these limits are close they hinder each other, so they are combined as a norm and not as
a maximum. docs/estimates.md gives the model's errors.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.launches import Chain, Counts, Estimate, Launch
from harness.model.targets import COMPUTE_UNITS, LINE_BYTES, SIMDS

VERSION = 1  # of the model; every estimate stores it

_CYCLES_PER_NS = 2.39
_SIMD_INSTRUCTIONS = ("vector", "mfma")  # These kinds of instruction compete for the issue slots of a SIMD.
# torch's operators that do far more arithmetic than their bytes show. A convolution or a distance can stand for a GEMM.
_TORCH_PRODUCT = re.compile(
    r"(mm|mv|dot|inner|dist)(_|$)|matmul|linear|einsum|conv(?!ert)|attention|linalg|rnn|lstm|gru"
)


@dataclass(frozen=True)
class Chip:
    """The model's constants, in cycles unless named otherwise. docs/estimates.md gives the source of each."""

    timer_ns: float = 4360  # what the timer reads for a call that launches nothing
    gap_ns: float = 2420  # from the end of one kernel to the start of the next
    library_ns: float = 450  # for a library kernel whose code we do not have, apart from moving its bytes
    library_bytes: float = 246  # the bytes that such a kernel moves in a cycle
    code_byte: float = 0.2  # to fetch a byte of code into a cold instruction cache
    cold_trip: float = 896  # the latency of a load that comes from HBM
    warm_trip: float = 210  # the latency of a load that comes from L2
    lds_trip: float = 51  # the latency of an access to LDS
    line_request: float = 3.74  # for a compute unit to look a cache line up in L1
    line_fetch: float = 2  # for a compute unit to fetch a line that is not in L1
    memory_bytes: float = 2550  # the bytes that HBM moves in a cycle
    overlap: float = 2.24  # the exponent of the norm: 1 would add the limits, and a large one would take the worst


MI355X = Chip()
# Nine in ten of the times that the fit did not see lie within this factor of their estimate.
RANGE = 1.18
# For calls with library launches, the first factor covers nine in ten of those times, and the second covers all.
LIBRARY_RANGE = 1.36
WIDEST_LIBRARY_RANGE = 2.0
# The estimate of a stand-in's kernels lies within this factor of the estimate of aiter's own.
STAND_IN_RANGE = 1.1


def estimate(launches: Sequence[Launch], chip: Chip = MI355X, *, stand_in: bool = False) -> Estimate:
    """Return the time of a call that makes these launches.

    The range widens with the call's share of library time, and if a stand-in did its GEMM.
    """
    times = [launch_ns(launch, chip) for launch in launches]
    ns = chip.timer_ns + sum(times) + chip.gap_ns * (len(launches) - 1)
    library_ns = sum(time for time, launch in zip(times, launches, strict=True) if launch.kind == "library")
    factor = RANGE
    if library_ns:
        factor = LIBRARY_RANGE + (WIDEST_LIBRARY_RANGE - LIBRARY_RANGE) * library_ns / ns
    if stand_in:
        factor *= STAND_IN_RANGE
    return Estimate(ns=ns, low=max(ns / factor, chip.timer_ns), high=ns * factor, model=VERSION)


def why_no_estimate(launches: Sequence[Launch]) -> str | None:
    """Return why a call must not be estimated, or None if it may be.

    Of a library's launch only the bytes are known. That will do for a copy or a cast, and not for a matrix product.
    """
    libraries = [launch.name for launch in launches if launch.kind == "library"]
    for name in libraries:
        if name.startswith("aiter.") and "gemm" in name:
            return f"our stand-in for {name} does not do the work that AMD's kernel does: run `harness setup`"
        if name.startswith("torch.") and _TORCH_PRODUCT.search(name):
            return f"only the bytes of {name} are known, and they do not give the time of a matrix product"
    if len(libraries) == len(launches):
        return "every launch is a library's, of which only the bytes are known"
    return None


def launch_ns(launch: Launch, chip: Chip = MI355X) -> float:
    """Return one launch's time in nanoseconds, without the timer's floor or a gap."""
    counts = launch.counts or Counts()
    start_ns = chip.library_ns if launch.kind == "library" else chip.code_byte * counts.code_bytes / _CYCLES_PER_NS
    cycles = sum(limit**chip.overlap for limit in limits(counts, chip).values()) ** (1 / chip.overlap)
    return start_ns + cycles / _CYCLES_PER_NS


def limits(counts: Counts, chip: Chip = MI355X) -> dict[str, float]:
    """Return the cycles that each part of the chip would need if it were the only limit."""
    moved_bytes = counts.loaded_bytes + counts.stored_bytes
    if not (counts.workgroups and counts.longest_chain and counts.total_chain):  # Only its bytes are known.
        return {"memory": moved_bytes / chip.library_bytes}
    # This is the share of all the work that falls to the busiest compute unit.
    share = math.ceil(counts.workgroups / COMPUTE_UNITS) / counts.workgroups
    # Workgroups that do not fit on the chip at once run in later rounds, each as long as an average workgroup.
    rounds = math.ceil(counts.workgroups / counts.resident_workgroups)
    later_rounds = (rounds - 1) * _chain_cycles(counts.total_chain, counts, chip) / counts.workgroups
    return {
        "chain": _chain_cycles(counts.longest_chain, counts, chip) + later_rounds,
        "issue": share * sum(counts.issue_cycles.get(kind, 0) for kind in _SIMD_INSTRUCTIONS) / SIMDS,
        "requests": share * counts.lines * chip.line_request,
        "fetches": share * counts.workgroup_lines * chip.line_fetch,
        "lds": share * counts.lds_cycles,
        "memory": moved_bytes / chip.memory_bytes,
    }


def explain(launch: Launch) -> tuple[float, str]:
    """Return `launch_ns` for the launch, and a phrase that says what bounds that time."""
    counts = launch.counts or Counts()
    ns = launch_ns(launch)
    moved = _size(counts.loaded_bytes + counts.stored_bytes)
    if launch.kind == "library" or not counts.longest_chain:
        return ns, f"a library call, counted as a launch that moves {moved}"

    vector = counts.instructions.get("vector", 0)
    mfma = counts.instructions.get("mfma", 0)
    bytes_per_line = counts.requested_bytes // max(1, counts.lines)
    bytes_per_workgroup = counts.workgroup_lines * LINE_BYTES // max(1, counts.workgroups)
    descriptions = {
        "code": f"fetching {_size(counts.code_bytes)} of code into a cold cache",
        "chain": _describe_chain(counts.longest_chain, counts),
        "issue": f"{vector:,} vector and {mfma:,} MFMA instructions",
        "requests": f"{counts.lines:,} requests for cache lines, {bytes_per_line} of {LINE_BYTES} bytes used each",
        "fetches": f"fetching {_size(bytes_per_workgroup)} for each workgroup",
        "lds": f"{counts.lds_cycles:,} LDS cycles, {counts.bank_conflicts:,} of them bank conflicts",
        "memory": f"moving {moved} through HBM",
    }
    cycles = {"code": MI355X.code_byte * counts.code_bytes, **limits(counts)}
    bottleneck = max(cycles, key=lambda name: cycles[name])
    busy_units = min(counts.workgroups, COMPUTE_UNITS)
    return ns, f"{descriptions[bottleneck]} on {busy_units} of {COMPUTE_UNITS} compute units"


def _size(byte_count: int) -> str:
    """Format a number of bytes, as in "510 B", "4.2 kB" or "130 MB"."""
    for unit, unit_bytes in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        amount = byte_count / unit_bytes
        if amount >= 10:
            return f"{amount:,.0f} {unit}"
        if amount >= 1:
            return f"{amount:.1f} {unit}"
    return f"{byte_count} B"


def _describe_chain(chain: Chain, counts: Counts) -> str:
    """Name what takes most of a chain's time: issuing instructions, or waiting for memory."""
    if chain.issue > _chain_cycles(chain, counts, MI355X) / 2:
        return f"{chain.issue:,} cycles of instructions in a row"
    trips = chain.cold_trips + chain.warm_trips
    noun = "trip" if trips == 1 else "trips"
    return f"{trips:,} dependent {noun} to memory"


def _chain_cycles(chain: Chain, counts: Counts, chip: Chip) -> float:
    """Return the cycles of a chain of dependent instructions and trips to memory.

    A line that is new to a workgroup comes from L2 if another workgroup of its chiplet has already fetched it.
    """
    l2_miss_rate = counts.chiplet_lines / max(1, counts.workgroup_lines)
    cold_trip = chip.warm_trip + l2_miss_rate * (chip.cold_trip - chip.warm_trip)
    waiting = chain.cold_trips * cold_trip + chain.warm_trips * chip.warm_trip + chain.lds_trips * chip.lds_trip
    return chain.issue + waiting
