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
from harness.workflows.pack.packing import draft_pack, pack
from harness.workflows.tune import winners
from harness.workflows.tune.candidates import Candidate, CandidateRunner, Choice
from harness.workflows.tune.tuning import TuneRequest, tune_on

SHAPES = ["16x2112x7168", "64x7168x2048"]
TILES: Space = {"block_m": [16, 64], "block_n": [64, 128], "block_k": [256], "num_warps": [4, 8], "num_stages": [1]}
STEPS = [2, 4, 1, 8, 3, 6, 7, 5, 0, 14, 10]  # of steps_per_split; a smaller space takes the first few
TILINGS = math.prod(map(len, TILES.values()))
POOR_START = "\n\nhopper_tiling = gfx950_tiling = lambda *shape: Tiling(8, 32, 256, 0, num_warps=2, num_stages=1)\n"
SETTINGS = "cases: {test: []}\nprotocol: {yardstick_samples: 0}\n"
SHARE = 0.235  # of the sweep's time, as the search's budget
RIVALS = 2  # of the sweep's leaders, which the choices meet at the end


def microseconds(result: Result) -> float:
    """Infinite for a candidate that fails."""
    if result.status != "pass":
        print(f"{shape_label(result.case)}: {result.status}: {result.message[:300]}", flush=True)
    return round((ranked_time(result) or math.inf) / 1e3, 3)


