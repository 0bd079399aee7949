"""Triton on a CPU: each kernel is compiled for gfx950, as on an MI355X, and its machine code is emulated."""

from typing import Any

import triton

from harness.portable import cuda_on_cpu, triton_private
from harness.portable.triton_adapt import autotuning, compiling
from harness.portable.triton_adapt.driver import Driver


def install() -> None:
    triton.runtime.driver.set_active(Driver(0))
    triton.JITFunction.run = _run_if_gfx950_accepts
    triton_private.wrap_autotuner_trial(autotuning.try_emulated)


def _run_if_gfx950_accepts(kernel: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> Any:
    """Compile apart from the launch, to tell the compiler's errors from the kernel's and give them their line."""
    if not warmup:
        compiling.compile_and_load(kernel, args, options)
        given_by_name = [options.get(name) for name in kernel.arg_names[len(args) :]]
        cuda_on_cpu.refuse_host_pointers([*args, *given_by_name])
    return compiling.stock_run(kernel, *args, grid=grid, warmup=warmup, **options)
