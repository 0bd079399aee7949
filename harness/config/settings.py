"""The keys of harness.yaml, with their types and ranges. The built-in file gives their defaults and meanings."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from harness.config.typed_yaml import OrText
from harness.model.records import Case, Ranking
from harness.model.rules import RulesName
from harness.problem.spec import SEED_LIMIT

Guard = Literal["memory", "ordering", "subclass", "inputs", "tampering"]
TimedMode = Literal["leaderboard", "benchmark", "serving"]
FlushChoice = Literal["auto", "official", "fast"]
RulesChoice = Literal["auto", RulesName]

MAX_SECONDS = 1e6
Seconds = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
Share = Annotated[float, Meta(ge=0, le=1)]
MAX_ROUNDS = 100
Rounds = Annotated[int, Meta(ge=1, le=MAX_ROUNDS)]
Samples = Annotated[int, Meta(ge=1, le=100_000)]
SamplesOrNone = Annotated[int, Meta(ge=0, le=100_000)]


class VariantEntry(Struct):
    path: str
    description: str = ""
    target: str = ""  # If this is empty, the problem's target applies.


SHAPE_TEXT = "--shape"  # holds an entry that is written as for that option, until the settings are checked
WrittenCase = Annotated[Case, OrText(SHAPE_TEXT)]


class Cases(Struct):
    test: list[WrittenCase]
    benchmark: list[WrittenCase]


class Tolerance(Struct):
    rtol: Share
    atol: Annotated[float, Meta(ge=0, le=1e6)]


class Work(Struct):
    flops: str | None
    bytes: str | None


class ModeSettings(Struct):
    max_samples: Samples
    time_cap: Seconds
    warm_up_samples: SamplesOrNone
    warm_up_time_cap: Seconds


class ProtocolSettings(Struct):
    mode: TimedMode
    rules: RulesChoice
    flush: FlushChoice
    ranking_by: Ranking
    secret_seed: Annotated[int, Meta(ge=0, lt=SEED_LIMIT)] | None
    rounds: Rounds | None
    min_samples: Samples
    relative_error: Share
    wall_cap: Seconds
    leaderboard: ModeSettings
    benchmark: ModeSettings
    cpu_samples: Samples
    cpu_wall_cap: Seconds
    yardstick_samples: SamplesOrNone
    guards_off: list[Guard]


class Timeouts(Struct):
    test: Seconds
    benchmark: Seconds
    leaderboard: Seconds
    compile: Seconds


class ThresholdRule(Struct):
    threshold: str
    variant: str | None = None
    shape: str | None = None


class ResourceLimits(Struct, frozen=True):
    """What a change may cost on gfx950. UNSET is a key that the user left out, and None removes a limit."""

    more_spills: Annotated[int, Meta(ge=0)] | UnsetType | None = UNSET
    lost_occupancy: Annotated[int, Meta(ge=0)] | UnsetType | None = UNSET
    more_launches: Annotated[int, Meta(ge=0)] | UnsetType | None = UNSET
    keep_mfma: bool | UnsetType | None = UNSET


class CountLimits(Struct, frozen=True):
    """How much each count may grow, written like a threshold. UNSET and None are as in ResourceLimits."""

    estimate: str | UnsetType | None = UNSET
    instructions: str | UnsetType | None = UNSET
    mfma: str | UnsetType | None = UNSET
    requested_bytes: str | UnsetType | None = UNSET
    cache_lines: str | UnsetType | None = UNSET
    memory_bytes: str | UnsetType | None = UNSET
    bank_conflicts: str | UnsetType | None = UNSET
    waits: str | UnsetType | None = UNSET
    barriers: str | UnsetType | None = UNSET


class GateSettings(Struct):
    threshold: str
    imported_threshold: str
    thresholds: list[ThresholdRule]
    on_undecided: Literal["fail", "warn"]
    samples: Annotated[int, Meta(ge=2, le=100_000)]
    max_pairs: Annotated[int, Meta(ge=4, le=1000)]
    budget: Seconds
    import_paths: list[str]
    shared_paths: list[str]
    build: str | None
    resources: ResourceLimits = ResourceLimits()
    counts: CountLimits = CountLimits()


class SlurmSettings(Struct):
    partition: str | None
    account: str | None
    gpus: Annotated[int, Meta(ge=0, le=64)]
    cpus: Annotated[int, Meta(ge=1, le=1024)]
    time: str
    setup: list[str]
    options: dict[str, str]
    python: str | None
    variants_per_job: Annotated[int, Meta(ge=1)]
    parallel: Annotated[int, Meta(ge=1)]
    retries: Annotated[int, Meta(ge=0, le=100)]


class Settings(Struct):
    problem: str | None
    variants: dict[str, VariantEntry | str]
    aiter_source: str | None
    estimates: Literal["auto", "always", "on_request"]
    cases: Cases
    tolerance: Tolerance
    work: Work
    protocol: ProtocolSettings
    timeouts: Timeouts
    gate: GateSettings
    slurm: SlurmSettings
