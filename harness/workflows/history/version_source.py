"""`source`: find the source of one version of a variant."""

from dataclasses import dataclass
from pathlib import Path

from harness.analysis.history.versions import summarise_run, version_tables
from harness.config.variants import read_source
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import Run, shape_label
from harness.report import history_text, wording
from harness.store.catalog import scan
from harness.store.files import read_run
from harness.store.references import find_run
from harness.workflows.history.filtering import HistoryFilter, Tell, matching_runs
from harness.workflows.history.stored import known_name, variant_names
from harness.workflows.sources import find_variant


@dataclass(frozen=True)
class Source:
    """The source of a version, and its name in a diff, such as `hip@v7`."""

    name: str
    content: bytes


def source_of(workspace: Workspace, variant: str, reference: str, tell: Tell) -> Source:
    """Return a variant's source in a run. `reference` is a RUN, `best`, or `current` for the file as it is now."""
    if reference.lower() == "current":
        return _current_source(workspace, variant)
    if reference.lower() == "latest":
        path = _newest_run(workspace, variant)
    elif reference.lower() == "best":
        path = _best_run(workspace, variant, tell)
    else:
        path = find_run(reference, workspace.results, workspace.chosen_problem)

    run = read_run(path)
    name = known_name(variant, variant_names(run), f"Run {run.id}")
    if not _has_source_hash(run, name):
        raise HarnessError(f"Run {run.id} was imported without its source. Import its log again with --source FILE.")
    found = find_variant(workspace, run, name)
    if not found:
        raise HarnessError(
            f"The source of {variant} in run {run.id} is not in {workspace.results / 'sources'}, or was changed there. "
            "A run that was stored with --out, or copied from elsewhere, comes without it."
        )
    return Source(f"{name}@{run.label or run.id}", found.source)


def variant_labelled(workspace: Workspace, word: str, preferred: str = "") -> str | None:
    """Return the only variant of the runs that have the label `word`. Raise if they hold several.

    Return None if no run has that label, or if those runs hold the `preferred` variant. Without a preferred variant,
    return None if `word` is the name of a variant in any run.
    """
    all_variants = set()
    labelled_variants = set()
    for _, header in scan(workspace.results).runs_of(workspace.chosen_problem):
        names = {row.variant for row in header.rows}
        all_variants |= names
        if (header.label or "").lower() == word.lower():
            labelled_variants |= names

    if preferred and preferred.lower() in map(str.lower, labelled_variants):
        return None
    if not preferred and word.lower() in map(str.lower, all_variants):
        return None
    if len(labelled_variants) > 1:
        listed = ", ".join(sorted(labelled_variants))
        raise HarnessError(f"{word} labels a run of {listed}. Use `harness source VARIANT {word}`.")
    return next(iter(labelled_variants), None)


def _has_source_hash(run: Run, variant: str) -> bool:
    hashes = [result.source_sha256 for result in run.results if result.variant == variant]
    hashes += [score.source_sha256 for score in run.scores if score.variant == variant]
    return any(hashes)


def _newest_run(workspace: Workspace, variant: str, sha256: str | None = None) -> Path:
    """Return the path of the variant's newest run. A run that names a source, or else this source, is preferred."""
    newest = {}
    newest_with_source = {}
    for path, header in scan(workspace.results).runs_of(workspace.chosen_problem):
        for row in header.rows:
            newest[row.variant] = path
            if row.source_sha256 and sha256 in (None, row.source_sha256):
                newest_with_source[row.variant] = path
    name = known_name(variant, list(newest), "The stored runs")
    return newest_with_source.get(name, newest[name])


def _current_source(workspace: Workspace, variant: str) -> Source:
    """Return the content of the variant's registered file, or of the file that its newest run was made from."""
    key = variant.lower()
    paths = {name.lower(): Path(entry.path) for name, entry in workspace.variants.items()}
    if key not in paths:
        plan = read_run(_newest_run(workspace, variant)).plan
        if plan:
            paths = {planned.name.lower(): workspace.root / planned.path for planned in plan.variants}
    if key not in paths:
        raise HarnessError(f"No file is known for '{variant}'. Register it in harness.yaml.")
    return Source(f"{variant}@current", read_source(paths[key], " Register it in harness.yaml."))


def _best_run(workspace: Workspace, variant: str, tell: Tell) -> Path:
    """Return the path of a run of the variant's best version, on the device and in the mode that were used last.

    A table with all the benchmark shapes goes before one with only some.
    """
    runs = matching_runs(workspace, HistoryFilter(variants=[variant]), tell)
    tables = version_tables(map(summarise_run, runs), [variant])
    scored = [table for table in reversed(tables) if table.best("score")]
    if not scored:
        raise HarnessError(
            f"{variant} has no measured time that can be ranked, so it has no best version. Name a run instead."
        )

    all_shapes = {shape_label(case) for case in workspace.settings.cases.benchmark}
    complete = [table for table in scored if all_shapes <= set(table.shapes)]
    table = complete[0] if complete else scored[0]
    best_rows = table.best("score")
    with_source = [row for row in best_rows if row.version.source_sha256]
    row = with_source[0] if with_source else best_rows[0]

    where = f"{history_text.heading(table)}, {wording.protocol_label(table.protocol)}"
    tell(f"The best is {row.name}, with {wording.microseconds(row.score or 0)} µs: {where}.")
    if row.version.source_sha256:
        return _newest_run(workspace, variant, row.version.source_sha256)
    return find_run(row.runs[-1], workspace.results)
