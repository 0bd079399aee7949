"""Propose the candidates to try next: those that a Gaussian process over the times so far finds promising or unknown.

Without a GPU, the times are estimates. The process models a cost, which is lower for a faster candidate and is measured
in standard deviations.
"""

import itertools
import math
import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from harness.config.tunable import Space
from harness.store.tuning import Params, Trial

# Batches are small, since each learns from those before it. But with one candidate each, workers wait for the slowest.
CANDIDATES_PER_WORKER = 2
MAX_POOL = 2000  # A larger space is sampled, and the neighbours of its fastest points are added to the sample.
POINTS_WITH_NEIGHBOURS = 4
NEIGHBOUR_STEPS = (-2, -1, 1, 2)
MAX_MODELLED_TRIALS = 300  # Half of these are the fastest trials, and the other half are the latest.
NOISE = 0.02  # the variance of a measurement, as a share of the variance between candidates
OPTIMISM = 0.7  # This many standard deviations are taken off each prediction.
EDGE_PENALTY = 0.5  # Before any time is known, this is added to the cost for each parameter at an end of its range.
CHANGE_PENALTY = 0.5  # In a search from a good start, this is added for each parameter that differs from the best.
# These say how fast the covariance falls with distance: for one parameter alone, and for all of them together.
SINGLE_DECAY = 3
JOINT_DECAY = 2
_TIE_DIGITS = 9  # Predictions that agree to this many decimals are equal, whatever the machine's rounding.

Point = tuple[int, ...]  # for each parameter, the index of its value
Array = NDArray[np.float64]


def propose(
    space: Space, trials: Sequence[Trial], count: int, seed: int = 0, start: Params | None = None
) -> list[Params]:
    """Return up to `count` candidates that have not been tried, the most promising first.

    Without any times, they spread out from the middle of the space. With a `start` that is known to be good, they
    stay near it, and later near the fastest trial. The seed decides between equally promising candidates, and which
    part of a large space is looked at.
    """
    tried = {_point(space, trial.params): trial for trial in trials if trial.params}
    fastest_first = sorted((point for point in tried if tried[point].ns), key=lambda point: tried[point].ns or 0)
    leaders = fastest_first[:POINTS_WITH_NEIGHBOURS]
    if start and not leaders:
        leaders = [_point(space, start)]
    generator = random.Random(f"{seed} {len(tried)}")
    pool = [point for point in _pool(space, leaders, generator) if point not in tried]
    if not pool:
        return []
    half = MAX_MODELLED_TRIALS // 2
    modelled = list(dict.fromkeys(fastest_first[:half] + list(tried)[-half:]))

    points = [*modelled, *pool]
    grid = np.array(points)
    if start:
        prior_cost = CHANGE_PENALTY * _distance_from(space, grid, leaders[0])
    else:
        prior_cost = EDGE_PENALTY * _distance_from_middle(space, grid)
    model = _GaussianProcess(space, grid, prior_cost)
    for index, cost in enumerate(_costs([tried[point] for point in modelled])):
        model.observe(index, cost)

    chosen: list[int] = []
    for _ in range(min(count, len(pool))):
        optimistic_cost = model.mean - OPTIMISM * np.sqrt(model.variance)
        optimistic_cost[: len(modelled)] = math.inf
        optimistic_cost[chosen] = math.inf
        index = int(np.argmin(optimistic_cost.round(_TIE_DIGITS)))
        chosen.append(index)
        # The model goes on as if the prediction had come true, so that the candidates of a batch are not all alike.
        model.observe(index, model.mean[index])
    return [_params(space, points[index]) for index in chosen]


