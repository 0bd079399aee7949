"""Seeded builders of synthetic runs and histories. Times are given in microseconds."""

import hashlib
from datetime import datetime, timedelta

import numpy as np
from msgspec.structs import replace

from harness.analysis.estimate import estimate
from harness.model.launches import Chain, Counts, Estimate, Launch, Timing, counted
from harness.model.records import Environment, Git, Limits, Plan, Protocol, Result, Round, Run, Score, Stats, Yardsticks
from harness.model.statistics import summarise
from harness.problem.spec import BUILT_IN
from harness.store.files import encode_run
from harness.store.sources import keep_source

SHAPES = [(4, 2880, 512), (16, 2112, 7168), (32, 4096, 512), (32, 2880, 512), (64, 7168, 2048), (256, 3072, 1536)]
CASES = [{"m": m, "n": n, "k": k, "seed": seed} for seed, (m, n, k) in enumerate(SHAPES)]
# Each shape's time over the score. Their geometric mean is 1.
PROFILE = [0.625, 1.6, 0.8, 2 / 3, 1.5, 1.25]

H100 = Environment(device="NVIDIA H100 80GB HBM3", backend="cuda", arch="sm_90", units=132, torch="2.11.0")
MI355X = Environment(device="AMD Instinct MI355X", backend="rocm", arch="gfx950", units=256, torch="2.10.0+rocm7.1")
CPU = Environment(device="Example CPU", backend="cpu", arch="x86_64", units=2, torch="2.13.0")
LIMITS = Limits(min_samples=3, max_samples=100, relative_error=0.001, time_cap=30, wall_cap=120)


def commit_of(number):
    return hashlib.sha1(f"commit {number}".encode()).hexdigest()


def source_of(variant, version=0):
    return f"# {variant!r}\nVERSION = {version}\n\n\ndef custom_kernel(data):\n    return data\n".encode()


def make_run(
    times,
    *,
    number=0,
    seed=0,
    environment=H100,
    mode="leaderboard",
    flush="fast",
    fidelity="native",
    cases=CASES,
    rounds=1,
    samples=20,
    noise=0.02,
    round_noise=0.0,
    version=0,
    yardsticks=False,
):
    """`times` maps a variant to its score, to a list of times by case, or to a status such as "fail".

    `number` sets the id, the hour and the commit. `noise` is relative, by sample, and leaves a round's mean exact;
    `round_noise` moves that mean. `fidelity` is one word, or a dict by variant.
    """
    random = np.random.default_rng([seed, number])
    results = []
    for variant, given in times.items():
        for index, case in enumerate(cases):
            result = Result(
                variant=variant,
                source_sha256=hashlib.sha256(source_of(variant, version)).hexdigest(),
                set="benchmark",
                case=dict(case),
                device="cpu" if environment.backend == "cpu" else "cuda:0",
                fidelity=fidelity if isinstance(fidelity, str) else fidelity.get(variant, "native"),
                status="pass",
                official_status="pass",
            )
            wanted = given[index] if isinstance(given, list) else given
            if isinstance(wanted, str):
                result.status = result.official_status = wanted
                result.message = f"planted {wanted}"
            else:
                mean = 1e3 * wanted * (1 if isinstance(given, list) else PROFILE[index % len(PROFILE)])
                means = mean * np.exp(random.normal(0, round_noise, rounds))
                result.rounds = [Round(samples=_samples(random, each, noise, samples)) for each in means]
                result.stats = summarise([sample for taken in result.rounds for sample in taken.samples])
                result.max_error = 0.0
            results.append(result)
    moment = datetime(2026, 1, 1) + timedelta(hours=number)
    created = f"{moment:%Y-%m-%dT%H:%M:%SZ}"
    return Run(
        id=f"{moment:%Y%m%d-%H%M%S}-{random.integers(2**24):06x}",
        created=created,
        harness="0.1.0",
        problem=BUILT_IN.name,
        command=["bench"],
        protocol=Protocol(mode=mode, flush="none" if environment.backend == "cpu" else flush, limits=LIMITS),
        environment=replace(environment),
        git=Git(commit=commit_of(number), subject=f"Change {number}", committed=created),
        yardsticks=[_yardsticks(case) for case in cases] if yardsticks else [],
        results=results,
    )


