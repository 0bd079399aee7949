"""Decide when a gate looks at its rounds, which shapes need more of them, and in which order the two sides run."""

from collections.abc import Mapping

from harness.analysis.stats.compare import FEWEST_ROUNDS, Change, compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds
from harness.model.records import Run, Shape, shape_of

# A multiple of four pairs is balanced against a steady drift and against one that speeds up or levels off.
STEP = 4
# Four pairs often just fail to decide, and a look at six spares those gates two more. Six pairs are balanced against a
# steady drift only.
EARLY_LOOK = 6


def looks(max_pairs: int) -> list[int]:
    """Return the numbers of pairs after which a gate may stop. Each look widens the intervals, so they grow sparser."""
    found = [max_pairs]
    if max_pairs > EARLY_LOOK:
        found.append(EARLY_LOOK)
    pairs = STEP
    while pairs < max_pairs:
        found.append(pairs)
        pairs += STEP * max(1, pairs // (2 * STEP))  # This adds about half, in whole steps.
    return sorted(found)


def new_goes_first(pair: int) -> bool:
    """Return whether NEW runs first in this pair. The pairs follow the Thue-Morse order: AB BA BA AB, BA AB AB BA."""
    return pair.bit_count() % 2 == 1


def undecided(base: Run, new: Run, thresholds: Thresholds, doubts: Mapping[str, set[Shape]]) -> dict[str, set[Shape]]:
    """Return the shapes that need more rounds, by variant. The shapes in `doubts` are among them.

    All of a variant's shapes need more rounds if its score does, and none does once anything is surely slower.
    """
    found = {}
    for comparison in compare_runs(base, new, thresholds, noise_for(new)):
        if comparison.verdict == "slower":
            continue
        shapes = set(doubts.get(comparison.variant, ()))
        for change in comparison.shapes:
            if change.case and (_needs_more_rounds(change) or _needs_more_rounds(comparison.score)):
                shapes.add(shape_of(change.case))
        if shapes:
            found[comparison.variant] = shapes
    return found


def _needs_more_rounds(change: Change) -> bool:
    """Return whether a change is undecided, or looks faster and has too few rounds to prove it.

    A change that is surely no slower counts as "same", which alone would end the measurement too early for a gain.
    """
    if change.verdict == "same":
        looks_faster = change.ratio * (1 + change.threshold) < 1
        return looks_faster and min(change.rounds) < FEWEST_ROUNDS
    return change.verdict == "undecided"
