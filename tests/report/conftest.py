import itertools
import shutil
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli import harness
from tests.once import made_once
from tests.report import situations
from tests.report.pages import page_of
from tests.runs import store


@dataclass
class Report:
    runs: list[Path]  # the oldest first
    folder: Path

    @property
    def index(self):
        return self.folder / "index.html"


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """Return a function that gives the real command's report for a situation. `named` passes its runs as arguments."""

    def get(situation, named=False):
        def make(root):
            runs = store(root, *getattr(situations, situation)(), versions=range(5))
            arguments = runs if named else []
            done = harness("report", *arguments, cwd=root)
            assert (done.code, done.out) == (0, "Report in reports/index.html\n"), done.err
            assert "Warning" not in done.err
            (root / "order").write_text("\n".join(map(str, runs)))

        root = made_once(tmp_path_factory, f"{situation}-{named}", make)
        runs = [Path(line) for line in (root / "order").read_text().splitlines()]
        return Report(runs, root / "reports")

    return get


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-quic", "--disable-gpu"]
        yield driver.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture(scope="package")
def free_tabs():
    """The tabs that no test is using, by their options. A new tab costs four times as much as loading a page."""
    return defaultdict(list)


@pytest.fixture
def visit(browser, free_tabs, tmp_path):
    """Open a copy of a page, away from its PNG files. The test fails on any request, console message or dialog."""
    complaints = []
    numbers = itertools.count()

    def dismiss(dialog):
        complaints.append(dialog.message)
        dialog.dismiss()

    def complain(message):
        complaints.append(str(message))

    def open_page(report, width=1280, **options):
        address = Path(shutil.copy(report.index, tmp_path / f"{next(numbers)}.html")).as_uri()
        free = free_tabs[repr(options)]
        page = free.pop() if free else browser.new_page(offline=True, **options)
        cleanup.callback(free.append, page)
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media="null")

        def check_request(request):
            if request.url != address:
                complaints.append(request.url)

        listeners = {"request": check_request, "console": complain, "pageerror": complain, "dialog": dismiss}
        for event, listener in listeners.items():
            page.on(event, listener)
            cleanup.callback(page.remove_listener, event, listener)
        page.goto(address)
        cleanup.callback(page.mouse.move, 0, 0)  # This call also delivers the events that are still on their way.
        return page

    with ExitStack() as cleanup:
        yield open_page
    assert complaints == []


@pytest.fixture
def visit_runs(visit, tmp_path_factory):
    """Open the page of some runs. This is quicker than `report`, because it starts no command and draws no PNG file."""

    def open_page(*runs, **options):
        folder = tmp_path_factory.mktemp("page")
        report = Report([], folder)
        report.index.write_text(page_of(folder, *runs).html, encoding="utf-8")
        return visit(report, **options)

    return open_page
