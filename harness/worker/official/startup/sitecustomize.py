"""Python imports this as it starts, so the stand-ins also reach the worker that an evaluator spawns."""

import importlib.machinery
import importlib.util
import os
import sys
import traceback
from pathlib import Path


def _run_the_systems_sitecustomize() -> None:
    """Run the `sitecustomize` that Python would have found without this one."""
    others = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _is_evaluator_or_its_worker() -> bool:
    """Compilers and multiprocessing's helpers are Python programs too, and need no stand-ins."""
    return "--multiprocessing-fork" in sys.orig_argv or sys.orig_argv[1:2] == [os.environ.get("HARNESS_EVALUATOR")]


_run_the_systems_sitecustomize()
if _is_evaluator_or_its_worker():
    try:
        sys.path.append(str(Path(__file__).parents[4]))
        from harness.worker.official.setup import set_up

        set_up()
    except Exception:  # Python would print one line, and go on without the stand-ins
        traceback.print_exc()
        Path(os.environ["HARNESS_EVALUATOR_CRASH"]).write_text("the harness could not install its stand-ins")
        os._exit(1)
