"""Bencher's Metric Format, and the custom format of github-action-benchmark.

Both tools tell series apart by name alone, so the name holds everything that has to be equal.
"""

import json

from harness.model.records import Run
from harness.report import wording
from harness.report.export.timings import Timing, timings


def bencher(*runs: Run) -> str:
    """Return Bencher's JSON. Its built-in measure `latency` is in nanoseconds, and bounds are one standard error."""
    benchmarks = {}
    for run, timing in timings(runs):
        stats = timing.stats
        latency = {"value": stats.mean}
        if stats.err is not None:
            latency["lower_value"] = stats.mean - stats.err
            latency["upper_value"] = stats.mean + stats.err
        benchmarks[_name(run, timing)] = {"latency": latency}
    return json.dumps(benchmarks, indent=2) + "\n"


def github_action_benchmark(*runs: Run) -> str:
    """Return the JSON that the action reads with `tool: customSmallerIsBetter`."""
    entries = []
    for run, timing in timings(runs):
        entry = {"name": _name(run, timing), "unit": "us", "value": timing.stats.mean / 1e3}
        if timing.stats.err is not None:
            entry["range"] = f"± {wording.microseconds(timing.stats.err)}"
        entry["extra"] = f"run {run.id}"
        entries.append(entry)
    return json.dumps(entries, indent=2) + "\n"


def _name(run: Run, timing: Timing) -> str:
    setting = f"{run.environment.device}, {wording.protocol_label(run.protocol)}, {timing.fidelity}"
    return f"{timing.variant} {timing.label} ({setting})"
