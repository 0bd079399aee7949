"""Check and time every variant on every shape: `pytest --pyargs harness.pytest_plugin.suite`."""

from collections.abc import Callable
from typing import Any

from harness.model.records import Result
from harness.report.export.pytest_benchmark import full_name


def test_variant(
    benchmark: Any, harness_benchmark: Callable[[str, str], Result], harness_variant: str, harness_shape: str
) -> None:
    # The test's own id depends on where the package is installed, and would match no exported run.
    benchmark.fullname = full_name(harness_variant, harness_shape)
    harness_benchmark(harness_variant, harness_shape)
