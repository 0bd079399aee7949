"""One run of a launch through the C++ part of the emulator. A run can be undone, so that another may follow."""

import ctypes
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from harness.gfx950 import accepted, dispatch, interface
from harness.gfx950.code_object import WAITS_AFTER_WRITE_BACKS, Kernel
from harness.gfx950.counts import Latencies, LaunchCounts, Tally, TimedChain
from harness.gfx950.dispatch import Triple
from harness.gfx950.host_calls import HostCalls
from harness.gfx950.interface import MOST_USER_REGISTERS, NO_WORKGROUP, POISON, Finding, HostThread, Race, Touch
from harness.gfx950.memory import FindBuffer, Memory
from harness.gfx950.program import Program
from harness.gfx950.timing.costs import cost_table
from harness.gfx950.timing.traces import Recorder, TracedLaunch

_YIELDS = 64  # Each makes all later workgroups wait, which is slow in a large grid.
_UNLIMITED = 2**64 - 1
_SPARE_TALLIES = 4  # One is for the end of the code, and the rest keep host threads off each other's cache lines.
_RACY_BYTES = np.dtype(interface.RacyBytes)
_TALLY = np.dtype(interface.Tally)
_FindRegion = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_uint64)
_ServeHostCalls = ctypes.CFUNCTYPE(None)


class Order(NamedTuple):
    """How a run is scheduled. Only `FORWARDS` uses several threads."""

    backwards: bool = False  # the highest waves and workgroups start first
    eager: bool = False  # a workgroup that waits looks at its flag again before all others have started


FORWARDS = Order()
BACKWARDS = Order(backwards=True)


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
    is_traced: bool = False
    chosen: tuple[int, ...] = ()  # the numbers of the workgroups that run, if not all do
    tracked: set[int] = field(default_factory=set)  # the addresses of the regions that were loaded and then written

    @property
    def resident_workgroups(self) -> int:
        return dispatch.resident_workgroups(self.kernel, math.prod(self.block), self.dynamic_lds)


class Replacement(NamedTuple):
    """The other values that a run's loads get, to show whether the results depend on what they read."""

    racy: np.ndarray  # of RacyBytes, in the order of `Execution.racy_loads`
    byte: int  # that the racy bytes read as
    most_loop_watches: int  # after which the run counts as endless; a wave is watched once in 1024 turns of a loop
    garbage: int  # the byte that LDS starts with, and that a load outside a tensor gets


def execute(
    launch: Launch, cores: int = 1, *, order: Order = FORWARDS, replacement: Replacement | None = None
) -> "Execution":
    """Run the launch. If it writes a region whose loads were not tracked, start it again with that region tracked."""
    while True:
        execution = Execution(launch, cores, order, replacement)
        too_late = execution.memory.stored_too_late()
        if not too_late:
            return execution
        execution.memory.undo()
        launch.tracked.update(too_late)


