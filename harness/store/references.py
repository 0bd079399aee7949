"""Find the run that a RUN on the command line stands for."""

from collections.abc import Sequence
from pathlib import Path

from harness import git
from harness.errors import AmbiguousRun, HarnessError
from harness.model.records import FAILURES, TIMED_MODES
from harness.store.catalog import Catalog, Header, read_header, scan

SHORTEST_HASH = 7
LONGEST_FILE_NAME = 239  # bytes; asking for a longer name may raise

Entry = tuple[Path, Header]


def find_run(reference: str, folder: Path, problem: str | None = None) -> Path:
    """Return the file for a path, `latest`, a label, a run id or its prefix, a git revision, or a source's hash.

    With `problem`, all but a path and an id stand only for that problem's runs.
    """
    return find_runs([reference], folder, problem)[0]


def find_runs(references: Sequence[str], folder: Path, problem: str | None = None) -> list[Path]:
    """Find several runs as `find_run` does.

    Where a version has several runs, the one is taken whose device and mode all the other references have too.
    """
    files = [_as_file(reference, folder) for reference in references]
    if all(files):
        return [file for file in files if file]
    catalog = scan(folder)
    choices = [
        [(file, read_header(file))] if file else _choices(reference, catalog, folder, problem)
        for reference, file in zip(references, files, strict=True)
    ]
    # Each list is reversed so that the likeliest run of a setting is the one that stays.
    by_setting = [{_setting(header): path for path, header in reversed(entries)} for entries in choices]
    for _, header in choices[-1]:
        setting = _setting(header)
        if all(setting in paths for paths in by_setting):
            return [paths[setting] for paths in by_setting]
    return [entries[0][0] for entries in choices]


def variants_with_hash(header: Header, start: str) -> list[str]:
    """Return the run's variants whose source has a hash that begins with `start`."""
    if len(start) < SHORTEST_HASH:
        return []
    names = (row.variant for row in header.rows if (row.source_sha256 or "").startswith(start.lower()))
    return list(dict.fromkeys(names))


def _as_file(reference: str, folder: Path) -> Path | None:
    """Return the file if the reference is a path, or the whole id of a run in the folder."""
    if len(reference.encode(errors="replace")) <= LONGEST_FILE_NAME:
        for path in (Path(reference), folder / f"{reference}.json"):
            if path.is_file():
                return path
    if reference.lower().endswith(".json"):
        raise HarnessError(f"{reference}: no such file.")
    return None


def _choices(reference: str, catalog: Catalog, folder: Path, problem: str | None) -> list[Entry]:
    """Return the runs that a reference may stand for, the likeliest first."""
    if not catalog.runs:
        raise HarnessError(f"No run '{reference}': {folder} holds none. `harness bench` makes one.")
    entries = catalog.runs_of(problem)
    of_problem = f" of {problem}" if problem else ""
    if reference.lower() == "latest":
        if not entries:
            raise HarnessError(f"{folder} holds no run{of_problem}. `harness bench` makes one.")
        return entries[-1:]

    labelled = _with_label(entries, reference)
    if not labelled and (by_id := _with_id(catalog.runs, reference)):
        return [by_id]
    commit = git.resolve(reference, folder)
    if commit and (at_commit := _newest_at_commit(entries, commit)):
        return [at_commit]
    version = labelled or [(path, header) for path, header in entries if variants_with_hash(header, reference)]
    if version:
        return _of_version(version)
    if commit:
        raise HarnessError(
            f"No stored run{of_problem} was made at {reference} ({commit[:10]}). `harness list` shows the runs."
        )
    raise HarnessError(
        f"'{reference}' is not a file, a run id, a git revision or a version's label. `harness list` shows the runs."
    )


def _with_label(entries: list[Entry], label: str) -> list[Entry]:
    """Return the runs with exactly this label, or else those that have it in another letter case."""
    exact = [(path, header) for path, header in entries if header.label == label]
    return exact or [
        (path, header) for path, header in entries if header.label and header.label.lower() == label.lower()
    ]


def _with_id(entries: list[Entry], start: str) -> Entry | None:
    """Return the run whose id begins with `start`. Raises AmbiguousRun if there are several."""
    found = {header.id: (path, header) for path, header in entries if start and header.id.startswith(start.lower())}
    if len(found) > 1:
        some = ", ".join(list(found)[:3])
        raise AmbiguousRun(f"'{start}' is the start of {len(found)} run ids ({some}). Give more of the id.")
    return next(iter(found.values()), None)


def _newest_at_commit(entries: list[Entry], commit: str) -> Entry | None:
    """Return the newest run made at a commit. A run of a clean tree is preferred to a newer one with changes."""
    with_changes = None
    for path, header in reversed(entries):
        if not header.git or header.git.commit != commit:
            continue
        if not header.git.dirty:
            return path, header
        with_changes = with_changes or (path, header)
    return with_changes


def _of_version(entries: list[Entry]) -> list[Entry]:
    """Return a version's newest run for each device and mode, ranked runs first, and then other timed ones.

    If the version failed anywhere, only those runs are returned: a failure is never passed over for another mode.
    """
    newest_sources = {}
    for _, header in entries:
        newest_sources.update({row.variant: row.source_sha256 for row in header.rows if row.source_sha256})
    current = [(path, header) for path, header in entries if _has_only(header, newest_sources)]
    newest = {_setting(header): path for path, header in current or entries}
    choices = [(path, header) for path, header in reversed(entries) if newest.get(_setting(header)) == path]
    choices.sort(key=lambda entry: (entry[1].protocol.mode != "leaderboard", entry[1].protocol.mode not in TIMED_MODES))
    return [(path, header) for path, header in choices if _failed(header)] or choices


def _has_only(header: Header, sources: dict[str, str]) -> bool:
    """Whether each of the run's variants has the given source, or an unknown one."""
    return all(row.source_sha256 in (None, sources.get(row.variant)) for row in header.rows)


def _failed(header: Header) -> bool:
    """Whether every variant that could run there failed a case."""
    ran = {row.variant for row in header.rows if row.status != "unsupported"}
    failed = {row.variant for row in header.rows if row.status in FAILURES}
    return bool(ran) and ran == failed


def _setting(header: Header) -> tuple[str, ...]:
    return header.environment.model, header.protocol.mode, header.protocol.flush, header.protocol.rules
