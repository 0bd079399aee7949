"""How far the fast flush can be trusted, and what it saves. Needs a GPU.

.venv/bin/python -m benchmarks.measuring [flushes] [coverage] [variable] [rounds] [host] [--keep FOLDER]
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.gate.data import save_rounds
from harness import Session, bench
from harness.analysis.stats.calibration import FlushPair, agreement, cost_ratio
from harness.analysis.stats.compare import score_interval
from harness.analysis.stats.noise import noise_for
from harness.analysis.stats.score import standings
from harness.config.cases import select_cases
from harness.config.variants import select_variants
from harness.model.records import Limits, Run, shape_label
from harness.model.statistics import summarise
from harness.model.tasks import Time
from harness.paths import builtin_root

RANKABLE = ["baseline", "asm", "ck", "triton_fused", "a16wfp4"]
ROUNDS = 6  # in each of the two orders
ROUND_SAMPLES = 20
WARM_UP_SAMPLES = 5
COVERAGE_RUNS = 20
Z_95 = 1.96  # the half-width of a 95% interval, in standard errors
HOST_WORK = """

import time

_device_work = custom_kernel


def custom_kernel(data):
    until = time.perf_counter() + 1e-3
    while time.perf_counter() < until:
        pass
    return _device_work(data)
"""
SPIN_BY_VARIABLE = """

import os

_without_spin = custom_kernel


def custom_kernel(data):
    answer = _without_spin(data)
    torch.cuda._sleep(int(os.environ.get("SPIN", 1000)))
    return answer


"""


def run_command(*arguments: str | Path) -> Any:
    """Run `harness` with these arguments and --json, and return what it prints."""
    command = [sys.executable, "-m", "harness", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def bench_scores(out: Path, *variants: str | Path) -> dict[str, float]:
    """Time variants with the fast flush, and return their scores in microseconds."""
    run = bench(variants, flush="fast", out=out)
    unscored = [standing.variant for standing in standings(run) if not standing.score]
    if unscored:
        sys.exit(f"{unscored} have no score: see `harness show {out}`")
    return {standing.variant: standing.score / 1e3 for standing in standings(run) if standing.score}


def compare_flushes(folder: Path) -> None:
    """Compare the fast flush with the official one, by 100 interleaved samples of each, in both modes."""
    answer = run_command("calibrate", *RANKABLE)
    (folder / "calibration.json").write_text(json.dumps(answer))
    found = agreement(msgspec.convert(answer["pairs"], list[FlushPair]))
    print(f"{answer['environment']['device']}: {len(found.pairs)} comparisons, {len(answer['left_out'])} left out")
    for (mode, variant), difference in found.scores.items():
        shapes = [f"{pair.difference:+.1%}" for pair in found.pairs if pair.mode == mode and pair.variant == variant]
        print(f"{mode:12} {variant:13} geomean {difference:+.1%}   {' '.join(shapes)}")
    print(f"worst geomean {found.worst_score:.1%} (target 3%), worst shape {found.worst_shape:.1%} (target 8%)")
    print(f"shapes within 5%: {found.share_within:.0%} (target 90%)")
    for mode, target in (("benchmark", 30), ("leaderboard", 15)):
        pairs = [pair for pair in found.pairs if pair.mode == mode]
        official = statistics.fmean(pair.official_cost for pair in pairs)
        fast = statistics.fmean(pair.fast_cost for pair in pairs)
        ratio = cost_ratio(pairs, pairs[0].mode)
        print(f"a {mode} sample: {fast * 1e3:.2f} ms against {official * 1e3:.1f}, 1/{ratio:.1f} (target 1/{target})")


def check_coverage(folder: Path) -> None:
    """Count how often a score's printed 95% interval holds the mean of many runs, and how often one round's does."""
    with Session(mode="leaderboard", flush="fast") as session:
        session.workspace.settings.protocol.yardstick_samples = 0
        shapes = [shape_label(case) for case in session.workspace.settings.cases.benchmark]
        runs = [session.bench("hopper", shapes=shapes, out=folder / "run.json") for _ in range(COVERAGE_RUNS)]
    rows: list[dict[str, Any]] = []
    for run in runs:
        (standing,) = standings(run)
        printed = score_interval(standing.results, noise_for(run))
        rows.append({"score": standing.score, "rounds": printed, "samples": interval_from_first_round(run)})
    (folder / "coverage.json").write_text(json.dumps(rows))

    mean = statistics.fmean(row["score"] for row in rows)
    for basis in ("rounds", "samples"):
        intervals = [row[basis] for row in rows]
        covered = sum(low <= mean <= high for low, high in intervals)
        half_width = statistics.median((high - low) / 2 / mean for low, high in intervals)
        print(
            f"from {basis}: {covered} of {len(rows)} intervals hold {mean / 1e3:.3f} µs (target 17); "
            f"median ±{half_width:.2%}"
        )


def interval_from_first_round(run: Run) -> tuple[float, float]:
    """Return the 95% interval of the score that the samples of each shape's first round would give on their own."""
    by_shape = [summarise(result.rounds[0].samples) for result in run.results]
    score = statistics.geometric_mean(stats.mean for stats in by_shape)
    relative_errors = [(stats.err or 0) / stats.mean for stats in by_shape]
    half_width = Z_95 * math.hypot(*relative_errors) / len(by_shape)
    return score * (1 - half_width), score * (1 + half_width)


