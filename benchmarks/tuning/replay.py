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
FIRST, BATCH, BATCHES = 6, 8, 6  # as `tune` has them for two shapes on eight workers
NOISE = 0.015
NEAR = 1.03
MAX_REPEATS = 20  # after so many candidates in a row that Optuna has tried already, a blind draw stands in

Point = tuple[Value, ...]
Seen = dict[Point, float]  # the caller adds each batch's times before it asks for the next
Sampler = Callable[[Space, Seen, int], Iterator[list[Point]]]


def batch_size(seen: Seen) -> int:
    return BATCH if seen else FIRST


def ours(space: Space, seen: Seen, seed: int) -> Iterator[list[Point]]:
    while True:
        trials = [
            Trial(case={}, params=dict(zip(space, point, strict=True)), status="pass", mean=mean)
            for point, mean in seen.items()
        ]
        yield [tuple(params.values()) for params in propose(space, trials, batch_size(seen), seed)]


def blind(space: Space, seen: Seen, seed: int) -> Iterator[list[Point]]:
    while True:
        yield random.Random(seed).sample(untried(space, seen), batch_size(seen))


def by_optuna(
    make: Callable[..., optuna.samplers.BaseSampler], space: Space, seen: Seen, seed: int
) -> Iterator[list[Point]]:
    """Parameters are indexes, so that neighbours are alike as they are for ours. A repeat costs it no trial."""
    study, chance = optuna.create_study(sampler=make(seed=seed, n_startup_trials=FIRST)), random.Random(seed)
    ranges = {name: optuna.distributions.IntDistribution(0, len(values) - 1) for name, values in space.items()}
    while True:
        batch: dict[Point, optuna.Trial] = {}
        repeats = 0
        while len(batch) < batch_size(seen):
            if repeats == MAX_REPEATS:
                drawn = chance.choice([point for point in untried(space, seen) if point not in batch])
                study.enqueue_trial({name: space[name].index(value) for name, value in zip(space, drawn, strict=True)})
            trial = study.ask(dict(ranges))
            point = tuple(values[trial.params[name]] for name, values in space.items())
            if point in seen:
                study.tell(trial, math.log(seen[point]))
            elif point in batch:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                batch[point], repeats = trial, -1
            repeats += 1
        yield list(batch)
        for point, trial in batch.items():
            study.tell(trial, math.log(seen[point]))


SAMPLERS: dict[str, Sampler] = {
    "ours": ours,
    "blind draws": blind,
    "Optuna TPE": partial(by_optuna, partial(optuna.samplers.TPESampler, multivariate=True, constant_liar=True)),
    "Optuna GP": partial(by_optuna, optuna.samplers.GPSampler),
}


def untried(space: Space, seen: Seen) -> list[Point]:
    return [point for point in itertools.product(*space.values()) if point not in seen]


def replay(sampler: Sampler, space: Space, times: Seen, seed: int) -> Iterator[float]:
    """After each batch, the choice's time over the best."""
    seen: Seen = {}
    for batch in itertools.islice(sampler(space, seen, seed), BATCHES):
        seen |= {point: times[point] * random.Random(f"{seed} {point}").gauss(1, NOISE) for point in batch}
        yield min(times[point] for point in sorted(seen, key=seen.__getitem__)[:FINALISTS]) / min(times.values())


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
    print(f"{'':28}" + "".join(f"{FIRST + BATCH * batch:>14}" for batch in range(BATCHES)) + "   CPU s a search")
    for name, (shape, swept) in itertools.product(options.sampler or SAMPLERS, recorded["sweep"].items()):
        slowest = max(filter(None, swept))  # stands for a candidate that failed
        times = dict(zip(untried(space, {}), (each or slowest for each in swept), strict=True))
        began = time.process_time()
        found = [list(replay(SAMPLERS[name], space, times, seed)) for seed in range(options.seeds)]
        cells = [f"{fmean(r <= NEAR for r in each):.0%} {fmean(each) - 1:+6.1%}" for each in zip(*found, strict=True)]
        seconds = (time.process_time() - began) / options.seeds
        print(f"{name:14}{shape:14}" + "".join(f"{cell:>14}" for cell in cells) + f"{seconds:17.2f}", flush=True)


if __name__ == "__main__":
    main()
