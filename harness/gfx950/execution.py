"""One run of a launch through the compiled part of the emulator. A run can be undone, so that another may follow."""

import ctypes
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.gfx950 import accepted, dispatch, library
from harness.gfx950.code_object import WAITS_AFTER_WRITE_BACKS, Kernel
from harness.gfx950.counts import Latencies, LaunchCounts, Tally, TimedChain
from harness.gfx950.dispatch import Triple
from harness.gfx950.host_calls import HostCalls
from harness.gfx950.library import NONE, RACY_BYTES, LaunchState, Race, RawFinding, Runner, Touch
from harness.gfx950.memory import FindBuffer, Memory
from harness.gfx950.program import Program

POISON = 0xFF
_TIMES_TO_GIVE_WAY = 64  # each makes all later workgroups wait, which is slow in a large grid


class Order(NamedTuple):
    """How a run is scheduled. Only `FORWARDS` uses several threads."""

    backwards: bool = False  # the highest waves and workgroups start first
    eager: bool = False  # a workgroup that waits looks at its flag again before all others have started


FORWARDS, BACKWARDS = Order(), Order(backwards=True)


class Limits(NamedTuple):
    """What the check of races may use. A launch that needs more gets a warning that it was not checked."""

    record_bytes: int = 4 << 30
    racy_spans: int = 1 << 22  # of up to 64 bytes that one load reads in a race


@dataclass(frozen=True)
class Launch:
    """What stays the same from one run to the next."""

    native: ctypes.CDLL
    kernel: Kernel
    program: Program
    grid: Triple
    block: Triple
    arguments: bytes
    dynamic_lds: int
    find: FindBuffer
    limits: Limits
    tracked: set[int] = field(default_factory=set)  # the addresses of the regions that were loaded and then written


class Spoiling(NamedTuple):
    """Loads that get other values than memory holds."""

    racy: np.ndarray  # of RACY_BYTES, sorted
    byte: int
    most_loop_watches: int  # after which the run counts as endless; a wave is watched once in 1024 turns of a loop
    garbage: int  # the byte that LDS starts with, and that a load outside a tensor gets


def execute(
    launch: Launch, cores: int = 1, *, order: Order = FORWARDS, spoiling: Spoiling | None = None
) -> "Execution":
    """Run the launch. Where it writes a region whose loads were not tracked, start it again with that one tracked."""
    while True:
        execution = Execution(launch, cores, order, spoiling)
        if not (too_late := execution.memory.stored_too_late()):
            return execution
        execution.memory.undo()
        launch.tracked.update(too_late)


