import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli import harness
from tests.once import made_once
from tests.report import situations
from tests.runs import store


@dataclass
class Report:
    runs: list[Path]
    folder: Path

    @property
    def index(self):
        return self.folder / "index.html"


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """The real command's report for a situation. `named` passes the runs as arguments."""

    def get(situation, named=False):
        def make(root):
            runs = store(root, *getattr(situations, situation)(), versions=range(5))
            done = harness("report", *(runs if named else []), cwd=root)
            assert (done.code, done.out) == (0, "Report in reports/index.html\n"), done.err
            assert "Warning" not in done.err
            (root / "order").write_text("\n".join(map(str, runs)))

        root = made_once(tmp_path_factory, f"{situation}-{named}", make)
        return Report([Path(line) for line in (root / "order").read_text().splitlines()], root / "reports")

    return get


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if not (program := next(found, None)):
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-quic", "--disable-gpu"]
        yield driver.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a copy of a page, away from its PNG files. The test fails on any request, console message or dialog."""
    complaints, pages = [], []

    def open_page(report, width=1280, **options):
        address = Path(shutil.copy(report.index, tmp_path / f"{len(pages)}.html")).as_uri()
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        pages.append(page)
        page.on("request", lambda request: request.url == address or complaints.append(request.url))
        for event in ("console", "pageerror"):
            page.on(event, lambda message: complaints.append(str(message)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
