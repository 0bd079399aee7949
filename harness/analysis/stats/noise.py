"""Estimate how far a round's mean moves between processes, for results with too few rounds to show that themselves."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median

from harness.analysis.comparable import code_identity, conditions
from harness.analysis.stats.score import ranked_time
from harness.model.order import in_order
from harness.model.records import Run, Shape, shape_of

# On an H100, rounds of one launch vary by about 0.5% and rounds of four launches by up to 2%, all shapes together.
# Without a history it is not known which kind a variant is, so the default is trusted as if it came from few repeats.
GPU_DEFAULT = 0.007
GPU_DEFAULT_FREEDOM = 3
# In leaderboard logs of near-identical code, shapes vary by 0.5 to 1.5%, each on its own, and the score by 0.5%.
IMPORTED_DEFAULT = 0.012
IMPORTED_SHARED = 0.4
CPU_DEFAULT = 0.05
MIN_REPEATS = 5  # With fewer repeats in the history, the default applies.
MIN_DEVIATION = 0.001  # Times in a report are rounded, so equal times do not show that there is no noise.
# A step this many times the median step is a real change, in something that the source's hash does not cover.
REAL_CHANGE = 7
_MIN_TIME_NS = 1e-3  # This keeps the logarithm of a round's mean finite.

Shapes = frozenset[Shape]


@dataclass(frozen=True)
class Noise:
    """The relative standard deviations of one shape's time, and of the geometric mean over several shapes."""

    default: float  # for one shape that the history says too little about
    # These are the deviations that the history shows, each with the number of repeats behind it.
    seen: dict[Shapes, tuple[float, int]] = field(default_factory=dict)
    freedom: float = math.inf  # the degrees of freedom of the default
    shared: float = 0.5  # the share of the default that is left in a mean over many shapes

    def of(self, shapes: Collection[Shape]) -> tuple[float, float]:
        """Return the deviation of the geometric mean over these shapes, and its degrees of freedom."""
        if seen := self.seen.get(frozenset(shapes)):
            return seen
        return self.default * max(self.shared, len(shapes) ** -0.5), self.freedom

    def describe(self, shapes: Iterable[Shape]) -> str:
        """Return, in words, where the noise of these shapes comes from."""
        keys = [frozenset([shape]) for shape in shapes]
        deviations = [self.seen[key][0] for key in keys if key in self.seen]
        sources = []
        if deviations:
            sources.append(f"{median(deviations):.2%} per shape, as seen in this device's history")
        if len(deviations) < len(keys) or not keys:
            sources.append(f"the default of {self.default:.2%} per shape")
        return ", or, for shapes with too few stored runs, ".join(sources)


def noise_for(run: Run, history: Iterable[Run] = ()) -> Noise:
    """Return the noise to assume for a run: what the history shows under its conditions, and otherwise a default."""
    steps = _steps_between_repeats(run, history)
    seen = {shapes: _deviation(sizes) for shapes, sizes in steps.items() if len(sizes) >= MIN_REPEATS}
    if run.origin == "imported":
        return Noise(IMPORTED_DEFAULT, seen, shared=IMPORTED_SHARED)
    if not run.environment.platform.is_gpu:
        return Noise(CPU_DEFAULT, seen)
    return Noise(GPU_DEFAULT, seen, GPU_DEFAULT_FREEDOM, shared=1)


def _steps_between_repeats(run: Run, history: Iterable[Run]) -> dict[Shapes, list[float]]:
    """Return the changes in log time from each run to the next run of the same code, under the conditions of `run`.

    There is a list for each shape, and one for the mean over each set of shapes that two such runs have in common.
    """
    repeats_by_code: dict[object, list[dict[Shape, float]]] = defaultdict(list)
    for past in in_order(history):
        if conditions(past) == conditions(run):
            for code, times in _log_times_by_code(past).items():
                repeats_by_code[code].append(times)
    steps: dict[Shapes, list[float]] = defaultdict(list)
    for repeats in repeats_by_code.values():
        for before, after in pairwise(repeats):
            by_shape = {shape: after[shape] - before[shape] for shape in before.keys() & after.keys()}
            for shape, step in by_shape.items():
                steps[frozenset([shape])].append(step)
            if len(by_shape) > 1:
                steps[frozenset(by_shape)].append(fmean(by_shape.values()))
    return steps


def _log_times_by_code(run: Run) -> dict[object, dict[Shape, float]]:
    """Return the logarithms of a run's times, by the code and libraries that ran, and by shape.

    Each time is the mean of one round only, because several rounds together would look quieter than one round is.
    """
    times: dict[object, dict[Shape, float]] = defaultdict(dict)
    libraries = (run.environment.torch, run.environment.triton, run.environment.aiter)
    for result in run.results:
        time = ranked_time(result)
        if time and result.source_sha256:
            if len(result.rounds) > 1 and result.rounds[0].samples:
                time = max(fmean(result.rounds[0].samples), _MIN_TIME_NS)
            code = (code_identity([result]), result.portable_sha256, libraries)
            times[code][shape_of(result.case)] = math.log(time)
    return times


def _deviation(steps: list[float]) -> tuple[float, int]:
    """Return the deviation of one run, and the number of steps behind it. Steps that are real changes are left out."""
    limit = REAL_CHANGE * max(median(map(abs, steps)), MIN_DEVIATION)
    kept = [step for step in steps if abs(step) <= limit]
    variance = fmean(step**2 for step in kept) / 2  # A step has the variance of two runs.
    return max(math.sqrt(variance), MIN_DEVIATION), len(kept)
