"""Synthetic runs for the situations that a report has to read well in. Each function gives runs, oldest first."""

import hashlib

import numpy as np

from harness.model.launches import Estimate, Gain, Launch, Resources, Timing
from harness.model.records import KernelTime, Note, Options, Plan, PlannedVariant
from tests.runs import (
    CASES,
    CPU,
    MI355X,
    PROFILE,
    counted_run,
    imported_run,
    kernel_launch,
    library_launch,
    make_history,
    make_run,
    source_of,
)

HOSTILE = [
    "<script>alert(1)</script>",
    "$x$ and $\\frac{$",
    "[red]bold[/red]",
    '"><img src=x onerror=alert(1)>',
    "核{{7*7}}",
]
TIMES = {
    "hopper": [5.4, 11.0, 6.3, 6.0, 14.4, 16.9],
    "asm": [7.9, 14.1, 8.2, 8.0, 12.1, 11.8],
    "ck": [7.9, 14.1, 8.2, 8.0, 12.1, 11.84],
    "triton_fused": [6.9, 31.0, 7.1, 7.0, 24.5, 33.0],
    "baseline": [15.7, 34.9, 16.2, 15.8, 70.9, 87.3],
}


def gpu():
    ported = dict.fromkeys(["asm", "ck", "baseline", "triton_fused"], "ported")
    run = make_run(TIMES, fidelity=ported, samples=100, yardsticks=True)
    for result in run.results:
        result.stand_in = result.variant in ("asm", "ck", "baseline")
    targets = dict.fromkeys(TIMES, "gfx950") | {"hopper": "sm_90"}
    planned = [
        PlannedVariant(name=name, path=f"{name}.py", source_sha256="", target=each) for name, each in targets.items()
    ]
    run.plan = Plan(variants=planned, cases={})
    return [run]


def single():
    return [make_run({"mine": 9.0}, yardsticks=True)]


