"""Store popcorn's reports as runs, with the source, label, notes and date of what was submitted."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from itertools import count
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
from harness.workflows.imports.runs import mark_of, runs_of

DEFAULT_VARIANT = "submission"
STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class Imported:
    log: Path
    run: Run
    path: Path
    new: bool
    added: list[str] = field(default_factory=list)  # what a stored run lacked, and has now
    kept: list[str] = field(default_factory=list)  # what it has otherwise than was asked

    @property
    def passed(self) -> bool:
        return all(standing.status == "pass" for standing in standings(self.run))


@dataclass(frozen=True)
class Skipped:
    message: str
    error: bool  # not so for another board's report, or a lost connection, in a log that gave runs too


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
    """A file that is refused does not keep the others out. The log `-` is standard input."""
    if variant is not None and not is_name(variant):
        raise UsageError(f"--variant: {NAME_RULE}.")
    label, remarks, given = checked_label(label), checked_notes(notes), read_source(source) if source else None
    board, index = Leaderboard.of(workspace), _Index(workspace.results)
    for log in logs:
        try:
            reports, refusals = _read(log, board, variant, date)
            code = given if source else _source_beside(log)
        except HarnessError as error:
            yield Skipped(str(error), error=True)
            continue
        for refusal in refusals:
            yield Skipped(f"{log}:{refusal.line}: {refusal.reason.rstrip('.')}.", refusal.damaged or not reports)
        digest = None if code is None else hashlib.sha256(code).hexdigest()
        items = []
        with changing(workspace.results):  # another import may be about to store the same report, or take the label
            index.refresh()
            for runs in reports:
                name = label or _free_label(log, digest, index.digests)
                for run in runs:
                    run.label, run.notes = name, remarks
                    _set_digest(run, digest)
                    items.append(_store(log, run, code, index, _Asked(bool(variant), bool(label), bool(source))))
        yield from items


class _Asked(NamedTuple):
    """Which of these the user gave, as against those that were taken from the log."""

    variant: bool
    label: bool
    source: bool


class _Index:
    """The stored runs, as far as an import needs to know them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths: dict[str, Path] = {}  # of the imported runs, by the mark of their report
        self.digests: dict[str, str | None] = {}  # of the sources, by label
        self._names: set[str] | None = None

    def refresh(self) -> None:
        """Read the folder again if another process has added to it."""
        names = set(os.listdir(self.folder)) if self.folder.is_dir() else set()  # noqa: PTH208 (only names are wanted)
        if self._names is None or any(name.endswith(".json") for name in names - self._names):
            runs = scan(self.folder).runs
            self.paths = {mark_of(header.id): path for path, header in runs if header.origin == "imported"}
            self.digests = {header.label: _digest(header) for _, header in runs if header.label}
        self._names = names

    def add(self, run: Run, path: Path) -> None:
        self.paths[mark_of(run.id)] = path
        self.digests[run.label or ""] = _digest(run)
        self._names = {*(self._names or ()), path.name}


def _store(log: Path, offered: Run, code: bytes | None, index: _Index, asked: _Asked) -> Imported:
    """Store a new run, or give the stored run of the same report what it lacks."""
    known = index.paths.get(mark_of(offered.id))
    path = known or index.folder / f"{offered.id}.json"
    with changing(path):
        run = read_run(known) if known else offered
        added, kept = _complete(run, offered, *asked) if known else ([], [])
        if code is not None and _digest(run) == _digest(offered):
            keep_source(index.folder, code)
        if added or not known:
            write_run(run, path)
    index.add(run, path)
    return Imported(log, run, path, not known, added, kept)


def _read(
    log: Path, board: Leaderboard, variant: str | None, date: datetime | None
) -> tuple[list[list[Run]], list[Refusal]]:
    """The runs of each report."""
    piped = log == STANDARD_INPUT
    found = list(read_log(read_bytes(log, sys.stdin.buffer if piped else None)))
    if not found:
        raise HarnessError(f"{log}: no result: this holds no whole report of popcorn's. Save one with its --output.")
    saved = time.time() if piped else log.stat().st_mtime
    runs, refusals = [], [item for item in found if isinstance(item, Refusal)]
    for place, report in enumerate(found):
        if isinstance(report, PopcornReport):
            dated = date or report.ended
            created = dated or datetime.fromtimestamp(saved, timezone.utc) - timedelta(seconds=len(found) - 1 - place)
            name = variant or PureWindowsPath(report.file_name or "").stem.replace(":", "_") or DEFAULT_VARIANT
            stem = "" if piped else plain(log.stem)
            order = Order(saved=None if dated else saved, workflow=report.workflow, log=stem, place=place)
            try:
                runs.append([replace(run, order=order) for run in runs_of(report, board, name, created)])
            except Refusal as refusal:
                refusals.append(refusal)
    return runs, sorted(refusals, key=lambda refusal: refusal.line)


def _source_beside(log: Path) -> bytes | None:
    if log == STANDARD_INPUT or (file := log.with_suffix(".py")) == log:
        return None
    return read_source(file) if file.is_file() else None


def _stem_label(stem: str) -> str:
    """Leaves room for a number after it."""
    name = stem.replace(":", "_").lstrip("-")[: MAX_LABEL - 10]
    return name if is_label(name) or not name else f"{name}-log"


def _free_label(log: Path, digest: str | None, labelled: dict[str, str | None]) -> str | None:
    """The log's name, numbered where other code bears it: a file such as out.txt may be written again and again."""
    if log == STANDARD_INPUT or not is_label(stem := _stem_label(plain(log.stem))):
        return None
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in labelled or (digest and labelled[name] == digest))


def _complete(run: Run, offered: Run, variant: bool, label: bool, source: bool) -> tuple[list[str], list[str]]:
    """Give a stored run what it lacks. Returns that, and what it keeps though the user asked for something else."""
    added, kept, order = [], [], run.order or Order(saved=0)
    if variant and standings(run)[0].variant != standings(offered)[0].variant:
        kept.append("variant")
    if _digest(offered) and not _digest(run):
        _set_digest(run, _digest(offered))
        added.append("source")
    elif source and _digest(offered) != _digest(run):
        kept.append("source")
    by_default = run.label and _stem_label(order.log) in (run.label, run.label.rstrip("0123456789").removesuffix("-"))
    if offered.label and offered.label != run.label:
        if not run.label or (label and by_default):
            run.label = offered.label
            added.append("label")
        elif label:
            kept.append("label")
    if notes := [note for note in offered.notes if note not in run.notes]:
        run.notes = run.notes + notes
        added.append("note")
    if offered.order and offered.order.saved is None and order.saved is not None:
        run.created, run.order = offered.created, replace(run.order or offered.order, saved=None)
        added.append("date")
    elif not run.order:
        run.order = offered.order
        added.append("order")
    return added, kept


def _digest(run: Run | Header) -> str | None:
    return next((row.source_sha256 for rows in (run.results, run.scores) for row in rows), None)


def _set_digest(run: Run, digest: str | None) -> None:
    for rows in (run.results, run.scores):
        for row in rows:
            row.source_sha256 = digest
