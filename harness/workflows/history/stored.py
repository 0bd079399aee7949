"""Stored runs as the sides of a comparison."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness import git
from harness.analysis.comparable import conditions
from harness.analysis.stats.noise import Noise, noise_for
from harness.config.cases import select_cases
from harness.config.workspace import Workspace, open_workspace
from harness.errors import HarnessError, suggest
from harness.model.records import Run, shape_of
from harness.store.catalog import read_header, run_files
from harness.store.files import read_run

# Enough to know a device's noise, and few enough to read at once.
RECENT_RUNS = 50
SEARCHED_FILES = 500


def recent_noise(workspace: Workspace, base: Run, new: Run) -> Noise:
    """The two runs themselves are left out, or a change would count as its own noise."""
    noisier, history = base if base.origin == "imported" else new, list[Run]()
    for path in run_files(workspace.results)[::-1][:SEARCHED_FILES]:  # ids sort by time
        with suppress(HarnessError):  # `history` and `list` name damaged files
            header = read_header(path)
            if conditions(header) == conditions(noisier) and header.id not in (base.id, new.id):
                history.append(read_run(path))
        if len(history) == RECENT_RUNS:
            break
    return noise_for(noisier, history)


def variant_names(*runs: Run) -> list[str]:
    return list(dict.fromkeys(row.variant for run in runs for rows in (run.results, run.scores) for row in rows))


def split_variant(text: str) -> tuple[str, str]:
    """RUN:variant as its two parts. The second is empty for a plain RUN."""
    reference, _, variant = text.rpartition(":")
    return (text, "") if not reference or (len(text) < 240 and Path(text).is_file()) else (reference, variant)


def known_name(word: str, names: Sequence[str], asked_by: str) -> str:
    if word in names:
        return word
    for name in names:
        if name.lower() == word.lower():
            return name
    raise HarnessError(f"{asked_by}: no variant '{word}'. {suggest(word, names)}")


def narrowed(workspace: Workspace, run: Run, variants: Sequence[str], shapes: Sequence[str] = ()) -> Run:
    """Only these variants and shapes, where any are given."""
    wanted = {shape_of(case) for case in select_cases(workspace, "benchmark", shapes)["benchmark"]} if shapes else None
    results = [row for row in run.results if not variants or row.variant in variants]
    return replace(
        run,
        results=[row for row in results if not wanted or shape_of(row.case) in wanted],
        scores=[row for row in run.scores if not wanted and (not variants or row.variant in variants)],
    )


def settings_at(workspace: Workspace, run: Run) -> tuple[Workspace, str]:
    """The settings as committed where a run was made, if this repository has them, and where they come from."""
    commit = git.resolve(run.git.commit, workspace.root) if run.git and run.git.commit else None
    if not commit or not workspace.file:
        return workspace, "the current settings"
    name = workspace.file.name
    text = git.ask(workspace.root, "cat-file", "blob", f"{commit}:./{name}")
    if text is None:
        return workspace, "the current settings"
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / name).write_text(text, encoding="utf-8")
        try:
            return open_workspace(file, workspace.problem, workspace.root), f"{name} at {commit[:10]}"
        except HarnessError as error:
            raise HarnessError(str(error).replace(f"{folder}/", f"{commit[:10]}:")) from None
