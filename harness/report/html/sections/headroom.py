"""The section "How much is left?": the fastest variant of each shape against the floors and the library GEMM."""

from dataclasses import dataclass
from statistics import geometric_mean

from harness.analysis.stats.score import Standing
from harness.analysis.stats.yardsticks import Rates, rates
from harness.model.records import shape_label
from harness.report import wording
from harness.report.charts.model import Bar, Bars, Chart, Plot
from harness.report.charts.palette import DARK_GREY, LIGHT_GREY
from harness.report.html.sections.references import LIBRARY, PUBLISHED, READ, Reference, references
from harness.report.html.sections.roofline import roofline
from harness.report.html.view import View
from harness.report.wording import times


@dataclass(frozen=True)
class Gap:
    """The fastest variant of one shape, and the references' times on that shape."""

    shape: str
    standing: Standing
    time: float
    rates: Rates
    against: dict[str, float]  # the time of each reference, by its name

    def ratio_to(self, reference: str) -> float:
        return self.time / self.against[reference]


@dataclass(frozen=True)
class Headroom:
    answer: str
    references: list[Reference]
    gaps: list[Gap]
    widest: Gap | None  # the shape that is farthest from its read floor
    chart: Chart[Bars]
    roofline: Chart[Plot] | None

    def shapes_slower_than(self, reference: str) -> list[str]:
        """Return the shapes on which even the fastest variant is slower than this reference."""
        return [gap.shape for gap in self.gaps if reference in gap.against and gap.time > gap.against[reference]]


def headroom(view: View) -> Headroom | None:
    known = references(view)
    gaps = []
    for index, case in enumerate(view.cases):
        fastest = view.fastest(case)
        if fastest is None:
            continue
        time, standing = fastest
        against = {}
        for reference in known:
            if reference_time := reference.times[index]:
                against[reference.name] = reference_time
        gaps.append(Gap(shape_label(case), standing, time, rates(time, view.size(case)), against))
    if not gaps or not known:
        return None

    with_floor = [gap for gap in gaps if READ in gap.against]
    widest = max(with_floor, key=lambda gap: gap.ratio_to(READ), default=None)
    note = ""
    if any(reference.name == PUBLISHED for reference in known):
        note = "Outlined: aiter's time on an MI355X, as published with the problem. It was not measured here."
    caption = view.caption([gap.standing for gap in gaps], note)
    title = "The fastest variant of each shape, against its references"
    chart = Chart(view.file("headroom"), title, caption, [_panel(view, gap) for gap in gaps])
    return Headroom(_answer(gaps, known, widest), known, gaps, widest, chart, roofline(view))


def _answer(gaps: list[Gap], known: list[Reference], widest: Gap | None) -> str:
    words = {READ: "the read floor", LIBRARY: "the bf16 GEMM", PUBLISHED: "aiter's published time"}
    ratios = []
    for reference in known:
        on_every_shape = all(reference.name in gap.against for gap in gaps)
        if reference.name in words and reference.comparable and on_every_shape:
            ratio = geometric_mean(gap.ratio_to(reference.name) for gap in gaps)
            ratios.append(f"{times(ratio)} {words[reference.name]}")
    answer = f"The best times take {' and '.join(ratios)}." if ratios else "No floors were measured for these shapes."
    if widest and len(gaps) > 1:
        answer += f" {widest.shape} has the most room to improve, at {times(widest.ratio_to(READ))} the floor."
    return answer


def _panel(view: View, gap: Gap) -> Bars:
    colour = view.colours[gap.standing.variant]
    bars = [Bar(view.label(gap.standing), colour, gap.time / 1e3, wording.microseconds(gap.time))]
    for name, time in gap.against.items():
        grey = DARK_GREY if name in (LIBRARY, PUBLISHED) else LIGHT_GREY
        bars.append(Bar(name, grey, time / 1e3, wording.microseconds(time), hollow=name == PUBLISHED))
    return Bars.from_zero(gap.shape, "mean time (µs)", bars)
