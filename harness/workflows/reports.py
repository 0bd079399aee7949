"""The functions of the Python API that read stored runs: `load_run` and `write_report`."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from harness.config.workspace import Workspace
from harness.errors import UsageError
from harness.model.audit import PROBLEM
from harness.report.audit.summary import Summary, of_audit, of_judgement
from harness.running.progress import tell
from harness.store.aiter_tables import aiter_times
from harness.store.catalog import read_header, scan
from harness.store.files import read_run
from harness.store.references import find_run, find_runs
from harness.workflows.audit.gating import judge_stored_audits
from harness.workflows.keywords import CommonKeywords, StrPath, Words, as_words, opened
from harness.workflows.recording import StoredRun

if TYPE_CHECKING:
    from typing_extensions import Unpack


def load_run(run: StrPath = "latest", **common: Unpack[CommonKeywords]) -> StoredRun:
    """Read a stored run, given as a path, a label, an id or its prefix, a git revision, or `latest`."""
    with opened(common) as workspace:
        path = find_run(os.fspath(run), workspace.results, workspace.chosen_problem)
        return StoredRun.of(read_run(path), path)


def write_report(runs: Words = (), *, out: StrPath | None = None, **common: Unpack[CommonKeywords]) -> Path:
    """Write the HTML report and its charts into a folder, and return the page's path.

    Without `runs` it shows the latest run, with the history in results/. Two runs are shown as BASE and NEW.
    """
    with opened(common) as workspace, _garbage_collection_paused():
        # These are imported here because they import matplotlib, which nothing else needs.
        from harness.report.audit.page import summary_page
        from harness.report.html import folder, page, selection

        references = as_words(runs)
        if summary := _audit_summary(workspace, references):
            return folder.write_report(summary_page(summary), Path(out or workspace.reports))
        if references:
            chosen = selection.select_named(references, workspace.results, workspace.chosen_problem)
        else:
            chosen = selection.select_latest(workspace.results, workspace.chosen_problem)
        for message in chosen.skipped:
            tell(f"warning: skipped {message}")
        if any(shown.run.options.sweep for shown in chosen.shown):
            chosen.aiter_times = aiter_times(workspace.results, skip=tell)
        return folder.write_report(page.build_page(chosen, workspace), Path(out or workspace.reports))


def _audit_summary(workspace: Workspace, references: list[str]) -> Summary | None:
    """Return what the page says if the runs that were named, or else the latest, are audits."""
    if references:
        paths = find_runs(references, workspace.results, workspace.chosen_problem)
    else:
        paths = [path for path, _ in scan(workspace.results).runs_of(workspace.chosen_problem)[-1:]]
    audits = [read_run(path) for path in paths if read_header(path).problem == PROBLEM]
    if not audits:
        return None
    if len(audits) < len(paths) or len(audits) > 2:
        raise UsageError("A page shows one audit, or two as BASE and NEW, and no other run beside them.")
    if len(audits) == 1:
        return of_audit(audits[0])
    return of_judgement(judge_stored_audits(workspace, *audits, gating=False))


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Importing matplotlib and drawing make many objects that all stay alive, so collecting only takes time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
