"""Prepare stored runs for a comparison: find their variants, narrow them down, and get their noise and settings."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness import git
from harness.analysis.comparable import conditions
from harness.analysis.stats.noise import Noise, noise_for
from harness.config.cases import Shapes, select_cases
from harness.config.workspace import Workspace, open_workspace
from harness.errors import HarnessError, suggest
from harness.model.records import Run, shape_of
from harness.store.catalog import read_header, run_files
from harness.store.files import read_run

# These are enough to know a device's noise, and few enough to read at once.
RECENT_RUNS = 50
SEARCHED_FILES = 500
_MAX_PATH_LENGTH = 240  # the system may refuse to look for a file with a longer name


def recent_noise(workspace: Workspace, base: Run, new: Run) -> Noise:
    """Return the noise of the noisier side, from the newest stored runs under the same conditions.

    The two runs themselves are left out, or a change would count as its own noise.
    """
    noisier = base if base.origin == "imported" else new
    newest_first = run_files(workspace.results)[::-1]  # ids sort by time
    history: list[Run] = []
    for path in newest_first[:SEARCHED_FILES]:
        with suppress(HarnessError):  # `history` and `list` name damaged files
            header = read_header(path)
            if conditions(header) == conditions(noisier) and header.id not in (base.id, new.id):
                history.append(read_run(path))
        if len(history) == RECENT_RUNS:
            break
    return noise_for(noisier, history)


def variant_names(*runs: Run) -> list[str]:
    """Return the names of the variants in these runs, each once, in the order in which they first appear."""
    names = []
    for run in runs:
        names += [result.variant for result in run.results]
        names += [score.variant for score in run.scores]
    return list(dict.fromkeys(names))


def split_variant(text: str) -> tuple[str, str]:
    """Split RUN:variant into its two parts. The variant is empty for a plain RUN, or a file whose name has a colon."""
    reference, _, variant = text.rpartition(":")
    if not reference:
        return text, ""
    if len(text) < _MAX_PATH_LENGTH and Path(text).is_file():
        return text, ""
    return reference, variant


def known_name(word: str, names: Sequence[str], asked_by: str) -> str:
    """Return the variant's name that `word` stands for, in any letter case. The error begins with `asked_by`."""
    if word in names:
        return word
    for name in names:
        if name.lower() == word.lower():
            return name
    raise HarnessError(f"{asked_by}: no variant '{word}'. {suggest(word, names)}")


def narrowed(workspace: Workspace, run: Run, variants: Sequence[str], shapes: Shapes = ()) -> Run:
    """Return a copy of the run with only these variants and shapes. An empty list stands for all."""
    results = list(run.results)
    scores = list(run.scores)
    if variants:
        results = [result for result in results if result.variant in variants]
        scores = [score for score in scores if score.variant in variants]
    if shapes:
        wanted = {shape_of(case) for case in select_cases(workspace, "benchmark", shapes)["benchmark"]}
        results = [result for result in results if shape_of(result.case) in wanted]
        scores = []  # a bare score says nothing about single shapes
    return replace(run, results=results, scores=scores)


def settings_at(workspace: Workspace, run: Run) -> tuple[Workspace, str]:
    """Return the workspace with the settings of the run's commit, and a phrase that says where they come from.

    If this repository lacks the commit, or the commit lacks the file, these are the current settings.
    """
    commit = None
    if run.git and run.git.commit:
        commit = git.resolve(run.git.commit, workspace.root)
    if not commit or not workspace.file:
        return workspace, "the current settings"
    name = workspace.file.name
    text = git.ask(workspace.root, "cat-file", "blob", f"{commit}:./{name}")
    if text is None:
        return workspace, "the current settings"
    short_commit = commit[:10]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / name
        file.write_text(text, encoding="utf-8")
        try:
            return open_workspace(file, workspace.problem, workspace.root), f"{name} at {short_commit}"
        except HarnessError as error:  # it should name the commit, and not the temporary folder
            raise HarnessError(str(error).replace(f"{folder}/", f"{short_commit}:")) from None
