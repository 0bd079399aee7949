"""Which runs the page shows in full, which it compares them with, and which make up its history."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.analysis.comparable import Conditions, conditions
from harness.analysis.history.series import VariantHistory, tracks
from harness.analysis.history.versions import RunSummary, VersionTable, summarise_run, version_tables
from harness.analysis.stats.noise import Noise, noise_for
from harness.errors import HarnessError
from harness.model.records import TIMED_MODES, Run
from harness.store.catalog import Header, counterparts, oldest_first, read_header, scan
from harness.store.files import read_run
from harness.store.references import find_runs

MAX_SHOWN = 6
NOISE_RUNS = 50  # the latest of a device and protocol

Entry = tuple[Path, Header]


@dataclass(frozen=True)
class Shown:
    run: Run
    base: Run | None  # what it is compared with
    noise: Noise
    counterparts: Sequence[Run] = ()  # with real times for its estimates, or estimates for its real times


@dataclass
class Selection:
    folders: list[Path]  # where sources may be kept
    shown: list[Shown] = field(default_factory=list)
    tracks: list[VariantHistory] = field(default_factory=list)
    versions: list[VersionTable] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)  # BASE and NEW, by run id, where two runs were named
    skipped: list[str] = field(default_factory=list)  # files in results/ that are no runs
    left_out: int = 0  # runs past MAX_SHOWN, which stand only in the history

    def add_history(self, runs: Iterable[Run]) -> None:
        summaries: list[RunSummary] = []

        def summarised() -> Iterator[Run]:
            for run in runs:
                summaries.append(summarise_run(run))
                yield run

        self.tracks, self.versions = tracks(summarised()), version_tables(summaries)


def select_latest(results: Path, problem: str | None = None) -> Selection:
    """The newest run. Unless that is a ranked one, also the newest of each other mode that took times."""
    catalog = scan(results)
    selection = Selection([results], skipped=list(catalog.skipped))
    entries = []

    def readable() -> Iterator[Run]:
        for entry in catalog.runs_of(problem):
            try:
                yield read_run(entry[0])
                entries.append(entry)
            except HarnessError as error:
                selection.skipped.append(str(error))

    selection.add_history(readable())
    if not entries:
        damaged = f" {selection.skipped[0]}" if selection.skipped else ""
        which = f" of {problem}" if problem else ""
        raise HarnessError(f"{results} holds no run{which} to report. `harness bench` makes one.{damaged}")
    problem = entries[-1][1].problem
    timed = [entry for entry in entries if entry[1].problem == problem and _has_times(entry[1])]
    chosen, mode = entries[-1:], entries[-1][1].protocol.mode
    if timed and mode != "leaderboard":
        device = (chosen if mode in TIMED_MODES else timed)[-1][1].environment.model
        newest = {entry[1].protocol.mode: entry for entry in timed if entry[1].environment.model == device}
        chosen += [newest[each] for each in ("benchmark", "leaderboard") if each in newest and each != mode]
    selection.shown = [_with_counterparts(_shown(entry, entries), entries) for entry in chosen]
    selection.tracks = [track for track in selection.tracks if track.problem == problem]
    selection.versions = [table for table in selection.versions if table.problem == problem]
    return selection


def select_named(references: Sequence[str], results: Path, problem: str | None = None) -> Selection:
    """A run is shown in full unless later ones of its device and protocol have all its variants.

    Among many runs, imported ones are versions whatever their names, and the table of versions holds the earlier ones.
    """
    paths = find_runs(references, results, problem)
    entries = list({header.id: (path, header) for path in paths for header in [read_header(path)]}.values())
    if len(entries) > 2:  # two stay in the order given, as BASE and NEW
        entries = oldest_first(entries)
    selection = Selection(list(dict.fromkeys([results, *(path.parent for path in paths)])))
    selection.roles = (
        {header.id: role for (_, header), role in zip(entries, ("BASE", "NEW"), strict=False)}
        if len(entries) == 2
        else {}
    )
    selection.add_history(read_run(path) for path, _ in entries)

    newest: list[Entry] = []
    others: list[Entry] = []
    covered: dict[Conditions, set[str]] = {}
    for path, header in reversed(entries):
        known = covered.get(conditions(header))
        is_version = len(entries) > 2 and header.origin == "imported" and len(_variants(header)) == 1
        if known is None or (_variants(header) - known and not is_version):
            (newest if known is None else others).append((path, header))
        covered[conditions(header)] = _variants(header) | (known or set())
    chosen = {path for path, _ in [*newest, *others][:MAX_SHOWN]}
    selection.left_out = len(newest) + len(others) - len(chosen)
    known_runs = [*scan(results).runs, *entries]
    shown = [_with_counterparts(_shown(entry, entries), known_runs) for entry in entries if entry[0] in chosen]
    selection.shown = list({each.run.id: each for each in shown}.values())  # both sides of a gate show its NEW
    return selection


def _shown(entry: Entry, entries: list[Entry]) -> Shown:
    """The base is the other side of a gate, else the last earlier run of the setting with a variant in common."""
    alike = [each for each in entries if conditions(each[1]) == conditions(entry[1])]
    earlier = alike[: alike.index(entry)]
    run = read_run(entry[0])
    noise = noise_for(run, [read_run(path) for path, _ in alike[-NOISE_RUNS:]])
    if run.pairing and (partner := next((path for path, each in alike if each.id == run.pairing.partner), None)):
        other = read_run(partner)
        return Shown(run, other, noise) if run.pairing.side == "new" else Shown(other, run, noise)
    base = next((path for path, header in reversed(earlier) if _variants(header) & _variants(entry[1])), None)
    return Shown(run, read_run(base) if base else None, noise)


def _with_counterparts(shown: Shown, entries: list[Entry]) -> Shown:
    return replace(shown, counterparts=counterparts(shown.run, entries))


def _has_times(header: Header) -> bool:
    passed = any(row.status == "pass" for row in header.rows)
    return passed and header.protocol.mode in TIMED_MODES and header.environment.platform.is_gpu


def _variants(header: Header) -> set[str]:
    return {row.variant for row in header.rows}
