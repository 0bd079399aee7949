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
from harness.model.records import Limits, shape_label
from harness.model.statistics import summarise
from harness.model.tasks import Time
from harness.paths import builtin_root

RANKABLE = ["baseline", "asm", "ck", "triton_fused", "a16wfp4"]
ROUNDS, ROUND_SAMPLES = 6, 20
COVERAGE_RUNS = 20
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


def harness(*arguments: str | Path) -> Any:
    command = [sys.executable, "-m", "harness", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def scores(out: Path, *variants: str | Path) -> dict[str, float]:
    run = bench(variants, flush="fast", out=out)
    if unscored := [standing.variant for standing in standings(run) if not standing.score]:
        sys.exit(f"{unscored} have no score: see `harness show {out}`")
    return {standing.variant: standing.score / 1e3 for standing in standings(run) if standing.score}


def flushes(folder: Path) -> None:
    """100 interleaved samples a side, with no early stop, in both modes."""
    answer = harness("calibrate", *RANKABLE)
    (folder / "calibration.json").write_text(json.dumps(answer))
    found = agreement(msgspec.convert(answer["pairs"], list[FlushPair]))
    print(f"{answer['environment']['device']}: {len(found.pairs)} comparisons, {len(answer['left_out'])} left out")
    for (mode, variant), difference in found.scores.items():
        shapes = [f"{pair.difference:+.1%}" for pair in found.pairs if (pair.mode, pair.variant) == (mode, variant)]
        print(f"{mode:12} {variant:13} geomean {difference:+.1%}   {' '.join(shapes)}")
    print(f"worst geomean {found.worst_score:.1%} (target 3%), worst shape {found.worst_shape:.1%} (target 8%)")
    print(f"shapes within 5%: {found.share_within:.0%} (target 90%)")
    for mode, target in (("benchmark", 30), ("leaderboard", 15)):
        pairs = [pair for pair in found.pairs if pair.mode == mode]
        official = statistics.fmean(pair.official_cost for pair in pairs)
        fast = statistics.fmean(pair.fast_cost for pair in pairs)
        ratio = cost_ratio(pairs, pairs[0].mode)
        print(f"a {mode} sample: {fast * 1e3:.2f} ms against {official * 1e3:.1f}, 1/{ratio:.1f} (target 1/{target})")


def coverage(folder: Path) -> None:
    """Whether the printed 95% interval of a score holds the mean of many runs, beside that of one round's samples."""
    with Session(mode="leaderboard", flush="fast") as session:
        session.workspace.settings.protocol.yardstick_samples = 0
        shapes = [shape_label(case) for case in session.workspace.settings.cases.benchmark]
        runs = [session.bench("hopper", shapes=shapes, out=folder / "run.json") for _ in range(COVERAGE_RUNS)]
    rows: list[dict[str, Any]] = []
    for run in runs:
        (standing,), first = standings(run), [summarise(result.rounds[0].samples) for result in run.results]
        alone = statistics.geometric_mean(stats.mean for stats in first)
        reach = 1.96 * math.hypot(*((stats.err or 0) / stats.mean for stats in first)) / len(first)
        interval = score_interval(standing.results, noise_for(run))
        rows.append(
            {"score": standing.score, "rounds": interval, "samples": (alone * (1 - reach), alone * (1 + reach))}
        )
    (folder / "coverage.json").write_text(json.dumps(rows))
    mean = statistics.fmean(row["score"] for row in rows)
    for name in ("rounds", "samples"):
        covered = sum(row[name][0] <= mean <= row[name][1] for row in rows)
        width = statistics.median((row[name][1] - row[name][0]) / 2 / mean for row in rows)
        print(
            f"from {name}: {covered} of {len(rows)} intervals hold {mean / 1e3:.3f} µs (target 17); median ±{width:.2%}"
        )


def variable(folder: Path) -> None:
    """A gate whose sides have one kernel, which spins for as long as a variable says. Only NEW's import sets it."""
    source = (builtin_root() / "variants" / "triton_fused.py").read_text() + SPIN_BY_VARIABLE
    (base := folder / "base.py").write_text(source)
    (new := folder / "new.py").write_text(source + 'os.environ["SPIN"] = "2500"\n')
    found = harness("gate", base, new, "--flush", "fast", "--shape", "4x2880x512", "--out", folder)
    ratio = found["variants"][0]["comparison"]["score"]["ratio"]
    print(f"a variable set at import: exit {found['exit_code']} (target 1), ratio {ratio:.3f}; {found['notes']}")


def rounds(folder: Path) -> None:
    """Each order several times over, in turn, which averages the noise between processes out."""
    results: dict[tuple[str, bool], list[float]] = {}
    with Session(mode="leaderboard", flush="fast") as opened:
        session, workspace = opened.with_samples(ROUND_SAMPLES), opened.workspace
        variants, cases = select_variants(workspace, RANKABLE), select_cases(workspace, "benchmark")["benchmark"]
        session.protocol.warm_up = Limits.exactly(5)
        turns = [False, True, True, False] * (ROUNDS // 2)
        plan = [(variant, backward) for backward in turns for variant in (variants[::-1] if backward else variants)]
        jobs = [session.job(Time(), variant, "benchmark", cases) for variant, _ in plan]
        found = [result for _, result in session.results(jobs, alone=True)]
    for index, (variant, backward) in enumerate(plan):
        means = [row.stats.mean for row in found[index * len(cases) : (index + 1) * len(cases)] if row.stats]
        if len(means) < len(cases):
            sys.exit(f"{variant.name} failed in a round: see `harness bench {variant.name}`")
        results.setdefault((variant.name, backward), []).append(statistics.geometric_mean(means))
    save_rounds(found, folder / "rounds.json")
    for name in RANKABLE:
        forward, reverse = results[name, False], results[name, True]
        moved = statistics.fmean(reverse) / statistics.fmean(forward) - 1
        spread = statistics.fmean(statistics.variance(side) for side in (forward, reverse)) ** 0.5 / forward[0]
        error = spread * (2 / ROUNDS) ** 0.5
        print(f"{name:13} reversed: {moved:+.2%} ± {error:.2%} (target 1%); one round varies by {spread:.2%}")


def host(folder: Path) -> None:
    """The same variants with 1 ms of Python before each call."""
    slowed = {name: folder / f"{name}_with_host_work.py" for name in ("asm", "triton_fused")}
    for name, path in slowed.items():
        path.write_text((builtin_root() / "variants" / f"{name}.py").read_text() + HOST_WORK)
    found = scores(folder / "host.json", *slowed, *slowed.values())
    for name, path in slowed.items():
        moved = found[path.stem] / found[name] - 1
        print(f"{name:13} {found[name]:.2f} µs, with host work {found[path.stem]:.2f}: {moved:+.2%} (target 2%)")


def main() -> None:
    parts = {part.__name__: part for part in (flushes, coverage, variable, rounds, host)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--keep", type=Path, help="keep the runs in this folder")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.parts or parts:
            parts[name](folder)


if __name__ == "__main__":
    main()
