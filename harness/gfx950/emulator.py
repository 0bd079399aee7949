"""Run one launch of a kernel, on all of this machine's cores."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from harness.gfx950 import findings, library, races, wait_states
from harness.gfx950.code_object import Kernel
from harness.gfx950.counts import LaunchCounts
from harness.gfx950.dispatch import LDS_BYTES, MAX_THREADS, Triple
from harness.gfx950.execution import Launch, Limits, execute
from harness.gfx950.findings import LaunchFinding, LineOf
from harness.gfx950.memory import FindBuffer, Footprint
from harness.gfx950.program import Program
from harness.gfx950.timing.traces import TracedLaunch


@dataclass(frozen=True)
class Report:
    """The outcome of a launch, beside what it left in memory."""

    findings: list[LaunchFinding]  # warnings, and last what stopped the launch, if anything did
    output: str  # of printf
    footprints: list[Footprint]
    moved_bytes: int  # that all loads and stores asked of memory
    is_repeatable: bool  # whether all that the launch did and found follows from the bytes in its footprints
    count: Callable[[], LaunchCounts]
    traced: Callable[[LaunchCounts], TracedLaunch]  # only for a launch that was traced

    @cached_property
    def counts(self) -> LaunchCounts:
        """The launch's counts. They are summed when first read, as that takes a pass over every buffer."""
        return self.count()


class Emulator:
    def __init__(self, path: Path) -> None:
        """Load the shared library at `path`, which is native/*.cpp compiled with `library.compiler_flags()`."""
        self.native, self.handlers = library.load(path)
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
        trace: bool = False,
        chosen: tuple[int, ...] = (),
    ) -> Report:
        """Run the kernel on `grid` workgroups of `block` threads, check it, and return what was found.

        The kernel can reach the buffers that `find` gives, and nothing else. `line_of` gives the source line of an
        instruction, for a finding that names two. Raises ValueError for a launch that the chip would refuse.

        With `chosen`, only the workgroups of these numbers run. Their time then does not depend on the size of the
        buffers, and so their loads are not checked for races.
        """
        threads = math.prod(block)
        lds = kernel.lds + dynamic_lds
        if min(*grid, *block, dynamic_lds) < 0 or not 0 < threads <= MAX_THREADS or lds > LDS_BYTES:
            raise ValueError(f"gfx950 cannot launch {grid} workgroups of {block} threads with {lds} bytes of LDS")
        program = self._program(kernel)
        limits = limits or Limits()
        launch = Launch(self.native, kernel, program, grid, block, arguments, dynamic_lds, find, limits, trace, chosen)
        if chosen:
            execution = execute(launch)
            found = findings.of_execution(execution, line_of)
            is_repeatable = False
        else:
            host_cores = cores or len(os.sched_getaffinity(0))
            execution, found, needed_other_runs = races.run_and_check(launch, host_cores, line_of)
            # A run in another order, or with other values, may have read bytes that the first did not.
            is_repeatable = not (needed_other_runs or execution.host_calls or execution.memory.has_followed_pointers)
        found += wait_states.check(program, execution.tallies["executed"], line_of)
        return Report(
            findings=_worth_reporting(found),
            output="".join(execution.host_calls.output) if execution.host_calls else "",
            footprints=execution.memory.footprints(),
            moved_bytes=int(execution.tallies["bytes"].sum()),
            is_repeatable=is_repeatable and all(finding.severity == "warning" for finding in found),
            count=execution.count,
            traced=execution.traced,
        )


def _worth_reporting(found: list[LaunchFinding]) -> list[LaunchFinding]:
    """Return the first warning of each kind at each instruction, in the order of the code, and then the first stop."""
    warnings: dict[tuple[int, str], LaunchFinding] = {}
    stops = []
    for finding in found:
        if finding.severity == "warning":
            warnings.setdefault((finding.address, finding.problem), finding)
        else:
            stops.append(finding)
    return [warnings[key] for key in sorted(warnings)] + stops[:1]