def gate_on_variable(folder: Path) -> None:
    """Gate two sides with the same kernel, which spins for as long as a variable says. Only NEW's import sets it."""
    source = (builtin_root() / "variants" / "triton_fused.py").read_text() + SPIN_BY_VARIABLE
    base = folder / "base.py"
    new = folder / "new.py"
    base.write_text(source)
    new.write_text(source + 'os.environ["SPIN"] = "2500"\n')
    answer = run_command("gate", base, new, "--flush", "fast", "--shape", "4x2880x512", "--out", folder)
    ratio = answer["variants"][0]["comparison"]["score"]["ratio"]
    print(f"a variable set at import: exit {answer['exit_code']} (target 1), ratio {ratio:.3f}; {answer['notes']}")


def compare_orders(folder: Path) -> None:
    """Time the variants forwards and in reverse. The two orders take turns, which averages process noise out."""
    with Session(mode="leaderboard", flush="fast") as opened:
        session = opened.with_samples(ROUND_SAMPLES)
        session.protocol.warm_up = Limits.exactly(WARM_UP_SAMPLES)
        variants = select_variants(opened.workspace, RANKABLE)
        cases = select_cases(opened.workspace, "benchmark")["benchmark"]
        plan = []
        for order in ["forward", "reverse", "reverse", "forward"] * (ROUNDS // 2):
            ordered = variants if order == "forward" else variants[::-1]
            plan += [(variant, order) for variant in ordered]
        jobs = [session.job(Time(), variant, "benchmark", cases) for variant, _ in plan]
        results = [result for _, result in session.results(jobs, alone=True)]

    scores: dict[tuple[str, str], list[float]] = {}
    for index, (variant, order) in enumerate(plan):
        results_of_job = results[index * len(cases) : (index + 1) * len(cases)]
        means = [result.stats.mean for result in results_of_job if result.stats]
        if len(means) < len(cases):
            sys.exit(f"{variant.name} failed in a round: see `harness bench {variant.name}`")
        scores.setdefault((variant.name, order), []).append(statistics.geometric_mean(means))
    save_rounds(results, folder / "rounds.json")
    for name in RANKABLE:
        print_effect_of_order(name, scores[name, "forward"], scores[name, "reverse"])


def print_effect_of_order(name: str, forward: list[float], reverse: list[float]) -> None:
    change = statistics.fmean(reverse) / statistics.fmean(forward) - 1
    pooled_variance = statistics.fmean([statistics.variance(forward), statistics.variance(reverse)])
    spread = math.sqrt(pooled_variance) / forward[0]
    error = spread * math.sqrt(2 / ROUNDS)  # of a difference between two means
    print(f"{name:13} reversed: {change:+.2%} ± {error:.2%} (target 1%); one round varies by {spread:.2%}")


def add_host_work(folder: Path) -> None:
    """Time two variants as they are, and with 1 ms of Python before each call."""
    slowed = {name: folder / f"{name}_with_host_work.py" for name in ("asm", "triton_fused")}
    for name, path in slowed.items():
        path.write_text((builtin_root() / "variants" / f"{name}.py").read_text() + HOST_WORK)
    scores = bench_scores(folder / "host.json", *slowed.keys(), *slowed.values())
    for name, path in slowed.items():
        change = scores[path.stem] / scores[name] - 1
        print(f"{name:13} {scores[name]:.2f} µs, with host work {scores[path.stem]:.2f}: {change:+.2%} (target 2%)")


PARTS = {
    "flushes": compare_flushes,
    "coverage": check_coverage,
    "variable": gate_on_variable,
    "rounds": compare_orders,
    "host": add_host_work,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--keep", type=Path, help="keep the runs in this folder")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.parts or PARTS:
            PARTS[name](folder)


if __name__ == "__main__":
    main()
