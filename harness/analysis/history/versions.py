"""Find which version of a variant is best on each shape.

A version is a source with its tuned parameters. Several runs of one version are repeats.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice
from statistics import median
from typing import NamedTuple

from harness.analysis.comparable import Conditions, code_identity, conditions
from harness.analysis.labels import VERDICTS, cases_label, fidelity_of, verdict_of
from harness.analysis.stats.score import Standing, cases_of, ranked_time, standings
from harness.model.order import Order, in_order, ordered_by
from harness.model.records import TIMED_MODES, Environment, Note, Protocol, Run, shape_label

SHORT_HASH_LENGTH = 7


@dataclass(eq=False)
class Version:
    """One source of a variant, with one choice of tuned parameters."""

    variant: str
    name: str  # its first label, or else the start of its source's hash, or else its first run; each works as a RUN
    source_sha256: str | None
    created: str
    imported: bool
    labels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    params: dict[str, tuple[str, ...]] = field(default_factory=dict)  # for each shape that it ran on
    previous: str | None = None  # the name of the version before it
    previous_sha256: str | None = None


@dataclass
class VersionRow:
    """A version on one device and in one mode. Times are nanoseconds, and medians of its runs."""

    name: str
    version: Version
    verdict: str  # the worst on this device, in any mode
    verdict_mode: str | None  # the mode that gave it, if not the table's
    reason: str  # why the verdict is not a pass: the first such case and its message, if one was recorded
    fidelity: str
    stand_in: bool  # whether our stand-in did the GEMM in any of its runs
    runs: list[str]
    score: float | None
    times: list[float | None]
    best: list[str] = field(default_factory=list)  # the shapes on which it has the lowest time, and "score"


@dataclass
class VersionTable:
    """The versions that ran under one set of conditions. Its columns are "score" and the shapes."""

    problem: str
    environment: Environment
    protocol: Protocol
    shapes: list[str]
    rows: list[VersionRow]  # oldest first
    ordered_by: list[str]
    scored_shapes: list[str]  # the shapes that the scores are made of

    def best(self, column: str) -> list[VersionRow]:
        """Return the rows that are best in a column, the fastest first.

        There are several if their times agree in the three digits that are shown.
        """
        return sorted((row for row in self.rows if column in row.best), key=lambda row: self.time(row, column) or 0)

    def time(self, row: VersionRow, column: str) -> float | None:
        return row.score if column == "score" else row.times[self.shapes.index(column)]


@dataclass(frozen=True)
class _VariantRun:
    """One variant in one run."""

    variant: str
    source_sha256: str | None
    params: dict[str, tuple[str, ...]]
    verdict: str
    reason: str
    fidelity: str
    stand_in: bool
    score: float | None
    times: dict[str, float]


@dataclass
class RunSummary:
    """A run without its samples."""

    id: str
    created: str
    order: Order | None
    label: str | None
    notes: list[Note]
    imported: bool
    problem: str
    environment: Environment
    protocol: Protocol
    shapes: list[str]
    outcomes: list[_VariantRun]


class _Repeat(NamedTuple):
    """One run of a version, and how the version did in it."""

    run: RunSummary
    outcome: _VariantRun


_History = dict[Version, list[_Repeat]]  # Both the versions and their repeats are oldest first.


def summarise_run(run: Run) -> RunSummary:
    """Return what `version_tables` needs of a run, so that the run's samples need not stay in memory."""
    imported_sources = {score.variant: score.source_sha256 for score in run.scores}
    outcomes = []
    for standing in standings(run):
        params = {}
        times = {}
        for result in standing.results:
            shape = shape_label(result.case)
            params[shape] = code_identity([result]).params if result.params else ()
            if time := ranked_time(result):
                times[shape] = time
        outcome = _VariantRun(
            variant=standing.variant,
            source_sha256=code_identity(standing.results).source_sha256 or imported_sources.get(standing.variant),
            params=params,
            verdict=verdict_of(run, standing),
            reason=_reason(run, standing),
            fidelity=fidelity_of(run, standing),
            stand_in=standing.stand_in,
            score=standing.score,
            times=times,
        )
        outcomes.append(outcome)
    return RunSummary(
        id=run.id,
        created=run.created,
        order=run.order,
        label=run.label,
        notes=run.notes,
        imported=run.origin == "imported",
        problem=run.problem,
        environment=run.environment,
        protocol=run.protocol,
        shapes=[shape_label(case) for case in cases_of(run, "benchmark")],
        outcomes=outcomes,
    )


def _reason(run: Run, standing: Standing) -> str:
    """Return the message of the first case that has the variant's verdict, or "" for a pass or if there is none."""
    if standing.status == "pass":
        return ""
    for result in standing.results:
        if result.status == standing.status and result.message:
            return f"{cases_label([result])}: {result.message}"
    return next((score.message for score in run.scores if score.variant == standing.variant), "")


