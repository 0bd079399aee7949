"""Compare the counts of what a call does on gfx950 with what it did before. This needs no GPU or rounds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.config.settings import CountLimits
from harness.config.thresholds import parse_threshold
from harness.model.launches import Counts, Launch, counted
from harness.model.records import Result, case_label

_FEWER_LIBRARY_CALLS = "NEW makes fewer library calls, whose instructions are unknown, so only bytes moved compare"


class Measure(NamedTuple):
    """One count that the gate limits."""

    words: str  # what messages call it
    of: Callable[[Counts], int]
    out_of: Callable[[Counts], int] | None = None  # the count that its growth is a share of, if that is another one


# The keys are those under `gate.counts` in the settings.
MEASURES = {
    "instructions": Measure("instructions", lambda counts: sum(counts.instructions.values())),
    "mfma": Measure("MFMA instructions", lambda counts: counts.instructions.get("mfma", 0)),
    "requested_bytes": Measure("bytes asked for", lambda counts: counts.requested_bytes),
    "cache_lines": Measure("cache lines touched", lambda counts: counts.lines),
    "memory_bytes": Measure("distinct bytes moved", lambda counts: counts.loaded_bytes + counts.stored_bytes),
    "bank_conflicts": Measure(
        "cycles of LDS bank conflicts", lambda counts: counts.bank_conflicts, lambda counts: counts.lds_cycles
    ),
    "waits": Measure("waits", lambda counts: counts.instructions.get("wait", 0)),
    "barriers": Measure("barriers", lambda counts: counts.instructions.get("barrier", 0)),
}


class _Change(NamedTuple):
    """A count on one shape, in BASE and in NEW."""

    shape: str
    old: int
    new: int


def grown_counts(pairs: Sequence[tuple[Result, Result]], limits: CountLimits) -> list[str]:
    """Return a sentence for each count that grew past its limit, in a kernel or in the whole call.

    Each case is given as (BASE, NEW). Cases without counts on both sides are skipped.
    """
    grown: dict[tuple[str, str], list[_Change]] = {}
    for before, after in _with_counts(pairs):
        keys = ["memory_bytes"] if _makes_fewer_library_calls(before, after) else list(MEASURES)
        for key in keys:
            limit = getattr(limits, key)
            if not isinstance(limit, str):
                continue
            measure = MEASURES[key]
            for kernel in _kernels_over_limit(before.launches, after.launches, measure, parse_threshold(limit)):
                old = _total(before.launches, measure.of, kernel)
                new = _total(after.launches, measure.of, kernel)
                grown.setdefault((kernel or "the call", key), []).append(_Change(case_label(after.case), old, new))
    return [_describe_loss(where, key, getattr(limits, key), changes) for (where, key), changes in grown.items()]


def count_remarks(pairs: Sequence[tuple[Result, Result]]) -> list[str]:
    """Return a sentence if some counts of these cases could not be compared."""
    if any(_makes_fewer_library_calls(before, after) for before, after in _with_counts(pairs)):
        return [_FEWER_LIBRARY_CALLS]
    return []


def _with_counts(pairs: Sequence[tuple[Result, Result]]) -> list[tuple[Result, Result]]:
    return [(before, after) for before, after in pairs if counted(before.launches) and counted(after.launches)]


def _kernels_over_limit(before: list[Launch], after: list[Launch], measure: Measure, limit: float) -> list[str | None]:
    """Return the kernels whose count grew past the limit. If only the whole call's count did, return [None].

    Kernels are judged one by one, so that a large kernel cannot hide what a small one lost. But work may move between
    kernels, so nothing counts as grown unless the call's sum has grown.
    """

    def is_over_limit(kernel: str | None) -> bool:
        growth = _total(after, measure.of, kernel) - _total(before, measure.of, kernel)
        return growth > limit * _total(before, measure.out_of or measure.of, kernel)

    if _total(after, measure.of) <= _total(before, measure.of):
        return []
    old_names = {launch.name for launch in before}
    new_names = dict.fromkeys(launch.name for launch in after)
    kernels: list[str | None] = [name for name in new_names if name in old_names and is_over_limit(name)]
    if not kernels and is_over_limit(None):
        return [None]
    return kernels


def _total(launches: list[Launch], count: Callable[[Counts], int], kernel: str | None = None) -> int:
    """Return the sum of a count over the launches of one kernel, or over all launches."""
    return sum(count(launch.counts) for launch in launches if launch.counts and kernel in (None, launch.name))


def _makes_fewer_library_calls(before: Result, after: Result) -> bool:
    """Return whether work that a library did in BASE, where it was not counted, may be counted in NEW."""
    old = sum(launch.kind == "library" for launch in before.launches)
    new = sum(launch.kind == "library" for launch in after.launches)
    return new < old


def _describe_loss(where: str, key: str, limit: str, changes: list[_Change]) -> str:
    """Describe a count's growth on the shape where it is worst, and name the other shapes."""
    shape, old, new = max(changes, key=lambda change: change.new / max(change.old, 1))
    text = f"{where}: {new:,} {MEASURES[key].words}, up from {old:,}, on {shape} (gate.counts.{key}: {limit})"
    other_shapes = [change.shape for change in changes if change.shape != shape]
    if other_shapes:
        text += f"; also on {', '.join(other_shapes)}"
    return text
