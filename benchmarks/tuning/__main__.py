"""`tune` against an exhaustive sweep of triton_fused from a poor start, and a packed file against its parts.

.venv/bin/python -m benchmarks.tuning [--size 88] [--seeds 3] [--flush fast] [--pack] [--out FILE]

It needs a GPU, for about twice the sweep's time. The sweep compiles all candidates side by side, and then gives each a
worker and one round of the protocol's samples. Each seed of `tune` gets a share of that time. All start from a Triton
cache that holds only the poor start. FILE is saved after every step, in the form of data/tuning-h100.json.
A FILE that already holds the sweep is taken up from there.
"""

import argparse
import itertools
import json
import math
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from harness import Session
from harness.analysis.stats.score import ranked_time, standings
from harness.config.cases import select_cases
from harness.config.tunable import Space, require_tunable
from harness.config.variants import select_variants
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.model.records import Case, Result, Run, shape_label
from harness.model.tasks import Check, Time
from harness.model.variant import Variant
from harness.paths import builtin_root
from harness.running.interrupts import Interrupted, raise_on_signals
from harness.running.runner import JobRunner, open_runner
from harness.store.tuning import Params
from harness.workflows import winners
from harness.workflows.pack.packing import draft_pack, pack
from harness.workflows.tune.candidates import Candidate, CandidateRunner, Group
from harness.workflows.tune.tuning import TuneRequest, tune_on

SHAPES = ["16x2112x7168", "64x7168x2048"]
TILES: Space = {"block_m": [16, 64], "block_n": [64, 128], "block_k": [256], "num_warps": [4, 8], "num_stages": [1]}
STEPS = [2, 4, 1, 8, 3, 6, 7, 5, 0, 14, 10]  # of steps_per_split; a smaller space takes the first few
TILINGS = math.prod(map(len, TILES.values()))
POOR_START = "\n\nhopper_tiling = gfx950_tiling = lambda *shape: Tiling(8, 32, 256, 0, num_warps=2, num_stages=1)\n"
SETTINGS = "cases: {test: []}\nprotocol: {yardstick_samples: 0}\n"
BUDGET_SHARE = 0.235  # of the sweep's time, as the search's budget
LEADERS_RETIMED = 2  # how many of the sweep's fastest candidates the searches' choices meet at the end
TIMEOUT_SECONDS = 30
POOR_START_SAMPLES = 10
RETIMING_SAMPLES = 40
RETIMING_ROUNDS = 3


def microseconds(result: Result) -> float:
    """Return a result's time. A candidate that fails is printed, and has an infinite time."""
    if result.status != "pass":
        print(f"{shape_label(result.case)}: {result.status}: {result.message[:300]}", flush=True)
    return round((ranked_time(result) or math.inf) / 1e3, 3)


def write_poor_start(source: Path, space: Space, path: Path) -> None:
    """Write a copy of the source with this space as its TUNE, and with a slow tiling as its default."""
    text = re.sub(r"^TUNE = \{.*?\}$", f"TUNE = {space}", source.read_text(), count=1, flags=re.MULTILINE | re.DOTALL)
    path.write_text(text + POOR_START)


