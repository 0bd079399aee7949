"""Triton on a CPU: each kernel is compiled for gfx950, as on an MI355X, and its machine code is emulated."""

from contextlib import nullcontext
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from harness.portable import cuda_on_cpu
from harness.portable.emulation import findings, triton_compile
from harness.portable.emulation.driver import Driver
from harness.portable.triton_adapt import autotuning, launcher

_stock_bench = Autotuner._bench
_stock_prune = Autotuner.prune_configs


def install() -> None:
    triton.runtime.driver.set_active(Driver(0, launcher.launch))
    triton.JITFunction.run = _run_if_gfx950_accepts
    Autotuner.prune_configs = _start_tuning
    Autotuner._bench = _try_configuration


def _run_if_gfx950_accepts(kernel: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> Any:
    """Compile apart from the launch, to tell the compiler's errors from the kernel's and give them their line."""
    if not warmup:
        triton_compile.check(kernel, args, options)
        cuda_on_cpu.refuse_host_pointers([*args, *map(options.get, kernel.arg_names[len(args) :])])
    return triton_compile.stock_run(kernel, *args, grid=grid, warmup=warmup, **options)


def _start_tuning(tuner: Any, arguments: dict[str, Any]) -> list[Any]:
    tuner.do_bench = autotuning.call_once
    return _stock_prune(tuner, arguments)


def _try_configuration(tuner: Any, *args: Any, config: Any, **options: Any) -> list[float]:
    """Times mean nothing here, so the first configuration that fits wins.

    The others are only compiled, which shows whether they fit. Each of those is checked in a worker of its own.
    """
    with findings.trial(), findings.compiling_only() if tuner.found_one else nullcontext():
        return _stock_bench(tuner, *args, config=config, **options)
