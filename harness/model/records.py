"""A run as it is stored: one JSON file. Times are nanoseconds."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from harness.model.audit import Audit
from harness.model.diagnostics import DETAILS, SEVERITIES, Code, Severity
from harness.model.findings import Diagnosis
from harness.model.launches import Estimate, Launch
from harness.model.moments import in_utc
from harness.model.order import Order
from harness.model.rules import DEFAULT_RULES, RulesName
from harness.model.sweeps import Sweep
from harness.model.targets import (
    ANY_TARGET as ANY_TARGET,
    BACKENDS,
    GFX950,
    Backend,
    BackendName,
    Fidelity as Fidelity,
    model_key,
)

FORMAT = 1

Mode = Literal["test", "benchmark", "leaderboard", "serving", "profile", "inspect"]
CaseSet = Literal["test", "benchmark"]
Flush = Literal["official", "fast", "none"]
Status = Literal["pass", "fail", "error", "timeout", "unsupported", "unverified"]
ExecutorName = Literal["local", "slurm"]
Ranking = Literal["geom", "mean", "last"]
Scalar = bool | int | float | str
Value = Scalar | tuple[Scalar, ...]
Case = dict[str, Value]
Params = dict[str, Value | None]  # what tuning has chosen for a variant on one case
Shape = tuple[tuple[str, Value], ...]

FAILURES: tuple[Status, ...] = ("fail", "error", "timeout")
ANSWERED: tuple[Status, ...] = ("pass", "unverified")  # every answer that was checked was right
TIMED_MODES: tuple[Mode, ...] = ("leaderboard", "benchmark", "serving")
REPEAT = "#"  # a key that numbers the cases of a problem which differ by their seed alone, from the second on
LAYER = "@layer"  # a key that names the model's layers which have this shape; it is no argument of the problem


def shape_of(case: Case) -> Shape:
    """Return what identifies a case across runs: its arguments without the seed, in any order."""
    return tuple(sorted((key, value) for key, value in case.items() if key not in ("seed", LAYER)))


def shape_label(case: Case) -> str:
    """Return a label such as `4x2880x512` for a GEMM, and `key=value` pairs for any other case."""
    shape = {key: value for key, value in case.items() if key not in ("seed", REPEAT, LAYER)}
    if set(shape) - {"values"} == {"m", "n", "k"}:
        label = f"{shape['m']}x{shape['n']}x{shape['k']}"
        if "values" in shape:
            label += f":{shape['values']}"
    else:
        label = ",".join(f"{key}={value_label(value)}" for key, value in shape.items()) or "case"
    if REPEAT in case:
        label += f"{REPEAT}{case[REPEAT]}"
    return label


def case_label(case: Case) -> str:
    """Return the shape's label after the name of its layer, if it has one. This is for readers, and is no key."""
    return f"{case[LAYER]} {shape_label(case)}" if LAYER in case else shape_label(case)


def value_label(value: Value) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return str(value)


def reseeded(case: Case, step: int) -> Case:
    """Return the case with its seed moved on by `step`, if it has a seed."""
    seed = case.get("seed")
    if not isinstance(seed, int):
        return case
    return {**case, "seed": seed + step}


class Stats(Struct, kw_only=True):
    """The leaderboard's statistics. `std` divides by n - 1 and `err` is std / sqrt(runs).

    Of several rounds, `mean` is the mean of their means, and `err` is no less than the standard error of those.
    """

    runs: int | None = None
    mean: float
    std: float | None = None
    err: float | None = None
    best: float | None = None
    worst: float | None = None


class Round(Struct, kw_only=True):
    """The samples of one worker process on one set of buffers, in the order taken."""

    samples: list[float]
    retaken: int = 0  # samples dropped because host time leaked into them, or the timer read zero or less
    seconds: float | None = None  # wall time of the sampling, with flushes and checks
    shared: bool = False  # they took turns, in one process, with those of the same round of a gate's other side


class KernelTime(Struct, kw_only=True):
    """One launch of a profiled call, and the idle time before it."""

    name: str
    time: float
    gap: float


class Warned(Struct, kw_only=True):
    """A record with warnings. `warning_codes[i]` is the code of `warnings[i]`."""

    if TYPE_CHECKING:  # each record declares them, at their place in its JSON
        warnings: list[str]
        warning_codes: list[str]

    @property
    def coded_warnings(self) -> dict[str, str]:
        """Each warning's text, with its code."""
        return dict(zip(self.warnings, self.warning_codes, strict=True))

    @property
    def concerns(self) -> list[str]:
        """The warnings without those that are only details."""
        return [text for text, code in self.coded_warnings.items() if code not in DETAILS]

    def warnings_with(self, code: Code) -> list[str]:
        return [text for text, its_code in self.coded_warnings.items() if its_code == code]

    def warn(self, text: str, code: Code) -> None:
        self.add_warnings({text: code})

    def add_warnings(self, warnings: Mapping[str, str]) -> None:
        self.set_warnings({**self.coded_warnings, **warnings})

    def set_warnings(self, warnings: Mapping[str, str]) -> None:
        self.warnings = list(warnings)
        self.warning_codes = list(warnings.values())


