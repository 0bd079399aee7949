"""Turn the emulator's figures into the records that a run stores: a kernel's resources, and a launch's counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import torch

from harness import gfx950
from harness.gfx950 import counts as exact
from harness.gfx950.dispatch import occupancy
from harness.model.launches import Chain, Counts, Resources

_class_of = cache(exact.class_of)
_issue_cycles = cache(exact.issue_cycles)


def resources_of(kernel: gfx950.Kernel, *, threads: int, dynamic_lds: int = 0) -> Resources:
    """Return the registers and memory that a kernel uses, as its code object states them.

    AGPRs start at a multiple of four, so in a kernel that has AGPRs the count of VGPRs is rounded up to that.
    """
    stated = kernel.metadata
    agprs = stated.get(".agpr_count", 0)
    return Resources(
        vgprs=stated.get(".vgpr_count", 0) - agprs,
        agprs=agprs,
        sgprs=stated.get(".sgpr_count", 0),
        lds=kernel.lds + dynamic_lds,
        vgpr_spills=stated.get(".vgpr_spill_count", 0),
        sgpr_spills=stated.get(".sgpr_spill_count", 0),
        scratch=kernel.scratch,
        occupancy=occupancy(kernel, threads, dynamic_lds),
        mfma=kernel.mfma(),
    )


def launch_counts(counted: gfx950.LaunchCounts, workgroups: int, resident: int) -> Counts:
    """Return the counts of a whole launch, of whose workgroups `resident` fit on the GPU at once."""
    counts = _summed(counted.tallies)
    counts.workgroup_lines = counted.workgroup_lines
    counts.chiplet_lines = counted.chiplet_lines
    counts.loaded_bytes = counted.loaded_bytes
    counts.stored_bytes = counted.stored_bytes
    counts.workgroups = workgroups
    counts.resident_workgroups = resident
    counts.longest_chain = _chain(counted.longest)
    counts.total_chain = _chain(counted.total)
    return counts


def counts_by_line(counted: gfx950.LaunchCounts, line_of: Callable[[int], str]) -> dict[str, Counts]:
    """Return a launch's counts for each source line. `line_of` names the line of an instruction's address.

    Distinct bytes and dependency chains are left out, as they belong to no one line.
    """
    tallies_by_line = defaultdict(list)
    for tally in counted.tallies:
        tallies_by_line[line_of(tally.address)].append(tally)
    return {line: _summed(tallies) for line, tallies in tallies_by_line.items()}


def dense_tensors(values: Iterable[object]) -> list[torch.Tensor]:
    """Return the dense tensors among these values, without the empty ones."""
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    return [tensor for tensor in tensors if tensor.layout == torch.strided and tensor.numel() > 0]


def bytes_in(values: Iterable[object]) -> int:
    """Return the total size of the dense tensors among these values. A broadcast dimension counts once."""
    total = 0
    for tensor in dense_tensors(values):
        sizes = [size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride != 0]
        total += math.prod(sizes) * tensor.element_size()
    return total


def _summed(tallies: Sequence[exact.Tally]) -> Counts:
    """Add up the emulator's tallies, of which there is one for each instruction."""
    instructions = Counter[str]()
    cycles = Counter[str]()
    for tally in tallies:
        kind = _class_of(tally.instruction)
        instructions[kind] += tally.executed
        cycles[kind] += tally.executed * _issue_cycles(tally.instruction)
    return Counts(
        instructions=dict(sorted(instructions.items())),
        issue_cycles=dict(sorted(cycles.items())),
        code_bytes=sum(tally.instruction.size for tally in tallies),
        requested_bytes=sum(tally.bytes for tally in tallies),
        lines=sum(tally.lines for tally in tallies),
        lds_cycles=sum(tally.lds_cycles for tally in tallies),
        bank_conflicts=sum(tally.conflicts for tally in tallies),
    )


def _chain(chain: exact.TimedChain) -> Chain:
    return Chain(issue=chain.issue, cold_trips=chain.cold_trips, warm_trips=chain.warm_trips, lds_trips=chain.lds_trips)
