"""The section "Time per kernel": a timeline of each profiled call."""

from collections import defaultdict

from harness.model.records import KernelTime, Result, case_label
from harness.report import wording
from harness.report.charts.model import Bar, Bars, Chart
from harness.report.html.view import View

MAX_LAUNCHES = 16  # A call with more launches gets totals by name instead of a timeline.
MAX_NAME = 160


def kernel_times(view: View) -> Chart[Bars] | None:
    profiled = [standing for standing in view.standings if any(result.kernels for result in standing.results)]
    if not profiled:
        return None
    panels = []
    for standing in profiled:
        for result in standing.results:
            if result.kernels:
                panels.append(_panel(result, view.label(standing), view.colours[standing.variant]))
    note = "Figures are in µs. On a timeline, the device is idle between bars."
    if view.on_cpu:
        note = "These are torch's operators on the CPU, in µs. They say nothing about a GPU."
    return Chart(view.file("kernels"), "Time per kernel", view.caption(profiled, note), panels)


def _panel(result: Result, label: str, colour: str) -> Bars:
    total = sum(kernel.gap + kernel.time for kernel in result.kernels)
    title = f"{label}, {case_label(result.case)}: {wording.duration(total)}"
    if len(result.kernels) > MAX_LAUNCHES:
        return Bars.from_zero(title, "time of all launches (µs)", _totals(result.kernels, colour))
    return Bars.from_zero(title, "time into the call (µs)", _timeline(result.kernels, colour))


def _timeline(kernels: list[KernelTime], colour: str) -> list[Bar]:
    bars = []
    end = 0.0
    for kernel in kernels:
        start = end + kernel.gap
        end = start + kernel.time
        name = wording.kernel_name(kernel.name, MAX_NAME)
        bars.append(Bar(name, colour, end / 1e3, wording.microseconds(kernel.time), start=start / 1e3))
    return bars


def _totals(kernels: list[KernelTime], colour: str) -> list[Bar]:
    """Return a bar for the total time of each kernel, the costliest first. The cheapest share the last bar."""
    by_name = defaultdict(list)
    for kernel in kernels:
        by_name[wording.kernel_name(kernel.name, MAX_NAME)].append(kernel.time)
    rows = sorted(by_name.items(), key=lambda row: -sum(row[1]))
    if len(rows) > MAX_LAUNCHES:
        other_times = [time for _, times in rows[MAX_LAUNCHES - 1 :] for time in times]
        rows = [*rows[: MAX_LAUNCHES - 1], ("others", other_times)]
    return [
        Bar(f"{len(times)} × {name}", colour, sum(times) / 1e3, wording.microseconds(sum(times)))
        for name, times in rows
    ]