class Result(Warned, kw_only=True):
    """One variant on one case."""

    variant: str
    source_sha256: str | None = None
    portable_sha256: str | None = None
    params: Params = {}
    set: CaseSet
    case: Case
    device: str = ""
    device_id: str | None = None  # a digest of the machine's name, and the GPU's PCI address
    fidelity: Fidelity
    stand_in: bool = False  # the GEMM that was timed is ours, not aiter's
    calls: list[str] = []  # the stand-ins and emulators that the variant used
    autotuned: dict[str, list[str]] = {}  # by Triton kernel, the autotune configurations that fit, where several do
    status: Status
    official_status: Status | None = None  # the evaluator's verdict, which ignores our guards
    code: str | None = None  # why it did not pass
    message: str = ""
    import_error: bool = False  # the variant's exception or last output tells of an ImportError
    warnings: list[str] = []
    warning_codes: list[str] = []
    max_error: float | None = None
    not_finite: bool = False  # a wrong element is NaN or infinite, so there is no `max_error`
    tolerance_used: float | None = None  # by the worst element: above 1 it fails
    diagnosis: Diagnosis | None = None  # of a wrong output
    stats: Stats | None = None
    host_time: float | None = None  # the part of the mean in which the device waited for the host, where that counts
    rounds: list[Round] = []
    kernels: list[KernelTime] = []
    launches: list[Launch] = []  # what one call launches on gfx950
    estimate: Estimate | None = None  # from the counts of those launches
    strays: list[str] = []  # in a gate: files of the user's that were read from outside the side's own copy

    def refuse(self, status: Status, code: str | None, message: str) -> None:
        """Replace the verdict, ours and the evaluator's alike."""
        self.status = status
        self.official_status = status
        self.code = code
        self.message = message

    @property
    def concerns(self) -> list[str]:
        """The warnings that are neither details nor told by the message."""
        return [text for text in super().concerns if text not in self.message]

    @property
    def findings(self) -> dict[str, str]:
        """The warnings that bear on a verdict. A load outside a tensor is a note, but a gate fails a new one."""
        bearing = {*self._warnings_of("failure"), *self._warnings_of("unverified"), *self.warnings_with("load-outside")}
        return {text: code for text, code in self.coded_warnings.items() if text in bearing}

    @property
    def skipped(self) -> bool:
        """Whether the case was never meant to run here, so that it needs no verdict."""
        return self.code in ("wrong-target", "shape-refused")

    def apply_severities(self) -> None:
        """Take the pass away if a warning is more than a note. The first of the worst warnings gives the code."""
        if self.status not in ANSWERED:
            return
        if failures := self._warnings_of("failure"):
            self.refuse("fail", next(iter(failures.values())), "\n".join(failures))
        elif doubts := self._warnings_of("unverified"):
            self.status = "unverified"
            self.code = next(iter(doubts.values()))
            self.message = "\n".join(doubts)

    def _warnings_of(self, severity: Severity) -> dict[str, str]:
        return {text: code for text, code in self.coded_warnings.items() if SEVERITIES.get(code) == severity}


class Score(Struct, kw_only=True):
    """A variant of which only the outcome is known, and no result by case: popcorn's JSON report holds no more."""

    variant: str
    source_sha256: str | None = None
    status: Status
    score: float | None = None  # over the plan's benchmark cases
    message: str = ""


class Yardsticks(Struct, kw_only=True):
    """What one benchmark case is held against: its size, and reference times taken in the same run."""

    case: Case
    flops: int | None = None
    bytes: int | None = None
    launch: Stats | None = None  # an empty kernel
    read: Stats | None = None  # a kernel that reads the weights once
    library: Stats | None = None  # cuBLAS or hipBLASLt in bfloat16


class Limits(Struct, kw_only=True, frozen=True):
    """A stopping rule."""

    min_samples: int
    max_samples: int
    relative_error: float
    time_cap: float  # seconds of measured time
    wall_cap: float  # seconds on the clock
    min_seconds: float = 0  # on the clock, before which only `max_samples` stops a case

    @classmethod
    def exactly(cls, count: int) -> "Limits":
        """Return a rule that takes exactly `count` samples."""
        return cls(min_samples=count, max_samples=count, relative_error=0, time_cap=0, wall_cap=0)


class Protocol(Struct, kw_only=True):
    """What has to be equal before two times are compared: mode, rules, flush and stopping rule."""

    mode: Mode
    rules: RulesName = DEFAULT_RULES  # whose evaluator the samples were taken after
    flush: Flush
    official_flush_bytes: int | None = None
    fast_flush_bytes: int | None = None
    limits: Limits | None = None
    warm_up: Limits | None = None
    rounds: int = 1  # that `bench` takes of each case, each in a new worker
    rtol: float | None = None
    atol: float | None = None
    guards_off: list[str] = []
    ranking_by: Ranking = "geom"  # the score: the geometric mean of the benchmark times, their mean, or the last one
    problem_sha256: str | None = None  # of a problem folder's files; None for the built-in problem


