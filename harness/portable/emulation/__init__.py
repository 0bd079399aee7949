"""gfx950's view of a call, with no GPU: what it launches, and what the compiler refuses. Imports no Triton."""

from harness.gfx950 import LDS_BYTES, MAX_THREADS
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
    take,
    watch,
    watching,
)
from harness.portable.emulation.resources import resources_of

__all__ = [
    "LDS_BYTES",
    "MAX_THREADS",
    "Findings",
    "Rejected",
    "counted",
    "counting",
    "executing",
    "keeping_isa",
    "keeping_lines",
    "report",
    "report_library",
    "report_operands",
    "resources_of",
    "take",
    "watch",
    "watching",
]
