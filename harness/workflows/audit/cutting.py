"""Cut each real shape down to a few tiles, find the probes that several configurations share, and deal them to jobs."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby

from harness.gfx950.interface import CHIPLETS
from harness.model.audit import Size
from harness.model.probes import LARGEST_M, Entry, Probe, Trial

_SHUFFLED_ROWS = 32  # Layouts, and Triton's specialisations, depend on M and N modulo this.
_LARGEST_TILE = 1024
# A short K makes tiles cheap. So many of them reach the code that orders tiles in groups and deals them to chiplets.
_SHORT_K = 512
_MANY_TILES = 11
_LONG_K = 1 << 16
_LARGEST_GROUP = 32  # of tiles along M
_OVERFLOWS_FROM = 2**31  # elements or bytes

# Rough costs, which only balance the jobs.
_FLOPS_PER_SECOND = 5e10
_BUILD_SECONDS = {"asm": 0.0, "asm_plain_b": 0.0, "ck": 2.0}
_TRITON_BUILD_SECONDS = 0.2
_CALL_SECONDS = 0.02
_CORNER_WORKGROUPS = 8
_SHORTEST_JOB_SECONDS = 0.5
_SMALL_AUDIT_SECONDS = 60
_JOBS_PER_WORKER = 5


@dataclass
class Plan:
    """The probes of an audit. For each there are the trials that it stands for, each with its entry."""

    probes: list[Probe] = field(default_factory=list)
    users: list[list[tuple[Entry, Trial]]] = field(default_factory=list)


def cut(shape: Size, tile: tuple[int, int]) -> Size:
    """Return the shape with fewer whole tiles. K and the remainders stay, and a size of 32 or more stays that."""
    tiles = 2
    if shape.k <= _SHORT_K:
        tiles = _MANY_TILES
    elif shape.k > _LONG_K:
        tiles = 1
    return Size(_shortened(shape.m, tile[0], tiles), _shortened(shape.n, tile[1], tiles), shape.k)


def cut_for_order(entry: Entry, shape: Size) -> Size:
    """Return a bucket's shape with enough tiles to begin a second group along M, and a second round of the chiplets."""
    group = entry.settings.get("GROUP_SIZE_M")
    down = min(group, _LARGEST_GROUP) + 1 if isinstance(group, int) and group > 1 else 2
    m = _shortened(shape.m, entry.tile[0], down)
    across = CHIPLETS // (math.ceil(m / entry.tile[0]) * entry.splits) + 1
    short = cut(shape, entry.tile)
    return Size(max(m, short.m), max(_shortened(shape.n, entry.tile[1], across), short.n), shape.k)


def _shortened(size: int, tile_size: int, tiles: int) -> int:
    step = math.lcm(min(tile_size, _LARGEST_TILE), _SHUFFLED_ROWS)
    short = (tiles - 1) * step + (size % step or step)
    return min(size, short if short >= _SHUFFLED_ROWS else short + step)


def needs_corner(entry: Entry, trial: Trial) -> bool:
    """Return whether the last workgroups must also run at the real size, as an offset may not fit into 31 bits.

    Triton's kernels and wrappers can depend on a size in other ways too, so the largest shape of each file always does.
    """
    m, n, k = trial.shape
    if m == LARGEST_M and entry.configuration.bucket:
        return True
    a_bytes = 2 if trial.call.startswith("a16") else 1
    output_bytes = 2 if entry.splits == 1 else 4 * entry.splits
    return max(m * k * a_bytes, n * k, m * n * output_bytes) >= _OVERFLOWS_FROM


def plan_probes(entries: list[Entry], full: bool) -> Plan:
    """Return the probes that check these entries. With `full`, real sizes run whole."""
    plan = Plan()
    numbers: dict[tuple[object, ...], int] = {}

    def add(entry: Entry, trial: Trial, shape: Size, corner_only: bool) -> Probe:
        settings = entry.settings if trial.settings is None else trial.settings
        key = (trial.call, json.dumps(settings, sort_keys=True), shape, corner_only)
        if key not in numbers:
            numbers[key] = len(plan.probes)
            probe = Probe(call=trial.call, settings=settings, tile=entry.tile, splits=entry.splits, shape=shape)
            probe.corner_only = corner_only
            plan.probes.append(probe)
            plan.users.append([])
        plan.users[numbers[key]].append((entry, trial))
        return plan.probes[numbers[key]]

    for entry in entries:
        for trial in entry.trials:
            is_real = trial.shape.m != LARGEST_M or trial == entry.timed  # The other M stands for an open end.
            shape = trial.shape if full and is_real else cut(trial.shape, entry.tile)
            probe = add(entry, trial, shape, corner_only=False)
            if trial == entry.timed and trial.shape not in probe.estimate_for:
                probe.estimate_for.append(trial.shape)
            if shape != trial.shape and trial == entry.timed and entry.configuration.bucket:
                add(entry, trial, cut_for_order(entry, trial.shape), corner_only=False)
            if shape != trial.shape and needs_corner(entry, trial):
                add(entry, trial, trial.shape, corner_only=True)
    return plan


def emulation_seconds(probe: Probe) -> float:
    """Return about how long one core takes to emulate a probe."""
    (m, n, k), (tile_m, tile_n) = probe.shape, probe.tile
    tiles = math.ceil(m / tile_m) * math.ceil(n / tile_n)
    if probe.corner_only:
        tiles = min(tiles, _CORNER_WORKGROUPS)
    return _CALL_SECONDS + 2 * tiles * min(tile_m, _LARGEST_TILE) * min(tile_n, _LARGEST_TILE) * k / _FLOPS_PER_SECOND


def deal(probes: list[Probe], workers: int) -> list[list[int]]:
    """Return the numbers of the probes for each job, with the longest job first."""

    def shared_work(number: int) -> tuple[str, str]:
        """Probes of one kernel share its build. The binaries need none, and probes of one K share their operands."""
        probe = probes[number]
        if probe.call.startswith("asm"):
            return "asm", f"{probe.shape.k:012}"
        return probe.call, json.dumps(probe.settings, sort_keys=True)

    def seconds(numbers: list[int]) -> float:
        builds = sum(_BUILD_SECONDS.get(probes[number].call, _TRITON_BUILD_SECONDS) for number in numbers)
        return builds + sum(emulation_seconds(probes[number]) for number in numbers)

    in_order = sorted(range(len(probes)), key=shared_work)
    total = seconds(in_order)
    # A worker takes a second or two to start, so a small audit has one job for each.
    job_count = workers * (_JOBS_PER_WORKER if total > _SMALL_AUDIT_SECONDS else 1)
    share = max(total / job_count, _SHORTEST_JOB_SECONDS)
    jobs = defaultdict[int, list[int]](list)
    dealt = 0.0
    for _, members in groupby(in_order, key=shared_work):
        group = list(members)
        jobs[int((dealt + seconds(group) / 2) / share)] += group
        dealt += seconds(group)
    return sorted(jobs.values(), key=seconds, reverse=True)
