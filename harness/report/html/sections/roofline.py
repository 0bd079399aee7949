"""The roofline: each result's arithmetic rate over its arithmetic intensity, under what the device allows."""

from itertools import cycle

from harness.analysis.stats.score import Standing, ranked_time
from harness.analysis.stats.yardsticks import yardsticks_of
from harness.model.records import Case, case_label
from harness.model.targets import GpuModel, gpu_model
from harness.report import wording
from harness.report.charts.axis import Axis, logarithmic
from harness.report.charts.model import Chart, Key, Line, Plot, Point
from harness.report.charts.palette import COLOURS, DARK_GREY, LIGHT_GREY, MARKERS
from harness.report.html.view import View


def roofline(view: View) -> Chart[Plot] | None:
    shown = view.timed[: len(COLOURS)]  # With more variants, colours repeat and points could not be told apart.
    points = []
    floor_points = []
    shape_keys = []
    for case, marker in zip(view.cases, cycle(MARKERS)):
        size = view.size(case)
        if not size.flops or not size.bytes:
            continue
        intensity = size.flops / size.bytes
        shape_keys.append(Key(case_label(case), DARK_GREY, marker))
        points += _variant_points(view, shown, case, size.flops, intensity, marker)
        read = yardsticks_of(view.run, case).read
        if read and read.mean > 0:
            tip = f"read floor, {case_label(case)}"
            floor_points.append(Point(intensity, _teraflops(size.flops, read.mean), LIGHT_GREY, marker, tip))
    if not points:
        return None

    x_axis = logarithmic("arithmetic intensity (FLOP/byte)", [point.x for point in points])
    variant_keys = [Key(view.label(standing), view.colours[standing.variant], "o") for standing in shown]
    limit_keys = []
    if floor_points:
        limit_keys.append(Key("at the read floor", LIGHT_GREY, "o"))
    lines = []
    note = "Colour is the variant, and the marker the shape."
    peak = gpu_model(view.run.environment.device)
    if peak:
        lines.append(_roof(peak, x_axis))
        label = f"data sheet: {peak.terabytes_per_second:g} TB/s, {peak.tflops:,g} TFLOP/s in {peak.format}"
        limit_keys.append(Key(label, DARK_GREY))
    else:
        note += " This device's peak rates are not known, so no roof is drawn."
    if len(shown) < len(view.timed):
        note += f" The {len(shown)} fastest of {len(view.timed)} variants."

    all_points = floor_points + points
    rates = [point.y for point in all_points] + [y for line in lines for y in line.ys]
    plot = Plot("", x_axis, logarithmic("rate (TFLOP/s)", rates), lines, all_points, height=352)
    legend = [variant_keys, shape_keys, limit_keys]
    return Chart(view.file("roofline"), "Roofline", view.caption(shown, note), [plot], legend)


def _variant_points(
    view: View, shown: list[Standing], case: Case, flops: float, intensity: float, marker: str
) -> list[Point]:
    """Return each variant's point for one case. The fastest variant comes last, so that it is drawn on top."""
    points = []
    for standing in reversed(shown):
        if time := ranked_time(standing.result("benchmark", case)):
            rate = _teraflops(flops, time)
            tip = f"{view.label(standing)}, {case_label(case)}: {wording.figure(rate)} TFLOP/s"
            points.append(Point(intensity, rate, view.colours[standing.variant], marker, tip))
    return points


def _teraflops(flops: float, nanoseconds: float) -> float:
    return flops / nanoseconds / 1e3


def _roof(peak: GpuModel, x_axis: Axis) -> Line:
    """Return the line of the highest possible rate. Memory limits it up to the ridge, and arithmetic after it."""
    ridge = x_axis.clamp(peak.tflops / peak.terabytes_per_second)
    intensities = [x_axis.low, ridge, x_axis.high]
    rates = [min(peak.tflops, peak.terabytes_per_second * intensity) for intensity in intensities]
    return Line(intensities, rates, DARK_GREY)
