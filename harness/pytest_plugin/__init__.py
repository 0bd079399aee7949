"""A pytest plugin: variants and shapes as tests, whose pytest-benchmark statistics are the harness's own samples.

Once installed, it is loaded by every test suite. So this module imports nothing else of the harness, and does nothing
until a test asks for one of its fixtures.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.model.records import Result
    from harness.pytest_plugin.session import Benchmarker

_SAVED = pytest.StashKey[list[dict[str, Any]]]()  # the benchmarks that --benchmark-compare has loaded


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("harness", "mxfp4-harness").addoption
    add("--harness-variant", action="append", default=[], metavar="VARIANT", help="A name or a file. Default: all.")
    add("--harness-shape", action="append", default=[], metavar="MxNxK", help="Default: the benchmark cases.")
    add("--harness-model", metavar="NAME", help="The layers of a built-in model, or of a config.json.")
    add("--harness-tp", type=int, metavar="N", help="The GPUs that share the model's layers.")
    add("--harness-tokens", metavar="LIST", help="The model's batch sizes m.")
    modes = ("leaderboard", "benchmark", "serving")
    add("--harness-mode", type=str.lower, choices=modes, help="Default: as in harness.yaml.")
    add("--harness-flush", type=str.lower, choices=("auto", "official", "fast"), help="Default: as in harness.yaml.")
    add("--harness-device", default="auto", metavar="D", help="auto (the default), cpu, or a GPU: 0, cuda:1.")
    add("--harness-config", metavar="FILE", help="The settings, if not the nearest harness.yaml.")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Run a test that takes `harness_variant` or `harness_shape` once for each variant or shape."""
    for name in ("harness_variant", "harness_shape"):
        if name in metafunc.fixturenames:
            from harness.pytest_plugin.session import parameter_values

            metafunc.parametrize(name, parameter_values(metafunc.config)[name])


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_compare_machine_info(config: pytest.Config, compared_benchmark: dict[str, Any]) -> None:
    """Keep the benchmarks that pytest-benchmark compares with, to check later that they are comparable."""
    config.stash.setdefault(_SAVED, []).extend(compared_benchmark["benchmarks"])


@pytest.fixture(scope="session")
def harness_session(pytestconfig: pytest.Config) -> Iterator[Benchmarker]:
    """Open the device, and hold it for the whole test session."""
    from harness.pytest_plugin.session import open_session

    with open_session(pytestconfig, pytestconfig.stash.get(_SAVED, [])) as session:
        yield session


@pytest.fixture
def harness_benchmark(benchmark: Any, harness_session: Benchmarker) -> Callable[[str, str], Result]:
    """Return a function that checks and times a variant on a shape, and gives the samples to pytest-benchmark."""
    return partial(harness_session.benchmark, benchmark)
