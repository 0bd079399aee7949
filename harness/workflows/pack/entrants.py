"""The variants of some runs that may go into a packed submission, each with its source and its times."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from harness.analysis.comparable import code_identity
from harness.analysis.history.versions import summarise_run, version_tables
from harness.analysis.stats.score import Standing, ranked_time, standings
from harness.config.server_rules import server_findings
from harness.config.tunable import Tunable, read_tunable
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.records import Result, Run
from harness.model.targets import GFX950
from harness.model.variant import Variant
from harness.store.catalog import each_run
from harness.workflows.sources import find_variant


@dataclass(frozen=True)
class Entrant:
    variant: Variant
    tunable: Tunable | None
    standing: Standing
    run: str

    @property
    def code(self) -> bytes:
        """Equal for files that differ in TUNED alone, which can share one place in the pack."""
        return self.tunable.with_table({}) if self.tunable else self.variant.source


def cost(result: Result, estimate: bool) -> float | None:
    """What a result is ranked by. Of an estimate, the slow end: a kernel that was not emulated has a wide range."""
    if not estimate:
        return ranked_time(result)
    return result.estimate.high if result.estimate and result.status == "pass" else None


def entrants_of(
    workspace: Workspace, runs: Sequence[Run], given: Mapping[str, Path], only: Sequence[str], estimate: bool
) -> tuple[list[Entrant], list[str]]:
    """Also notes on what is left out. `given` holds the files that the command line names for variants."""
    entrants, notes = [], []
    holding = Counter(standing.variant for run in runs for standing in standings(run))
    failed = _failed_elsewhere(workspace) if any(run.origin == "imported" for run in runs) else {}
    for run in runs:
        for standing in standings(run):
            name = standing.variant
            if only and name not in only and run.label not in only:
                continue
            offered = [given[word] for word in (run.label, name) if word and word in given]
            sha256 = code_identity(standing.results).source_sha256
            if run.origin == "imported" and run.label and (sha256 or run.label in given or holding[name] > 1):
                name = run.label  # the versions of one variant need names of their own
            if mode := failed.get((run.id, standing.variant)):
                notes.append(f"{name} is left out: it failed in {mode} mode")
            elif not any(cost(result, estimate) for result in standing.results):
                lack = "no estimate of it" if estimate else "only its score, not its shapes"
                notes += [f"{name} is left out: run {run.id} has {lack}"] * bool(standing.score)
            elif not (variant := find_variant(workspace, run, standing.variant, offered)):
                notes.append(f"{name} is left out: its source is not at hand. Pass --source {name}=FILE")
            elif variant.target == GFX950 and (refusals := _refusals(variant, workspace)):
                notes.append(f"{name} is left out: {refusals[0]}")
            else:
                entrants.append(Entrant(replace(variant, name=name), _tunable(variant), standing, run.id))
                if not (sha256 or offered) and standing.variant in workspace.variants:
                    notes.append(f"{name} is taken as its file is now: a report does not say what was submitted")
    return entrants, list(dict.fromkeys(notes))


def _refusals(variant: Variant, workspace: Workspace) -> list[str]:
    return [text for text, code in server_findings(variant.source, workspace.spec).items() if code == "server-refuses"]


def _failed_elsewhere(workspace: Workspace) -> dict[tuple[str, str], str]:
    """By run and variant, the other mode in which the same version failed on that device."""
    tables = version_tables(map(summarise_run, each_run(workspace.results, skip=lambda problem: None)))
    rows = [row for table in tables for row in table.rows if row.verdict in ("fail", "error", "timeout")]
    return {(run, row.version.variant): row.verdict_mode for row in rows if row.verdict_mode for run in row.runs}


def _tunable(variant: Variant) -> Tunable | None:
    """A file may use the name TUNE for something of its own, and is then packed as it is."""
    try:
        return read_tunable(variant)
    except HarnessError:
        return None
