"""Benchmarks and regression tracking for MXFP4 GEMM kernels. docs/reference/api.md describes these names.

Each name is imported on its first use, so `import harness` is quick. None of them imports torch.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from harness.analysis.gate.judgement import Judgement as Judgement
    from harness.errors import (
        DeviceError as DeviceError,
        HarnessError as HarnessError,
        NoVerdict as NoVerdict,
        UsageError as UsageError,
    )
    from harness.model.launches import Launch as Launch
    from harness.model.records import (
        Environment as Environment,
        Protocol as Protocol,
        Result as Result,
        Round as Round,
        Run as Run,
        Stats as Stats,
    )
    from harness.workflows.audit.auditing import audit as audit
    from harness.workflows.bench.api import bench as bench, inspect as inspect, profile as profile, test as test
    from harness.workflows.gate.gating import gate as gate
    from harness.workflows.history.compare import compare as compare
    from harness.workflows.recording import StoredRun as StoredRun
    from harness.workflows.reports import load_run as load_run, write_report as write_report
    from harness.workflows.session import Session as Session
    from harness.workflows.tune.tuning import TuneResult as TuneResult, tune as tune
    from harness.workflows.watch.watching import WatchUpdate as WatchUpdate, watch as watch
else:
    _MODULE_OF = {
        "Judgement": "harness.analysis.gate.judgement",
        "DeviceError": "harness.errors",
        "HarnessError": "harness.errors",
        "NoVerdict": "harness.errors",
        "UsageError": "harness.errors",
        "Launch": "harness.model.launches",
        "Environment": "harness.model.records",
        "Protocol": "harness.model.records",
        "Result": "harness.model.records",
        "Round": "harness.model.records",
        "Run": "harness.model.records",
        "Stats": "harness.model.records",
        "audit": "harness.workflows.audit.auditing",
        "bench": "harness.workflows.bench.api",
        "inspect": "harness.workflows.bench.api",
        "profile": "harness.workflows.bench.api",
        "test": "harness.workflows.bench.api",
        "gate": "harness.workflows.gate.gating",
        "compare": "harness.workflows.history.compare",
        "StoredRun": "harness.workflows.recording",
        "load_run": "harness.workflows.reports",
        "write_report": "harness.workflows.reports",
        "Session": "harness.workflows.session",
        "TuneResult": "harness.workflows.tune.tuning",
        "tune": "harness.workflows.tune.tuning",
        "WatchUpdate": "harness.workflows.watch.watching",
        "watch": "harness.workflows.watch.watching",
    }
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'harness' has no attribute {name!r}")
        module = importlib.import_module(_MODULE_OF[name])
        return getattr(module, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
