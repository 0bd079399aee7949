"""False alarms and catches in 1,000 simulated gates, beside a plain 5% threshold and a t-test on samples.

    python -m benchmarks.gate_simulation --data FILE   # rounds that gate_trials.py kept
    python -m benchmarks.gate_simulation --variant asm # its rounds in data/rounds-h100.json

The gates run the harness's own decision loop and verdicts. The two other rules get the first round of each side, as
tools without rounds would, and raise an alarm if any shape does.
"""

import argparse
import math
import statistics
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ttest_ind_from_stats

from benchmarks.gate_data import load, load_rounds
from harness.analysis.gate import sequence
from harness.analysis.stats.compare import compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds
from harness.config.workspace import open_workspace
from harness.model.records import Environment, Pairing, Protocol, Result, Round, Run, Stats
from harness.workflows.gate.decision_loop import decide

Floats = NDArray[np.float64]

THRESHOLD, SLOWDOWN, PLAIN_THRESHOLD, DRIFT = 0.02, 0.035, 0.05, 0.02
DISTURBED_ROUNDS, DISTURBANCE = 0.02, (1.03, 1.10)
WILD_SAMPLES, WILDNESS = 0.001, (2, 5)
ROUNDS = Path(__file__).parent / "data" / "rounds-h100.json"


def recorded_rounds(path: Path) -> tuple[Floats, int, str]:
    """[round, shape, mean or deviation], over the mean of all rounds in its gate. Only identical pairs count."""
    data = load(path)
    trials = [trial for trial in data.trials if trial.kind == "identical"]
    if not trials:
        raise SystemExit(f"error: {path} holds no identical pair yet.")
    pool = [relative(np.concatenate([each.base, each.new], axis=1).astype(float).transpose(1, 0, 2)) for each in trials]
    origin = f"{sum(map(len, pool))} rounds of {data.design.variant}, measured on {data.environment.device}"
    return np.concatenate(pool), trials[0].samples, origin


def plain_rounds(variant: str) -> tuple[Floats, int, str]:
    """Those that `benchmarks.measuring rounds` took, outside a gate."""
    stats = [[result.stats for result in taken if result.stats] for taken in load_rounds(ROUNDS)[variant]]
    rounds = np.array([[(each.mean, each.std) for each in taken] for taken in stats])
    return relative(rounds), stats[0][0].runs or 0, f"{len(rounds)} rounds of {variant} in {ROUNDS.name}"


def relative(rounds: Floats) -> Floats:
    rounds = rounds / rounds[:, :, :1].mean(axis=0)
    rounds[:, :, 0] **= np.sqrt(len(rounds) / (len(rounds) - 1))  # their own mean took up that much of the spread
    return rounds


def draw(pool: Floats, samples: int, pairs: int, random: np.random.Generator) -> Floats:
    """[side, pair, shape, mean or deviation]. The drift, up or down, is anything from a step to a ramp of 16 rounds."""
    rounds = pool[random.integers(len(pool), size=2 * pairs)]
    progress = np.clip((np.arange(2 * pairs) - random.integers(8)) / random.integers(1, 17), 0, 1)
    disturbed = np.where(random.random(2 * pairs) < DISTURBED_ROUNDS, random.uniform(*DISTURBANCE, 2 * pairs), 1)
    rounds *= ((1 + random.choice([-DRIFT, DRIFT]) * progress) * disturbed)[:, None, None]
    mean, deviation = rounds[..., 0], rounds[..., 1]
    excess = mean * (random.uniform(*WILDNESS, mean.shape) - 1) * (random.random(mean.shape) < WILD_SAMPLES * samples)
    rounds = np.stack([mean + excess / samples, np.sqrt(deviation**2 + excess**2 / samples)], axis=2)
    new = np.array([2 * pair + (not sequence.new_goes_first(pair)) for pair in range(pairs)])
    return np.stack([rounds[new ^ 1], rounds[new]])


