"""Collect each variant's times over many runs, kept apart by problem, device model, protocol and fidelity."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, NamedTuple

from harness.analysis.comparable import Conditions, code_identity, conditions
from harness.analysis.history.change_points import THRESHOLD, Kind, Shift, find_outliers, find_shifts
from harness.analysis.stats.score import Standing, cases_of, ranked_time, standings
from harness.model.moments import in_utc
from harness.model.order import Order, in_order, ordered_by
from harness.model.records import TIMED_MODES, Case, Environment, Fidelity, Git, Limits, Protocol, Run, shape_label

Sorting = Literal["time", "commit"]
NEARBY_RUNS = 5  # This many runs on either side of a change say which shape moved most.
_SHORT_COMMIT_LENGTH = 10
_SOFTWARE = ("torch", "triton", "aiter", "runtime", "driver")


@dataclass(frozen=True, slots=True)
class RunTime:
    """One variant in one run. Times are nanoseconds."""

    run: str
    created: str
    git: Git | None
    source_sha256: str | None
    portable_sha256: str | None
    software: dict[str, str | None]
    score: float
    times: list[float]  # in the order of the series' shapes; empty where only the score is known
    side: str | None  # its side in a gate, whose base is old code that was measured anew
    params: tuple[str, ...] = ()  # each tuned shape, with its parameters
    label: str | None = None


@dataclass(frozen=True)
class TimeShift:
    """A change or an outlier in a series, with what may explain it."""

    kind: Kind
    before: int  # indexes into the series' points: the last run at the old level, and the first at the new
    after: int
    old: float
    new: float
    ratio: float  # above 1 is slower
    commits: str | None  # `a..b` as git takes it; None where the two runs do not have two commits
    differences: list[str]  # what else differs between the two runs: the source, a library
    most_moved: tuple[str, float] | None  # a shape and its ratio


@dataclass
class Series:
    """One variant's times in one history."""

    variant: str
    stand_in: bool
    points: list[RunTime] = field(default_factory=list)  # oldest first
    best: int = 0  # the index of the lowest score
    changes: list[TimeShift] = field(default_factory=list)
    outliers: list[TimeShift] = field(default_factory=list)  # single runs, each against the level around it
    failed: list[str] = field(default_factory=list)  # runs on this device and protocol in which it did not pass
    failing: bool = False  # whether one of those runs is newer than the last point


@dataclass
class VariantHistory:
    """The series whose times may be compared with each other.

    They all have the same shapes, because a score means something only for one set of shapes.
    """

    problem: str
    environment: Environment
    protocol: Protocol
    fidelity: Fidelity
    shapes: list[str]
    series: list[Series] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)  # oldest first
    ordered_by: list[str] = field(default_factory=list)


class _Stamp(NamedTuple):
    """What is kept of a run to put it in order."""

    id: str
    created: str
    order: Order | None


class _Setting(NamedTuple):
    """How a run was measured. The limits are part of it, so that a gate's fixed rounds form a series of their own."""

    conditions: Conditions
    limits: Limits | None


class _TrackKey(NamedTuple):
    setting: _Setting
    fidelity: Fidelity
    shapes: frozenset[str]


def tracks(
    runs: Iterable[Run],
    variants: Collection[str] = (),
    shape: Case | None = None,
    order: Sorting = "time",
    threshold: float = THRESHOLD,
) -> list[VariantHistory]:
    """Return a history for each setting in the runs, with the most recently used one last.

    With `shape`, its time takes the place of the score. Emulated times are left out. No run is held on to, so `runs`
    may be a generator over more than fits in memory.
    """
    collector = _Collector(variants, shape)
    for run in runs:
        collector.add(run)
    position = {stamp.id: index for index, stamp in enumerate(in_order(collector.stamps.values()))}
    for key, track in collector.tracks.items():
        run_ids = {point.run for series in track.series for point in series.points}
        track.runs = sorted(run_ids, key=lambda run_id: position[run_id])
        track.ordered_by = ordered_by([collector.stamps[run_id] for run_id in track.runs])
        for series in track.series:
            series.points.sort(key=lambda point: position[point.run])
            failed = collector.failures.get((key.setting, series.variant), [])
            series.failed = sorted(failed, key=lambda run_id: position[run_id])
            series.failing = bool(failed) and position[series.failed[-1]] > position[series.points[-1].run]
            # A gate measures old code anew, so a series with a gate's runs goes by commit in any case.
            if any(point.side or (order == "commit" and point.git) for point in series.points):
                series.points.sort(key=lambda point: (_commit_time(point), point.side == "new"))
                track.ordered_by = ["commit"]
            _find_changes(series, track.shapes, threshold)
        track.series.sort(key=lambda series: series.points[-1].score)
    return sorted(collector.tracks.values(), key=lambda track: position[track.runs[-1]])


