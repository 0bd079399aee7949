"""How samples are taken: by each family of GPU MODE's evaluators as of reference-kernels f83cb92, and for serving."""

from dataclasses import dataclass, replace
from typing import Final, Literal

RulesName = Literal[
    "amd_202602",
    "amd",
    "bioml",
    "helion",
    "linalg",
    "linalg_cholesky",
    "nvidia",
    "nvidia_batch",
    "nvidia_group",
    "pmpp",
    "pmpp_v2",
    "serving",
]
DEFAULT_RULES: RulesName = "amd_202602"  # of the built-in problem, and of every run that names none
SERVING: Final = "serving"  # the rules that follow aiter's run_perftest, and their only timed mode
LARGEST_FLUSH = 16000 * 2**22  # bytes, which is 62.5 GiB
SEED_STEP = 13


@dataclass(frozen=True)
class Caps:
    """Where a case stops at the latest, and its warm-up: in samples, and in seconds of measured time."""

    samples: int
    seconds: float
    warm_up_samples: int = 100
    warm_up_seconds: float = 0.1


@dataclass(frozen=True)
class Batch:
    """Several inputs in one sample, called in turn after one flush. The sample is the time of one."""

    inputs: int
    bytes: int | None = None  # fewer inputs where they would take more than this
    seed_step: int = 42
    first_step: int = 42  # how far the first input's seed lies from the case's


@dataclass(frozen=True)
class Layers:
    """Inputs that stand for a model's layers of one shape. Each keeps its weights, and a sample calls each in turn."""

    count: int
    bytes: int  # fewer layers where their inputs would take more than this

    def count_for(self, input_bytes: int) -> int:
        """Return the number of layers whose inputs have this size."""
        return max(1, min(self.count, self.bytes // max(input_bytes, 1)))


# The count is aiter's. Kernels read about a sixth of an MXFP4 input, so the bytes outgrow any GPU's last cache.
SERVING_LAYERS = Layers(count=101, bytes=4 * 2**30)


@dataclass(frozen=True)
class Rules:
    """One evaluator's way of sampling. The worker's `Measurement` follows it."""

    # events: two device events around the call. host: the host's clock, until the device is idle.
    # graph: a captured graph of flushes and calls, less one of the flushes alone.
    # profiler: the sum of the kernels' own times, as torch's profiler reads them.
    clock: Literal["events", "host", "graph", "profiler"] = "events"
    flush_bytes: int = 0
    flush_value: int | None = None  # the 64-bit word that the flush writes; None for random numbers
    leaderboard: Caps = Caps(100, 30, warm_up_seconds=0.01)
    benchmark: Caps = Caps(100, 10)
    relative_error: float = 0.001
    min_samples: int = 3
    min_seconds: float = 0  # on the clock, before which only the cap on samples stops a case
    warms_every_case: bool = False  # in a ranked run; otherwise only the first
    seed_step: int | None = SEED_STEP  # a ranked sample has a new input, this far on; None: it keeps its inputs
    checks_benchmark: bool = False  # whether every sample is checked in benchmark mode too
    batch: Batch | None = None
    layers: Layers | None = None

    @property
    def counts_host_time(self) -> bool:
        """Whether host time can show in a sample. The largest flush outlasts any launches, and a graph has none."""
        return self.clock in ("events", "host") and self.flush_bytes < LARGEST_FLUSH

    @property
    def allows_extra_steps(self) -> bool:
        """Whether the harness may do work of its own between samples, such as a check of each.

        Such work leaves the host's caches cold. That cannot show where a sample is one call behind the largest flush.
        """
        return self.clock == "events" and not self.counts_host_time and self.batch is None


_PMPP_V2 = Rules(flush_bytes=2**28, flush_value=42)
_LINALG = replace(
    _PMPP_V2,
    leaderboard=Caps(1000, 30, 1000, 0.5),
    benchmark=Caps(200, 10, 200),
    min_seconds=0.1,
    warms_every_case=True,
    seed_step=None,
    checks_benchmark=True,
    batch=Batch(50, 2**28),
)
_NVIDIA = Rules(flush_bytes=2**32, leaderboard=Caps(1000, 30, 1000, 0.5), benchmark=Caps(200, 10, 200), min_seconds=0.1)
_NVIDIA_BATCH = replace(_NVIDIA, flush_bytes=LARGEST_FLUSH, warms_every_case=True, seed_step=None, batch=Batch(50))

RULES: dict[RulesName, Rules] = {
    "amd_202602": Rules(flush_bytes=LARGEST_FLUSH, benchmark=Caps(1000, 50)),
    "amd": Rules(clock="host"),
    "bioml": Rules(),
    # Its seconds are the length of one graph, which is replayed once for each sample.
    "helion": Rules(
        clock="graph",
        flush_bytes=2**28,
        flush_value=0,
        leaderboard=Caps(10, 0.2, 10, 0.02),
        benchmark=Caps(10, 0.1, 10, 0.02),
        min_samples=10,
    ),
    "linalg": _LINALG,
    "linalg_cholesky": replace(
        _LINALG,
        leaderboard=Caps(1000, 30, 20),
        benchmark=Caps(200, 10, 20),
        warms_every_case=False,
        batch=Batch(50, 2**28, first_step=0),
    ),
    "nvidia": _NVIDIA,
    "nvidia_batch": _NVIDIA_BATCH,
    "nvidia_group": replace(
        _NVIDIA_BATCH, leaderboard=Caps(100, 30, 50, 0.5), benchmark=Caps(100, 10), batch=Batch(15)
    ),
    "pmpp": Rules(
        clock="host",
        leaderboard=Caps(100, 30, 1000, 0.2),
        benchmark=Caps(100, 10, 1000, 0.2),
        relative_error=0.01,
        seed_step=0,
    ),
    "pmpp_v2": _PMPP_V2,
    "serving": Rules(clock="profiler", benchmark=Caps(20, 5, warm_up_samples=0), min_samples=10, layers=SERVING_LAYERS),
}
