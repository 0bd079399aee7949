"""Inside the evaluator's processes: our stand-ins, and a flush that fits this machine."""

import faulthandler
import functools
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec import Struct

from harness.model.targets import BACKENDS
from harness.portable import callers, install
from harness.portable.observe import Backend, raise_pending

FLUSH_SHRANK = "[harness] the evaluator's flush did not fit into the GPU's memory, and was made smaller"
_FLUSHING = re.compile(r"(clear|flush)_\w*(cache|l2)", re.IGNORECASE)


class EvaluatorSetup(Struct, kw_only=True):
    """What the worker tells the evaluator's processes."""

    backend: Backend
    builds: str
    target: str
    aiter_source: str | None
    shrunk_flush_marker: str  # a file that they create if the flush had to be made smaller


def set_up() -> None:
    """Prepare this process as the worker asked in its environment variables."""
    wanted = msgspec.json.decode(os.environ["HARNESS_EVALUATOR_SETUP"], type=EvaluatorSetup)
    # An evaluator waits for ever for a worker that has crashed, so the harness has to be told.
    crash_file = os.open(os.environ["HARNESS_EVALUATOR_CRASH"], os.O_WRONLY | os.O_APPEND)
    faulthandler.enable(crash_file, all_threads=False)
    builds = Path(wanted.builds)
    shutil.rmtree(builds / "aiter-configs", ignore_errors=True)
    install.preload(wanted.backend)
    aiter_source = Path(wanted.aiter_source) if wanted.aiter_source else None
    install.install(wanted.backend, builds, wanted.target, aiter_source)
    on_cpu = not BACKENDS[wanted.backend].is_gpu
    if wanted.backend == "cuda":  # on a CPU, our own `synchronize` does this
        torch.cuda.synchronize = _raising_faults(torch.cuda.synchronize)
    factories = ("randn", "rand", "empty", "zeros", "ones") if on_cpu else ("randn",)
    for name in factories:
        setattr(torch, name, _with_fitting_flush(getattr(torch, name), on_cpu, Path(wanted.shrunk_flush_marker)))


def _raising_faults(synchronize: Callable[..., None]) -> Callable[..., None]:
    """Wrap `synchronize`, so that the evaluator sees the fault of an emulated kernel that native code launched."""

    @functools.wraps(synchronize)
    def wait(*arguments: Any, **options: Any) -> None:
        synchronize(*arguments, **options)
        raise_pending()

    return wait


def _with_fitting_flush(
    factory: Callable[..., torch.Tensor], on_cpu: bool, marker: Path
) -> Callable[..., torch.Tensor]:
    """Wrap a function that makes tensors, so that a flush is left out on a CPU and fits into a GPU's memory.

    A flush is a huge tensor that a function with a name such as `clear_l2_cache` makes and drops.
    """

    @functools.wraps(factory)
    def make(*arguments: Any, **options: Any) -> torch.Tensor:
        caller = callers.frame_outside(f"{__name__}.")
        if not _FLUSHING.search(caller.f_code.co_name):
            return factory(*arguments, **options)
        if on_cpu:
            return factory(1, **options)
        try:
            return factory(*arguments, **options)
        except torch.OutOfMemoryError:
            print(FLUSH_SHRANK, file=sys.stderr, flush=True)
            marker.touch()
            return factory(torch.cuda.mem_get_info()[0] // 8, **options)

    return make
