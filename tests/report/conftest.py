import shutil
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


@pytest.fixture
def visit(browser, tmp_path):
    """Open a copy of a page, away from its PNG files. The test fails on any request, console message or dialog."""
    complaints = []
    pages = []

    def dismiss(dialog):
        complaints.append(dialog.message)
        dialog.dismiss()

    def open_page(report, width=1280, **options):
        address = Path(shutil.copy(report.index, tmp_path / f"{len(pages)}.html")).as_uri()
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        pages.append(page)

        def check_request(request):
            if request.url != address:
                complaints.append(request.url)

        page.on("request", check_request)
        for event in ("console", "pageerror"):
            page.on(event, lambda message: complaints.append(str(message)))
        page.on("dialog", dismiss)
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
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