def version_tables(summaries: Iterable[RunSummary], variants: Collection[str] = ()) -> list[VersionTable]:
    """Return a table for each device and mode, with the most recently used one last.

    With `variants`, the tables hold only the versions of those variants.
    """
    runs_by_id = {run.id: run for run in summaries if run.protocol.mode in (*TIMED_MODES, "test")}
    runs = in_order(runs_by_id.values())
    history = _find_versions(runs)
    if variants:
        wanted = {name.lower() for name in variants}
        history = {version: repeats for version, repeats in history.items() if version.variant.lower() in wanted}
    shown_ids = {repeat.run.id for repeats in history.values() for repeat in repeats}
    runs = [run for run in runs if run.id in shown_ids]

    last_used = {conditions(run): position for position, run in enumerate(runs)}
    members: dict[Conditions, set[Version]] = {key: set() for key in last_used}
    for version, repeats in history.items():
        for repeat in repeats:
            members[conditions(repeat.run)].add(version)
    _merge_test_tables(members)

    tables = []
    for key in sorted(members, key=lambda key: last_used[key]):
        table_runs = [run for run in runs if conditions(run) == key]
        table_history = {version: repeats for version, repeats in history.items() if version in members[key]}
        tables.append(_table(table_runs, table_history))
    return tables


def _merge_test_tables(members: dict[Conditions, set[Version]]) -> None:
    """Remove the table of tests of each device that also has a table of times.

    The versions that were only tested move to that device's longest table, so that dead ends show too.
    """
    for test_key in [key for key in members if key.mode == "test"]:
        timed_keys = [key for key in members if key.mode != "test" and _same_device(key, test_key)]
        if not timed_keys:
            continue
        only_tested = members.pop(test_key)
        for key in timed_keys:
            only_tested -= members[key]
        longest = max(timed_keys, key=lambda key: len(members[key]))
        members[longest] |= only_tested


def _same_device(first: Conditions, second: Conditions) -> bool:
    return (first.problem, first.device_model) == (second.problem, second.device_model)


def _find_versions(runs: list[RunSummary]) -> _History:
    """Return the versions in runs that are oldest first, each with its repeats."""
    # A run without a source belongs to the version that has its label.
    source_by_label = {
        (run.problem, outcome.variant, run.label): outcome.source_sha256
        for run in runs
        for outcome in run.outcomes
        if run.label and outcome.source_sha256
    }
    history: _History = {}
    by_source: dict[tuple[str, str, str], list[Version]] = {}
    latest: dict[tuple[str, str | None], Version] = {}
    for run in runs:
        versions = []
        for outcome in run.outcomes:
            sha256 = outcome.source_sha256 or source_by_label.get((run.problem, outcome.variant, run.label or ""))
            same_source = by_source.setdefault((run.problem, outcome.variant, sha256 or run.label or run.id), [])
            version = _find_or_add_version(same_source, run, outcome, sha256)
            version.params |= outcome.params
            versions.append(version)
        _add_label_and_notes(run, versions, history)
        for version, outcome in zip(versions, run.outcomes, strict=True):
            if version not in history:
                _link_to_previous(version, run, latest)
                history[version] = []
            history[version].append(_Repeat(run, outcome))
    return history


def _find_or_add_version(
    same_source: list[Version], run: RunSummary, outcome: _VariantRun, sha256: str | None
) -> Version:
    """Return the newest version in `same_source` whose parameters agree with the outcome's, or append a new one."""
    for version in reversed(same_source):
        if _params_agree(version.params, outcome.params):
            return version
    name = sha256[:SHORT_HASH_LENGTH] if sha256 and not same_source else run.id
    version = Version(outcome.variant, name, sha256, run.created, run.imported)
    same_source.append(version)
    return version


def _link_to_previous(version: Version, run: RunSummary, latest: dict[tuple[str, str | None], Version]) -> None:
    """Set a new version's predecessor, and record the version in `latest` if its source is known.

    `latest` holds the last version of each problem and variant, and under the variant None the last imported one. An
    imported version whose variant is new follows that one.
    """
    keys: list[tuple[str, str | None]] = [(run.problem, version.variant)]
    if run.imported:
        keys.append((run.problem, None))
    for key in keys:
        if key in latest:
            version.previous = latest[key].name
            version.previous_sha256 = latest[key].source_sha256
            break
    if version.source_sha256:
        for key in keys:
            latest[key] = version


def _params_agree(first: dict[str, tuple[str, ...]], second: dict[str, tuple[str, ...]]) -> bool:
    """Return whether the parameters are equal on every shape that both have."""
    return all(first[shape] == params for shape, params in second.items() if shape in first)


