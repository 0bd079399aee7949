"""What one call of a variant would launch on gfx950, as the compiler describes it and the emulator counts it."""

from typing import Literal

from msgspec import Struct

NO_LINE = "(no source line)"  # in `Launch.by_line`, for code that is from no file of the user's

Flaw = Literal[
    "spills",
    "atomics",
    "scattered_accesses",
    "bank_conflicts",
    "late_loads",
    "idle_units",
    "few_resident",
    "vector_work",
]


class Resources(Struct, kw_only=True):
    """What a kernel takes from a compute unit. Registers and scratch are per lane, LDS is per workgroup."""

    vgprs: int
    agprs: int
    sgprs: int
    lds: int  # bytes, static and dynamic together
    vgpr_spills: int
    sgpr_spills: int
    scratch: int  # bytes
    occupancy: int  # waves per SIMD, at most 8, with registers and LDS counted
    mfma: dict[str, int] = {}  # how often each matrix instruction stands in the code

    @property
    def spills(self) -> int:
        return self.vgpr_spills + self.sgpr_spills


class Chain(Struct, kw_only=True):
    """Steps of a workgroup that each wait for the one before."""

    issue: int = 0  # cycles
    cold_trips: int = 0  # loads of lines that the workgroup had not touched
    warm_trips: int = 0  # other loads, and stores
    lds_trips: int = 0


class Counts(Struct, kw_only=True, omit_defaults=True):
    """What a launch did in the emulator, exactly. An instruction counts once for each wave that ran it."""

    instructions: dict[str, int] = {}  # by scalar, vector, mfma, memory, scalar_memory, lds, branch, wait and barrier
    issue_cycles: dict[str, int] = {}  # the same classes
    code_bytes: int = 0  # of the instructions that ran
    requested_bytes: int = 0  # by the active lanes of memory instructions
    lines: int = 0  # of 128 bytes, counted anew for each wave's access
    workgroup_lines: int = 0  # distinct for each workgroup: what the L1 caches must fetch
    chiplet_lines: int = 0  # distinct for each of the eight chiplets: what the L2 caches must fetch
    loaded_bytes: int = 0  # distinct
    stored_bytes: int = 0  # distinct
    lds_cycles: int = 0
    bank_conflicts: int = 0  # the LDS cycles that conflicts added
    workgroups: int = 0
    resident_workgroups: int = 0  # how many fit on the chip at once
    longest_chain: Chain | None = None  # of all workgroups
    total_chain: Chain | None = None  # each workgroup's longest, summed


class Gain(Struct, kw_only=True):
    """What a kernel would save without one flaw."""

    ns: float
    line: str | None = None  # of the source, where the flaw is worst


class Timing(Struct, kw_only=True):
    """What our model of the chip expects of a kernel, in nanoseconds. It is no measurement."""

    by_cause: dict[str, float]  # These add up to the kernel's time. report/breakdown_text.py names them.
    by_line: dict[str, dict[str, float]] = {}  # the same, for the source lines that take longest
    gains: dict[Flaw, Gain] = {}

    @property
    def ns(self) -> float:
        return sum(self.by_cause.values())


class Launch(Struct, kw_only=True):
    """One launch. A library call has only a name and its operands' bytes, as we do not run AMD's kernel for it."""

    kind: Literal["triton", "hip", "asm", "library"]  # asm: one of aiter's binaries
    name: str
    grid: tuple[int, int, int] | None = None  # workgroups
    threads: int | None = None  # per workgroup
    resources: Resources | None = None
    compiler: str | None = None  # name and version: figures compare only under the same one
    isa: str | None = None  # the assembly, on request
    counts: Counts | None = None
    by_line: dict[str, Counts] = {}  # in a profile, under "mine.py:41"
    timing: Timing | None = None  # of an emulated kernel that was counted


class Estimate(Struct, kw_only=True):
    """What the run's timer would read on an MI355X, by our model of the chip. It is no measurement."""

    ns: float
    low: float  # the range is the model's error on kernels that its fit did not see
    high: float
    model: int  # its version
    by_cause: dict[str, float] = {}  # nanoseconds that add up to `ns`. The first model left this empty.
    by_launch: list[float] = []  # the nanoseconds of each of the call's launches. Likewise, and a score has none.
    stand_in: bool = False  # our stand-in did the GEMM, and the range allows for that


def counted(launches: list[Launch]) -> bool:
    """Whether these are the launches of a call that ran, with their counts."""
    return bool(launches) and all(launch.counts is not None for launch in launches)
