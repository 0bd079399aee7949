"""pytest-benchmark's JSON, in seconds. The pytest plugin names its benchmarks the same way."""

import json
import math
from importlib import metadata
from typing import Any

import msgspec

from harness.errors import HarnessError
from harness.model.records import Environment, Git, Protocol, Run
from harness.report import wording
from harness.report.export.timings import Timing, timings


def full_name(variant: str, label: str) -> str:
    """Return the name by which `--benchmark-compare` matches a benchmark with an earlier one."""
    return f"harness::{variant}[{label}]"


def naming(timing: Timing, environment: Environment, protocol: Protocol) -> dict[str, Any]:
    """Return a benchmark's group, name and extra facts.

    Each group is one table, so times of different devices or protocols never share a table.
    """
    protocol_label = wording.protocol_label(protocol)
    return {
        "group": f"{timing.label} on {environment.device}, {protocol_label}",
        "name": f"{timing.variant} [{timing.fidelity}]",
        "extra_info": {"device": environment.model, "protocol": protocol_label, "fidelity": timing.fidelity},
    }


def pytest_benchmark_json(*runs: Run) -> str:
    """Return the JSON document. Its machine, its commit and its date are those of the last run."""
    try:
        version = metadata.version("pytest-benchmark")
    except metadata.PackageNotFoundError:
        raise HarnessError("This format is written with pytest-benchmark: pip install pytest-benchmark") from None
    last = runs[-1]
    git = last.git or Git()
    document = {
        "machine_info": msgspec.to_builtins(last.environment),
        "commit_info": {"id": git.commit or "unversioned", "time": git.committed, "dirty": git.dirty},
        "benchmarks": [_benchmark(run, timing) for run, timing in timings(runs)],
        "datetime": last.created,
        "version": version,
    }
    return json.dumps(document, indent=2) + "\n"


def _benchmark(run: Run, timing: Timing) -> dict[str, Any]:
    return {
        **naming(timing, run.environment, run.protocol),
        "fullname": full_name(timing.variant, timing.label),
        "params": {"variant": timing.variant, "shape": timing.label},
        "param": f"{timing.variant}-{timing.label}",
        "options": {"timer": "harness"},
        "stats": {**_statistics(timing), "iterations": 1},
    }


def _statistics(timing: Timing) -> dict[str, Any]:
    from pytest_benchmark.stats import Stats

    if timing.samples:
        computed = Stats()
        computed.data = [sample / 1e9 for sample in timing.samples]
        return {**computed.as_dict(), "data": computed.data}

    # An imported result has no samples. pytest-benchmark needs a number in every field, and NaN claims nothing.
    stats = timing.stats
    fields: dict[str, Any] = dict.fromkeys(Stats.fields, math.nan)
    known = {"min": stats.best, "max": stats.worst, "mean": stats.mean, "stddev": stats.std}
    for name, nanoseconds in known.items():
        if nanoseconds is not None:
            fields[name] = nanoseconds / 1e9
    fields["ops"] = 1e9 / stats.mean
    fields["rounds"] = stats.runs or 0
    fields["outliers"] = "-"
    return fields