class Environment(Struct, kw_only=True):
    """The device, and the versions of the software."""

    device: str  # the model's name
    backend: BackendName | None = None
    arch: str | None = None  # gfx950, sm_90, x86_64
    units: int | None = None  # compute units, multiprocessors or cores
    memory: int | None = None
    last_level_cache: int | None = None
    driver: str | None = None
    runtime: str | None = None  # ROCm or CUDA version
    python: str | None = None
    torch: str | None = None
    triton: str | None = None
    aiter: str | None = None  # the version on ROCm, elsewhere the commit of a checkout; None for our stand-in
    aiter_binaries: str | None = None  # without ROCm, the commit of the ASM GEMM's binaries; None for our stand-in

    @property
    def model(self) -> str:
        """A key that is equal for two devices whose times may be compared."""
        return model_key(self.device, self.arch if self.backend == "rocm" else None, self.units)

    @property
    def platform(self) -> Backend:
        """The back end's properties. A run that names none was imported from a leaderboard, and ran natively."""
        return BACKENDS[self.backend or "rocm"]


class Git(Struct, kw_only=True):
    """The commit that a run was made at."""

    commit: str | None = None
    dirty: bool = False
    subject: str | None = None
    committed: str | None = None


class PlannedVariant(Struct, kw_only=True):
    """A variant that the run set out to measure."""

    name: str
    path: str  # relative to the workspace; only the file's name if it lies outside
    source_sha256: str
    target: str = GFX950
    named: bool = False  # asked for on the command line
    by_path: bool = False  # asked for as a file, and not by a registered name


class Options(Struct, kw_only=True):
    """The options of the command that still matter once the run has begun."""

    problem: str | None = None  # the folder of --problem, written as a variant's path is
    edges: bool = False
    seeds: int = 0
    rounds: int | None = None  # only if they were given, and not taken from the settings
    official: bool = False
    executor: ExecutorName = "local"
    sweep: Sweep | None = None  # only if the shapes came from a list, a file or a model


class Plan(Struct, kw_only=True):
    """What the run set out to do, so that `bench --resume` can finish it."""

    variants: list[PlannedVariant]
    cases: dict[CaseSet, list[Case]]
    options: Options | None = None  # None in an imported run


class Pairing(Struct, kw_only=True):
    """Marks a side of a gate. Its rounds were taken in turn with those of another run."""

    side: Literal["base", "new"]
    partner: str  # that run's id
    looks: int  # how many times the gate could have stopped, which its intervals allow for


class EstimatedChange(Struct, kw_only=True):
    """The verdict of the MI355X estimates on one shape, or on the score. It is no measurement."""

    verdict: str  # same, faster, slower or undecided
    ratio: float | None = None  # new over old, with its range; None between two versions of the model
    low: float | None = None
    high: float | None = None


class Verdicts(Struct, kw_only=True):
    """What `watch` found, against the last good version. Shapes go by their labels, and the score by `score`."""

    base: str  # the id of that version's own run
    outcome: str  # of the variant, as in a gate
    shapes: dict[str, str] = {}  # same, faster, slower or undecided, where times were judged
    ratios: dict[str, float] = {}  # of those times, new over old
    details: list[str] = []
    estimated: bool = False  # the outcome is the verdict of the estimates
    estimates: dict[str, EstimatedChange] = {}  # where both versions have one


class Note(Struct, kw_only=True):
    """What a user wrote about a version."""

    text: str
    variant: str | None = None  # None for whichever of the run's variants changed


class Run(Warned, kw_only=True):
    """The results of one invocation."""

    format: int = FORMAT
    id: str
    created: str
    order: Order | None = None
    label: str | None = None  # the user's name for this version of the code
    notes: list[Note] = []
    harness: str
    problem: str
    origin: Literal["measured", "imported"] = "measured"
    complete: bool = True
    command: list[str] = []  # the arguments of `harness` that repeat the run
    warnings: list[str] = []
    warning_codes: list[str] = []
    protocol: Protocol
    environment: Environment
    git: Git | None = None
    plan: Plan | None = None
    pairing: Pairing | None = None
    verdicts: Verdicts | None = None
    accepted: dict[str, str] = {}  # variants that a gate was told to let through, with the reason
    yardsticks: list[Yardsticks] = []
    controls: list[Result] = []  # `baseline` on each device, where several shared the run
    official: list[Result] = []  # what the problem's own evaluator found, under `bench --official`
    scores: list[Score] = []
    audit: Audit | None = None  # of `harness audit`, whose runs have no results
    results: list[Result]

    def __post_init__(self) -> None:
        self.created = in_utc(self.created)

    @property
    def options(self) -> Options:
        """The options of the plan. A run without a plan was made with none."""
        if self.plan and self.plan.options:
            return self.plan.options
        return Options()