def cpu():
    times = {"zeta": 2e5, "alpha": 9e5, "wrong": [3e5, "fail", 3e5, 3e5, 3e5, 3e5]}
    run = make_run(times, environment=CPU, fidelity="emulated", samples=1)
    for result in run.results:
        spills = 12 if result.variant == "zeta" and result.case["m"] == 256 else 0
        used = Resources(
            vgprs=96, agprs=16, sgprs=40, lds=8192, vgpr_spills=spills, sgpr_spills=0, scratch=4 * spills, occupancy=4
        )
        used.mfma = {"v_mfma_scale_f32_16x16x128_f8f6f4": 8}
        grid = (result.case["n"] // 32, 1, 1)
        result.launches = [
            Launch(kind="triton", name="_gemm", grid=grid, threads=256, resources=used, compiler="Triton 3.6.0"),
            Launch(kind="library", name="gemm_a4w4_asm"),
        ]
    return [run]


def failures():
    times = {
        "good": 9.0,
        "wrong": [5, "fail", 6, 6, 9, 9],
        "crash": "error",
        "hang": "timeout",
        "hip": 5e4,
        "no": "unsupported",
    }
    run = make_run(times, fidelity={"hip": "emulated"}, yardsticks=True)
    run.warn("another process used the GPU", "shared-gpu")
    run.results[1].warn("the clock dropped while sampling", "clock-changed")
    run.results[1].max_error = 0.125
    return [run]


def forty(samples=100):
    random = np.random.default_rng(1)
    times = {}
    for index in range(40):
        name = f"fused_splitk_block_m{16 * (1 + index % 4)}_n{32 * (1 + index // 4)}"
        if index % 9 == 0:
            name += "_preshuffled_persistent"
        times[name] = (np.array(PROFILE) * random.lognormal(2.3 + index / 40, 0.15, 6)).tolist()
    return [make_run(times, samples=samples, yardsticks=True)]


def pair():
    base = make_run({"slowed": 10.0, "steady": 12.0, "sped": 20.0, "broke": 15.0, "gone": 30.0})
    new = make_run({"slowed": 11.0, "steady": 12.0, "sped": 16.0, "broke": "fail"}, number=1, version=1)
    return [base, new]


def history(length=200, samples=20):
    half = length // 2
    scores = {
        "stepped": [10.0] * half + [11.0] * (length - half),
        "drifting": np.linspace(14, 15.2, length).tolist(),
        "steady": [20.0] * length,
        "improved": [30.0] * (half // 2) + [24.0] * half + [18.0] * (length - half - half // 2),
        "baseline": [31.0] * length,
    }
    return make_history(scores, samples=samples, yardsticks=True)


def versions():
    """Imported versions of one kernel. The third is also ranked, and the newest run is a test."""
    plan = [  # Each run has a version, its times, and a mode.
        (0, [6.2, 11.4, 6.3, 6.2, 13.3, 12.2], "benchmark"),
        (1, [6.0, 14.8, 6.4, 6.3, 13.4, 12.3], "benchmark"),
        (2, [6.3, 11.0, 6.2, 6.1, 13.2, 12.1], "benchmark"),
        (3, 9.9, "benchmark"),
        (2, 9.06, "leaderboard"),
        (4, 1.0, "test"),
    ]
    runs = []
    for number, (version, times, mode) in enumerate(plan):
        run = imported_run({"mm": times}, number=number, mode=mode)
        run.label = f"v{version + 8}"
        run.notes = [Note(text=f"<b>idea</b> {version}")]
        for result in run.results:
            result.source_sha256 = hashlib.sha256(source_of("mm", version)).hexdigest()
            if mode == "test":
                result.stats = None
        runs.append(run)
    return runs


def verdicts():
    """Ten cases on a CPU, with a fallback, a crash at import, and a variant for another GPU."""
    times = {"triton_fused": 2e5, "rejected": 2e5, "typo": "error", "hopper": "unsupported", "wrong": "fail"}
    tests = [
        {"m": m, "n": n, "k": k} for m, n, k in ((8, 2112, 7168), (16, 3072, 1536), (64, 3072, 1536), (256, 2880, 512))
    ]
    fidelity = dict.fromkeys(["triton_fused", "rejected", "wrong"], "emulated")
    run = make_run(times, environment=CPU, fidelity=fidelity, samples=1, cases=[*tests, *CASES])
    for result in run.results:
        result.set = "benchmark" if "seed" in result.case else "test"
        result.max_error = 0.000977 if result.stats else None
        if result.variant == "rejected":
            result.warn("gfx950 rejects _gemm, and aiter gave the result", "fallback")
    return [run]


def devices():
    return [*gpu(), imported_run({"asm": 9.5, "ck": 11.0, "baseline": 14.0}, number=1)]


def mi355x():
    return [make_run({"asm": 9.5, "baseline": 14.0}, environment=MI355X, rounds=5, round_noise=0.01, yardsticks=True)]


def profiled():
    run = make_run({"asm": 10.0}, mode="profile")
    for result in run.results:
        result.stats = None
        result.rounds = []
        result.kernels = [
            KernelTime(name="_quantise", time=2100, gap=0),
            KernelTime(
                name="void at::native::vectorized_elementwise_kernel<4, FillFunctor<float>>(int)", time=900, gap=700
            ),
            KernelTime(name="_gemm", time=6400, gap=1200),
        ]
    return [run]


def estimated_run(scores):
    """A run on a CPU. `scores` maps a variant to its estimate in µs on every shape, or to None if it has none."""
    run = counted_run({name: [kernel_launch(f"_gemm_preshuffle_kernel_of_{name}")] for name in scores})
    for result in run.results:
        score = scores[result.variant]
        result.estimate = Estimate(ns=1e3 * score, low=850 * score, high=1180 * score, model=1) if score else None
        result.launches[0].resources = Resources(
            vgprs=96, agprs=16, sgprs=40, lds=8192, vgpr_spills=0, sgpr_spills=0, scratch=0, occupancy=4
        )
        result.launches[0].resources.mfma = {"v_mfma_scale_f32_16x16x128_f8f6f4": 8}
    planned = [PlannedVariant(name=name, path=f"variants/{name}.py", source_sha256="") for name in scores]
    run.plan = Plan(variants=planned, cases={}, options=Options())
    return run


def estimates():
    """The lowest estimate is that of a variant that fails a shape. Two variants ran on stand-ins."""
    scores = {"wrong": 5.0, "hip_mfma": 7.1, "triton_fused": 7.3, "a16wfp4": 8.0, "mine": 8.2, "asm": 8.4}
    run = estimated_run(scores | {"baseline": 21.3, "ck": None})
    run.results[1].refuse("fail", "wrong-output", "planted")
    for result in run.results:
        result.stand_in = result.variant in ("a16wfp4", "ck")
    return [run]


def slow_kernel(name="_gemm", file="mine.py", scale=1.0):
    """A kernel with every cause, six source lines and three flaws. None of its times is a round number."""
    by_cause = {"instructions": 1689.3, "busy_simd": 186.4, "memory": 2794.4, "memory_queue": 124.9, "lds": 24.9}
    by_cause |= {"spills": 904.6, "atomics": 1204.7, "barrier": 264.6, "code": 64.5, "write_back": 14.8}
    by_cause = {cause: scale * ns for cause, ns in (by_cause | {"slow_clock": 44.9}).items()}
    by_line = {}
    for number, cause in enumerate(["memory", "instructions", "atomics", "spills", "barrier", "busy_simd"]):
        by_line[f"{file}:{41 + number}"] = {cause: 0.83 * by_cause[cause], "code": 0.1 * by_cause["code"]}
    gains = {
        "late_loads": Gain(ns=2100 * scale, line=f"{file}:41"),
        "idle_units": Gain(ns=6900 * scale),
        "vector_work": Gain(ns=1500 * scale, line=f"{file}:42"),
    }
    launch = kernel_launch(name)
    launch.timing = Timing(by_cause=by_cause, by_line=by_line, gains=gains)
    return launch


def broken_down():
    """Estimates with their parts: a lone kernel, a stand-in of three launches, and a binary without source lines."""
    binary = slow_kernel("f4gemm_bf16_per1x32Fp4_BpreShuffle_32x128", scale=1.3)
    binary.kind = "asm"
    binary.timing.by_line = {}
    launches = {
        "mine": [slow_kernel()],
        "split": [library_launch(777_777), slow_kernel("_gemm_a16wfp4_preshuffle_kernel"), kernel_launch("_sum")],
        "binary": [binary],
    }
    run = counted_run(launches)
    for result in run.results:
        result.stand_in = result.variant == "split"
    return [run]


def forty_estimates():
    """Forty variants without a GPU, each with two kernels that have every cause."""
    launches = {}
    for index in range(40):
        name = f"fused_splitk_{index}"
        gemm = slow_kernel("_gemm_preshuffle_kernel", f"{name}.py", scale=1 + index / 20)
        launches[name] = [gemm, slow_kernel("_reduce_kernel", f"{name}.py", scale=0.3)]
    return [counted_run(launches)]


def edited():
    """Versions of one kernel. One does not import, and the newest is the slowest by far."""
    runs = []
    for number, score in enumerate([8.70, 8.73, "error", 8.98, 12.0]):
        mode = "test" if score == "error" else "leaderboard"
        run = make_run({"mine": score}, number=number, version=number, mode=mode, yardsticks=True)
        run.label = f"v{number + 1}"
        runs.append(run)
    for result in runs[2].results:
        result.message = "import failed: NameError: name '<b>' is not defined\n  File mine.py, line 7"
    return runs


def hostile():
    """Two runs with markup, math and control characters wherever a user's text can stand."""
    runs = []
    for number in range(2):
        times = {name: 10.0 + index + number * index for index, name in enumerate(HOSTILE)}
        times["bad"] = "fail"
        runs.append(make_run(times, number=number, version=number, yardsticks=True))
    text = " ".join(HOSTILE) + " </pre></style>\x1b[31m\x00"
    for run in runs:
        run.environment.device = text
        run.git.subject = text
        run.command = ["bench", *HOSTILE]
        run.set_warnings({text: "other"})
        for result in run.results:
            result.message = text
            result.set_warnings({text: "other"})
        run.results[0].kernels = [KernelTime(name=text, time=1000, gap=0)]
        run.results[0].launches = [Launch(kind="library", name=text)]
    return runs
