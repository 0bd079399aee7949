"""Turn an estimate into the rows that the terminal and the page show, rounded so that the shown figures add up."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.analysis.breakdown import Step, steps
from harness.analysis.suggestions import suggestions
from harness.model.records import Result, case_label
from harness.report import wording
from harness.report.breakdown_text import CAUSES, GROUP_OF, GROUPS, REMAINDER, advice
from harness.report.entries import Entry

NS_PER_TICK = 10  # A tick is the last digit that is shown: a hundredth of a microsecond.
MAX_LAUNCHES = 16  # A call with more launches gets totals by name, and one row for all of its gaps.
MAX_NAME = 160
MOST_CAUSES = 2  # that are named for a source line
SMALLEST_CAUSE = 0.1  # as a share of the line's time


@dataclass(frozen=True)
class Row:
    """A whole call, a part of it, or one cause of a launch's time."""

    name: str
    by_cause: dict[str, int]  # in ticks, with the largest first

    @property
    def ticks(self) -> int:
        return sum(self.by_cause.values())

    @property
    def figure(self) -> str:
        return figure(self.ticks)

    @property
    def by_group(self) -> dict[str, int]:
        """The ticks of each group of causes that has any, in the order of GROUPS."""
        ticks = Counter[str]()
        for cause, own in self.by_cause.items():
            ticks[GROUP_OF[cause]] += own
        return {group: ticks[group] for group in GROUPS if ticks[group]}


@dataclass(frozen=True)
class SourceLine:
    """A line of a kernel's source, or the rest of the kernel."""

    name: str
    figure: str
    main_causes: list[str]  # each with its share of the line's time


@dataclass(frozen=True)
class Part:
    """The timer's floor, a gap, a dispatch or a launch."""

    row: Row
    causes: list[Row]  # They add up to the row. Only an emulated kernel has them.
    lines: list[SourceLine]  # They add up to the row too, the last being the remainder. aiter's binaries have none.


@dataclass(frozen=True)
class Breakdown:
    """The estimate of one call, in parts."""

    shape: str
    parts: list[Part]  # in the order in which they happen
    total: Row
    advice: list[str]


@dataclass(frozen=True)
class _Unrounded:
    """A part in nanoseconds."""

    name: str
    by_cause: Mapping[str, float]
    by_line: Mapping[str, Mapping[str, float]]
    is_kernel: bool = False


def figure(ticks: int) -> str:
    """Format a time in microseconds, with the same decimals for every row."""
    return f"{ticks * NS_PER_TICK / 1e3:.2f}"


def breakdowns(entry: Entry) -> list[Breakdown]:
    """Return the breakdown of each shape that has one."""
    return [_breakdown(result) for result in _estimated_results(entry) if steps(result)]


def without_breakdown(entries: Sequence[Entry]) -> list[str]:
    """Return the names of the variants that have an estimate of which only the total was stored."""
    return [entry.name for entry in entries if not all(map(steps, _estimated_results(entry)))]


def _estimated_results(entry: Entry) -> list[Result]:
    return [result for result in entry.estimated.results if result] if entry.estimated else []


def _breakdown(result: Result) -> Breakdown:
    in_call = steps(result)
    if len(result.launches) > MAX_LAUNCHES:
        unrounded = _totals_by_name(in_call)
    else:
        unrounded = [_unrounded(_step_name(step), [step]) for step in in_call]
    total_ticks = round(sum(step.ns for step in in_call) / NS_PER_TICK)
    ticks = _shared_out(total_ticks, [sum(part.by_cause.values()) for part in unrounded])
    parts = [_rounded(part, own) for part, own in zip(unrounded, ticks, strict=True)]

    by_cause = Counter[str]()
    for part in parts:
        by_cause.update(part.row.by_cause)
    total = Row("total", dict(by_cause.most_common()))
    return Breakdown(case_label(result.case), parts, total, [advice(each) for each in suggestions(result)])


def _step_name(step: Step) -> str:
    if step.launch:
        return f"launch {step.number}: {_launch_name(step)}"
    return CAUSES[step.kind][0]


