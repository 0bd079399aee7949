"""Measure for pytest. The variant runs in a worker, as under `harness bench`, and never in pytest's process."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from harness import Session
from harness.config.cases import select_cases
from harness.config.variants import select_variants
from harness.config.workspace import Workspace, open_workspace
from harness.errors import HarnessError
from harness.model.records import Result, shape_label
from harness.model.tasks import Check, Task, Time
from harness.report.export.pytest_benchmark import naming
from harness.report.export.timings import Timing, timing_of
from harness.workflows.verification import verify


class HarnessWarning(UserWarning):
    """What `harness bench` prints under its table."""


@dataclass(frozen=True)
class Benchmarker:
    session: Session
    saved: list[dict[str, Any]]  # the benchmarks that --benchmark-compare loaded

    def benchmark(self, fixture: Any, variant: str, shape: str) -> Result:
        with _as_failure():
            result = self._measure(Time() if fixture.enabled else Check(), variant, shape)
        if result.skipped:
            pytest.skip(result.message)
        if result.status != "pass":
            pytest.fail(f"{result.status}: {result.message}", pytrace=False)
        for warning in result.warnings:
            warnings.warn(f"{result.variant}: {warning}", HarnessWarning, stacklevel=2)
        if not fixture.enabled:
            fixture.pedantic(_nothing)
        elif timing := timing_of(result):
            self._record(fixture, timing)
        else:
            pytest.skip("the answer is right, but an emulated time is never recorded")
        return result

    def _measure(self, task: Task, word: str, shape: str) -> Result:
        [variant] = select_variants(self.session.workspace, [word])
        cases = select_cases(self.session.workspace, "benchmark", [shape])["benchmark"]
        [(_, result)] = self.session.results([self.session.job(task, variant, "benchmark", cases)], alone=True)
        verify(self.session, [variant], [result])
        return result

    def _record(self, fixture: Any, timing: Timing) -> None:
        names = naming(timing, self.session.runner.environment, self.session.protocol)
        for earlier in (each.get("extra_info", {}) for each in self.saved if each["fullname"] == fixture.fullname):
            for fact, now in names["extra_info"].items():
                if earlier.get(fact, now) != now:
                    pytest.fail(f"not comparable: the {fact} was {earlier[fact]}, and is {now}", pytrace=False)
        fixture.group, fixture.name = fixture.group or names["group"], names["name"]
        fixture.extra_info.update(names["extra_info"])
        # pytest-benchmark takes no samples from outside. So it times one empty call, and ours replace that sample.
        fixture.pedantic(_nothing)
        fixture.stats.stats.data[:] = [sample / 1e9 for sample in timing.samples]
        fixture.stats.options["timer"] = "harness"


def choices(config: pytest.Config) -> dict[str, list[str]]:
    """The values of the two parametrised arguments."""
    with _as_failure():
        workspace, words = _workspace(config), config.option.harness_variant
        select_variants(workspace, words)
        cases = select_cases(workspace, "benchmark", config.option.harness_shape)["benchmark"]
    return {
        "harness_variant": list(dict.fromkeys(words or workspace.variants)),
        "harness_shape": [shape_label(case) for case in cases],
    }


@contextmanager
def open_session(config: pytest.Config, saved: list[dict[str, Any]]) -> Iterator[Benchmarker]:
    given = {name: getattr(config.option, f"harness_{name}") for name in ("config", "device", "mode", "flush")}
    with _as_failure(), Session(**given, progress=True) as session:
        for warning in session.warnings:
            warnings.warn(warning, HarnessWarning, stacklevel=1)
        yield Benchmarker(session, saved)


def _workspace(config: pytest.Config) -> Workspace:
    return open_workspace(Path(config.option.harness_config) if config.option.harness_config else None)


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _nothing() -> None:
    pass