class _Collector:
    """Sorts the times of runs into histories and series, one run at a time."""

    def __init__(self, variants: Collection[str], shape: Case | None) -> None:
        self._variants = {name.lower() for name in variants}
        self._shape = shape
        self._series: dict[tuple[_TrackKey, str, bool], Series] = {}
        self.tracks: dict[_TrackKey, VariantHistory] = {}
        self.failures: dict[tuple[_Setting, str], list[str]] = {}  # the ids of runs, by setting and variant
        self.stamps: dict[str, _Stamp] = {}

    def add(self, run: Run) -> None:
        if run.id in self.stamps or run.protocol.mode not in TIMED_MODES:
            return
        self.stamps[run.id] = _Stamp(run.id, run.created, run.order)
        setting = _Setting(conditions(run), run.protocol.limits)
        cases = [self._shape] if self._shape else cases_of(run, "benchmark")
        shapes = [shape_label(case) for case in cases]
        software = {name: getattr(run.environment, name) for name in _SOFTWARE}
        for standing in standings(run):
            if self._variants and standing.variant.lower() not in self._variants:
                continue
            if standing.status in ("fail", "error", "timeout"):
                self.failures.setdefault((setting, standing.variant), []).append(run.id)
            else:
                self._add_point(run, standing, setting, shapes, software)

    def _add_point(
        self, run: Run, standing: Standing, setting: _Setting, shapes: list[str], software: dict[str, str | None]
    ) -> None:
        """Add a variant's score in this run to its series, if it has a score."""
        timed = {shape_label(result.case): result for result in standing.results if ranked_time(result)}
        first_result = timed.get(shapes[0]) if shapes else None
        score = ranked_time(first_result) if self._shape else standing.score
        if not score:
            return
        fidelity = first_result.fidelity if self._shape and first_result else standing.fidelity
        key = _TrackKey(setting, fidelity, frozenset(shapes))
        if key not in self.tracks:
            self.tracks[key] = VariantHistory(run.problem, run.environment, run.protocol, fidelity, shapes)

        results = [timed[shape] for shape in self.tracks[key].shapes if shape in timed]
        code = code_identity(results)
        imported_sources = {imported.variant: imported.source_sha256 for imported in run.scores}
        point = RunTime(
            run=run.id,
            created=run.created,
            git=run.git,
            source_sha256=code.source_sha256 or imported_sources.get(standing.variant),
            portable_sha256=first_result.portable_sha256 if first_result else None,
            software=software,
            score=score,
            times=[time for result in results if (time := ranked_time(result))],
            side=run.pairing.side if run.pairing else None,
            params=code.params,
            label=run.label,
        )
        self._series_of(key, standing).points.append(point)

    def _series_of(self, key: _TrackKey, standing: Standing) -> Series:
        """Return the variant's series in a history, made if need be. A stand-in's times form a series of their own."""
        series_key = (key, standing.variant, standing.stand_in)
        if series_key not in self._series:
            series = Series(standing.variant, standing.stand_in)
            self._series[series_key] = series
            self.tracks[key].series.append(series)
        return self._series[series_key]


def _commit_time(point: RunTime) -> str:
    """Return the date of a run's commit in UTC, or the run's own date if it has no commit with a readable date."""
    if point.git and point.git.committed:
        with suppress(ValueError):
            return in_utc(point.git.committed)
    return point.created


