"""Run one launch of a kernel, on all of this machine's cores."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from harness.gfx950 import library, races, wait_states
from harness.gfx950.code_object import Kernel
from harness.gfx950.counts import LaunchCounts
from harness.gfx950.dispatch import LDS_BYTES, MAX_THREADS, Triple
from harness.gfx950.execution import Launch, Limits
from harness.gfx950.findings import LaunchFinding, LineOf
from harness.gfx950.memory import FindBuffer, Footprint
from harness.gfx950.program import Program


@dataclass(frozen=True)
class Report:
    findings: list[LaunchFinding]  # warnings, and last what stopped the launch, if anything did
    output: str  # of printf
    footprints: list[Footprint]
    count: Callable[[], LaunchCounts]

    @cached_property
    def counts(self) -> LaunchCounts:
        """Summed when first read, which takes a pass over every buffer."""
        return self.count()


class Emulator:
    def __init__(self, path: Path) -> None:
        """`path` is native/*.cpp, compiled with `library.compiler_flags()` and linked as a shared library."""
        self._library, self.handlers = library.load(path)
        self._program = lru_cache(maxsize=256)(lambda kernel: Program(kernel, self.handlers))

    def launch(
        self,
        kernel: Kernel,
        grid: Triple,
        block: Triple,
        arguments: bytes,
        *,
        find: FindBuffer,
        dynamic_lds: int = 0,
        cores: int | None = None,
        line_of: LineOf = lambda address: None,
        limits: Limits | None = None,
    ) -> Report:
        """The grid counts workgroups. The kernel can reach the buffers that `find` gives, and nothing else.

        `line_of` gives the source line of an instruction, for a finding that names two.
        """
        threads, lds = math.prod(block), kernel.lds + dynamic_lds
        if min(*grid, *block, dynamic_lds) < 0 or not 0 < threads <= MAX_THREADS or lds > LDS_BYTES:
            raise ValueError(f"gfx950 cannot launch {grid} workgroups of {block} threads with {lds} bytes of LDS")
        program = self._program(kernel)
        launch = Launch(self._library, kernel, program, grid, block, arguments, dynamic_lds, find, limits or Limits())
        checked = races.run_and_check(launch, cores or len(os.sched_getaffinity(0)), line_of)
        execution, found = checked.execution, checked.found

        warnings = {(each.address, each.problem): each for each in reversed(found) if each.severity == "warning"}
        stops = [each for each in found if each.severity != "warning"]
        stops += wait_states.check(program, execution.tallies[:, :, 0], line_of)
        output = "".join(execution.host_calls.output) if execution.host_calls else ""
        told = [*(warnings[key] for key in sorted(warnings)), *stops[:1]]
        return Report(told, output, execution.memory.footprints(), execution.count)
