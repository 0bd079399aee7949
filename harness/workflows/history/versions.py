"""List a workspace's versions, search them, add notes to them, and get their sources back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from harness.analysis.history.source_diff import changed_lines, lines_of
from harness.analysis.history.versions import Version, VersionTable, summarise_run, version_tables
from harness.config.labels import checked_notes
from harness.config.variants import read_source
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import Run, shape_label
from harness.report import history_text, wording
from harness.running.recorder import destination
from harness.store.catalog import read_header, scan
from harness.store.files import read_run, write_run
from harness.store.references import find_run, variants_with_hash
from harness.store.sources import find_source
from harness.workflows.history.read import HistoryFilter, Tell, chosen_runs
from harness.workflows.history.stored import known_name, split_variant, variant_names
from harness.workflows.sources import find_variant


@dataclass(frozen=True)
class VersionList:
    tables: list[VersionTable]
    changed: dict[Version, tuple[int, int]]  # lines added and removed since the version before, if both are kept
    matches: dict[Version, list[str]] | None  # those that a search found, with the lines of their source that fit


@dataclass(frozen=True)
class Source:
    name: str
    content: bytes


def versions(workspace: Workspace, selection: HistoryFilter, tell: Tell, grep: Sequence[str] = ()) -> VersionList:
    """`grep` holds pieces of text, any of which a version's notes, labels or source must have, in any letter case."""
    # A note from another device and a failure in another mode count too, so only the tables are filtered.
    runs = chosen_runs(workspace, HistoryFilter(selection.variants), tell)
    tables = list(filter(selection.holds, version_tables(map(summarise_run, runs), selection.variants)))
    source = lru_cache(64)(partial(find_source, workspace.results))
    words, changed, matches = [word.casefold() for word in grep], {}, {}

    def fits(text: str) -> bool:
        return any(word in text.casefold() for word in words)

    for version in dict.fromkeys(row.version for table in tables for row in table.rows):
        old, new = source(version.previous_sha256 or ""), source(version.source_sha256 or "")
        if old is not None and new is not None:
            changed[version] = changed_lines(old, new)
        lines = lines_of(new) if words and new and fits(new.decode(errors="replace")) else []
        before = set(lines_of(old or b"")) if lines else set()
        found = [(line in before, number, line.strip()) for number, line in enumerate(lines, 1) if fits(line)]
        if found or any(map(fits, (*version.notes, *version.labels))):
            marks = ("+" if old else "", "")  # the lines that it added come first
            matches[version] = [f"{marks[kept]}{number}: {line}" for kept, number, line in sorted(found)]
    if words:
        tables = [table for table in tables if any(row.version in matches for row in table.rows)]
    return VersionList(tables, changed, matches if words else None)


def add_note(workspace: Workspace, version: str, text: str) -> Run:
    """`version` is a RUN, or RUN:variant. The note is stored in that run's file."""
    reference, variant = split_variant(version)
    path = find_run(reference, workspace.results, workspace.chosen_problem)
    by_hash = variants_with_hash(read_header(path), reference)
    with destination(path):
        run = read_run(path)
        name = known_name(variant, variant_names(run), f"Run {run.id}") if variant else next(iter(by_hash), None)
        run.notes += [note for note in checked_notes(text, name) if note not in run.notes]
        write_run(run, path)
    return run


def source_of(workspace: Workspace, variant: str, reference: str, tell: Tell) -> Source:
    """`reference` is a RUN, `best`, or `current` for the file as it is now."""
    if reference.lower() == "current":
        return _current(workspace, variant)
    if reference.lower() == "latest":
        path = _newest(workspace, variant)
    elif reference.lower() == "best":
        path = _best(workspace, variant, tell)
    else:
        path = find_run(reference, workspace.results, workspace.chosen_problem)
    run = read_run(path)
    name = known_name(variant, variant_names(run), f"Run {run.id}")
    if not any(row.source_sha256 for rows in (run.results, run.scores) for row in rows if row.variant == name):
        raise HarnessError(f"Run {run.id} was imported without its source. Import its log again with --source FILE.")
    if not (found := find_variant(workspace, run, name)):
        raise HarnessError(
            f"The source of {variant} in run {run.id} is not in {workspace.results / 'sources'}, or was changed there. "
            "A run that was stored with --out, or copied from elsewhere, comes without it."
        )
    return Source(f"{name}@{run.label or run.id}", found.source)


def variant_labelled(workspace: Workspace, word: str, preferred: str = "") -> str | None:
    """The one variant of the runs that bear this label. None if it is no label, or if they hold the preferred one."""
    headers = [header for _, header in scan(workspace.results).runs_of(workspace.chosen_problem)]
    names = {row.variant for header in headers if (header.label or "").lower() == word.lower() for row in header.rows}
    variants = names if preferred else {row.variant for header in headers for row in header.rows}
    if (preferred or word).lower() in map(str.lower, variants):
        return None
    if len(names) > 1:
        raise HarnessError(f"{word} labels a run of {', '.join(sorted(names))}. Use `harness source VARIANT {word}`.")
    return next(iter(names), None)


def _newest(workspace: Workspace, variant: str, sha256: str | None = None) -> Path:
    """The variant's newest run, if possible one that names its source, or this source."""
    runs = scan(workspace.results).runs_of(workspace.chosen_problem)
    paths = {row.variant: path for path, header in runs for row in header.rows}
    named = [(path, row) for path, header in runs for row in header.rows if row.source_sha256]
    paths |= {row.variant: path for path, row in named if sha256 in (None, row.source_sha256)}
    return paths[known_name(variant, list(paths), "The stored runs")]


def _current(workspace: Workspace, variant: str) -> Source:
    """The registered file, or the one that the variant's newest run was made from."""
    paths = {name.lower(): Path(entry.path) for name, entry in workspace.variants.items()}
    if variant.lower() not in paths and (plan := read_run(_newest(workspace, variant)).plan):
        paths = {planned.name.lower(): workspace.root / planned.path for planned in plan.variants}
    if variant.lower() not in paths:
        raise HarnessError(f"No file is known for '{variant}'. Register it in harness.yaml.")
    return Source(f"{variant}@current", read_source(paths[variant.lower()], " Register it in harness.yaml."))


def _best(workspace: Workspace, variant: str, tell: Tell) -> Path:
    """A run of the best version, on the device and in the mode used last, with all the shapes if any run has."""
    full = {shape_label(case) for case in workspace.settings.cases.benchmark}
    tables = version_tables(map(summarise_run, chosen_runs(workspace, HistoryFilter([variant]), tell)), [variant])
    if not (scored := [table for table in reversed(tables) if table.best("score")]):
        raise HarnessError(f"{variant} has no measured time that counts, so none is its best. Name a run instead.")
    table = max(scored, key=lambda table: full <= set(table.shapes))
    row = max(table.best("score"), key=lambda row: bool(row.version.source_sha256))
    where = f"{history_text.heading(table)}, {wording.protocol_label(table.protocol)}"
    tell(f"The best is {row.name}, with {wording.microseconds(row.score or 0)} µs: {where}.")
    sha256 = row.version.source_sha256
    return _newest(workspace, variant, sha256) if sha256 else find_run(row.runs[-1], workspace.results)
