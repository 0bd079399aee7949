"""Build a page without starting the command, where a test needs its charts or many pages."""

import html
import re

from harness.config.workspace import open_workspace
from harness.report.html.page import build_page
from harness.report.html.selection import select_latest, select_named
from tests.cli import ROOT
from tests.runs import store

WORKSPACE = open_workspace(ROOT / "harness.yaml")


def page_of(root, *runs, named=False):
    """Store the runs under `root`, and return their page. `named` selects them as if they were arguments."""
    paths = store(root, *runs, versions=range(5))
    results = root / "results"
    selection = select_named([str(path) for path in paths], results) if named else select_latest(results)
    return build_page(selection, WORKSPACE)


def words_of(page):
    """Return the text of the page's main part, without tags and with single spaces."""
    main = page.html.split("<main>")[1].split("</main>")[0]
    without_tags = re.sub(r"<[^>]*>", " ", main.replace("<wbr>", ""))
    return " ".join(html.unescape(without_tags).split())
