"""Write runs in other tools' formats."""

from collections.abc import Callable

from harness.report.export.dashboards import bencher, github_action_benchmark
from harness.report.export.evaluator import evaluator_lines
from harness.report.export.pytest_benchmark import pytest_benchmark_json
from harness.report.export.spreadsheet import csv_table

# Each function takes one run or more, and returns the text of the file. The formats in TIMES_ONLY hold only times that
# may be ranked, because the tools that read them raise alerts on whatever they get.
TIMES_ONLY: dict[str, Callable[..., str]] = {
    "pytest-benchmark": pytest_benchmark_json,
    "bencher": bencher,
    "github-action-benchmark": github_action_benchmark,
}
FORMATS = {**TIMES_ONLY, "csv": csv_table, "evaluator": evaluator_lines}
