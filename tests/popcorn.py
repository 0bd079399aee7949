"""Reports in the forms that popcorn prints."""

import json

# A case is m, n, k and the seed.
TESTS = [(8, 2112, 7168, 124), (16, 3072, 1536, 6635), (64, 3072, 1536, 45), (256, 2880, 512, 78)]
BENCHMARKS = [
    (4, 2880, 512, 4565),
    (16, 2112, 7168, 15),
    (32, 4096, 512, 457),
    (32, 2880, 512, 54),
    (64, 7168, 2048, 687),
    (256, 3072, 1536, 7856),
]
# These are the times of the benchmark run and of the ranked run, in microseconds.
PLAIN = [6.25, 16.0, 8.0, 6.67, 15.0, 12.5]
RANKED = [7.25, 17.0, 9.0, 7.67, 16.0, 13.5]
ALL_WELL = ["✅ Testing successful", "✅ Benchmarking successful", "✅ Leaderboard run successful"]
MACHINE = "\nRunning on:\n* GPU: `AMD Instinct MI355X`\n* Torch: `2.10.0+rocm7.1`\n* Hostname: `box-17`\n"


def spec(case):
    m, n, k, seed = case
    return f"seed: {seed}; k: {k}; n: {n}; m: {m}"


def section(title, body):
    return f"\n\n## {title}:\n```\n{body}```"


def checks(failing=None):
    """Return the body of a section of tests. `failing` is the index of a case that fails."""
    lines = [
        f"❌ {spec(case)}\n> mismatch found!" if index == failing else f"✅ {spec(case)}\n> Maximum error: 0.25"
        for index, case in enumerate(TESTS)
    ]
    return "\n".join(lines)


def timings(times):
    """Return the body of a section of benchmarks.

    Each of `times` is in microseconds, or the message of a case that failed, or None for a case that was not reached.
    """
    blocks = []
    for case, time in zip(BENCHMARKS, times, strict=False):
        if time is None:
            blocks.append("None\n ⏱ –\n")
        elif isinstance(time, str):
            blocks.append(f"❌ {spec(case)} failed testing:\n\n{time}\n")
        else:
            blocks.append(f"{spec(case)}\n ⏱ {time} ± 0.03 µs\n ⚡ 950 ns 🐌 1.5 ms\n")
    return "\n".join(blocks)


def crash(ending, printed):
    command = "# Running failed\nCommand ```bash\npython3 eval.py test /tmp/cases```\n"
    return command + ending + section("Program stderr", printed)


def text_report(stages, body, secret=None, job=7):
    """Return a text report. `stages` and `secret` are the verdict lines of the public run and of the secret run."""

    def head(title, lines):
        steps = [f"Workflow [{job}](<https://example.invalid/{job}>) completed", *lines]
        return f"**MI355X on GitHub {title}**\n" + "".join(f"> {step}\n" for step in steps)

    hidden = f',"{head("(secret) ✅ success", secret)}"' if secret else ""
    return f'"{head("✅ success", stages)}{MACHINE}{body}"{hidden}\n'


def ranked_report(ranked=RANKED, stages=ALL_WELL, secret=ALL_WELL, job=7):
    body = section("✅ Passed 4/4 tests", checks()) + section("Benchmarks", timings(PLAIN))
    return text_report(stages, body + section("Ranked Benchmark", timings(ranked)), secret, job)


def chatter(board="amd-mxfp4-mm", mode="leaderboard", file="submission.py"):
    waiting = 'Waiting for results...\n{"status": "processing", "elapsed_time": 0.0}\n'
    return f"Submitting to leaderboard: {board}\nGPU: MI355X\nMode: {mode}\nFile: {file}\n\n{waiting}"


def json_report(score=9.1e-6, number=1, failing=None, modes=("test", "benchmark", "leaderboard"), **changes):
    """Return a JSON report. `failing` names the run that fails: its mode, and whether it is secret."""
    ranked = "leaderboard" in modes
    runs = []
    for secret in (False, True) if ranked else (False,):
        run_score = 2 * score if secret else score
        for mode in modes:
            runs.append(
                {
                    "mode": mode,
                    "secret": secret,
                    "runner": "MI355X",
                    "score": run_score if mode == "leaderboard" else None,
                    "passed": (mode, secret) != failing,
                    "start_time": f"2026-06-{number:02}T10:00:00+02:00",
                    "end_time": f"2026-06-{number:02}T10:05:00.123456+02:00",
                }
            )
    document = {"submission_id": number, "leaderboard": "amd-mxfp4-mm", "file_name": "fused.py", "done": True}
    lead = f"Geomean score (public) on MI355X: {score:.10f} s\n\n" if ranked else ""
    return lead + json.dumps({**document, "runs": runs, **changes}, indent=2, sort_keys=True) + "\n"


def benchmark_log(times, job):
    """Return a log of benchmark mode. `times` has a time for each shape, or is a factor on PLAIN."""
    if not isinstance(times, list):
        times = [round(times * time, 3) for time in PLAIN]
    return chatter(mode="benchmark") + text_report(ALL_WELL[1:2], section("Benchmarks", timings(times)), job=job)


def checked_log(job, failing=None):
    stage = ALL_WELL[0] if failing is None else "❌ Testing failed"
    return chatter(mode="test") + text_report([stage], section("Test log", checks(failing)), job=job)


def local_report(*sections, board="amd-mxfp4-mm"):
    """Return a report of `popcorn submit --local`. Each section is a title and its rows."""
    parts = [f"Local Modal result for {board} on B200 (not submitted to gpumode.com)"]
    parts += [f"{title}\n{rows}" for title, rows in sections]
    return "\n\n".join([*parts, "Local geom score: 0.00001 s", "Sources: reference-kernels abc · kernelbot def\n"])