def as_run(name: str, means: Floats) -> Run:
    results = [
        Result(
            variant="subject",
            set="benchmark",
            case={"shape": index},
            fidelity="native",
            status="pass",
            stats=Stats(mean=statistics.fmean(column)),
            rounds=[Round(samples=[mean]) for mean in column],
        )
        for index, column in enumerate(means.T.tolist())
    ]
    protocol, environment = Protocol(mode="leaderboard", flush="fast"), Environment(device="simulated")
    return Run(
        id=name,
        created="2026-01-01T00:00:00Z",
        harness="",
        problem="",
        protocol=protocol,
        environment=environment,
        results=results,
    )


class SimulatedSides:
    """Hands the gate's loop rounds that were drawn beforehand."""

    def __init__(self, rounds: Floats, looks: int) -> None:
        self._rounds = rounds
        self.runs, self.pairs = [as_run(name, np.empty((0, 0))) for name in ("base", "new")], 0
        self.runs[0].pairing = Pairing(side="base", partner="new", looks=looks)

    def take_rounds(self, names: Collection[str], until: int, shapes: object = None) -> None:
        for run, side in zip(self.runs, self._rounds, strict=True):
            run.results = as_run(run.id, side[:until, :, 0]).results
        self.pairs = until

    def doubts(self, thresholds: Thresholds, final: bool) -> dict:
        return {}


def gate(rounds: Floats, looks: list[int]) -> tuple[str, int]:
    thresholds, sides = Thresholds.everywhere(THRESHOLD), SimulatedSides(rounds, len(looks))
    decide(sides, {"subject"}, thresholds, looks, budget=math.inf)
    base, new = sides.runs
    return compare_runs(base, new, thresholds, noise_for(new))[0].verdict, sides.pairs


def other_rules(rounds: Floats, samples: int) -> tuple[bool, bool]:
    base, new = rounds[0, 0].T, rounds[1, 0].T
    test = ttest_ind_from_stats(*new, samples, *base, samples, equal_var=False, alternative="greater")
    return bool(any(new[0] / base[0] > 1 + PLAIN_THRESHOLD)), bool(any(test.pvalue < 0.05))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--variant", default="asm", choices=list(load_rounds(ROUNDS)))
    parser.add_argument("--gates", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    pool, samples, origin = recorded_rounds(options.data) if options.data else plain_rounds(options.variant)
    looks = sequence.looks(open_workspace().settings.gate.max_pairs)
    print(f"{options.gates} gates a row, seed {options.seed}, threshold {THRESHOLD:.0%}, from {origin}.")
    print(
        f"Added: {DRIFT:.0%} drift; {DISTURBED_ROUNDS:.0%} of rounds {DISTURBANCE[0]} to {DISTURBANCE[1]} times as "
        f"long; {WILD_SAMPLES:.1%} of samples {WILDNESS[0]} to {WILDNESS[1]} times as long.\n"
    )
    print("| NEW | gate: slower | gate: undecided | median pairs | plain 5% threshold | t-test on samples |")
    print("|---|---|---|---|---|---|")
    one_shape = np.where(np.arange(pool.shape[1]) == 0, 1 + SLOWDOWN, 1)[:, None]
    rows = {"identical": 1.0, f"{SLOWDOWN:.1%} slower": 1 + SLOWDOWN, f"one shape {SLOWDOWN:.1%} slower": one_shape}
    for name, factor in rows.items():
        gates, others = [], []
        for _ in range(options.gates):
            rounds = draw(pool, samples, looks[-1], random)
            rounds[1] *= factor
            gates.append(gate(rounds, looks))
            others.append(other_rules(rounds, samples))
        verdicts, (plain, t_test) = Counter(verdict for verdict, _ in gates), np.mean(others, axis=0)
        shares = " | ".join(f"{verdicts[verdict] / options.gates:.1%}" for verdict in ("slower", "undecided"))
        print(
            f"| {name} | {shares} | {statistics.median(pairs for _, pairs in gates):g} | {plain:.1%} | {t_test:.1%} |"
        )


if __name__ == "__main__":
    main()
