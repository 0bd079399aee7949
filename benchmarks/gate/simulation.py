"""False alarms and catches in simulated gates, with both sides in one process and, beside that, in two.

    python -m benchmarks.gate.simulation --data benchmarks/data/gate-h100-hopper.json

Each gate draws its pairs, with replacement, from the first four of every identical trial, which no verdict had a say
in. It runs the harness's own decision loop and verdicts. For two processes, its sides come from different pairs.
"""

import argparse
import math
import statistics
from collections import Counter
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.gate.data import Data, load
from harness.analysis.gate import sequence
from harness.analysis.stats.compare import compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds, parse_threshold
from harness.config.workspace import open_workspace
from harness.model.records import Environment, Pairing, Protocol, Result, Round, Run, Shape, Stats, shape_of
from harness.workflows.gate.decision_loop import decide
from harness.workflows.gate.measuring import Wanted

Floats = NDArray[np.float64]
NAME = "subject"


def recorded_pairs(data: Data) -> Floats:
    """Mean times, by [pair, side, shape]."""
    trials = [trial for trial in data.trials if trial.kind == "identical" and not trial.apart]
    if not trials:
        raise SystemExit("error: the data holds no identical pair yet.")
    means = [[[shape[: sequence.STEP] for shape in side] for side in (each.base, each.new)] for each in trials]
    return np.concatenate(np.array(means, float)[..., 0].transpose(0, 3, 1, 2))


def draw(pool: Floats, pairs: int, shared: bool, random: np.random.Generator) -> Floats:
    """By [side, pair, shape]. A lasting difference between the two copies would stay in the draws."""
    first = random.integers(len(pool), size=pairs)
    return np.stack([pool[first, 0], pool[first if shared else random.integers(len(pool), size=pairs), 1]])


def _run(name: str, shapes: int) -> Run:
    result = partial(Result, variant=NAME, set="benchmark", fidelity="native", status="pass")
    return Run(
        id=name,
        created="2026-01-01T00:00:00Z",
        harness="",
        problem="",
        protocol=Protocol(mode="leaderboard", flush="fast"),
        environment=Environment(device="simulated"),
        results=[result(case={"shape": index}) for index in range(shapes)],
    )


class SimulatedSides:
    """Hands the gate's loop rounds that were drawn beforehand."""

    def __init__(self, means: Floats, looks: int) -> None:
        self._means = means
        self.runs, self.pairs = [_run(name, means.shape[2]) for name in ("base", "new")], 0
        self.runs[0].pairing = Pairing(side="base", partner="new", looks=looks)

    def take_rounds(self, names: Collection[str], until: int, shapes: Wanted | None = None) -> None:
        for run, side in zip(self.runs, self._means, strict=True):
            for result, column in zip(run.results, side[:until].T.tolist(), strict=True):
                if not shapes or shape_of(result.case) in shapes[NAME]:
                    result.rounds = [Round(samples=[mean]) for mean in column]
                    result.stats = Stats(mean=statistics.fmean(column))
        self.pairs = until

    def doubts(self, thresholds: Thresholds, final: bool) -> dict[str, set[Shape]]:
        """Simulated sides do not affect each other."""
        return {}


def gate(means: Floats, looks: list[int], threshold: float) -> tuple[str, int]:
    thresholds, sides = Thresholds.everywhere(threshold), SimulatedSides(means, len(looks))
    decide(sides, {NAME}, thresholds, looks, budget=math.inf)
    base, new = sides.runs
    return compare_runs(base, new, thresholds, noise_for(new))[0].verdict, sides.pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--gates", type=int, default=10_000, help="of identical sides; the other rows get a tenth")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    data, random = load(options.data), np.random.default_rng(options.seed)
    pool, design, looks = recorded_pairs(data), data.design, sequence.looks(open_workspace().settings.gate.max_pairs)
    threshold, slowed = parse_threshold(design.threshold), 1 + parse_threshold(design.slowdown)
    print(f"From {len(pool)} pairs of {design.variant} on {data.environment.device}, threshold {design.threshold}.\n")
    print("| processes | NEW | gates | slower | undecided | median pairs |\n|---|---|---|---|---|---|")
    one_shape = np.where(np.arange(pool.shape[2]) == 0, slowed, 1)
    changes = {"identical": 1.0, f"{design.slowdown} slower": slowed, f"one shape {design.slowdown} slower": one_shape}
    for shared in (True, False):
        for name, factor in changes.items():
            count, gates = options.gates if shared and name == "identical" else options.gates // 10, []
            for _ in range(count):
                means = draw(pool, looks[-1], shared, random)
                means[1] *= factor
                gates.append(gate(means, looks, threshold))
            verdicts = Counter(verdict for verdict, _ in gates)
            shares = " | ".join(f"{verdicts[verdict] / count:.2%}" for verdict in ("slower", "undecided"))
            pairs = statistics.median(pairs for _, pairs in gates)
            print(f"| {'one' if shared else 'two'} | {name} | {count} | {shares} | {pairs:g} |", flush=True)


if __name__ == "__main__":
    main()
