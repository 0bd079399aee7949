"""An emulator that runs gfx950 machine code on a CPU, and checks it for faults. See docs/internals/emulator.md."""

from harness.gfx950.code_object import CodeObject, DamagedCode, Kernel
from harness.gfx950.counts import LaunchCounts
from harness.gfx950.dispatch import LDS_BYTES, MAX_THREADS, WAVE, Triple
from harness.gfx950.emulator import Emulator, Report
from harness.gfx950.findings import LaunchFinding
from harness.gfx950.interface import Touch
from harness.gfx950.memory import Buffer, Footprint

__all__ = [
    "LDS_BYTES",
    "MAX_THREADS",
    "WAVE",
    "Buffer",
    "CodeObject",
    "DamagedCode",
    "Emulator",
    "Footprint",
    "Kernel",
    "LaunchCounts",
    "LaunchFinding",
    "Report",
    "Touch",
    "Triple",
]
