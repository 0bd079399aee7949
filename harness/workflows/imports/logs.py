"""Store popcorn's reports as runs, with the source, label, notes and date of what was submitted."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from msgspec.structs import replace

from harness.analysis.stats.score import standings
from harness.config.labels import MAX_LABEL, checked_label, checked_notes, is_label
from harness.config.variants import read_source
from harness.config.workspace import NAME_RULE, Workspace, is_name
from harness.errors import HarnessError, UsageError
from harness.model.order import Order
from harness.model.records import Run
from harness.popcorn.log import read_bytes, read_log
from harness.popcorn.report import PopcornReport, Refusal
from harness.running.recorder import changing
from harness.store.catalog import Header, scan
from harness.store.files import read_run, write_run
from harness.store.sources import keep_source
from harness.terminal import plain
from harness.workflows.imports.board import Leaderboard
from harness.workflows.imports.runs import report_key, runs_of

DEFAULT_VARIANT = "submission"
STANDARD_INPUT = Path("-")
_ROOM_FOR_SUFFIX = 10  # characters that a default label leaves free for an ending such as `-2`


@dataclass(frozen=True)
class Imported:
    """A run from a log, which is now stored at `path`. It is not `new` if its report had been imported before."""

    log: Path
    run: Run
    path: Path
    new: bool
    added: list[str] = field(default_factory=list)  # what the stored run lacked, and has now
    kept: list[str] = field(default_factory=list)  # what the stored run keeps, though the user gave another value

    @property
    def passed(self) -> bool:
        return all(standing.status == "pass" for standing in standings(self.run))

    @property
    def source_sha256(self) -> str | None:
        return _source_hash(self.run)


@dataclass(frozen=True)
class Skipped:
    """A log, or a part of one, that gave no run."""

    message: str
    error: bool  # False for another board's report, or a lost connection, in a log that gave runs too


class _GivenByUser(NamedTuple):
    """Which values the user gave. The others were taken from the log, or from the file beside it."""

    variant: bool
    label: bool
    source: bool


class _StoredRuns:
    """An index of the stored runs, by which an import finds repeated reports and labels that are taken."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path_by_report_key: dict[str, Path] = {}
        self.source_hash_by_label: dict[str, str | None] = {}
        self._file_names: set[str] | None = None  # None until the folder has been read

    def refresh(self) -> None:
        """Read the folder, unless it has been read and no other process has added a run since."""
        file_names: set[str] = set()
        if self.folder.is_dir():
            file_names = set(os.listdir(self.folder))  # noqa: PTH208 (only names are wanted)
        if self._file_names is None or any(name.endswith(".json") for name in file_names - self._file_names):
            runs = scan(self.folder).runs
            self.path_by_report_key = {
                report_key(header.id): path for path, header in runs if header.origin == "imported"
            }
            self.source_hash_by_label = {header.label: _source_hash(header) for _, header in runs if header.label}
        self._file_names = file_names

    def add(self, run: Run, path: Path) -> None:
        """Enter a run that this process has just stored."""
        assert self._file_names is not None
        self.path_by_report_key[report_key(run.id)] = path
        self.source_hash_by_label[run.label or ""] = _source_hash(run)
        self._file_names.add(path.name)


def import_logs(
    workspace: Workspace,
    logs: Sequence[Path],
    variant: str | None = None,
    *,
    source: Path | None = None,
    label: str | None = None,
    notes: Sequence[str] = (),
    date: datetime | None = None,
) -> Iterator[Imported | Skipped]:
    """Store the reports in these logs, and yield each run and each part that was skipped.

    A log that is refused does not keep the others out. The log `-` is standard input.
    """
    if variant is not None and not is_name(variant):
        raise UsageError(f"--variant: {NAME_RULE}.")
    label = checked_label(label)
    run_notes = checked_notes(notes)
    given_code = read_source(source) if source else None
    given = _GivenByUser(variant=bool(variant), label=bool(label), source=bool(source))
    board = Leaderboard.of(workspace)
    stored = _StoredRuns(workspace.results)
    for log in logs:
        try:
            runs_by_report, refusals = _read_runs(log, board, variant, date)
            code = given_code if source else _source_beside(log)
        except HarnessError as error:
            yield Skipped(str(error), error=True)
            continue
        for refusal in refusals:
            message = f"{log}:{refusal.line}: {refusal.reason.rstrip('.')}."
            yield Skipped(message, error=refusal.damaged or not runs_by_report)

        source_hash = None if code is None else hashlib.sha256(code).hexdigest()
        imported = []
        with changing(workspace.results):  # another import may be about to store the same report, or take the label
            stored.refresh()
            for runs in runs_by_report:
                report_label = label or _default_label(log, source_hash, stored.source_hash_by_label)
                for run in runs:
                    run.label = report_label
                    run.notes = run_notes
                    _set_source_hash(run, source_hash)
                    imported.append(_store(log, run, code, stored, given))
        yield from imported


