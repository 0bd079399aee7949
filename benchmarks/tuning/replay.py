"""Our Gaussian process against Optuna's samplers and blind draws, on a recorded sweep. It needs no GPU.

.venv/bin/python -m pip install optuna
.venv/bin/python -m benchmarks.tuning.replay [--seeds 40] [--data FILE]

Each sampler proposes batches of candidates that it has not tried, and is told their recorded times with a screening's
noise. After each batch, its choice is the truly fastest of the finalists by those noisy times, as the finals find it.
"""

import argparse
import itertools
import json
import math
import random
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

import optuna

from harness.analysis.tuning.finals import FINALISTS
from harness.analysis.tuning.proposals import propose
from harness.config.tunable import Space
from harness.model.records import Value
from harness.store.tuning import Trial

DATA = Path(__file__).parent.parent / "data" / "tuning-h100.json"
# The batches are as `tune` has them for two shapes on eight workers.
FIRST_BATCH_SIZE = 6
BATCH_SIZE = 8
BATCHES = 6
NOISE = 0.015  # the relative standard deviation of a screening
NEAR_BEST = 1.03  # a choice counts as a success up to this multiple of the best time
MAX_REPEATS = 20  # after so many candidates in a row that Optuna has tried already, a blind draw stands in

Point = tuple[Value | None, ...]
Times = dict[Point, float]
# A sampler takes the space, the times seen so far and a seed, and yields batches. The caller adds each batch's times to
# that dict before it asks for the next batch.
Sampler = Callable[[Space, Times, int], Iterator[list[Point]]]


def batch_size(seen: Times) -> int:
    return BATCH_SIZE if seen else FIRST_BATCH_SIZE


def untried(space: Space, seen: Times) -> list[Point]:
    return [point for point in itertools.product(*space.values()) if point not in seen]


def our_batches(space: Space, seen: Times, seed: int) -> Iterator[list[Point]]:
    while True:
        trials = [
            Trial(case={}, params=dict(zip(space, point, strict=True)), status="pass", mean=mean)
            for point, mean in seen.items()
        ]
        yield [tuple(params.values()) for params in propose(space, trials, batch_size(seen), seed)]


def blind_batches(space: Space, seen: Times, seed: int) -> Iterator[list[Point]]:
    while True:
        yield random.Random(seed).sample(untried(space, seen), batch_size(seen))


def optuna_batches(
    make_sampler: Callable[..., optuna.samplers.BaseSampler], space: Space, seen: Times, seed: int
) -> Iterator[list[Point]]:
    """Yield the batches of one of Optuna's samplers. A point that it proposes again costs it no trial.

    Its parameters are indexes into the lists of values, so that neighbours are alike as they are for ours.
    """
    study = optuna.create_study(sampler=make_sampler(seed=seed, n_startup_trials=FIRST_BATCH_SIZE))
    generator = random.Random(seed)
    ranges = {name: optuna.distributions.IntDistribution(0, len(values) - 1) for name, values in space.items()}
    while True:
        batch: dict[Point, optuna.Trial] = {}
        repeats = 0
        while len(batch) < batch_size(seen):
            if repeats == MAX_REPEATS:
                drawn = generator.choice([point for point in untried(space, seen) if point not in batch])
                study.enqueue_trial({name: space[name].index(value) for name, value in zip(space, drawn, strict=True)})
            trial = study.ask(dict(ranges))
            point = tuple(values[trial.params[name]] for name, values in space.items())
            if point in seen:
                study.tell(trial, math.log(seen[point]))
                repeats += 1
            elif point in batch:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                repeats += 1
            else:
                batch[point] = trial
                repeats = 0
        yield list(batch)
        for point, trial in batch.items():
            study.tell(trial, math.log(seen[point]))


SAMPLERS: dict[str, Sampler] = {
    "ours": our_batches,
    "blind draws": blind_batches,
    "Optuna TPE": partial(optuna_batches, partial(optuna.samplers.TPESampler, multivariate=True, constant_liar=True)),
    "Optuna GP": partial(optuna_batches, optuna.samplers.GPSampler),
}


def replay(sampler: Sampler, space: Space, true_times: Times, seed: int) -> Iterator[float]:
    """Run one search. After each batch, yield the time of its choice divided by the best time."""
    seen: Times = {}
    for batch in itertools.islice(sampler(space, seen, seed), BATCHES):
        for point in batch:
            seen[point] = true_times[point] * random.Random(f"{seed} {point}").gauss(1, NOISE)
        finalists = sorted(seen, key=lambda point: seen[point])[:FINALISTS]
        yield min(true_times[point] for point in finalists) / min(true_times.values())


def times_of_sweep(space: Space, swept: list[float | None]) -> Times:
    """Return each point's recorded time. A candidate that failed gets the slowest time."""
    slowest = max(mean for mean in swept if mean)
    points = itertools.product(*space.values())
    return {point: mean or slowest for point, mean in zip(points, swept, strict=True)}


def print_row(sampler_name: str, shape: str, space: Space, true_times: Times, seeds: int) -> None:
    """Replay a search for each seed, and print how near they are to the best after each batch."""
    began = time.process_time()
    ratios_by_seed = [list(replay(SAMPLERS[sampler_name], space, true_times, seed)) for seed in range(seeds)]
    row = f"{sampler_name:14}{shape:14}"
    for ratios in zip(*ratios_by_seed, strict=True):
        share_near = fmean(ratio <= NEAR_BEST for ratio in ratios)
        row += f"{share_near:.0%} {fmean(ratios) - 1:+6.1%}".rjust(14)
    seconds = (time.process_time() - began) / seeds
    print(f"{row}{seconds:17.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--data", type=Path, default=DATA, metavar="FILE", help="from `benchmarks.tuning --out`")
    parser.add_argument("--sampler", action="append", choices=SAMPLERS, help="only this one")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    recorded = json.loads(options.data.read_text())
    space = recorded["space"]

    print("The share of searches within 3% of the best, and their mean distance from it, by the number of trials")
    trial_counts = "".join(f"{FIRST_BATCH_SIZE + BATCH_SIZE * batch:>14}" for batch in range(BATCHES))
    print(f"{'':28}{trial_counts}   CPU s a search")
    for sampler_name in options.sampler or SAMPLERS:
        for shape, swept in recorded["sweep"].items():
            print_row(sampler_name, shape, space, times_of_sweep(space, swept), options.seeds)


if __name__ == "__main__":
    main()
