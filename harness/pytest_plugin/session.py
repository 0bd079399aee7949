"""Measure for pytest. The variant runs in a worker, as under `harness bench`, and never in pytest's process."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from harness.config.cases import select_cases
from harness.config.variants import select_variants
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.model.records import Result, shape_label
from harness.model.tasks import Check, Task, Time
from harness.report.export.pytest_benchmark import naming
from harness.report.export.timings import Timing, timing_of
from harness.workflows.forecast import make_room
from harness.workflows.keywords import as_shapes
from harness.workflows.session import Session
from harness.workflows.verification import verify

_NS_PER_SECOND = 1e9


class HarnessWarning(UserWarning):
    """A warning that `harness bench` would print under its table."""


@dataclass(frozen=True)
class Benchmarker:
    """Measures variants in an open session, and gives their samples to pytest-benchmark."""

    session: Session
    saved: list[dict[str, Any]]  # the benchmarks that --benchmark-compare loaded

    def benchmark(self, fixture: Any, variant: str, shape: str) -> Result:
        """Check and time a variant on a shape, and return the result. The test fails if the variant does not pass.

        `fixture` is pytest-benchmark's `benchmark`. If that is disabled, the variant is only checked.
        """
        task = Time() if fixture.enabled else Check()
        with _as_failure():
            result = self._measure(task, variant, shape)
        if result.skipped:
            pytest.skip(result.message)
        if result.status != "pass":
            pytest.fail(f"{result.status}: {result.message}", pytrace=False)
        for warning in result.warnings:
            warnings.warn(f"{result.variant}: {warning}", HarnessWarning, stacklevel=2)
        if not fixture.enabled:
            fixture.pedantic(_do_nothing)  # pytest-benchmark warns of a fixture that was not used
            return result
        timing = timing_of(result)
        if timing is None:
            pytest.skip("the answer is right, but an emulated time is never recorded")
        self._record(fixture, timing)
        return result

    def _measure(self, task: Task, name_or_path: str, shape: str) -> Result:
        [variant] = select_variants(self.session.workspace, [name_or_path])
        cases = select_cases(self.session.workspace, "benchmark", [shape])["benchmark"]
        make_room(self.session.workspace, self.session.runner, cases)
        job = self.session.job(task, variant, "benchmark", cases)
        [(_, result)] = self.session.results([job], alone=True)
        verify(self.session, [variant], [result])
        return result

    def _record(self, fixture: Any, timing: Timing) -> None:
        """Give the samples to pytest-benchmark, under the names that an exported run has."""
        names = naming(timing, self.session.environment, self.session.protocol)
        self._check_comparable(fixture.fullname, names["extra_info"])
        if not fixture.group:
            fixture.group = names["group"]
        fixture.name = names["name"]
        fixture.extra_info.update(names["extra_info"])
        # pytest-benchmark takes no samples from outside. So it times one empty call, and ours replace that sample.
        fixture.pedantic(_do_nothing)
        fixture.stats.stats.data[:] = [sample / _NS_PER_SECOND for sample in timing.samples]
        fixture.stats.options["timer"] = "harness"

    def _check_comparable(self, full_name: str, conditions: dict[str, Any]) -> None:
        """Fail the test if a saved benchmark of this name was measured under other conditions."""
        for saved in self.saved:
            if saved["fullname"] != full_name:
                continue
            earlier = saved.get("extra_info", {})
            for name, value in conditions.items():
                if name in earlier and earlier[name] != value:
                    pytest.fail(f"not comparable: the {name} was {earlier[name]}, and is {value}", pytrace=False)


def parameter_values(config: pytest.Config) -> dict[str, list[str]]:
    """Return the values that the arguments `harness_variant` and `harness_shape` take, by argument."""
    options = config.option
    with _as_failure():
        workspace = open_workspace(Path(options.harness_config) if options.harness_config else None)
        select_variants(workspace, options.harness_variant)  # this reports an unknown variant during collection
        model = (options.harness_model, options.harness_tp, options.harness_tokens)
        cases = select_cases(workspace, "benchmark", as_shapes(workspace, options.harness_shape, *model))["benchmark"]
    variants = options.harness_variant or workspace.variants
    return {
        "harness_variant": list(dict.fromkeys(variants)),
        "harness_shape": [shape_label(case) for case in cases],
    }


@contextmanager
def open_session(config: pytest.Config, saved: list[dict[str, Any]]) -> Iterator[Benchmarker]:
    """Open the device that pytest's options name, and yield a Benchmarker on it."""
    options = config.option
    with _as_failure():
        session = Session(
            config=options.harness_config,
            device=options.harness_device,
            mode=options.harness_mode,
            flush=options.harness_flush,
            progress=True,
        )
        with session:
            for warning in session.warnings:
                warnings.warn(warning, HarnessWarning, stacklevel=1)
            yield Benchmarker(session, saved)


@contextmanager
def _as_failure() -> Iterator[None]:
    """Turn a HarnessError into a test failure that shows its message and no traceback."""
    try:
        yield
    except HarnessError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _do_nothing() -> None:
    pass