class Execution:
    """One run of a launch, and all that it recorded. Creating it makes the run."""

    def __init__(self, launch: Launch, cores: int, order: Order, replacement: Replacement | None) -> None:
        kernel = launch.kernel
        instruction_count = len(launch.program.instructions)
        prints = any(argument.kind == "hidden_hostcall_buffer" for argument in kernel.all_arguments)
        thread_count = 1
        if order == FORWARDS and not prints:
            thread_count = max(1, min(cores, math.prod(launch.grid)))

        self.launch = launch
        self.order = order
        self.memory = Memory(launch.find, thread_count, launch.tracked)
        self.memory.add_code(kernel)
        self.host_calls = HostCalls(self.memory) if prints else None

        # The C++ part fills these in. `state` has only their addresses, so they must live as long as the run.
        self.tallies = np.zeros((thread_count, instruction_count + _SPARE_TALLIES), _TALLY)
        self.host_threads = (HostThread * thread_count)()
        for host_thread, tallies in zip(self.host_threads, self.tallies, strict=True):
            host_thread.tallies = tallies.ctypes.data
        self.races = (Race * instruction_count)()
        self._racy = np.empty(0 if replacement else launch.limits.racy_spans, _RACY_BYTES)
        self.reads_fresh_lds = np.zeros(instruction_count, np.bool_)

        self.state = self._first_state()
        self._chosen = np.array(launch.chosen, np.uint64)
        self.state.chosen_workgroups = self._chosen.ctypes.data
        self.state.chosen_count = len(self._chosen)
        self._recorder = None
        if launch.is_traced and order == FORWARDS and not replacement:
            self._recorder = Recorder(
                math.prod(launch.grid), math.prod(launch.block), launch.resident_workgroups, self.state.scratch_bytes
            )
            self.state.traced_workgroups = self._recorder.workgroups.ctypes.data
            self.state.traced_count = len(self._recorder.workgroups)
            self.state.traces = ctypes.addressof(self._recorder.traces)
        if replacement:
            self.state.replaced = replacement.racy.ctypes.data
            self.state.replaced_count = len(replacement.racy)
            self.state.replacement_byte = replacement.byte
            self.state.garbage = replacement.garbage
            self.state.most_loop_watches = replacement.most_loop_watches
        self._run()

    def findings(self) -> list[Finding]:
        """Return the findings of all host threads, with those of the lowest workgroups first."""
        found = []
        for host_thread in self.host_threads:
            found += host_thread.findings[: host_thread.finding_count]
        return sorted(found, key=lambda finding: finding.workgroup)

    def racy_loads(self) -> np.ndarray:
        """Return the bytes that loads read in races, sorted by workgroup, wave, instruction and execution."""
        racy = self._racy[: self.state.racy_count]
        return racy[np.lexsort([racy["execution"], racy["instruction"], racy["wave"], racy["workgroup"]])]

    def count(self) -> LaunchCounts:
        """Sum the counts of all host threads."""
        totals = [_timed_chain(host_thread.total) for host_thread in self.host_threads]
        return LaunchCounts(
            tallies=self._summed_tallies(),
            loaded_bytes=self.memory.count(Touch.LOADED | Touch.UPDATED),
            stored_bytes=self.memory.count(Touch.STORED),
            workgroup_lines=sum(host_thread.workgroup_lines for host_thread in self.host_threads),
            chiplet_lines=sum(int(np.count_nonzero(records.cached)) for records in self.memory.records),
            longest=max(_timed_chain(host_thread.longest) for host_thread in self.host_threads),
            total=TimedChain._make(sum(values) for values in zip(*totals, strict=True)),
        )

    def traced(self, counts: LaunchCounts) -> TracedLaunch:
        """Return the traces of this run, with what the model of the chip needs of its counts."""
        assert self._recorder, "the launch was not traced"
        launch = self.launch
        stores = [tally for tally in counts.tallies if "_store" in tally.instruction.name]
        to_buffers = [tally for tally in stores if tally.instruction.encoding != "SCRATCH"]
        cached_bytes = sum(tally.bytes for tally in to_buffers if not tally.instruction.is_coherent)
        cached_share = cached_bytes / max(1, sum(tally.bytes for tally in to_buffers))
        uses_scratch = len(stores) > len(to_buffers)
        return TracedLaunch(
            units=self._recorder.unit_traces(),
            costs=cost_table(launch.program.instructions),
            addresses=[address for address, _ in launch.program.instructions],
            regions=self.memory.traced_regions(),
            workgroups=math.prod(launch.grid),
            resident_workgroups=launch.resident_workgroups,
            dirty_bytes=round(cached_share * counts.stored_bytes),
            scratch_bytes=launch.kernel.scratch * math.prod(launch.block) if uses_scratch else 0,
        )

    def _summed_tallies(self) -> list[Tally]:
        """Return a tally for each instruction that ran."""
        sums = {name: self.tallies[name].sum(axis=0).tolist() for name, _ in interface.Tally._fields_}
        tallies = []
        for position, (address, instruction) in enumerate(self.launch.program.instructions):
            if sums["executed"][position]:
                counts = {name: values[position] for name, values in sums.items()}
                tallies.append(Tally(address, instruction, **counts))
        return tallies

    def _first_state(self) -> interface.Launch:
        launch = self.launch
        kernel = launch.kernel
        program = launch.program
        latencies = Latencies()
        user_registers = self._user_registers()  # This adds the arguments' regions, so it comes before their count.
        # Without yields, no lock is ever found taken, no first look at a grid barrier ever finds it open, and the first
        # wave takes all the work from a queue.
        yields = _YIELDS if self.order == BACKWARDS and program.competes else 0
        return interface.Launch(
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
            most_resident=launch.resident_workgroups,
            user_registers=user_registers,
            cold_latency=latencies.cold,
            warm_latency=latencies.warm,
            lds_latency=latencies.lds,
            regions=ctypes.addressof(self.memory.regions),
            region_count=len(self.memory.names),
            host_threads=ctypes.addressof(self.host_threads),
            host_thread_count=len(self.host_threads),
            failed=NO_WORKGROUP,
            yields_left=yields,
            backwards=self.order.backwards,
            eager=self.order.eager,
            has_global_flags=program.has_global_flags,
            has_lds_flags=program.has_lds_flags,
            may_refill_early=accepted.may_refill_early(kernel),
            may_skip_write_back_wait=not kernel.code.has_symbol(WAITS_AFTER_WRITE_BACKS),
            record_budget=launch.limits.record_bytes,
            races=ctypes.addressof(self.races),
            racy=self._racy.ctypes.data,
            racy_room=len(self._racy),
            most_loop_watches=_UNLIMITED,
            garbage=POISON,
            reads_fresh_lds=self.reads_fresh_lds.ctypes.data,
        )

    def _user_registers(self) -> tuple[int, ...]:
        launch = self.launch
        host_buffer = self.host_calls.address if self.host_calls else 0
        data = dispatch.user_registers(
            launch.kernel, launch.grid, launch.block, launch.arguments, launch.dynamic_lds, host_buffer, self.memory
        )
        return tuple(np.frombuffer(data[: 4 * MOST_USER_REGISTERS], np.uint32).tolist())

    def _run(self) -> None:
        """Run all workgroups. Each run starts new threads, as a worker is a fork and threads do not survive that."""
        native = self.launch.native
        state = ctypes.byref(self.state)
        adding_a_region = threading.Lock()

        @_FindRegion
        def find_region(address: int) -> bool:
            with adding_a_region:
                found = self.memory.discover(address)
                self.state.region_count = len(self.memory.names)
            return found

        # The callbacks live until this method returns.
        serve_host_calls = _ServeHostCalls(self.host_calls.serve) if self.host_calls else _ServeHostCalls()
        self.state.find_region = _address_of(find_region)
        self.state.serve_host_calls = _address_of(serve_host_calls)

        if not native.begin_launch(state):
            raise MemoryError
        first, *others = self.host_threads
        with ThreadPoolExecutor(len(self.host_threads)) as pool:
            for host_thread in others:
                pool.submit(native.run_workgroups, state, ctypes.byref(host_thread))
            native.run_workgroups(state, ctypes.byref(first))
        native.finish_launch(state)


def _address_of(callback: Any) -> int | None:
    """Return a callback's address. ctypes.cast would make a reference cycle, which keeps a run's records alive."""
    return ctypes.c_void_p.from_buffer_copy(callback).value


def _timed_chain(chain: interface.Chain) -> TimedChain:
    return TimedChain._make(getattr(chain, name) for name in TimedChain._fields)
