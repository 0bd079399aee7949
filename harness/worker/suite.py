"""`harness run -m pytest`: give each test the verdict that the emulator's findings call for."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import pytest

from harness.errors import Exit
from harness.model.diagnostics import SEVERITIES, Severity
from harness.portable import aiter_files, emulation, missing_software, observe
from harness.portable.observe import Backend, KernelFault, Observed, Unsupported
from harness.terminal import plain
from harness.worker.launch_table import LEGEND, launch_table

Report = pytest.TestReport | pytest.CollectReport


def run_suite(arguments: list[str], backend: Backend, profile: bool) -> int:
    """Run pytest in this process, and return its exit code."""
    return pytest.main(arguments, plugins=[_Judge(backend, profile)])


class _Judge:
    """A pytest plugin. A fault fails a test, and a test that could not run or be checked is skipped."""

    def __init__(self, backend: Backend, profile: bool) -> None:
        self._backend = backend
        self._profile = profile
        self._notes: Counter[str] = Counter()  # the number of tests with each
        self._tables: list[tuple[str, str]] = []  # a test, and its launches
        self._has_passed = False
        self._has_unsupported = False
        self._has_unverified = False

    def pytest_configure(self, config: pytest.Config) -> None:
        if config.getoption("tx", None) or config.getoption("forked", None):
            raise pytest.UsageError("harness run needs the tests in its own process: leave out -n and --forked")

    def pytest_report_header(self) -> str | None:
        checkout = aiter_files.setup.checkout
        return f"harness: aiter is {checkout.version}, from {checkout.root}" if checkout else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        if not isinstance(collector, pytest.Module):
            return (yield)
        with _own_findings(), _accepting_copy_of(collector.path):
            report = yield
            call = getattr(report, "call", None)
            self._judge(report, call.excinfo.value if call and call.excinfo else None, str(collector.path), line=0)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with _own_findings(), _accepting_copy_of(item.path):
            return (yield)

    # As the outermost wrapper, this comes after `xfail`, which must not excuse a fault.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._judge(report, call.excinfo.value if call.excinfo else None, str(item.path), item.location[1] or 0)
        self._has_passed |= report.when == "call" and report.passed
        return report

    def _judge(self, report: Report, error: BaseException | None, file: str, line: int) -> None:
        """Change the outcome of one step of a test, or of a module's import, as its findings require."""
        try:
            observe.raise_pending()
        except BaseException as pending:  # whatever the test did next may have come of it
            error = pending
            _set_outcome(report, "failed", plain(str(pending)))
        if error is not None and report.failed:
            missing_software.excuse(error, self._backend)
        seen = observe.take()
        self._keep_for_summary(report, seen)

        # A fixture's error is raised again in each test that uses it, but is recorded only in the first.
        failures = [str(error)] if isinstance(error, KernelFault) else _warnings(seen, "failure")
        unsupported = seen.unsupported or ([str(error)] if isinstance(error, Unsupported) else [])
        unverified = _warnings(seen, "unverified")
        if failures:
            _set_outcome(report, "failed", plain("\n".join(failures)))
        elif unsupported:
            self._has_unsupported = True
            _set_outcome(report, "skipped", (file, line + 1, plain(f"unsupported: {unsupported[0]}")))
        elif unverified and report.passed:
            self._has_unverified = True
            _set_outcome(report, "skipped", (file, line + 1, plain(f"unverified: {unverified[0]}")))
        elif report.failed and seen.warnings:
            report.sections.append(("harness warnings", plain("\n".join(seen.warnings))))

    def _keep_for_summary(self, report: Report, seen: Observed) -> None:
        self._notes.update(text for text in _warnings(seen, "note") if seen.codes[text] != "chip-dependent")
        launches = emulation.take().launches
        if self._profile and (table := launch_table(launches)):
            self._tables.append((report.nodeid, table))

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._tables:
            terminalreporter.section("launches")
            for test, table in self._tables:
                terminalreporter.line(f"{plain(test)}\n{table}\n")
            terminalreporter.line(LEGEND)
        if self._notes:
            terminalreporter.section("harness warnings")
            for text, tests in self._notes.items():
                terminalreporter.line(f"{plain(text)} ({tests} {'test' if tests == 1 else 'tests'})")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Give no verdict if a test's result cannot be trusted, or if none could run."""
        has_failed = session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if not has_failed and (self._has_unverified or (self._has_unsupported and not self._has_passed)):
            session.exitstatus = Exit.NO_VERDICT


@contextmanager
def _own_findings() -> Iterator[None]:
    """Keep a test's findings apart. Those that no report took, as after `pytest.exit`, count for the whole command."""
    unjudged = Observed()
    try:
        with observe.aside():
            try:
                yield
            finally:
                unjudged = observe.take()
    finally:
        for text, code in unjudged.coded_warnings.items():
            observe.warn(text, code)


@contextmanager
def _accepting_copy_of(file: Path) -> Iterator[None]:
    """Let pytest accept a test inside the package `aiter`, which is imported from this worker's copy of the file."""
    checkout = aiter_files.setup.checkout
    with pytest.MonkeyPatch.context() as patch:
        if checkout and file.resolve().is_relative_to(checkout.package):
            patch.setenv("PY_IGNORE_IMPORTMISMATCH", "1")
        yield


def _warnings(seen: Observed, severity: Severity) -> list[str]:
    return [text for text, code in seen.coded_warnings.items() if SEVERITIES.get(code) == severity]


def _set_outcome(report: Report, outcome: Literal["failed", "skipped"], reason: str | tuple[str, int, str]) -> None:
    report.outcome = outcome
    report.longrepr = reason
    vars(report).pop("wasxfail", None)
    if isinstance(report, pytest.CollectReport):
        report.result = []