class Experiment:
    def __init__(self, runner: JobRunner, folder: Path, options: argparse.Namespace) -> None:
        self.runner, self.folder, self.options, self.began = runner, folder, options, time.monotonic()
        (folder / "harness.yaml").write_text(SETTINGS)
        self.workspace = open_workspace(folder / "harness.yaml")
        self.cases = select_cases(self.workspace, "benchmark", options.shape or SHAPES)["benchmark"]
        self.session = Session(config=self.workspace, runner=runner, flush=options.flush, timeout=30)

        space: Space = {**TILES, "steps_per_split": [*sorted(STEPS[: options.size // TILINGS])]}
        text = re.sub(r"^TUNE = \{.*?\}$", f"TUNE = {space}", options.source.read_text(), count=1, flags=re.M | re.S)
        (path := folder / "poor_start.py").write_text(text + POOR_START)
        self.tunable = require_tunable(select_variants(self.workspace, [str(path)])[0])
        self.track = CandidateRunner(self.session, self.tunable)
        self.points = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
        # For each shape, a time for each of the points.
        self.swept = {shape_label(case): [math.inf] * len(self.points) for case in self.cases}
        self.searches: list[dict[str, Any]] = []
        self.figures: dict[str, Any] = {"device": runner.environment.device, "flush": self.session.protocol.flush}
        self.figures |= {"cores": len(os.sched_getaffinity(0)), "space": space}
        if options.out and options.out.exists():
            self.take_up(json.loads(options.out.read_text()))

    def take_up(self, saved: dict[str, Any]) -> None:
        swept = saved.get("sweep", self.swept)
        if swept.keys() != self.swept.keys() or any(saved.get(name) != value for name, value in self.figures.items()):
            raise HarnessError(f"{self.options.out} was begun with other shapes, or not with {self.figures}.")
        self.figures, self.searches = saved, saved.get("searches", [])
        self.swept = {shape: [mean or math.inf for mean in times] for shape, times in swept.items()}

    def tell(self, line: str, **figures: object) -> None:
        self.figures |= figures
        if self.options.out:
            lines = [f' "{name}": {json.dumps(value)}' for name, value in self.figures.items()]
            self.options.out.write_text("{\n" + ",\n".join(lines).replace("Infinity", "null") + "\n}\n")
        print(f"[{time.monotonic() - self.began:5.1f} s] {line}", flush=True)

    def means(self, fields: Sequence[Sequence[Choice]], samples: int, rounds: int = 1) -> list[list[float]]:
        timed = self.track.in_turn(fields, samples, range(rounds))
        return [[round(fmean(map(microseconds, results)), 3) for results in field] for field in timed]

    def tune_against_sweep(self, cache: Path) -> None:
        starts = [mean for (mean,) in self.means([[(case, {})] for case in self.cases], 10)]
        self.tell(f"the poor start: {', '.join(f'{mean:.1f}' for mean in starts)} µs", start=starts)
        if math.inf in starts:
            raise HarnessError("The poor start has no time that counts. This needs a GPU.")
        shutil.copytree(cache, cold := cache.with_name("cold"))
        seconds = self.figures.get("sweep_seconds") or self.sweep()
        full = cache.rename(cache.with_name("full"))
        for seed in range(len(self.searches), self.options.seeds):
            shutil.copytree(cold, cache)
            self.search(seed, seconds)
            cache.rename(cache.with_name(f"seed-{seed}"))
        full.rename(cache)
        self.judge()

    def sweep(self) -> float:
        self.runner.stop()
        began, tunable = time.monotonic(), self.tunable
        choices = itertools.product(self.cases, self.points)
        list(self.track.side_by_side(Check(), [Candidate.of(tunable, *choice) for choice in choices]))
        compiling = round(time.monotonic() - began, 2)
        self.tell(f"compiled {len(self.points)} candidates a shape in {compiling} s", compile_seconds=compiling)
        sources = [tunable.source((case, params) for case in self.cases) for params in self.points]
        variants = [Variant(name="candidate", path=tunable.variant.path, source=source) for source in sources]
        jobs = [self.track.session.job(Time(), variant, "benchmark", self.cases) for variant in variants]
        for index, result in self.session.results(jobs, alone=True):
            self.swept[shape_label(result.case)][index] = microseconds(result)
        seconds = round(time.monotonic() - began, 2)
        self.tell(f"the sweep took {seconds} s", sweep_seconds=seconds, sweep=self.swept)
        return seconds

    def search(self, seed: int, sweep_seconds: float) -> None:
        (self.folder / winners.FILE_NAME).unlink(missing_ok=True)
        self.runner.stop()
        budget, flush = SHARE * sweep_seconds, self.options.flush
        asked = TuneRequest(self.tunable, self.cases, budget, flush=flush, cpu_times=True, fresh=True, seed=seed)
        tuned = tune_on(self.workspace, asked, self.runner)
        tried = sum(bool(trial.params) for trial in tuned.study.trials)
        chosen = {shape_label(final.case): final.params for final in tuned.finals}
        self.searches.append({"seed": seed, "seconds": round(tuned.seconds, 2), "tried": tried, "chosen": chosen})
        gaps = [
            f"{self.swept[shape][self.points.index(params)] / min(self.swept[shape]) - 1:+.1%}"
            if params
            else "no winner"
            for shape, params in chosen.items()
        ]
        share = f"{tuned.seconds / sweep_seconds:.1%} of the sweep's time (target 25%)"
        line = f"seed {seed} tried {tried} in {tuned.seconds:.1f} s, {share}; by the sweep's times {', '.join(gaps)}"
        self.tell(line, searches=self.searches)

    def judge(self) -> None:
        """The sweep's best may owe its place to luck, so its leaders and the choices are timed again, together."""
        fields = []
        for case, (shape, times) in zip(self.cases, self.swept.items(), strict=True):
            entered = [self.points[index] for index in sorted(range(len(times)), key=times.__getitem__)[:RIVALS]]
            entered += [search["chosen"][shape] for search in self.searches]
            fields.append([(case, params) for index, params in enumerate(entered) if params not in entered[:index]])
        timed = self.means(fields, 40, rounds=3)
        for search in self.searches:
            search["over_best"] = gaps = {}
            for case, shape, field, means in zip(self.cases, self.swept, fields, timed, strict=True):
                gaps[shape] = round(means[field.index((case, search["chosen"][shape]))] / min(means) - 1, 4)
            said = ", ".join(f"{gap:+.1%} on {shape}" for shape, gap in gaps.items())
            self.tell(f"seed {search['seed']}, timed again beside the sweep's leaders: {said} (target 3%)")

    def packed_against_parts(self) -> None:
        """Each shape is run on another variant, so that the packed file has to hold both."""
        parts = [self.folder / "poor_start.py", self.options.source]
        runs = [self.bench(path, [case]) for path, case in zip(parts, self.cases, strict=True)]
        draft = draft_pack(self.workspace, runs, self.folder / "packed.py", {}, force=True)
        if draft.notes:
            raise HarnessError("; ".join(draft.notes))
        packed = pack(self.workspace, draft, self.runner)
        self.tell(f"packed, after {len(packed.checks)} checks")
        (standing,) = standings(self.bench(draft.out, self.cases))
        score, parts_score = (standing.score or math.inf) / 1e3, draft.score / 1e3
        verdict = f"{score:.2f} against {parts_score:.2f} µs for the best per shape: {score / parts_score - 1:+.1%}"
        self.tell(f"the packed file: {verdict} (target 2%)", packed=score, best_per_shape=parts_score)

    def bench(self, path: Path, cases: list[Case]) -> Run:
        return self.session.bench(path, shapes=map(shape_label, cases))


def main() -> None:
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
    raise_on_signals()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        (cache := folder / "cache" / "triton").mkdir(parents=True)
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
