"""Sum the emulator's tallies, which are by instruction, into what a run stores."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import torch

from harness import gfx950
from harness.gfx950 import counts as exact
from harness.model.launches import Chain, Counts

_class_of, _issue_cycles = cache(exact.class_of), cache(exact.issue_cycles)


def launch_counts(counted: gfx950.LaunchCounts, workgroups: int, resident: int) -> Counts:
    counts = _summed(counted.tallies)
    counts.workgroup_lines, counts.chiplet_lines = counted.workgroup_lines, counted.chiplet_lines
    counts.loaded_bytes, counts.stored_bytes = counted.loaded_bytes, counted.stored_bytes
    counts.workgroups, counts.resident_workgroups = workgroups, resident
    counts.longest_chain, counts.total_chain = _chain(counted.longest), _chain(counted.total)
    return counts


def counts_by_line(counted: gfx950.LaunchCounts, line_of: Callable[[int], str]) -> dict[str, Counts]:
    """`line_of` names the source line of an address. Distinct bytes and chains belong to no one line."""
    tallies = defaultdict(list)
    for tally in counted.tallies:
        tallies[line_of(tally.address)].append(tally)
    return {line: _summed(its) for line, its in tallies.items()}


def bytes_in(values: Iterable[object]) -> int:
    """Of the tensors among them. A broadcast dimension counts once."""
    return sum(
        math.prod(size if stride else min(size, 1) for size, stride in zip(each.shape, each.stride(), strict=True))
        * each.element_size()
        for each in values
        if isinstance(each, torch.Tensor) and each.layout == torch.strided
    )


def _summed(tallies: Sequence[exact.Tally]) -> Counts:
    instructions, cycles = Counter[str](), Counter[str]()
    for tally in tallies:
        instructions[kind := _class_of(tally.instruction)] += tally.executed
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