class Experiment:
    """The sweep, the searches and the packed file, in a workspace of their own. `figures` is what --out gets."""

    def __init__(self, runner: JobRunner, folder: Path, options: argparse.Namespace) -> None:
        self.runner = runner
        self.folder = folder
        self.options = options
        self.began = time.monotonic()
        (folder / "harness.yaml").write_text(SETTINGS)
        self.workspace = open_workspace(folder / "harness.yaml")
        self.cases = select_cases(self.workspace, "benchmark", options.shape or SHAPES)["benchmark"]
        self.session = Session(config=self.workspace, runner=runner, flush=options.flush, timeout=TIMEOUT_SECONDS)

        steps = STEPS[: options.size // TILINGS]
        space: Space = {**TILES, "steps_per_split": [*sorted(steps)]}
        self.poor_start = folder / "poor_start.py"
        write_poor_start(options.source, space, self.poor_start)
        self.tunable = require_tunable(select_variants(self.workspace, [str(self.poor_start)])[0])
        self.candidate_runner = CandidateRunner(self.session, self.tunable)
        self.points = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
        # For each shape, a time for each of the points.
        self.sweep_times = {shape_label(case): [math.inf] * len(self.points) for case in self.cases}
        self.searches: list[dict[str, Any]] = []
        self.figures: dict[str, Any] = {
            "device": runner.environment.device,
            "flush": self.session.protocol.flush,
            "cores": len(os.sched_getaffinity(0)),
            "space": space,
        }
        if options.out and options.out.exists():
            self.resume(json.loads(options.out.read_text()))

    def resume(self, saved: dict[str, Any]) -> None:
        """Go on from the figures of an earlier invocation, which must have had the same set-up."""
        saved_sweep = saved.get("sweep", self.sweep_times)
        same_shapes = saved_sweep.keys() == self.sweep_times.keys()
        same_set_up = all(saved.get(name) == value for name, value in self.figures.items())
        if not same_shapes or not same_set_up:
            raise HarnessError(f"{self.options.out} was begun with other shapes, or not with {self.figures}.")
        self.figures = saved
        self.searches = saved.get("searches", [])
        self.sweep_times = {shape: [mean or math.inf for mean in times] for shape, times in saved_sweep.items()}

    def record(self, line: str, **figures: object) -> None:
        """Print a line, and save all figures with these new ones. An infinite time is saved as null."""
        self.figures |= figures
        if self.options.out:
            lines = [f' "{name}": {json.dumps(value)}' for name, value in self.figures.items()]
            body = ",\n".join(lines).replace("Infinity", "null")
            self.options.out.write_text("{\n" + body + "\n}\n")
        print(f"[{time.monotonic() - self.began:5.1f} s] {line}", flush=True)

    def mean_times(self, groups: Sequence[Group], samples: int, rounds: int = 1) -> list[list[float]]:
        """Time the choices of each group in turn, and return their means in microseconds."""
        means = []
        for group_results in self.candidate_runner.time_in_turn(groups, samples, range(rounds)):
            means.append([round(fmean(map(microseconds, results)), 3) for results in group_results])
        return means

    def tune_against_sweep(self, cache: Path) -> None:
        """Time the poor start, sweep the space, and search with each seed from a cold copy of Triton's cache."""
        as_written: list[Group] = [[(case, {})] for case in self.cases]
        start_times = [means[0] for means in self.mean_times(as_written, POOR_START_SAMPLES)]
        listed = ", ".join(f"{mean:.1f}" for mean in start_times)
        self.record(f"the poor start: {listed} µs", start=start_times)
        if math.inf in start_times:
            raise HarnessError("The poor start has no time that counts. This needs a GPU.")

        cold_cache = cache.with_name("cold")
        shutil.copytree(cache, cold_cache)
        sweep_seconds = self.figures.get("sweep_seconds") or self.sweep()
        full_cache = cache.rename(cache.with_name("full"))
        for seed in range(len(self.searches), self.options.seeds):
            shutil.copytree(cold_cache, cache)
            self.search(seed, sweep_seconds)
            cache.rename(cache.with_name(f"seed-{seed}"))
        full_cache.rename(cache)
        self.retime_choices()

    def sweep(self) -> float:
        """Compile and time every point of the space, and return the seconds that this took."""
        self.runner.stop()
        began = time.monotonic()
        candidates = [Candidate.of(self.tunable, case, params) for case in self.cases for params in self.points]
        list(self.candidate_runner.side_by_side(Check(), candidates))
        compiling = round(time.monotonic() - began, 2)
        self.record(f"compiled {len(self.points)} candidates a shape in {compiling} s", compile_seconds=compiling)

        jobs = []
        for params in self.points:
            source = self.tunable.source((case, params) for case in self.cases)
            variant = Variant(name="candidate", path=self.tunable.variant.path, source=source)
            jobs.append(self.candidate_runner.session.job(Time(), variant, "benchmark", self.cases))
        for index, result in self.session.results(jobs, alone=True):
            self.sweep_times[shape_label(result.case)][index] = microseconds(result)
        seconds = round(time.monotonic() - began, 2)
        self.record(f"the sweep took {seconds} s", sweep_seconds=seconds, sweep=self.sweep_times)
        return seconds

    def search(self, seed: int, sweep_seconds: float) -> None:
        """Run `tune` from the poor start, and record its choices."""
        (self.folder / winners.FILE_NAME).unlink(missing_ok=True)
        self.runner.stop()
        request = TuneRequest(
            tunable=self.tunable,
            cases=self.cases,
            budget=BUDGET_SHARE * sweep_seconds,
            flush=self.options.flush,
            cpu_times=True,
            fresh=True,
            seed=seed,
        )
        tuned = tune_on(self.workspace, request, self.runner)
        tried = sum(bool(trial.params) for trial in tuned.study.trials)
        chosen = {shape_label(final.case): final.params for final in tuned.finals}
        self.searches.append({"seed": seed, "seconds": round(tuned.seconds, 2), "tried": tried, "chosen": chosen})
        gaps = ", ".join(self.gap_by_sweep(shape, params) for shape, params in chosen.items())
        share = f"{tuned.seconds / sweep_seconds:.1%} of the sweep's time (target 25%)"
        line = f"seed {seed} tried {tried} in {tuned.seconds:.1f} s, {share}; by the sweep's times {gaps}"
        self.record(line, searches=self.searches)

    def gap_by_sweep(self, shape: str, params: Params) -> str:
        """Return, as text, how much slower than the best these parameters were in the sweep."""
        if not params:
            return "no winner"
        times = self.sweep_times[shape]
        return f"{times[self.points.index(params)] / min(times) - 1:+.1%}"

    def retime_choices(self) -> None:
        """Time the searches' choices and the sweep's leaders together, as the best of the sweep may be luck."""
        entered = {shape: self.leaders_and_choices(shape) for shape in self.sweep_times}
        groups = []
        for case, all_params in zip(self.cases, entered.values(), strict=True):
            groups.append([(case, params) for params in all_params])
        means_by_shape = self.mean_times(groups, RETIMING_SAMPLES, rounds=RETIMING_ROUNDS)
        for search in self.searches:
            gaps = {}
            for shape, means in zip(entered, means_by_shape, strict=True):
                own_mean = means[entered[shape].index(search["chosen"][shape])]
                gaps[shape] = round(own_mean / min(means) - 1, 4)
            search["over_best"] = gaps
            listed = ", ".join(f"{gap:+.1%} on {shape}" for shape, gap in gaps.items())
            self.record(f"seed {search['seed']}, timed again beside the sweep's leaders: {listed} (target 3%)")

    def leaders_and_choices(self, shape: str) -> list[Params]:
        """Return the sweep's fastest parameters on a shape, and then those that the searches chose, each once."""
        times = self.sweep_times[shape]
        fastest_first = sorted(range(len(times)), key=lambda index: times[index])
        entered = [self.points[index] for index in fastest_first[:LEADERS_RETIMED]]
        for search in self.searches:
            if search["chosen"][shape] not in entered:
                entered.append(search["chosen"][shape])
        return entered

    def packed_against_parts(self) -> None:
        """Compare a packed file's score with that of its parts. Each shape has another variant, so it holds both."""
        parts = [self.poor_start, self.options.source]
        runs = [self.bench(path, [case]) for path, case in zip(parts, self.cases, strict=True)]
        draft = draft_pack(self.workspace, runs, self.folder / "packed.py", sources={}, force=True)
        if draft.notes:
            raise HarnessError("; ".join(draft.notes))
        packed = pack(self.workspace, draft, self.runner)
        self.record(f"packed, after {len(packed.checks)} checks")
        (standing,) = standings(self.bench(draft.out, self.cases))
        score = (standing.score or math.inf) / 1e3
        parts_score = draft.score / 1e3
        verdict = f"{score:.2f} against {parts_score:.2f} µs for the best per shape: {score / parts_score - 1:+.1%}"
        self.record(f"the packed file: {verdict} (target 2%)", packed=score, best_per_shape=parts_score)

    def bench(self, path: Path, cases: list[Case]) -> Run:
        return self.session.bench(path, shapes=map(shape_label, cases))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    sizes = range(TILINGS, TILINGS * len(STEPS) + 1, TILINGS)
    parser.add_argument("--size", type=int, choices=sizes, default=sizes[-1], help="the candidates of a shape")
    parser.add_argument("--seeds", type=int, default=3, help="how many searches")
    parser.add_argument("--pack", action="store_true", help="end with the packed file")
    parser.add_argument("--flush", choices=["fast", "official"], default="fast")
    parser.add_argument("--out", type=Path, metavar="FILE", help="for the figures, as JSON")
    parser.add_argument("--shape", action="append", help="given twice, in place of the two built-in ones")
    source = builtin_root() / "variants" / "triton_fused.py"
    parser.add_argument("--source", type=Path, default=source, help="another file with triton_fused's parameters")
    options = parser.parse_args()
    if options.shape and len(set(options.shape)) != 2:
        parser.error("give --shape twice, or not at all")
    return options


def main() -> None:
    options = parse_options()
    raise_on_signals()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        cache = folder / "cache" / "triton"
        cache.mkdir(parents=True)
        # Off ROCm, workers put Triton's cache in the harness's, whatever Triton's own variable says.
        os.environ.update(HARNESS_CACHE=str(cache.parent), TRITON_CACHE_DIR=str(cache))
        try:
            with open_runner("auto") as runner:
                experiment = Experiment(runner, folder, options)
                experiment.tune_against_sweep(cache)
                if options.pack:
                    experiment.packed_against_parts()
        except (HarnessError, Interrupted) as error:
            sys.exit(f"Cut short: {error}")


if __name__ == "__main__":
    main()