def _add_label_and_notes(run: RunSummary, versions: list[Version], history: _History) -> None:
    """Give the run's label and notes to the versions that they are meant for.

    Those are the versions that are new or already have the label, or else all of them. A note that names a variant
    goes to that variant's version.
    """
    meant = [version for version in versions if version not in history or run.label in version.labels] or versions
    for version in meant:
        if run.label and run.label not in version.labels:
            version.labels.append(run.label)
            version.name = version.labels[0]
    for note in run.notes:
        recipients = meant
        if note.variant:
            recipients = [version for version in versions if version.variant == note.variant]
        for version in recipients:
            if note.text not in version.notes:
                version.notes.append(note.text)


def _table(runs: list[RunSummary], history: _History) -> VersionTable:
    """Return the table of these versions, over runs that all have the same conditions."""
    newest = runs[-1]
    timed_runs = [run for run in runs if any(outcome.times or outcome.score for outcome in run.outcomes)]
    # A score means something only for one set of shapes. The table takes the largest set, and of equals the newest.
    scored_shapes = max((run.shapes for run in reversed(timed_runs)), key=len, default=[])
    timed_shapes = [shape for run in timed_runs for outcome in run.outcomes for shape in outcome.times]
    shapes = list(dict.fromkeys(scored_shapes + timed_shapes))
    rows = [
        _row(version, repeats, conditions(newest), shapes, set(scored_shapes)) for version, repeats in history.items()
    ]
    table = VersionTable(
        newest.problem, newest.environment, newest.protocol, shapes, rows, ordered_by(runs), scored_shapes
    )
    for column in ("score", *shapes):
        _mark_best(table, column)
    return table


def _mark_best(table: VersionTable, column: str) -> None:
    """Mark the passing rows whose time in this column is the lowest, to the three digits that are shown."""
    candidates = []
    for row in table.rows:
        if row.verdict == "pass" and (time := table.time(row, column)):
            candidates.append((time, row))
    lowest = min((time for time, _ in candidates), default=0)
    for time, row in candidates:
        if f"{time:.3g}" == f"{lowest:.3g}":
            row.best.append(column)


def _row(
    version: Version, repeats: list[_Repeat], key: Conditions, shapes: list[str], scored_shapes: set[str]
) -> VersionRow:
    """Return a version's row. Its times come from the table's conditions, and its verdict from any mode."""
    on_device = [repeat for repeat in repeats if _same_device(conditions(repeat.run), key)]
    in_table = [repeat for repeat in on_device if conditions(repeat.run) == key]

    worst = _worst_repeat(on_device)
    failed_in_another_mode = worst.run.protocol.mode != key.mode and worst.outcome.verdict != "pass"
    verdict_mode = worst.run.protocol.mode if failed_in_another_mode or not in_table else None

    labels = [run.label for run, _ in in_table if run.label and run.label in version.labels]
    scores = [outcome.score for run, outcome in in_table if outcome.score and set(run.shapes) == scored_shapes]
    times = []
    for shape in shapes:
        repeated = [outcome.times[shape] for _, outcome in in_table if shape in outcome.times]
        times.append(median(repeated) if repeated else None)
    newest = (in_table or on_device)[-1]
    return VersionRow(
        name=labels[0] if labels else version.name,
        version=version,
        verdict=worst.outcome.verdict,
        verdict_mode=verdict_mode,
        reason=worst.outcome.reason,
        fidelity=newest.outcome.fidelity,
        stand_in=any(outcome.stand_in for _, outcome in in_table or on_device),
        runs=[run.id for run, _ in in_table],
        score=median(scores) if scores else None,
        times=times,
    )


def _worst_repeat(repeats: list[_Repeat]) -> _Repeat:
    """Return the repeat with the worst verdict that still counts, and of equals the newest."""
    counting = [
        repeat
        for index, repeat in enumerate(repeats)
        if not _is_superseded(repeat, later=islice(repeats, index + 1, None))
    ]
    return min(reversed(counting), key=lambda repeat: VERDICTS.index(repeat.outcome.verdict))


def _is_superseded(repeat: _Repeat, later: Iterable[_Repeat]) -> bool:
    """Return whether a later pass, in the same mode and on the same cases, cancels this repeat's verdict.

    A crash may be the machine's fault, so it can be cancelled. A wrong answer stays wrong.
    """
    if repeat.outcome.verdict in ("fail", "pass"):
        return False
    for run, outcome in later:
        # `params` has a key for each shape that ran. It is empty for an imported score, which covers every shape.
        covers_cases = not outcome.params or outcome.params.keys() >= repeat.outcome.params.keys()
        if outcome.verdict == "pass" and run.protocol.mode == repeat.run.protocol.mode and covers_cases:
            return True
    return False