def make_history(scores, *, seed=0, run_noise=0.004, **options):
    """One run an hour and a commit. `scores` maps a variant to its true score in each run."""
    random = np.random.default_rng(seed)
    runs = []
    for number, row in enumerate(zip(*scores.values(), strict=True)):
        moved = [given if isinstance(given, str) else given * np.exp(random.normal(0, run_noise)) for given in row]
        runs.append(make_run(dict(zip(scores, moved, strict=True)), number=number, seed=seed, **options))
    return runs


def imported_run(times, *, number=0, score_only=False, mode="leaderboard"):
    """As `harness import` makes it: statistics without samples, or with `score_only` no result by case at all."""
    run = make_run(times, number=number, environment=MI355X, mode=mode)
    run.origin, run.git, run.command, run.protocol = "imported", None, [], Protocol(mode=mode, flush="official")
    run.plan = Plan(variants=[], cases={"benchmark": CASES})
    for result in run.results:
        result.rounds, result.source_sha256, result.device, result.max_error = [], None, "", None
        if result.stats:
            result.stats.runs = result.stats.std = None
    if score_only:
        run.results = []
        run.scores = [
            Score(variant=variant, status=given, message=f"planted {given}")
            if isinstance(given, str)
            else Score(variant=variant, status="pass", score=given * 1e3)
            for variant, given in times.items()
        ]
    return run


def kernel_launch(name="kernel", **counts):
    chain = Chain(issue=400, cold_trips=2)
    counts = Counts(workgroups=1, resident_workgroups=256, longest_chain=chain, total_chain=chain, **counts)
    timing = Timing(by_cause={"instructions": 170, "memory": 750 + counts.loaded_bytes / 6000})
    return Launch(kind="hip", name=name, grid=(1, 1, 1), threads=64, counts=counts, timing=timing)


def library_launch(loaded_bytes):
    return Launch(kind="library", name="torch.add", counts=Counts(loaded_bytes=loaded_bytes))


def estimate_of(ns, *, spread=1.2, model=1, cause="kernel"):
    """A made-up estimate. Without a `cause`, the ranges of two times give that of their ratio."""
    by_cause = {"timer": 4000, cause: ns - 4000} if cause else {}
    return Estimate(ns=ns, low=ns / spread, high=ns * spread, model=model, by_cause=by_cause)


def counted_run(launches, *, number=0):
    """As `bench` makes it on a CPU. `launches` maps a variant to what it launches on every shape."""
    run = make_run(dict.fromkeys(launches, 5e5), number=number, environment=CPU, fidelity="emulated")
    for result in run.results:
        result.launches = launches[result.variant]
        result.estimate = estimate(result.launches) if counted(result.launches) else None
    return run


def store(root, *runs, versions=(0,)):
    """Write runs, and their variants' sources of these versions, to `root`/results. Gives the runs' paths."""
    results = root / "results"
    results.mkdir(parents=True, exist_ok=True)
    for variant in {result.variant for run in runs for result in run.results}:
        for version in versions:
            keep_source(results, source_of(variant, version))
    paths = [results / f"{run.id}.json" for run in runs]
    for run, path in zip(runs, paths, strict=True):
        path.write_bytes(encode_run(run))
    return paths


def _samples(random, mean, noise, count):
    factors = np.exp(random.normal(0, noise, count))
    return np.round(mean * factors / factors.mean(), 6).tolist()


def _yardsticks(case):
    flops, size = BUILT_IN.flops(case), BUILT_IN.bytes(case)
    launch, read, library = (
        Stats(runs=30, mean=mean, std=mean / 50, err=mean / 274, best=0.97 * mean, worst=1.05 * mean)
        for mean in (3100.0, 4000 + size / 2000, 6000 + size / 600)
    )
    return Yardsticks(case=dict(case), flops=flops, bytes=size, launch=launch, read=read, library=library)