class Execution:
    def __init__(self, launch: Launch, cores: int, order: Order, spoiling: Spoiling | None) -> None:
        kernel, program, code = launch.kernel, launch.program, launch.kernel.code
        prints = any(argument.kind == "hidden_hostcall_buffer" for argument in kernel.all_arguments)
        count = 1 if prints or order != FORWARDS else max(1, min(cores, math.prod(launch.grid)))
        self.launch = launch
        self.order = order
        self.memory = Memory(launch.find, count, launch.tracked)
        self.memory.add_code(code.address, len(code.image))
        self.host_calls = HostCalls(self.memory) if prints else None
        # The spare rows part the runners' cache lines.
        self.tallies = np.zeros((count, len(program.instructions) + 4, 5), np.uint64)
        self.runners = (Runner * count)(*(Runner(tallies=rows.ctypes.data) for rows in self.tallies))
        self.races = (Race * len(program.instructions))()
        self._racy = np.empty(0 if spoiling else launch.limits.racy_spans, RACY_BYTES)
        self.reads_fresh_lds = np.zeros(len(program.instructions), np.bool_)
        self.state = self._first_state()
        self.state.backwards = order.backwards
        self.state.eager = order.eager
        # Without that, no lock is ever found taken, no first look at a grid barrier ever finds it open, and the first
        # wave takes all the work from a queue.
        self.state.gives_way = _TIMES_TO_GIVE_WAY if order == BACKWARDS and program.competes else 0
        if spoiling:
            self.state.spoiled, self.state.spoiled_count = spoiling.racy.ctypes.data, len(spoiling.racy)
            self.state.spoil_with = spoiling.byte
            self.state.garbage = spoiling.garbage
            self.state.most_loop_watches = spoiling.most_loop_watches
        self._run()

    def findings(self) -> list[RawFinding]:
        """Those of the lowest workgroups first."""
        found = (each for runner in self.runners for each in runner.findings[: runner.finding_count])
        return sorted(found, key=lambda each: each.workgroup)

    def racy_loads(self) -> np.ndarray:
        """The bytes that loads read in races, in the order in which `Spoiling` needs them."""
        racy = self._racy[: self.state.racy_count]
        return racy[np.lexsort([racy[name] for name in ("execution", "instruction", "wave", "workgroup")])]

    def count(self) -> LaunchCounts:
        rows = zip(self.launch.program.instructions, self.tallies.sum(axis=0).tolist(), strict=False)
        return LaunchCounts(
            tallies=[Tally(*instruction, *row) for instruction, row in rows if row[0]],
            loaded_bytes=self.memory.count(Touch.LOADED | Touch.UPDATED),
            stored_bytes=self.memory.count(Touch.STORED),
            workgroup_lines=sum(runner.workgroup_lines for runner in self.runners),
            chiplet_lines=sum(int(np.count_nonzero(records.cached)) for records in self.memory.records),
            longest=max(TimedChain(*runner.longest) for runner in self.runners),
            total=TimedChain(*map(sum, zip(*(runner.total for runner in self.runners), strict=True))),
        )

    def _first_state(self) -> LaunchState:
        launch, memory, host_calls = self.launch, self.memory, self.host_calls
        kernel, program = launch.kernel, launch.program
        host_buffer = host_calls.address if host_calls else 0
        registers = dispatch.user_registers(
            kernel, launch.grid, launch.block, launch.arguments, launch.dynamic_lds, host_buffer, memory
        )
        return LaunchState(
            program=ctypes.addressof(program.table),
            program_size=len(program.instructions),
            entry=program.entry,
            grid=launch.grid,
            block=launch.block,
            lds_bytes=kernel.lds + launch.dynamic_lds,
            scratch_bytes=dispatch.scratch_bytes(kernel),
            rows=program.rows,
            rsrc2=kernel.descriptor.rsrc2,
            mode=dispatch.first_mode(kernel),
            most_resident=dispatch.resident_workgroups(kernel, math.prod(launch.block), launch.dynamic_lds),
            latencies=Latencies(),
            user_registers=tuple(np.frombuffer(registers[:128], np.uint32).tolist()),
            regions=memory.regions,
            region_count=len(memory.names),
            serve_host_calls=library.ServeHostCalls(host_calls.serve if host_calls else 0),
            runners=self.runners,
            runner_count=len(self.runners),
            failed=NONE,
            most_loop_watches=NONE,
            has_global_flags=program.has_global_flags,
            has_lds_flags=program.has_lds_flags,
            may_refill_early=accepted.may_refill_early(kernel),
            may_skip_write_back_wait=not kernel.code.has_symbol(WAITS_AFTER_WRITE_BACKS),
            record_budget=launch.limits.record_bytes,
            races=self.races,
            racy=self._racy.ctypes.data,
            racy_room=len(self._racy),
            garbage=POISON,
            reads_fresh_lds=self.reads_fresh_lds.ctypes.data,
        )

    def _run(self) -> None:
        """The threads are new for each launch, as a worker is a fork and threads do not survive that."""
        native, state = self.launch.native, ctypes.byref(self.state)
        adding_a_region = threading.Lock()

        def find_region(address: int) -> bool:
            with adding_a_region:
                found = self.memory.discover(address)
                self.state.region_count = len(self.memory.names)
            return found

        self.state.find_region = library.FindRegion(find_region)
        if not native.begin_launch(state):
            raise MemoryError
        with ThreadPoolExecutor(len(self.runners)) as pool:
            for runner in self.runners[1:]:
                pool.submit(native.run_workgroups, state, ctypes.byref(runner))
            native.run_workgroups(state, self.runners)
        native.finish_launch(state)
        self.state.find_region = library.FindRegion(0)  # or the cycle would keep the records until a collection