def _read_runs(
    log: Path, board: Leaderboard, variant: str | None, date: datetime | None
) -> tuple[list[list[Run]], list[Refusal]]:
    """Return the runs of each report in a log, and the parts of the log that were refused."""
    is_piped = log == STANDARD_INPUT
    content = read_bytes(log, sys.stdin.buffer if is_piped else None)
    parts = list(read_log(content))
    if not parts:
        raise HarnessError(
            f"{log}: no result: this log holds no complete report from popcorn. Save one with popcorn's --output."
        )
    saved = time.time() if is_piped else log.stat().st_mtime
    log_name = "" if is_piped else plain(log.stem)

    runs_by_report = []
    refusals = [part for part in parts if isinstance(part, Refusal)]
    for place, report in enumerate(parts):
        if not isinstance(report, PopcornReport):
            continue
        created = date or report.ended
        order = Order(saved=None if created else saved, workflow=report.workflow, log=log_name, place=place)
        if not created:  # the last report gets the log's file time, and each earlier one a second less
            later_parts = len(parts) - 1 - place
            created = datetime.fromtimestamp(saved, timezone.utc) - timedelta(seconds=later_parts)
        try:
            runs = runs_of(report, board, variant or _default_variant(report), created)
        except Refusal as refusal:
            refusals.append(refusal)
        else:
            runs_by_report.append([replace(run, order=order) for run in runs])
    return runs_by_report, sorted(refusals, key=lambda refusal: refusal.line)


def _default_variant(report: PopcornReport) -> str:
    """Return the name of the submitted file, without its folder and suffix. Its path may be a Windows path."""
    stem = PureWindowsPath(report.file_name or "").stem
    return stem.replace(":", "_") or DEFAULT_VARIANT


def _source_beside(log: Path) -> bytes | None:
    """Return the content of v7.py for v7.log, if there is such a file."""
    if log == STANDARD_INPUT:
        return None
    file = log.with_suffix(".py")
    if file == log or not file.is_file():
        return None
    return read_source(file)


def _default_label(log: Path, source_hash: str | None, source_hash_by_label: dict[str, str | None]) -> str | None:
    """Return a label from the log's name, or None if the name gives none.

    A file such as out.txt may be written again and again, so the label is numbered if other code has it already.
    """
    if log == STANDARD_INPUT:
        return None
    base = _label_from_name(plain(log.stem))
    if not is_label(base):
        return None
    label = base
    number = 1
    while label in source_hash_by_label:
        if source_hash and source_hash_by_label[label] == source_hash:
            break
        number += 1
        label = f"{base}-{number}"
    return label


def _label_from_name(log_name: str) -> str:
    """Return a log's name in the form of a label, with room for a number after it."""
    label = log_name.replace(":", "_").lstrip("-")[: MAX_LABEL - _ROOM_FOR_SUFFIX]
    if label and not is_label(label):
        return f"{label}-log"
    return label


def _has_default_label(run: Run) -> bool:
    """Return whether a run's label is the name of its log, with or without a number."""
    if not run.label:
        return False
    log_name = run.order.log if run.order else ""
    without_number = run.label.rstrip("0123456789").removesuffix("-")
    return _label_from_name(log_name) in (run.label, without_number)


def _store(log: Path, offered: Run, code: bytes | None, stored: _StoredRuns, given: _GivenByUser) -> Imported:
    """Store a new run, or give the stored run of the same report what it lacks."""
    known_path = stored.path_by_report_key.get(report_key(offered.id))
    is_new = known_path is None
    path = known_path or stored.folder / f"{offered.id}.json"
    run = offered
    added: list[str] = []
    kept: list[str] = []
    with changing(path):
        if not is_new:
            run = read_run(path)
            added, kept = _complete(run, offered, given)
        if code is not None and _source_hash(run) == _source_hash(offered):
            keep_source(stored.folder, code)
        if is_new or added:
            write_run(run, path)
    stored.add(run, path)
    return Imported(log=log, run=run, path=path, new=is_new, added=added, kept=kept)


def _complete(run: Run, offered: Run, given: _GivenByUser) -> tuple[list[str], list[str]]:
    """Give a stored run what it lacks from a new import of its report.

    Return the names of what was added, and of what the run keeps although the user gave another value.
    """
    added = []
    kept = []
    if given.variant and standings(run)[0].variant != standings(offered)[0].variant:
        kept.append("variant")

    if _source_hash(offered) and not _source_hash(run):
        _set_source_hash(run, _source_hash(offered))
        added.append("source")
    elif given.source and _source_hash(offered) != _source_hash(run):
        kept.append("source")

    if offered.label and offered.label != run.label:
        if not run.label or (given.label and _has_default_label(run)):
            run.label = offered.label
            added.append("label")
        elif given.label:
            kept.append("label")

    new_notes = [note for note in offered.notes if note not in run.notes]
    if new_notes:
        run.notes = run.notes + new_notes
        added.append("note")

    if offered.order and _has_real_date(offered) and not _has_real_date(run):
        run.created = offered.created
        run.order = replace(run.order or offered.order, saved=None)
        added.append("date")
    elif not run.order:
        run.order = offered.order
        added.append("order")
    return added, kept


def _has_real_date(run: Run) -> bool:
    """Return whether a run is known to have the date of its report or of --date, and not its log's file time."""
    return run.order is not None and run.order.saved is None


def _source_hash(run: Run | Header) -> str | None:
    """Return the hash of an imported run's source, which is the same in all its results."""
    if run.results:
        return run.results[0].source_sha256
    if run.scores:
        return run.scores[0].source_sha256
    return None


def _set_source_hash(run: Run, source_hash: str | None) -> None:
    for result in run.results:
        result.source_sha256 = source_hash
    for score in run.scores:
        score.source_sha256 = source_hash
