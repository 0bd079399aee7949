"""A job: one task on some cases, as the supervisor hands it to a worker."""

from msgspec import Struct

from harness.model.records import Case, CaseSet, Params, Protocol
from harness.model.tasks import Check, Task
from harness.model.variant import Variant


class TunedCase(Struct):
    """The tuned parameters that one case runs with."""

    case: Case
    params: Params
    warnings: list[str]  # why the parameters may be out of date


class Tuned(Struct):
    """Says that tuned parameters were written into the source of a job's variant."""

    file_sha256: str  # of the variant's file, without the parameters
    cases: list[TunedCase]


class CandidateSource(Struct):
    """A source that tuning tries in place of the variant's own. Its worker stays for further candidates."""

    source: bytes
    needs_new_worker: bool = False  # a worker that had run other candidates could not import it


class Job(Struct, kw_only=True):
    """The work of one worker. In tuning, a worker does one job for each candidate."""

    task: Task
    variant: Variant | None
    set: CaseSet
    cases: list[Case]
    protocol: Protocol
    timeout: float  # seconds for each case, without compiling
    compile_timeout: float
    problem: str | None = None  # a problem's folder; None for the built-in problem
    aiter_source: str | None = None
    import_paths: list[str] = []  # absolute folders, which come first on Python's import path
    tuned: Tuned | None = None
    candidate: CandidateSource | None = None
    is_sweep: bool = False  # a shape that the variant turns down is then `unsupported`, and no error
    ticket: int = 0  # a number by which the caller recognises the job among the outcomes

    @property
    def name(self) -> str:
        """What progress lines call the job."""
        return self.variant.name if self.variant else self.task.title

    @property
    def is_ranked(self) -> bool:
        """Whether the variant has to pass calls on new inputs, as a ranked run and a server bring them."""
        return self.task.is_ranked and self.set == "benchmark" and self.protocol.mode in ("leaderboard", "serving")

    @property
    def has_debugger(self) -> bool:
        return isinstance(self.task, Check) and self.task.pdb


class Script(Struct, kw_only=True):
    """What `harness run` runs. Its job only carries the settings, and names the script as its variant."""

    job: Job
    module: str | None  # to run in place of a file
    profile: bool