def _launch_name(step: Step) -> str:
    assert step.launch
    name = wording.kernel_name(step.launch.name, MAX_NAME)
    return f"{name} (library)" if step.launch.kind == "library" else name


def _totals_by_name(in_call: list[Step]) -> list[_Unrounded]:
    """Return the timer's floor, all launches of each name, and all gaps or dispatches."""
    by_name = defaultdict(list)
    for step in in_call:
        if step.launch:
            by_name[_launch_name(step)].append(step)
    parts = [_unrounded(_step_name(step), [step]) for step in in_call if step.kind == "timer"]
    parts += [_unrounded(f"{len(same)} × {name}", same) for name, same in by_name.items()]
    between = [step for step in in_call if step.kind in ("gaps", "dispatch")]
    noun = "gaps" if between[0].kind == "gaps" else "dispatches"
    return [*parts, _unrounded(f"{len(between)} {noun}", between)]


def _unrounded(name: str, same: list[Step]) -> _Unrounded:
    """Add up some steps of one kind."""
    by_cause: dict[str, float] = defaultdict(float)
    by_line: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for step in same:
        own_causes = step.by_cause if step.launch else {step.kind: step.ns}
        for cause, ns in own_causes.items():
            by_cause[cause] += ns
    timings = [step.launch.timing for step in same if step.launch and step.launch.timing]
    for timing in timings:
        for line, own_causes in timing.by_line.items():
            for cause, ns in own_causes.items():
                by_line[line][cause] += ns
    return _Unrounded(name, by_cause, by_line, is_kernel=bool(timings))


def _rounded(part: _Unrounded, ticks: int) -> Part:
    row = _row(part.name, part.by_cause, ticks)
    if not part.is_kernel:
        return Part(row, causes=[], lines=[])
    causes = [Row(CAUSES[cause][0], {cause: own}) for cause, own in row.by_cause.items()]
    return Part(row, causes, _lines(part, ticks))


def _lines(kernel: _Unrounded, ticks: int) -> list[SourceLine]:
    """Return the kernel's longest source lines, and then the rest of its time."""
    if not kernel.by_line:
        return []
    lines = sorted(kernel.by_line.items(), key=lambda line: -sum(line[1].values()))
    remainder = {}
    for cause, ns in kernel.by_cause.items():
        # The stored times are rounded, so those of the lines can exceed the kernel's by a trace.
        remainder[cause] = max(0.0, ns - sum(by_cause.get(cause, 0) for _, by_cause in lines))
    lines.append((REMAINDER, remainder))
    shares = _shared_out(ticks, [sum(by_cause.values()) for _, by_cause in lines])
    return [
        SourceLine(name, figure(own), _main_causes(by_cause))
        for (name, by_cause), own in zip(lines, shares, strict=True)
        if own
    ]


def _main_causes(by_cause: Mapping[str, float]) -> list[str]:
    total = sum(by_cause.values())
    largest = sorted(by_cause, key=lambda cause: -by_cause[cause])[:MOST_CAUSES]
    shares = {cause: by_cause[cause] / total for cause in largest}
    return [f"{share:.0%} {CAUSES[cause][0]}" for cause, share in shares.items() if share >= SMALLEST_CAUSE]


def _row(name: str, by_cause: Mapping[str, float], ticks: int) -> Row:
    """Return a row that takes these ticks. A cause that rounds to nothing is left out."""
    causes = sorted(by_cause, key=lambda cause: -by_cause[cause])
    shares = _shared_out(ticks, [by_cause[cause] for cause in causes])
    return Row(name, {cause: own for cause, own in zip(causes, shares, strict=True) if own})


def _shared_out(ticks: int, times: Sequence[float]) -> list[int]:
    """Round nanoseconds to whole ticks that add up to `ticks`, which is their sum rounded up or down.

    Each is rounded down, and then those that lost most are rounded up instead.
    """
    exact = [ns / NS_PER_TICK for ns in times]
    rounded = [math.floor(each) for each in exact]
    by_loss = sorted(range(len(exact)), key=lambda index: rounded[index] - exact[index])
    for index in by_loss[: max(0, ticks - sum(rounded))]:
        rounded[index] += 1
    return rounded
