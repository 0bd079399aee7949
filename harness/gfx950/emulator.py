"""Run one launch of a kernel, on all of this machine's cores."""

import ctypes
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from harness.gfx950 import dispatch, findings, library
from harness.gfx950.code_object import Kernel
from harness.gfx950.counts import Latencies, LaunchCounts, Tally, TimedChain
from harness.gfx950.dispatch import LDS_BYTES, MAX_THREADS, Triple
from harness.gfx950.findings import LaunchFinding
from harness.gfx950.host_calls import HostCalls
from harness.gfx950.library import NONE, LaunchState, Runner
from harness.gfx950.memory import FindBuffer, Memory
from harness.gfx950.program import Program


@dataclass(frozen=True)
class Report:
    findings: list[LaunchFinding]  # warnings, and last what stopped the launch, if anything did
    output: str  # of printf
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
    ) -> Report:
        """The grid counts workgroups. The kernel can reach the buffers that `find` gives, and nothing else."""
        threads, lds = math.prod(block), kernel.lds + dynamic_lds
        if min(*grid, *block, dynamic_lds) < 0 or not 0 < threads <= MAX_THREADS or lds > LDS_BYTES:
            raise ValueError(f"gfx950 cannot launch {grid} workgroups of {block} threads with {lds} bytes of LDS")
        prints = any(argument.kind == "hidden_hostcall_buffer" for argument in kernel.all_arguments)
        count = 1 if prints else max(1, min(cores or len(os.sched_getaffinity(0)), math.prod(grid)))
        program, memory, code = self._program(kernel), Memory(find, count), kernel.code
        memory.add(code.address, len(code.image), code.address, "its own variables")
        host_calls = HostCalls(memory) if prints else None
        registers = dispatch.user_registers(
            kernel, grid, block, arguments, dynamic_lds, host_calls.address if host_calls else 0, memory
        )
        tallies = np.zeros(
            (count, len(program.instructions) + 4, 5), np.uint64
        )  # the spare rows part the runners' lines
        runners = (Runner * count)(*(Runner(stuck_at=NONE - 1, tallies=rows.ctypes.data) for rows in tallies))

        def find_region(address: int) -> bool:
            found = memory.discover(address)
            state.region_count = len(memory.names)
            return found

        state = LaunchState(
            program=ctypes.addressof(program.table),
            program_size=len(program.instructions),
            entry=program.entry,
            grid=grid,
            block=block,
            lds_bytes=lds,
            scratch_bytes=dispatch.scratch_bytes(kernel),
            rows=program.rows,
            rsrc2=kernel.descriptor.rsrc2,
            mode=dispatch.first_mode(kernel),
            most_resident=dispatch.resident_workgroups(kernel, threads, dynamic_lds),
            checks_lds=not program.polls_lds,
            latencies=Latencies(),
            user_registers=tuple(np.frombuffer(registers[:128], np.uint32).tolist()),
            regions=memory.regions,
            region_count=len(memory.names),
            find_region=library.FindRegion(find_region),
            serve_host_calls=library.ServeHostCalls(host_calls.serve if host_calls else 0),
            runners=runners,
            runner_count=count,
            failed=NONE,
        )
        self._run(state)

        raw = sorted(
            (each for runner in runners for each in runner.findings[: runner.finding_count]),
            key=lambda each: each.workgroup,
        )
        found = [findings.describe(each, state, program, memory, code.address) for each in raw]
        warnings = {(each.address, each.problem): each for each in reversed(found) if each.severity == "warning"}
        stops = [each for each in found if each.severity != "warning"]
        if program.polls_lds and threads > dispatch.WAVE and lds:
            warnings[kernel.entry, "polls_lds"] = findings.polls_lds(kernel.entry)
        if host_calls and host_calls.unserved:
            stops.insert(0, findings.unserved(kernel.entry))
        output = "".join(host_calls.output) if host_calls else ""
        told = [*(warnings[key] for key in sorted(warnings)), *stops[:1]]
        return Report(told, output, partial(_count, program, tallies, state, memory))

    def _run(self, state: LaunchState) -> None:
        """The threads are new for each launch, as a worker is a fork and threads do not survive that."""
        with ThreadPoolExecutor(state.runner_count) as pool:
            for runner in state.runners[1 : state.runner_count]:
                pool.submit(self._library.run_workgroups, ctypes.byref(state), ctypes.byref(runner))
            self._library.run_workgroups(ctypes.byref(state), state.runners)


def _count(program: Program, tallies: np.ndarray, state: LaunchState, memory: Memory) -> LaunchCounts:
    runners = state.runners[: state.runner_count]
    rows = zip(program.instructions, tallies.sum(axis=0).tolist(), strict=False)
    buffers = [
        (region, records)
        for region, records in zip(memory.regions, memory.records, strict=False)
        if region.address not in memory.own_addresses
    ]
    return LaunchCounts(
        tallies=[Tally(*instruction, *row) for instruction, row in rows if row[0]],
        loaded_bytes=sum(int(np.count_nonzero(records.loaded)) for _, records in buffers),
        stored_bytes=sum(int(np.count_nonzero(records.writers)) for region, records in buffers if region.written),
        workgroup_lines=sum(runner.workgroup_lines for runner in runners),
        chiplet_lines=sum(int(np.count_nonzero(records.cached)) for records in memory.records),
        longest=max(TimedChain(*runner.longest) for runner in runners),
        total=TimedChain(*map(sum, zip(*(runner.total for runner in runners), strict=True))),
    )
