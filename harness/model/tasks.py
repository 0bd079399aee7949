"""The tasks that a worker can be given. Each is a small struct with its own options.

Most tasks take the same steps on every case of a variant, and list them in `run`. The supervisor imports this module
too, so it is free of torch.
"""

from typing import ClassVar, Protocol

from msgspec import Struct

from harness.model.probes import Probe
from harness.model.records import Case
from harness.model.variant import Variant


class CaseSteps(Protocol):
    """The steps that a task can take on one case. `worker/case/runner.py` implements and describes them."""

    @property
    def emulated(self) -> bool: ...
    @property
    def needs_warm_up(self) -> bool: ...
    def check(self) -> None: ...
    def inspect(self) -> None: ...
    def read_parameters(self, names: list[str]) -> None: ...
    def warm_up(self) -> None: ...
    def restart(self) -> None: ...
    def measure(self) -> None: ...
    def compare_flushes(self) -> None: ...
    def profile(self, trace_folder: str) -> None: ...
    def probe(self) -> None: ...
    def check_ranked_calls(self) -> None: ...
    def count(self) -> None: ...
    def count_if_missing(self) -> None: ...


class BaseTask(Struct, tag=True, kw_only=True):
    """What the supervisor and the worker need to know about every task."""

    # Whether its workers may use one GPU at the same time. Anything that takes times needs the GPU to itself.
    shares_gpu: ClassVar[bool] = False
    # Whether the worker records the files that it reads, which costs a little host time.
    records_reads: ClassVar[bool] = False
    # Whether it holds a variant to the calls of a ranked run, in leaderboard mode.
    is_ranked: ClassVar[bool] = False
    # What progress lines call a job that has no variant.
    title: ClassVar[str] = ""
    # Whether its cases and builds are too many for a progress line each.
    has_many_cases: ClassVar[bool] = False


class CaseTask(BaseTask):
    """A task that takes the same steps on each case."""

    def run(self, case: CaseSteps) -> None:
        raise NotImplementedError


class Check(CaseTask, kw_only=True):
    """Check the answers and run the guards, without timing."""

    shares_gpu = True
    records_reads = True
    is_ranked = True

    precompile: list[Case] = []  # called once after the cases, only to fill the compilers' caches
    rivals: list[Variant] = []  # the variants that this one may later share a worker with; they are not loaded
    may_refuse: list[Case] = []  # cases that the leaderboard does not have, which the variant may turn down
    dump_folder: str | None = None  # where the cases with a wrong output are saved
    pdb: bool = False  # the worker gets the terminal, and has no time limit

    def run(self, case: CaseSteps) -> None:
        case.check()
        case.probe()
        case.check_ranked_calls()
        case.count_if_missing()


class CheckAutotuned(CaseTask, kw_only=True):
    """Check only the answers, with autotuning forced to choose the given configurations."""

    shares_gpu = True
    records_reads = True
    is_ranked = True

    choice: dict[str, str]  # the configuration that wins, by the kernel's name

    def run(self, case: CaseSteps) -> None:
        case.check()
        case.check()  # unlike the first call, this one follows no trial runs and no `reset_to_zero`


class Time(CaseTask, kw_only=True):
    """Take one round of samples, with all of the checks."""

    is_ranked = True

    round: int = 0  # which round this is, counted from 0

    def run(self, case: CaseSteps) -> None:
        if case.needs_warm_up:
            case.warm_up()
            case.probe()  # now, before the measurement starts on the same input again
            if case.emulated:  # an emulated case has only one sample, and the warm-up took it
                case.check_ranked_calls()
                case.count_if_missing()
                return
            case.restart()
        case.measure()
        case.probe()
        case.check_ranked_calls()
        case.count_if_missing()


class Count(CaseTask):
    """Check the answer, and count what the kernels do in the emulator."""

    def run(self, case: CaseSteps) -> None:
        case.check()
        case.count()


class Profile(CaseTask, kw_only=True):
    """Check the variant, and time or count each of its kernels."""

    trace_folder: str

    def run(self, case: CaseSteps) -> None:
        case.check()
        case.profile(self.trace_folder)
        case.probe()
        case.count_if_missing()


class Inspect(CaseTask, kw_only=True):
    """Compile the kernels for gfx950, without running them."""

    keep_isa: bool = False  # whether each launch keeps its assembly

    def run(self, case: CaseSteps) -> None:
        case.inspect()


class ReadParameters(Inspect, kw_only=True):
    """See which values the variant gives these parameters by itself. They come back as the result's `params`."""

    names: list[str]

    def run(self, case: CaseSteps) -> None:
        case.read_parameters(self.names)


class LogGemms(Inspect):
    """Compile as an inspection does, and log the calls of aiter's GEMMs."""


class CheckTables(CaseTask, kw_only=True):
    """Copy a folder into the worker's aiter, check the answer, and log the calls of aiter's GEMMs."""

    folder: str

    def run(self, case: CaseSteps) -> None:
        case.check()


class CompareFlushes(CaseTask):
    """Take samples under the official flush and under the fast flush, in turn."""

    def run(self, case: CaseSteps) -> None:
        case.check()
        case.compare_flushes()


class Alternate(BaseTask, kw_only=True):
    """Time the job's variant and its rivals in one worker, a sample of each in turn."""

    records_reads = True
    is_ranked = True

    rivals: list[Variant]
    round: int  # which round this is, counted from 0


class RunEvaluator(BaseTask):
    """Give the variant to the problem folder's own eval.py."""


class MeasureYardsticks(BaseTask):
    """Time the problem's floors and its library GEMM. The job has no variant."""

    title = "yardsticks"


class SelfTest(BaseTask):
    """Compare aiter's calls with our reference. The job has no variant."""

    title = "selftest"


class SurveyAiter(BaseTask, kw_only=True):
    """Ask the checkout of aiter about its tables. The job has no variant."""

    title = "aiter"

    files: list[tuple[str, int, int]]  # the operator, n and k of each Triton configuration file
    kernels: bool  # whether gemm_a4w4's kernels are wanted too


class ListConfigurations(BaseTask):
    """Find the configurations that the job's checkout of aiter ships. The job has no variant."""

    title = "listing aiter's configurations"
    has_many_cases = True


class RunProbes(BaseTask, kw_only=True):
    """Run configurations of the job's checkout of aiter. Its variant is only a name, and each case numbers a probe."""

    has_many_cases = True

    probes: dict[int, Probe]


Task = (
    Check
    | CheckAutotuned
    | Time
    | Count
    | Profile
    | Inspect
    | ReadParameters
    | LogGemms
    | CheckTables
    | CompareFlushes
    | Alternate
    | RunEvaluator
    | MeasureYardsticks
    | SelfTest
    | SurveyAiter
    | ListConfigurations
    | RunProbes
)
