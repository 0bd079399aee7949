"""Time per kernel, for a profiled run."""

from rich.console import Console

from harness.analysis.labels import fidelity_words
from harness.model.records import Result, Run, case_label
from harness.report import wording
from harness.report.terminal.grid import print_grid, print_paragraph

MIN_NAME_WIDTH = 30
TIMES_WIDTH = 30  # the room that the columns before the name need


def print_kernels(console: Console, run: Run) -> None:
    profiled = [result for result in run.results if result.kernels]
    for result in profiled:
        _print_call(console, result)
    if profiled and not run.environment.platform.is_gpu:
        print_paragraph(console, "These are torch's operators on the CPU. They say nothing about a GPU.", style="dim")


def _print_call(console: Console, result: Result) -> None:
    name_width = max(console.width - TIMES_WIDTH, MIN_NAME_WIDTH)
    rows = []
    for number, kernel in enumerate(result.kernels, 1):
        name = wording.kernel_name(kernel.name, name_width)
        rows.append([str(number), wording.microseconds(kernel.gap), wording.microseconds(kernel.time), name])
    total_gap = sum(kernel.gap for kernel in result.kernels)
    total_time = sum(kernel.time for kernel in result.kernels)
    rows.append(["sum", wording.microseconds(total_gap), wording.microseconds(total_time), ""])
    fidelity = fidelity_words(result.fidelity, result.stand_in)
    print_grid(console, ["", "gap µs", "time µs", f"{case_label(result.case)}, {fidelity}"], rows, words=1)
