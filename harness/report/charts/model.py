"""The three forms of chart: labelled bars, plots on two axes, and strips of samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from harness.report.charts.axis import Axis, from_zero


@dataclass(frozen=True)
class Piece:
    """A stretch of a stacked bar."""

    length: float
    colour: str


@dataclass(frozen=True)
class Bar:
    """One row of a bar chart. `label` names the row, and `text` stands after the bar."""

    label: str
    colour: str
    value: float | None  # None leaves the row empty, and `text` says why.
    text: str
    interval: tuple[float, float] | None = None
    start: float = 0
    hollow: bool = False  # A value that this run did not measure is drawn as an outline.
    pieces: Sequence[Piece] = ()  # They fill the bar from its start, in place of its colour.

    @classmethod
    def stacked(cls, label: str, pieces: Sequence[Piece], text: str) -> "Bar":
        """Return a bar that is as long as its pieces together."""
        return cls(label, "none", sum(piece.length for piece in pieces), text, pieces=pieces)

    @property
    def end(self) -> float:
        """The largest value that the bar or its whisker reaches."""
        if self.interval:
            return self.interval[1]
        return self.value or 0


@dataclass(frozen=True)
class Bars:
    """A panel of horizontal bars on one axis."""

    title: str
    axis: Axis
    bars: list[Bar]
    centre: float | None = None  # If this is set, the values are dots on either side of a line at this value.

    @classmethod
    def from_zero(cls, title: str, label: str, bars: list[Bar]) -> "Bars":
        """Return a panel whose axis starts at zero and holds every bar."""
        return cls(title, from_zero(label, [bar.end for bar in bars]), bars)


@dataclass(frozen=True)
class Line:
    xs: list[float]
    ys: list[float]
    colour: str
    dashed: bool = False


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    colour: str
    marker: str
    tip: str  # The page shows this text when a reader chooses the point.
    radius: float = 4.5  # in pixels; a point with radius 0 can be chosen, but is not drawn


@dataclass(frozen=True)
class Plot:
    """A panel of lines and points on two axes."""

    title: str
    x: Axis
    y: Axis
    lines: list[Line]
    points: list[Point] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    height: int = 136  # of the plotting area, in pixels


@dataclass(frozen=True)
class Strip:
    """One result's samples in order, beside their histogram. Coordinates go from 0 to 100, and y upward."""

    xs: list[float]
    ys: list[float]
    bins: list[float]  # from the bottom up, as percentages of the fullest
    mean: float
    round_starts: list[float]
    low: float  # the shortest sample, in nanoseconds
    high: float  # the longest sample
    count: int

    @property
    def line(self) -> list[tuple[float, float]]:
        """The corners of the line through the samples."""
        return list(zip(self.xs, self.ys, strict=True))

    @property
    def histogram(self) -> list[tuple[float, float]]:
        """The corners of the histogram's outline. Its bars grow to the right."""
        step = 100 / len(self.bins)
        corners = [(0.0, 0.0)]
        for index, length in enumerate(self.bins):
            corners.append((length, index * step))
            corners.append((length, (index + 1) * step))
        corners.append((0.0, 100.0))
        return corners


@dataclass(frozen=True)
class Samples:
    """A panel that holds one strip. In the PNG file, the panels of one `group` stand in rows under its name."""

    group: str
    title: str
    colour: str
    strip: Strip


@dataclass(frozen=True)
class Key:
    """An entry of a legend. An entry without a marker is drawn as a line."""

    label: str
    colour: str
    marker: str | None = None
    dashed: bool = False


Panel = TypeVar("Panel", Bars, Plot, Samples)


@dataclass(frozen=True)
class Chart(Generic[Panel]):
    """Panels of one kind under one title. `file` is the name of the chart's PNG file."""

    file: str
    title: str
    caption: str  # names the device, the protocol and the fidelity
    panels: list[Panel]
    legend: list[list[Key]] = field(default_factory=list)  # each group starts a line
    columns: int | None = None  # of the PNG file, where its panels form a table


AnyChart = Chart[Bars] | Chart[Plot] | Chart[Samples]
