"""The runs in a results folder, and what a RUN on the command line means."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from harness import git
from harness.errors import AmbiguousRun, HarnessError
from harness.model.moments import in_utc
from harness.model.order import Order, in_order
from harness.model.records import FAILURES, TIMED_MODES, Environment, Git, Protocol, Run, Status
from harness.model.targets import MI355X, gpu_model
from harness.store.files import read_as, read_run

SHORTEST_HASH = 7
RUNS_A_SOURCE = 5


class CatalogRow(Struct):
    variant: str
    status: Status
    source_sha256: str | None = None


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
        """None stands for every problem."""
        return [(path, header) for path, header in self.runs if problem in (None, header.problem)]


def run_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.[jJ][sS][oO][nN]") if not path.name.startswith("."))


def scan(folder: Path) -> Catalog:
    runs, skipped = [], []
    for path in run_files(folder):
        try:
            runs.append((path, read_as(path, Header)))
        except HarnessError as error:
            skipped.append(str(error))
    # Only the file's time can settle runs of one second that store no order.
    return Catalog(oldest_first(sorted(runs, key=lambda item: item[0].stat().st_mtime_ns)), skipped)


def oldest_first(runs: Iterable[tuple[Path, Header]]) -> list[tuple[Path, Header]]:
    entries = {id(header): (path, header) for path, header in runs}
    return [entries[id(header)] for header in in_order(header for _, header in entries.values())]


def find_run(reference: str, folder: Path, problem: str | None = None) -> Path:
    """A path, `latest`, a label, a run id or its prefix, a git revision (its newest run), or a source's hash.

    With `problem`, all but a path and an id stand for that problem's runs only.
    """
    return find_runs([reference], folder, problem)[0]


def find_runs(references: Sequence[str], folder: Path, problem: str | None = None) -> list[Path]:
    """As `find_run`. Where a version has several runs, one is taken of a device and mode that all the others have."""
    files = [_file(reference, folder) for reference in references]
    if all(files):
        return list(filter(None, files))
    catalog = scan(folder)
    choices = [
        [(file, read_as(file, Header))] if file else _choices(reference, catalog, folder, problem)
        for reference, file in zip(references, files, strict=True)
    ]
    by_kind = [{_kind(header): path for path, header in reversed(runs)} for runs in choices]
    shared = (_kind(header) for runs in choices[-1:] for _, header in runs)
    kind = next((kind for kind in shared if all(kind in paths for paths in by_kind)), None)
    return [paths[kind] if kind else runs[0][0] for paths, runs in zip(by_kind, choices, strict=True)]


def _file(reference: str, folder: Path) -> Path | None:
    for path in (Path(reference), folder / f"{reference}.json"):
        if len(reference.encode(errors="replace")) < 240 and path.is_file():
            return path
    if reference.lower().endswith(".json"):
        raise HarnessError(f"{reference}: no such file.")
    return None


def _choices(reference: str, catalog: Catalog, folder: Path, problem: str | None) -> list[tuple[Path, Header]]:
    """The runs that a reference may stand for, the likeliest first."""
    word, own, which = reference.lower(), catalog.runs_of(problem), f" of {problem}" if problem else ""
    if not catalog.runs:
        raise HarnessError(f"No run '{reference}': {folder} holds none. `harness bench` makes one.")
    if word == "latest":
        if not own:
            raise HarnessError(f"{folder} holds no run{which}. `harness bench` makes one.")
        return own[-1:]
    labelled = [run for run in own if run[1].label == reference]
    labelled = labelled or [run for run in own if run[1].label and run[1].label.lower() == word]
    by_id = {header.id: (path, header) for path, header in catalog.runs if word and header.id.startswith(word)}
    if by_id and not labelled:
        if len(by_id) > 1:
            some = ", ".join(list(by_id)[:3])
            raise AmbiguousRun(f"'{reference}' starts {len(by_id)} run ids ({some}). Give more of it.")
        return list(by_id.values())
    commit = git.resolve(reference, folder)
    if at_commit := [run for run in reversed(own) if commit and run[1].git and run[1].git.commit == commit]:
        return [min(at_commit, key=lambda run: bool(run[1].git and run[1].git.dirty))]  # clean goes before newer
    if version := labelled or [run for run in own if variants_with_hash(run[1], word)]:
        return _of_version(version)
    if commit:
        raise HarnessError(
            f"No stored run{which} was made at {reference} ({commit[:10]}). `harness list` shows the runs."
        )
    raise HarnessError(
        f"'{reference}' is no file, run id or git revision, and no version's label. `harness list` shows the runs."
    )


def variants_with_hash(header: Header, start: str) -> list[str]:
    rows = header.rows if len(start) >= SHORTEST_HASH else []
    return list(dict.fromkeys(row.variant for row in rows if (row.source_sha256 or "").startswith(start.lower())))


def _of_version(runs: list[tuple[Path, Header]]) -> list[tuple[Path, Header]]:
    """The newest run of each device and mode, ranked ones first. A failure is never passed over for another mode."""
    sources = {row.variant: row.source_sha256 for _, header in runs for row in header.rows if row.source_sha256}
    same = [run for run in runs if all(row.source_sha256 in (None, sources.get(row.variant)) for row in run[1].rows)]
    newest = {_kind(header): (path, header) for path, header in same or runs}
    choices = [run for run in reversed(runs) if newest.get(_kind(run[1])) == run]
    choices.sort(key=lambda run: (run[1].protocol.mode != "leaderboard", run[1].protocol.mode not in TIMED_MODES))
    return [run for run in choices if _failed(run[1])] or choices


def _failed(header: Header) -> bool:
    """Whether every variant that could run there failed a case."""
    ran = {row.variant for row in header.rows if row.status != "unsupported"}
    return bool(ran) and ran == {row.variant for row in header.rows if row.status in FAILURES}


def _kind(header: Header) -> tuple[str, ...]:
    return header.environment.model, header.protocol.mode, header.protocol.flush, header.protocol.rules


def counterparts(run: Run, entries: Iterable[tuple[Path, Header]]) -> list[Run]:
    """Runs of the same sources and mode, the newest first: on an MI355X if this one is not, and else elsewhere.

    `entries` are the oldest first. Each source takes its newest few runs, so that a long history stays cheap.
    """
    real = gpu_model(run.environment.device) is MI355X
    wanted = [row.source_sha256 for row in run.results if real or row.estimate]
    room = dict.fromkeys(filter(None, wanted + [row.source_sha256 for row in run.scores]), RUNS_A_SOURCE)
    found = []
    for path, header in reversed(list(entries)) if room else []:
        alike = (header.problem, header.protocol.mode) == (run.problem, run.protocol.mode)
        sources = [source for source in {row.source_sha256 or "" for row in header.rows} if room.get(source)]
        if alike and sources and (gpu_model(header.environment.device) is MI355X) != real:
            with suppress(HarnessError):  # damaged past its header, which the commands that show it tell
                found.append(read_run(path))
            room |= {source: room[source] - 1 for source in sources}
    return found


def stored_counterparts(run: Run, folder: Path) -> list[Run]:
    wanted = gpu_model(run.environment.device) is MI355X or any(row.estimate for row in run.results)
    return counterparts(run, scan(folder).runs) if wanted else []


def latest_timed(folder: Path, problem: str) -> Path:
    """The problem's newest run in a mode that takes times, whatever was tested or inspected since."""
    for path, header in reversed(scan(folder).runs_of(problem)):
        if header.protocol.mode in TIMED_MODES:
            return path
    raise HarnessError(f"{folder} holds no timed run of {problem}. `harness bench` or `harness import` makes one.")
