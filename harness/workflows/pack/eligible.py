"""The variants of some runs that may go into a packed submission, each with its source and its times."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from harness.analysis.comparable import code_identity
from harness.analysis.history.versions import summarise_run, version_tables
from harness.analysis.stats.score import Standing, standings
from harness.analysis.winners import ranking_cost
from harness.config.server_rules import is_submission, server_findings
from harness.config.tunable import Tunable, read_tunable
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import FAILURES, Case, Result, Run
from harness.model.targets import GFX950
from harness.model.variant import Variant
from harness.store.catalog import each_run
from harness.store.tuning import Params
from harness.workflows.sources import find_variant


@dataclass(frozen=True)
class EligibleVariant:
    """A variant that may be packed, with its results in one run."""

    variant: Variant
    tunable: Tunable | None
    standing: Standing
    run_id: str

    @property
    def code(self) -> bytes:
        """The source with an empty TUNED. Files that differ in TUNED alone can share one place in the packed file."""
        if self.tunable:
            return self.tunable.with_table({})
        return self.variant.source

    def written_params(self, case: Case) -> Params:
        """Return the parameters that the file's own TUNED has for this case."""
        if not self.tunable:
            return {}
        return self.tunable.table.get(self.tunable.key(case), {})


def eligible_variants(
    workspace: Workspace, runs: Sequence[Run], *, sources: Mapping[str, Path], only: Sequence[str], by_estimate: bool
) -> tuple[list[EligibleVariant], list[str]]:
    """Return the runs' variants that may be packed, and notes on those that are left out or in doubt.

    `sources` holds the files that --source names, by variant or label.
    """
    standings_by_run = [(run, standing) for run in runs for standing in standings(run)]
    newest_model = max((model for run in runs for model in _models(run.results)), default=None)
    run_counts = Counter(standing.variant for _, standing in standings_by_run)
    failed_modes = {}
    if any(run.origin == "imported" for run in runs):
        failed_modes = _failures_in_other_modes(workspace)

    eligible = []
    notes = []
    for run, standing in standings_by_run:
        if only and standing.variant not in only and run.label not in only:
            continue
        has_digest = bool(code_identity(standing.results).source_sha256)
        name = standing.variant
        if run.origin == "imported" and run.label and (has_digest or run.label in sources or run_counts[name] > 1):
            name = run.label  # the versions of one variant need names of their own

        if mode := failed_modes.get((run.id, standing.variant)):
            notes.append(f"{name} is left out: it failed in {mode} mode")
            continue
        if not any(ranking_cost(result, by_estimate) for result in standing.results):
            if standing.score:
                lack = "no estimate of it" if by_estimate else "only its score, not its shapes"
                notes.append(f"{name} is left out: run {run.id} has {lack}")
            continue
        if by_estimate and _models(standing.results) != {newest_model}:
            notes.append(f"{name} of run {run.id} is left out: an earlier version of the model estimated it")
            continue
        given_files = [sources[key] for key in (run.label, standing.variant) if key and key in sources]
        variant = find_variant(workspace, run, standing.variant, given_files)
        if not variant:
            notes.append(f"{name} is left out: its source was not found. Pass --source {name}=FILE")
            continue
        if refusal := _server_refusal(variant, workspace):
            notes.append(f"{name} is left out: {refusal}")
            continue

        eligible.append(EligibleVariant(replace(variant, name=name), _tunable(variant), standing, run.id))
        if not has_digest and not given_files and standing.variant in workspace.variants:
            notes.append(
                f"{name} is packed from its current file, "
                "because the imported log does not say which source was submitted"
            )
    return eligible, list(dict.fromkeys(notes))


def _models(results: Sequence[Result]) -> set[int]:
    """Return the versions of the model that estimated these results. Estimates of two versions do not compare."""
    return {result.estimate.model for result in results if result.estimate}


def _server_refusal(variant: Variant, workspace: Workspace) -> str | None:
    """Return the first reason why the leaderboard's server would refuse a gfx950 variant that is marked for it."""
    if variant.target != GFX950 or not is_submission(variant.source):
        return None
    for text, code in server_findings(variant.source, workspace.spec).items():
        if code == "server-refuses":
            return text
    return None


def _failures_in_other_modes(workspace: Workspace) -> dict[tuple[str, str], str]:
    """Return, by run id and variant, the other mode in which the same version failed on the same device."""
    stored_runs = each_run(workspace.results, skip=lambda problem: None)
    modes = {}
    for table in version_tables(map(summarise_run, stored_runs)):
        for row in table.rows:
            if row.verdict in FAILURES and row.verdict_mode:
                for run_id in row.runs:
                    modes[run_id, row.version.variant] = row.verdict_mode
    return modes


def _tunable(variant: Variant) -> Tunable | None:
    """Return what the variant declares for tuning. A file that uses the name TUNE otherwise is packed as it is."""
    try:
        return read_tunable(variant)
    except HarnessError:
        return None
