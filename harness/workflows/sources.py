"""Find the source that a stored run measured."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from harness.config.variants import read_source
from harness.config.workspace import Workspace
from harness.model.records import PlannedVariant, Run
from harness.model.variant import Variant
from harness.store.sources import find_source

_MAX_FILE_NAME_BYTES = 255  # asking the file system about a longer name raises an error


def find_variant(workspace: Workspace, run: Run, name: str, offered: Sequence[Path] = ()) -> Variant | None:
    """Return the run's variant with the source that was measured, or None if that source cannot be found.

    The search covers the `offered` files, then the places where the file may lie, and then `results/sources`.
    A source is recognised by its hash. For a run that was imported without one, the first file that exists is taken.
    """
    planned = _planned_variant(run, name)
    sha256 = _source_hash(run, name, planned)
    usual_paths = _usual_paths(workspace, name, planned)
    target = _target(workspace, name, planned)
    named = planned is not None and planned.named

    def variant_at(path: Path, source: bytes) -> Variant:
        return Variant(name=name, path=str(path.absolute()), source=source, target=target, named=named)

    for path in [*offered, *usual_paths]:
        if len(path.name.encode()) <= _MAX_FILE_NAME_BYTES and path.is_file():
            source = read_source(path)
            if sha256 is None or hashlib.sha256(source).hexdigest() == sha256:
                return variant_at(path, source)
    kept = find_source(workspace.results, sha256 or "")
    if kept is None:
        return None
    return variant_at(usual_paths[0], kept)


def _planned_variant(run: Run, name: str) -> PlannedVariant | None:
    if run.plan:
        for planned in run.plan.variants:
            if planned.name == name:
                return planned
    return None


def _source_hash(run: Run, name: str, planned: PlannedVariant | None) -> str | None:
    """Return the hash of the variant's source, from the plan, else from its first result or score."""
    if planned and planned.source_sha256:
        return planned.source_sha256
    for result in run.results:
        if result.variant == name:
            return result.source_sha256
    for score in run.scores:
        if score.variant == name:
            return score.source_sha256
    return None


def _usual_paths(workspace: Workspace, name: str, planned: PlannedVariant | None) -> list[Path]:
    """Return where the variant's file may lie: as it is registered, as the run recorded it, or under its name."""
    folders = [workspace.root, Path.cwd()]
    paths = []
    if name in workspace.variants:
        paths.append(Path(workspace.variants[name].path))
    if planned:
        paths += [folder / planned.path for folder in folders]
    paths += [folder / f"{name}.py" for folder in (workspace.candidates, *folders)]
    return paths


def _target(workspace: Workspace, name: str, planned: PlannedVariant | None) -> str:
    """Return the GPU that the variant is written for, from the run, else from the settings, else from the problem."""
    if planned:
        return planned.target
    if name in workspace.variants:
        return workspace.variants[name].target
    return workspace.spec.target
