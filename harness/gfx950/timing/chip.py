"""The constants of the model. docs/internals/emulator.md says which were measured, by whom, and which were fitted.

A change here makes a new version of the model: raise VERSION in harness/analysis/estimate.py.
"""

from dataclasses import dataclass

CYCLES_PER_NS = 2.39


@dataclass(frozen=True)
class Chip:
    """An MI355X, as far as a kernel's time depends on it. Times are in cycles, and rates in bytes a cycle."""

    # Latencies
    lds_latency: float = 51
    scalar_latency: float = 80
    l1_latency: float = 120
    l2_latency: float = 210
    infinity_cache_latency: float = 535
    memory_latency: float = 896
    # Those two were measured by chasing pointers. A kernel's loads take this share of them.
    streaming: float = 0.687
    # The latency beyond L2 counts with the miss rate to this power, as other compute units wait on a miss too.
    sharing: float = 0.3
    store_latency: float = 300
    taken_branch: float = 22
    wave_start: float = 16
    code_fetch: float = 25.1  # for a line of code that no wave of the compute unit has reached yet

    # One compute unit
    line_lookup: float = 3.15  # for the address unit to look one line up in L1
    address_queue: float = 920  # the work that may wait for the address unit before a wave is held up
    unit_rate: float = 64  # to and from L2
    l1_lines: int = 256
    most_misses: int = 118  # that are outstanding at once
    smallest_write: int = 64  # in bytes

    # The whole chip
    l2_read_rate: float = 10_000
    l2_write_rate: float = 5_200
    memory_read_rate: float = 2_700
    write_back_rate: float = 2_400
    atomic_rate: float = 1_075
    most_dirty_bytes: int = 14 << 20  # that L2 holds back until the kernel ends
    clock_drop: float = 0.683  # A kernel takes longer by this, times the share of all matrix units' time that it uses.

    @property
    def from_cache(self) -> float:
        """The latency of a kernel's load from the Infinity Cache."""
        return self.streaming * self.infinity_cache_latency

    @property
    def from_memory(self) -> float:
        """The latency of a kernel's load from HBM."""
        return self.streaming * self.memory_latency


MI355X = Chip()
INFINITY_CACHE_BYTES = 256 << 20
