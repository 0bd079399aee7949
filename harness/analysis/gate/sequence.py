"""When a gate looks at its rounds, and in which order the two sides run."""

from collections.abc import Mapping

from harness.analysis.stats.compare import FEWEST_ROUNDS, Change, compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds
from harness.model.records import Run, Shape, shape_of

# A multiple of four pairs is balanced against a steady drift and against one that speeds up or levels off.
STEP = 4
# Balanced against a steady drift only. Four pairs often just fail to decide, and this spares those gates two more.
EARLY_LOOK = 6


def looks(max_pairs: int) -> list[int]:
    """The numbers of pairs after which a gate may stop. Each look widens the intervals, so they grow sparser."""
    found, pairs = [EARLY_LOOK] if max_pairs > EARLY_LOOK else [], STEP
    while pairs < max_pairs:
        found.append(pairs)
        pairs += STEP * max(1, pairs // (2 * STEP))
    return sorted([*found, max_pairs])


def new_goes_first(pair: int) -> bool:
    """The Thue-Morse order: AB BA BA AB, BA AB AB BA."""
    return pair.bit_count() % 2 == 1


def undecided(base: Run, new: Run, thresholds: Thresholds, doubts: Mapping[str, set[Shape]]) -> dict[str, set[Shape]]:
    """The shapes that need more rounds, by variant: all where the score does, and none once anything is slower."""
    found = {}
    for comparison in compare_runs(base, new, thresholds, noise_for(new)):
        changes = [each for each in comparison.shapes if _open(each) or _open(comparison.score)]
        shapes = {shape_of(each.case) for each in changes if each.case} | doubts.get(comparison.variant, set())
        if shapes and comparison.verdict != "slower":
            found[comparison.variant] = shapes
    return found


def _open(change: Change) -> bool:
    """Surely no slower counts as the same. But what looks faster gets enough rounds to show it."""
    promising = change.ratio * (1 + change.threshold) < 1 and min(change.rounds) < FEWEST_ROUNDS
    return change.verdict == "undecided" or (change.verdict == "same" and promising)