class _GaussianProcess:
    """The predicted cost and its variance at each of a fixed set of points."""

    def __init__(self, space: Space, points: NDArray[np.int_], prior_cost: Array) -> None:
        self._space = space
        self._points = points
        self._factors = np.zeros((0, len(points)))  # one row of the Cholesky factor for each observation
        self.mean = prior_cost
        self.variance: Array = np.ones(len(points))

    def observe(self, index: int, cost: float) -> None:
        """Update all predictions with the cost at one point, by one step of Cholesky's method."""
        deviation = math.sqrt(self.variance[index] + NOISE)
        prior = _covariance(self._space, self._points, self._points[index])
        factor = (prior - self._factors[:, index] @ self._factors) / deviation
        self.mean = self.mean + factor * (cost - self.mean[index]) / deviation
        self.variance = np.maximum(self.variance - factor**2, 0)
        self._factors = np.vstack([self._factors, factor])


def _point(space: Space, params: Params) -> Point:
    return tuple(values.index(params[name]) for name, values in space.items())


def _params(space: Space, point: Point) -> Params:
    return {name: space[name][index] for name, index in zip(space, point, strict=True)}


def _pool(space: Space, best: list[Point], generator: random.Random) -> list[Point]:
    """Return the points to choose among, in random order: the whole space, or a sample and the neighbours of `best`."""
    sizes = [len(values) for values in space.values()]
    if math.prod(sizes) <= MAX_POOL:
        pool = list(itertools.product(*(range(size) for size in sizes)))
    else:
        pool = [tuple(generator.randrange(size) for size in sizes) for _ in range(MAX_POOL)]
        for point, axis, step in itertools.product(best, range(len(sizes)), NEIGHBOUR_STEPS):
            if 0 <= point[axis] + step < sizes[axis]:
                pool.append((*point[:axis], point[axis] + step, *point[axis + 1 :]))
    generator.shuffle(pool)
    return list(dict.fromkeys(pool))


def _distance_from_middle(space: Space, points: NDArray[np.int_]) -> Array:
    """Return each point's squared distance from the middle of the ranges, less the mean over all points.

    An author writes a range around the value that they expect to be best. Two values, or names, have no middle.
    """
    sizes = np.array([len(values) for values in space.values()])
    has_middle = (sizes > 2) & ~_is_categorical(space)
    positions = 2 * points / np.maximum(sizes - 1, 1) - 1  # from -1 to 1
    distances: Array = np.where(has_middle, positions**2, 0).sum(axis=1)
    return distances - distances.mean()


def _distance_from(space: Space, points: NDArray[np.int_], centre: Point) -> Array:
    """Return each point's distance from a centre, less 1, which is that of its nearest neighbours.

    Each parameter counts as the root of the steps between its two values, so one long move is nearer than two short.
    """
    steps = np.abs(points - np.array(centre))
    steps = np.where(_is_categorical(space), steps > 0, steps)
    distances: Array = np.sqrt(steps).sum(axis=1)
    return distances - 1


def _is_categorical(space: Space) -> NDArray[np.bool_]:
    """Return, for each parameter, whether it has names or None among its values, which are in no order."""
    return np.array([any(isinstance(value, str | None) for value in values) for values in space.values()])


def _covariance(space: Space, points: NDArray[np.int_], point: NDArray[np.int_]) -> Array:
    """Return the prior covariance of each of `points` with one point.

    Half of it lets each parameter act alone, which a few trials can learn. The other half lets them interact.
    """
    steps = np.abs(points - point)
    longest_steps = [max(len(values) - 1, 1) for values in space.values()]
    distance = np.where(_is_categorical(space), steps > 0, steps / longest_steps)
    alone: Array = np.exp(-SINGLE_DECAY * distance**2).mean(axis=1)
    together: Array = np.exp(-JOINT_DECAY * (distance**2).sum(axis=1) / math.sqrt(len(space)))
    return (alone + together) / 2


def _costs(trials: list[Trial]) -> Array:
    """Return each trial's cost: its speed, standardised and negated. A failure counts as the slowest speed.

    Speeds are used in place of times, so that the slowest candidates do not dominate the model.
    """
    speeds = np.array([1 / trial.ns if trial.ns else math.nan for trial in trials])
    if np.isnan(speeds).all():
        return np.zeros(len(trials))
    speeds = speeds / np.nanmax(speeds)
    speeds = np.nan_to_num(speeds, nan=np.nanmin(speeds))
    return (speeds.mean() - speeds) / (speeds.std() or 1)
