"""Which candidates to try next: those that a Gaussian process over the times so far finds promising or unknown."""

import itertools
import math
import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.config.tunable import Space
from harness.store.tuning import Params, Trial

POOL = 2000  # a larger space is sampled
REMEMBERED = 300  # the model takes the fastest half of these from all trials, and the rest from the latest
NOISE = 0.02  # as a share of the variance between candidates
OPTIMISM = 0.7  # standard deviations taken off a prediction
EDGE_DOUBT = 0.5  # and those added, before any time is known, for each parameter at an end of its range

Point = tuple[int, ...]  # for each parameter, the index of its value
Array = NDArray[np.float64]


def propose(space: Space, trials: Sequence[Trial], count: int, seed: int = 0) -> list[Params]:
    """Up to `count` that were not tried, the best bet first. Without times they spread out from the middle.

    The seed decides between equal bets, and which part of a large space is looked at.
    """
    tried = {_point(space, trial.params): trial for trial in trials if trial.params}
    timed = sorted((point for point in tried if tried[point].mean), key=lambda point: tried[point].mean or 0)
    pool = [point for point in _pool(space, timed[:4], random.Random(f"{seed} {len(tried)}")) if point not in tried]
    if not pool:
        return []
    known = list(dict.fromkeys([*timed[: REMEMBERED // 2], *list(tried)[-REMEMBERED // 2 :]]))
    points = np.array([*known, *pool])
    mean, variance = EDGE_DOUBT * _edginess(space, points), np.ones(len(points))
    factors = np.zeros((0, len(points)))

    def observe(index: int, value: float) -> None:
        """Condition on one more point: a step of Cholesky's method."""
        nonlocal factors
        spread = math.sqrt(variance[index] + NOISE)
        factor = (_likeness(space, points, points[index]) - factors[:, index] @ factors) / spread
        mean[:] += factor * (value - mean[index]) / spread
        variance[:] = np.maximum(variance - factor**2, 0)
        factors = np.vstack([factors, factor])

    for index, value in enumerate(_standardised([tried[point] for point in known])):
        observe(index, value)
    chosen: list[int] = []
    for _ in range(min(count, len(pool))):
        hope = mean - OPTIMISM * np.sqrt(variance)
        hope[[*range(len(known)), *chosen]] = math.inf
        chosen.append(index := int(np.argmin(hope.round(9))))
        observe(index, mean[index])  # as if the prediction had come true, so that a batch is not all alike
    return [{name: space[name][place] for name, place in zip(space, points[index], strict=True)} for index in chosen]


def _point(space: Space, params: Params) -> Point:
    return tuple(values.index(params[name]) for name, values in space.items())


def _pool(space: Space, best: list[Point], chance: random.Random) -> list[Point]:
    sizes = [len(values) for values in space.values()]
    if math.prod(sizes) <= POOL:
        pool = list(itertools.product(*map(range, sizes)))
    else:
        pool = [tuple(map(chance.randrange, sizes)) for _ in range(POOL)]
        for point, axis, step in itertools.product(best, range(len(sizes)), (-2, -1, 1, 2)):
            if 0 <= point[axis] + step < sizes[axis]:
                pool.append((*point[:axis], point[axis] + step, *point[axis + 1 :]))
    chance.shuffle(pool)
    return list(dict.fromkeys(pool))


def _edginess(space: Space, points: NDArray[np.int_]) -> Array:
    """A range is written around what its author expects to be best. Two values, or names, have no middle."""
    sizes = np.array([len(values) for values in space.values()])
    ranges = (sizes > 2) & ~_named(space)
    edginess: Array = (ranges * (2 * points / np.maximum(sizes - 1, 1) - 1) ** 2).sum(axis=1)
    return edginess - edginess.mean()


def _named(space: Space) -> NDArray[np.bool_]:
    return np.array([any(isinstance(value, str) for value in values) for values in space.values()])


def _likeness(space: Space, points: NDArray[np.int_], point: NDArray[np.int_]) -> Array:
    """Half of it lets each parameter act alone, which few trials can learn. The other half lets them interact."""
    steps = np.abs(points - point)
    distance = np.where(_named(space), steps > 0, steps / [max(len(values) - 1, 1) for values in space.values()])
    alone: Array = np.exp(-3 * distance**2).mean(axis=1)
    return (alone + np.exp(-2 * (distance**2).sum(axis=1) / math.sqrt(len(space)))) / 2


def _standardised(trials: list[Trial]) -> Array:
    """Speeds, not times, so that the slowest candidates do not rule the model. A failure counts as the slowest."""
    speeds = np.array([1 / trial.mean if trial.mean else math.nan for trial in trials])
    if np.isnan(speeds).all():
        return np.zeros(len(trials))
    speeds = np.nan_to_num(speeds / np.nanmax(speeds), nan=np.nanmin(speeds) / np.nanmax(speeds))
    return (speeds.mean() - speeds) / (speeds.std() or 1)
