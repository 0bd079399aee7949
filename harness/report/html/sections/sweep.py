"""The section "Which to use where?": a sweep's winners and totals, and a chart of time against m for each layer."""

import math
from dataclasses import dataclass
from itertools import cycle

from harness.analysis.sweep import Answers, LayerAnswer, sweep_answers
from harness.report import sweep_text, wording
from harness.report.charts.axis import MAX_TICKS, Axis, logarithmic
from harness.report.charts.model import Chart, Key, Line, Plot, Point
from harness.report.charts.palette import COLOURS, MARKERS
from harness.report.html.view import View

MAX_PANELS = 24  # aiter's own table has hundreds of sizes, and each panel takes time to draw.
_MARGIN_OF_M = 1.3  # The axis of m reaches this factor past its first and last value.


@dataclass(frozen=True)
class SweepPart:
    """The answers of one kind, measured or estimated, with their chart."""

    answers: Answers
    variants: list[str]  # in the order of the tables
    chart: Chart[Plot] | None


def sweep(view: View) -> list[SweepPart]:
    parts = []
    for answers in sweep_answers(view.run):
        variants = sweep_text.by_total(answers)
        parts.append(SweepPart(answers, variants, _chart(view, answers, variants)))
    return parts


def _chart(view: View, answers: Answers, variants: list[str]) -> Chart[Plot] | None:
    trusted = [variant for variant in variants if variant not in answers.doubtful]
    markers = dict(zip(trusted[: len(COLOURS)], cycle(MARKERS)))  # More variants would have to share colours.
    layers = [layer for layer in answers.layers if any(markers.keys() & batch.times for batch in layer.batches)]
    if not layers:
        return None
    panels = [_panel(view, answers, layer, markers) for layer in layers[:MAX_PANELS]]
    names = {variant: sweep_text.variant_name(answers, variant) for variant in markers}
    keys = [Key(names[variant], view.colours[variant], marker) for variant, marker in markers.items()]

    if answers.by_estimate:
        sentences = [f"Estimated for an MI355X from emulated code, and not measured · {view.setting}."]
    else:
        sentences = [f"{view.setting}."]
    sentences.append("Lower is better, and both axes are logarithmic.")
    if any(name != variant for variant, name in names.items()):
        sentences.append(wording.STAND_IN_LEGEND)
    if len(markers) < len(trusted):
        sentences.append(f"The first {len(markers)} of {len(trusted)} variants.")
    if len(panels) < len(layers):
        sentences.append(f"The first {len(panels)} of {len(layers)} sizes.")
    name = "layers-estimated" if answers.by_estimate else "layers"
    title = "Estimated time against m" if answers.by_estimate else "Time against m"
    return Chart(view.file(name), title, " ".join(sentences), panels, [keys])


def _panel(view: View, answers: Answers, layer: LayerAnswer, markers: dict[str, str]) -> Plot:
    lines = []
    points = []
    for variant, marker in reversed(markers.items()):  # The best variant comes last, so that it is drawn on top.
        colour = view.colours[variant]
        times = {batch.m: batch.times[variant] for batch in layer.batches if variant in batch.times}
        lines.append(Line(list(times), [ns / 1e3 for ns in times.values()], colour, dashed=answers.by_estimate))
        for m, ns in times.items():
            tip = f"{variant}, m={m}: {sweep_text.time(answers, ns)} µs"
            points.append(Point(m, ns / 1e3, colour, marker, tip, radius=3.5))
    label = "estimated µs" if answers.by_estimate else "time (µs)"
    time_axis = logarithmic(label, [point.y for point in points], margin=1.15)
    m_axis = _axis_of_m([batch.m for batch in layer.batches])
    return Plot(sweep_text.layer_title(layer), m_axis, time_axis, lines, points, height=170)


def _axis_of_m(values: list[int]) -> Axis:
    """Return a logarithmic axis with ticks at the values that were run, as far as their labels have room."""
    low = values[0] / _MARGIN_OF_M
    high = values[-1] * _MARGIN_OF_M
    room = math.log(high / low) / (MAX_TICKS + 2)
    ticks = [values[0]]
    for m in values[1:]:
        if math.log(m / ticks[-1]) >= room:
            ticks.append(m)
    return Axis("m (tokens)", low, high, {tick: str(tick) for tick in ticks}, logarithmic=True)
