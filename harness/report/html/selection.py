"""Choose the runs that the page shows in full, the runs that it compares them with, and those of its history."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.analysis.comparable import Conditions, conditions
from harness.analysis.history.series import VariantHistory, tracks
from harness.analysis.history.versions import RunSummary, VersionTable, summarise_run, version_tables
from harness.analysis.stats.noise import Noise, noise_for
from harness.errors import HarnessError
from harness.model.records import TIMED_MODES, Run
from harness.store.aiter_tables import AiterTimes
from harness.store.catalog import Header, counterparts, oldest_first, read_header, scan
from harness.store.files import read_run
from harness.store.references import find_runs

MAX_SHOWN = 6
NOISE_RUNS = 50  # Noise is estimated from this many of the latest runs of a device and protocol.

Entry = tuple[Path, Header]


@dataclass(frozen=True)
class Shown:
    """A run that the page shows in full."""

    run: Run
    base: Run | None  # the run that it is compared with
    noise: Noise
    counterparts: Sequence[Run]  # runs that have real times for its estimates, or estimates for its real times


@dataclass
class Selection:
    folders: list[Path]  # where sources may be kept
    shown: list[Shown] = field(default_factory=list)
    tracks: list[VariantHistory] = field(default_factory=list)
    versions: list[VersionTable] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)  # BASE and NEW by run id, if exactly two runs were named
    skipped: list[str] = field(default_factory=list)  # a message for each file in results/ that is not a run
    aiter_times: AiterTimes = field(default_factory=dict)  # to stand beside a sweep
    left_out: int = 0  # the number of runs past MAX_SHOWN, which appear only in the history

    def add_history(self, runs: Iterable[Run]) -> None:
        """Build the tracks and the tables of versions in one pass, so that the runs are never all in memory."""
        summaries: list[RunSummary] = []

        def summarise_in_passing() -> Iterator[Run]:
            for run in runs:
                summaries.append(summarise_run(run))
                yield run

        self.tracks = tracks(summarise_in_passing())
        self.versions = version_tables(summaries)


def select_latest(results: Path, problem: str | None = None) -> Selection:
    """Select the newest run. Unless it is a ranked run, also select the newest timed run of each other mode."""
    catalog = scan(results)
    selection = Selection([results], skipped=list(catalog.skipped))
    entries: list[Entry] = []

    def read_runs() -> Iterator[Run]:
        for path, header in catalog.runs_of(problem):
            try:
                run = read_run(path)
            except HarnessError as error:
                selection.skipped.append(str(error))
                continue
            entries.append((path, header))
            yield run

    selection.add_history(read_runs())
    if not entries:
        damaged = f" {selection.skipped[0]}" if selection.skipped else ""
        which = f" of {problem}" if problem else ""
        raise HarnessError(f"{results} holds no run{which} to report. `harness bench` makes one.{damaged}")

    _, latest = entries[-1]
    chosen = [entries[-1], *_newest_of_other_modes(latest, entries)]
    selection.shown = [_shown(entry, entries, entries) for entry in chosen]
    selection.tracks = [track for track in selection.tracks if track.problem == latest.problem]
    selection.versions = [table for table in selection.versions if table.problem == latest.problem]
    return selection


def _newest_of_other_modes(latest: Header, entries: list[Entry]) -> list[Entry]:
    """Return the newest timed run of each mode but the latest run's, on the device that was timed last."""
    timed = [(path, header) for path, header in entries if header.problem == latest.problem and _has_times(header)]
    if not timed or latest.protocol.mode == "leaderboard":
        return []
    _, last_timed = timed[-1]
    device = latest.environment.model if latest.protocol.mode in TIMED_MODES else last_timed.environment.model
    newest = {header.protocol.mode: (path, header) for path, header in timed if header.environment.model == device}
    return [newest[mode] for mode in ("benchmark", "leaderboard") if mode in newest and mode != latest.protocol.mode]


def select_named(references: Sequence[str], results: Path, problem: str | None = None) -> Selection:
    """Select the runs that the user named. Two runs keep the order in which they were given, as BASE and NEW."""
    paths = find_runs(references, results, problem)
    by_id: dict[str, Entry] = {}
    for path in paths:
        header = read_header(path)
        by_id[header.id] = (path, header)
    entries = list(by_id.values())
    if len(entries) > 2:
        entries = oldest_first(entries)

    folders = [results, *(path.parent for path in paths)]
    selection = Selection(list(dict.fromkeys(folders)))
    if len(entries) == 2:
        base_id, new_id = by_id
        selection.roles = {base_id: "BASE", new_id: "NEW"}
    selection.add_history(read_run(path) for path, _ in entries)

    candidates = _worth_showing(entries)
    chosen = candidates[:MAX_SHOWN]
    selection.left_out = len(candidates) - len(chosen)
    known_runs = [*scan(results).runs, *entries]
    shown = [_shown((path, header), entries, known_runs) for path, header in entries if path in chosen]
    # Both sides of a gate give the same entry, which shows its NEW run.
    selection.shown = list({each.run.id: each for each in shown}.values())
    return selection


def _worth_showing(entries: list[Entry]) -> list[Path]:
    """Return the runs to show in full, the most important first.

    The newest run of each device and protocol comes first. An earlier run follows if it has a variant that all later
    ones lack. Among many runs, imported ones count as versions whatever their names, and the table of versions holds
    the earlier ones.
    """
    newest = []
    earlier = []
    covered: dict[Conditions, set[str]] = {}
    for path, header in reversed(entries):
        setting = conditions(header)
        variants = _variants(header)
        is_version = len(entries) > 2 and header.origin == "imported" and len(variants) == 1
        if setting not in covered:
            newest.append(path)
        elif variants - covered[setting] and not is_version:
            earlier.append(path)
        covered.setdefault(setting, set()).update(variants)
    return newest + earlier


def _shown(entry: Entry, entries: list[Entry], known_runs: list[Entry]) -> Shown:
    """Read a run with its base and its noise, which come from `entries`, and its counterparts in `known_runs`."""
    path, header = entry
    comparable = [(other_path, other) for other_path, other in entries if conditions(other) == conditions(header)]
    run = read_run(path)
    noise = noise_for(run, [read_run(other_path) for other_path, _ in comparable[-NOISE_RUNS:]])
    new, base = _new_and_base(run, entry, comparable)
    return Shown(new, base, noise, counterparts(new, known_runs))


def _new_and_base(run: Run, entry: Entry, comparable: list[Entry]) -> tuple[Run, Run | None]:
    """Return the two sides of the run's gate, or else the run and the last earlier run with a variant in common."""
    if run.pairing:
        for path, header in comparable:
            if header.id != run.pairing.partner:
                continue
            if run.pairing.side == "new":
                return run, read_run(path)
            return read_run(path), run

    _, own_header = entry
    for path, header in reversed(comparable[: comparable.index(entry)]):
        if _variants(header) & _variants(own_header):
            return run, read_run(path)
    return run, None


def _has_times(header: Header) -> bool:
    passed = any(row.status == "pass" for row in header.rows)
    return passed and header.protocol.mode in TIMED_MODES and header.environment.platform.is_gpu


def _variants(header: Header) -> set[str]:
    return {row.variant for row in header.rows}