def _find_changes(series: Series, shapes: list[str], threshold: float) -> None:
    """Fill in the series' `best`, `changes` and `outliers`."""
    points = series.points
    scores = [point.score for point in points]
    series.best = scores.index(min(scores))
    shifts = find_shifts(scores, threshold)
    outliers = find_outliers(scores, threshold)
    outlier_indexes = {outlier.after for outlier in outliers}

    def runs_like(edge: int, first: int, last: int) -> list[RunTime]:
        """Return the run at `edge`, and the runs from `first` to `last` that have its code and are not outliers."""
        return [
            points[index]
            for index in range(first, last + 1)
            if index == edge or (index not in outlier_indexes and _code(points[index]) == _code(points[edge]))
        ]

    # The runs that stand for a level end at the next change, or else the shapes of two changes would mix.
    def old_level(shift: Shift) -> list[RunTime]:
        earlier_changes = [other.after for other in shifts if other.after <= shift.before]
        first = max(shift.before - NEARBY_RUNS + 1, 0, *earlier_changes)
        return runs_like(shift.before, first, shift.before)

    def new_level(shift: Shift) -> list[RunTime]:
        later_changes = [other.before for other in shifts if other.before >= shift.after]
        last = min(shift.after + NEARBY_RUNS - 1, len(points) - 1, *later_changes)
        return runs_like(shift.after, shift.after, last)

    for shift in shifts:
        most_moved = _most_moved(old_level(shift), new_level(shift), shapes)
        series.changes.append(_explained(shift, points, most_moved))
    for outlier in outliers:
        most_moved = _most_moved(old_level(outlier), [points[outlier.after]], shapes)
        series.outliers.append(_explained(outlier, points, most_moved))


def _explained(shift: Shift, points: list[RunTime], most_moved: tuple[str, float] | None) -> TimeShift:
    before = points[shift.before]
    after = points[shift.after]
    return TimeShift(
        kind=shift.kind,
        before=shift.before,
        after=shift.after,
        old=shift.old,
        new=shift.new,
        ratio=shift.new / shift.old,
        commits=_commit_range(before, after),
        differences=_differences(before, after),
        most_moved=most_moved,
    )


def _commit_range(before: RunTime, after: RunTime) -> str | None:
    first = before.git.commit if before.git else None
    last = after.git.commit if after.git else None
    if not first or not last or first == last:
        return None
    return f"{first[:_SHORT_COMMIT_LENGTH]}..{last[:_SHORT_COMMIT_LENGTH]}"


def _code(point: RunTime) -> tuple[object, ...]:
    """Return what identifies the code of a run. A label stands in for a source that is unknown."""
    return point.source_sha256 or point.label, point.params


def _differences(before: RunTime, after: RunTime) -> list[str]:
    """Return a sentence for each thing other than the time that differs between two runs."""
    found = []
    sources_known = before.source_sha256 and after.source_sha256
    if sources_known and before.source_sha256 != after.source_sha256:
        found.append("the source changed")
    if before.params != after.params:
        found.append("the tuned parameters changed")
    if sources_known and not found:
        found.append("the source is the same")
    if any(point.git and point.git.dirty for point in (before, after)):
        found.append("there were uncommitted changes")
    if before.portable_sha256 != after.portable_sha256:
        found.append("the harness's stand-ins changed")
    for name, old in before.software.items():
        new = after.software[name]
        if old and new and old != new:
            found.append(f"{name} went from {old} to {new}")
    return found


def _most_moved(old: list[RunTime], new: list[RunTime], shapes: list[str]) -> tuple[str, float] | None:
    """Return the shape whose median time changed by the largest factor, up or down, with its ratio of new to old."""
    old_times = [point.times for point in old if len(point.times) == len(shapes)]
    new_times = [point.times for point in new if len(point.times) == len(shapes)]
    if len(shapes) < 2 or not old_times or not new_times:
        return None
    ratios = {}
    for index, shape in enumerate(shapes):
        ratios[shape] = median(times[index] for times in new_times) / median(times[index] for times in old_times)
    most_moved = max(ratios, key=lambda shape: max(ratios[shape], 1 / ratios[shape]))
    return most_moved, ratios[most_moved]
