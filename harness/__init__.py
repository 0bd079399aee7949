"""Benchmarks and regression tracking for MXFP4 GEMM kernels. docs/api.md describes these names.

Each is imported on its first use, so `import harness` is quick. None of them imports torch.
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
    from harness.workflows.bench.api import bench as bench, inspect as inspect, profile as profile, test as test
    from harness.workflows.gate.gating import gate as gate
    from harness.workflows.history.compare import compare as compare
    from harness.workflows.recording import StoredRun as StoredRun
    from harness.workflows.reports import load_run as load_run, write_report as write_report
    from harness.workflows.session import Session as Session
    from harness.workflows.tune.tuning import TuneResult as TuneResult, tune as tune
    from harness.workflows.watch.watching import WatchUpdate as WatchUpdate, watch as watch
else:
    _MODULES = {
        "analysis.gate.judgement": "Judgement",
        "errors": "DeviceError HarnessError NoVerdict UsageError",
        "model.launches": "Launch",
        "model.records": "Environment Protocol Result Round Run Stats",
        "workflows.bench.api": "bench inspect profile test",
        "workflows.gate.gating": "gate",
        "workflows.history.compare": "compare",
        "workflows.recording": "StoredRun",
        "workflows.reports": "load_run write_report",
        "workflows.session": "Session",
        "workflows.tune.tuning": "TuneResult tune",
        "workflows.watch.watching": "WatchUpdate watch",
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'harness' has no attribute {name!r}")
        return getattr(importlib.import_module(f"harness.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
