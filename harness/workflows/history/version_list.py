"""List a workspace's versions, search them, and add notes to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from harness.analysis.history.source_diff import changed_lines, lines_of
from harness.analysis.history.versions import Version, VersionTable, summarise_run, version_tables
from harness.config.labels import checked_notes
from harness.config.workspace import Workspace
from harness.model.records import Run
from harness.running.recorder import destination
from harness.store.catalog import read_header
from harness.store.files import read_run, write_run
from harness.store.references import find_run, variants_with_hash
from harness.store.sources import find_source
from harness.workflows.history.filtering import HistoryFilter, Tell, matching_runs
from harness.workflows.history.stored import known_name, split_variant, variant_names

_CACHED_SOURCES = 64  # a version's source is read again as the predecessor of the next version


@dataclass(frozen=True)
class VersionList:
    """What `harness versions` shows."""

    tables: list[VersionTable]
    changed: dict[Version, tuple[int, int]]  # lines added and removed since the version before, if both are kept
    matches: dict[Version, list[str]] | None  # the versions that a search found, with their matching source lines


def list_versions(workspace: Workspace, selection: HistoryFilter, tell: Tell, grep: Sequence[str] = ()) -> VersionList:
    """Return the tables of the stored versions, and how many lines each version changed.

    A version matches `grep` if its notes, labels or source contain any of those texts, in any letter case.
    """
    # A note from another device and a failure in another mode count too, so only the tables are filtered.
    runs = matching_runs(workspace, HistoryFilter(variants=selection.variants), tell)
    all_tables = version_tables(map(summarise_run, runs), selection.variants)
    tables = [table for table in all_tables if selection.matches(table)]

    stored_source = lru_cache(maxsize=_CACHED_SOURCES)(partial(find_source, workspace.results))
    words = [word.casefold() for word in grep]
    changed = {}
    matches = {}
    for version in dict.fromkeys(row.version for table in tables for row in table.rows):
        previous_source = stored_source(version.previous_sha256 or "")
        source = stored_source(version.source_sha256 or "")
        if previous_source is not None and source is not None:
            changed[version] = changed_lines(previous_source, source)
        if words:
            lines = _matching_lines(source, previous_source, words)
            if lines or any(_contains_any(text, words) for text in (*version.notes, *version.labels)):
                matches[version] = lines

    if not words:
        return VersionList(tables, changed, matches=None)
    with_matches = [table for table in tables if any(row.version in matches for row in table.rows)]
    return VersionList(with_matches, changed, matches)


def _matching_lines(source: bytes | None, previous_source: bytes | None, words: list[str]) -> list[str]:
    """Return the lines that contain any of the words, with their numbers. Lines that are new come first, with a `+`."""
    if not source or not _contains_any(source.decode(errors="replace"), words):
        return []
    previous_lines = set(lines_of(previous_source or b""))
    mark = "+" if previous_source else ""
    added = []
    unchanged = []
    for number, line in enumerate(lines_of(source), 1):
        if not _contains_any(line, words):
            continue
        if line in previous_lines:
            unchanged.append(f"{number}: {line.strip()}")
        else:
            added.append(f"{mark}{number}: {line.strip()}")
    return added + unchanged


def _contains_any(text: str, casefolded_words: list[str]) -> bool:
    casefolded = text.casefold()
    return any(word in casefolded for word in casefolded_words)


def add_note(workspace: Workspace, version: str, text: str) -> Run:
    """Store a note in the file of a run, and return the run. `version` is a RUN, or RUN:variant."""
    reference, variant = split_variant(version)
    path = find_run(reference, workspace.results, workspace.chosen_problem)
    named_by_hash = variants_with_hash(read_header(path), reference)
    with destination(path):
        run = read_run(path)
        name = None
        if variant:
            name = known_name(variant, variant_names(run), f"Run {run.id}")
        elif named_by_hash:
            name = named_by_hash[0]
        run.notes += [note for note in checked_notes(text, name) if note not in run.notes]
        write_run(run, path)
    return run
