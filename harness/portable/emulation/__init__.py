"""The adapter to the gfx950 emulator: tensors are its memory, and what it finds becomes warnings, faults and counts.

Triton, HIP and aiter's binaries all run their kernels through `launch`. This package imports no Triton.
"""

from harness.gfx950 import LDS_BYTES, MAX_THREADS
from harness.portable.emulation.counts import resources_of
from harness.portable.emulation.device_memory import install, memory
from harness.portable.emulation.findings import (
    Findings,
    Rejected,
    counted,
    counting,
    executing,
    keeping_isa,
    keeping_lines,
    report,
    report_library,
    report_operands,
    report_rejection,
    take,
    trial,
    watch,
    watching,
)
from harness.portable.emulation.launches import forget_repeats, launch, refuse_gpu_capture, repeats_remembered

__all__ = [
    "LDS_BYTES",
    "MAX_THREADS",
    "Findings",
    "Rejected",
    "counted",
    "counting",
    "executing",
    "forget_repeats",
    "install",
    "keeping_isa",
    "keeping_lines",
    "launch",
    "memory",
    "refuse_gpu_capture",
    "repeats_remembered",
    "report",
    "report_library",
    "report_operands",
    "report_rejection",
    "resources_of",
    "take",
    "trial",
    "watch",
    "watching",
]
