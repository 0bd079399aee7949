"""The runs in a results folder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from harness.errors import HarnessError
from harness.model.audit import Audit
from harness.model.moments import in_utc
from harness.model.order import Order, in_order
from harness.model.records import TIMED_MODES, Environment, Git, Protocol, Run, Status
from harness.model.targets import MI355X, gpu_model
from harness.store.files import read_as, read_run
from harness.store.upgrade import may_lose_its_pass

RUNS_FOR_EACH_SOURCE = 5


class CatalogRow(Struct):
    """A result or a score without its samples."""

    variant: str
    status: Status
    source_sha256: str | None = None
    warnings: list[str] = []
    warning_codes: list[str] = []


class Header(Struct, kw_only=True):
    """A run without its samples."""

    id: str
    created: str
    order: Order | None = None
    label: str | None = None
    problem: str
    origin: str = "measured"
    complete: bool = True
    protocol: Protocol
    environment: Environment
    git: Git | None = None
    results: list[CatalogRow]
    scores: list[CatalogRow] = []
    audit: Audit | None = None

    def __post_init__(self) -> None:
        self.created = in_utc(self.created)

    @property
    def rows(self) -> list[CatalogRow]:
        return self.results + self.scores


@dataclass(frozen=True)
class Catalog:
    runs: list[tuple[Path, Header]]  # oldest first
    skipped: list[str]  # one message for each file that is not a readable run

    def runs_of(self, problem: str | None) -> list[tuple[Path, Header]]:
        """Return the runs of one problem, or with None those of all problems."""
        return [(path, header) for path, header in self.runs if problem in (None, header.problem)]


def run_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.[jJ][sS][oO][nN]") if not path.name.startswith("."))


def read_header(path: Path) -> Header:
    """Read a run without its samples. The statuses are those that `read_run` gives."""
    header = read_as(path, Header)
    if any(row.status == "pass" and may_lose_its_pass(row.warnings, row.warning_codes) for row in header.results):
        for row, result in zip(header.results, read_run(path).results, strict=True):
            row.status = result.status
    return header


def scan(folder: Path) -> Catalog:
    """Read the header of every run in a folder."""
    runs = []
    skipped = []
    for path in run_files(folder):
        try:
            runs.append((path, read_header(path)))
        except HarnessError as error:
            skipped.append(str(error))
    # Only the file's time can order runs of the same second that store no order.
    runs.sort(key=lambda entry: entry[0].stat().st_mtime_ns)
    return Catalog(oldest_first(runs), skipped)


def each_run(folder: Path, skip: Callable[[str], None]) -> Iterator[Run]:
    """Yield every run of a folder whole, in the order of writing. `skip` is told of each file that is no run."""
    for path in sorted(run_files(folder), key=lambda path: path.lstat().st_mtime_ns):
        try:
            yield read_run(path)
        except HarnessError as error:
            skip(str(error))


def oldest_first(runs: Iterable[tuple[Path, Header]]) -> list[tuple[Path, Header]]:
    entries = {id(header): (path, header) for path, header in runs}
    headers = in_order(header for _, header in entries.values())
    return [entries[id(header)] for header in headers]


def latest_timed(folder: Path, problem: str) -> Path:
    """Return the problem's newest run in a mode that takes times, whatever was tested or inspected since."""
    for path, header in reversed(scan(folder).runs_of(problem)):
        if header.protocol.mode in TIMED_MODES:
            return path
    raise HarnessError(f"{folder} holds no timed run of {problem}. `harness bench` or `harness import` makes one.")


def counterparts(run: Run, entries: Iterable[tuple[Path, Header]]) -> list[Run]:
    """Return the runs that set this run's estimates beside real MI355X times, or its real times beside estimates.

    They have the same sources and mode, and the newest comes first. `entries` are given oldest first. Each source gets
    only its newest few runs, so that a long history stays cheap.
    """
    is_real = _is_on_mi355x(run)
    sources = [row.source_sha256 for row in run.results if is_real or row.estimate]
    sources += [row.source_sha256 for row in run.scores]
    room = {source: RUNS_FOR_EACH_SOURCE for source in sources if source}
    found = []
    for path, header in reversed(list(entries)):
        if header.problem != run.problem or header.protocol.mode != run.protocol.mode:
            continue
        shared = {row.source_sha256 for row in header.rows if row.source_sha256 and room.get(row.source_sha256)}
        if not shared or _is_on_mi355x(header) == is_real:
            continue
        with suppress(HarnessError):  # it is damaged past its header, which the commands that show it report
            found.append(read_run(path))
        for source in shared:
            room[source] -= 1
    return found


def stored_counterparts(run: Run, folder: Path) -> list[Run]:
    """Return a run's `counterparts` in a folder. The folder is read only if the run can have any."""
    if not _is_on_mi355x(run) and not any(row.estimate for row in run.results):
        return []
    return counterparts(run, scan(folder).runs)


def _is_on_mi355x(run: Run | Header) -> bool:
    return gpu_model(run.environment.device) is MI355X
