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
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.gate.data import Data, Rounds, load
from harness.analysis.gate import sequence
from harness.analysis.stats.compare import compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds, parse_threshold
from harness.config.workspace import open_workspace
from harness.model.records import Environment, Pairing, Protocol, Result, Round, Run, Shape, Stats, shape_of
from harness.workflows.gate.decision_loop import decide
from harness.workflows.gate.measuring import ShapesByVariant

Floats = NDArray[np.float64]
NAME = "subject"


def recorded_pairs(data: Data) -> Floats:
    """Return the mean times of the first pairs of rounds of each identical trial, indexed by [pair, side, shape]."""
    trials = [trial for trial in data.trials if trial.kind == "identical" and not trial.apart]
    if not trials:
        raise SystemExit("error: the data holds no identical pair yet.")
    pairs = []
    for trial in trials:
        for number in range(sequence.STEP):
            pairs.append([_means_of_round(trial.base, number), _means_of_round(trial.new, number)])
    return np.array(pairs, float)


def _means_of_round(side: Rounds, number: int) -> list[int]:
    summaries = [rounds_of_shape[number] for rounds_of_shape in side]
    return [mean for mean, _ in summaries]


def draw(pool: Floats, pairs: int, shared: bool, random: np.random.Generator) -> Floats:
    """Draw the mean times of one gate from the recorded pairs, indexed by [side, pair, shape].

    With `shared`, both sides come from the same pairs. A lasting difference between the two copies stays in the draws.
    """
    base_pairs = random.integers(len(pool), size=pairs)
    new_pairs = base_pairs if shared else random.integers(len(pool), size=pairs)
    return np.stack([pool[base_pairs, 0], pool[new_pairs, 1]])


def _run_without_rounds(name: str, shapes: int) -> Run:
    results = [
        Result(variant=NAME, set="benchmark", case={"shape": index}, fidelity="native", status="pass")
        for index in range(shapes)
    ]
    return Run(
        id=name,
        created="2026-01-01T00:00:00Z",
        harness="",
        problem="",
        protocol=Protocol(mode="leaderboard", flush="fast"),
        environment=Environment(device="simulated"),
        results=results,
    )


class SimulatedSides:
    """Hands the gate's loop rounds that were drawn beforehand."""

    def __init__(self, means: Floats, looks: int) -> None:
        self._means = means
        base = _run_without_rounds("base", shapes=means.shape[2])
        new = _run_without_rounds("new", shapes=means.shape[2])
        base.pairing = Pairing(side="base", partner="new", looks=looks)
        self.runs = [base, new]
        self.pairs = 0

    def take_rounds(self, names: Collection[str], until: int, shapes: ShapesByVariant | None = None) -> None:
        """Give the wanted shapes of both sides their first `until` rounds, each with its mean as the only sample."""
        for run, means_of_side in zip(self.runs, self._means, strict=True):
            means_by_shape = means_of_side[:until].T.tolist()
            for result, means in zip(run.results, means_by_shape, strict=True):
                if not shapes or shape_of(result.case) in shapes[NAME]:
                    result.rounds = [Round(samples=[mean]) for mean in means]
                    result.stats = Stats(mean=statistics.fmean(means))
        self.pairs = until

    def doubts(self, thresholds: Thresholds, final: bool) -> dict[str, set[Shape]]:
        """Return no shapes, because simulated sides do not affect each other."""
        return {}


def gate(means: Floats, looks: list[int], threshold: float) -> tuple[str, int]:
    """Run the gate's decision loop on drawn times. Return its verdict, and the number of pairs that it took."""
    thresholds = Thresholds.everywhere(threshold)
    sides = SimulatedSides(means, len(looks))
    decide(sides, {NAME}, thresholds, looks, budget=math.inf)
    base, new = sides.runs
    comparison = compare_runs(base, new, thresholds, noise_for(new))[0]
    return comparison.verdict, sides.pairs


def print_row(shared: bool, change: str, gates: list[tuple[str, int]]) -> None:
    verdicts = Counter(verdict for verdict, _ in gates)
    slower = verdicts["slower"] / len(gates)
    undecided = verdicts["undecided"] / len(gates)
    median_pairs = statistics.median(pairs for _, pairs in gates)
    processes = "one" if shared else "two"
    print(f"| {processes} | {change} | {len(gates)} | {slower:.2%} | {undecided:.2%} | {median_pairs:g} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--gates", type=int, default=10_000, help="of identical sides; the other rows get a tenth")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    data = load(options.data)
    design = data.design
    random = np.random.default_rng(options.seed)
    pool = recorded_pairs(data)
    looks = sequence.looks(open_workspace().settings.gate.max_pairs)
    threshold = parse_threshold(design.threshold)

    slowdown = 1 + parse_threshold(design.slowdown)
    on_first_shape = np.ones(pool.shape[2])
    on_first_shape[0] = slowdown
    factors = {
        "identical": 1.0,
        f"{design.slowdown} slower": slowdown,
        f"one shape {design.slowdown} slower": on_first_shape,
    }
    print(f"From {len(pool)} pairs of {design.variant} on {data.environment.device}, threshold {design.threshold}.\n")
    print("| processes | NEW | gates | slower | undecided | median pairs |\n|---|---|---|---|---|---|")
    for shared in (True, False):
        for change, factor in factors.items():
            count = options.gates if shared and change == "identical" else options.gates // 10
            gates = []
            for _ in range(count):
                means = draw(pool, looks[-1], shared, random)
                means[1] *= factor  # the side NEW
                gates.append(gate(means, looks, threshold))
            print_row(shared, change, gates)


if __name__ == "__main__":
    main()
