"""The links of the manual, and the pages that source files name, lead somewhere."""

import re
from collections import Counter
from functools import cache
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.cli import ROOT

MARKDOWN = MarkdownIt("commonmark").enable("table")
SOURCE_FOLDERS = (".ci", ".github", "benchmarks", "docs", "examples", "harness", "scripts", "tests", "variants")
SOURCE_SUFFIXES = ("", ".py", ".h", ".hpp", ".cpp", ".html", ".js", ".css", ".toml", ".yaml", ".yml")
# A path inside a URL, or under another folder, is not one of ours.
DOCS_PATH = re.compile(r"(?<![\w/.-])docs/[\w/.-]*\w\.(?:md|json|yml|png)(?:#[\w-]+)?")


@cache
def rendered(text):
    return MARKDOWN.render(text)


class Page(HTMLParser):
    """The links, pictures and anchors of a Markdown file, taken from the HTML that it renders to."""

    def __init__(self, file):
        super().__init__()
        self.targets = []
        self.anchors = set()
        self._heading = None
        self._repeats = Counter()
        self.feed(rendered(file.read_text(encoding="utf-8")))

    def handle_starttag(self, tag, attributes):
        self.targets += [value for name, value in attributes if name in ("href", "src")]
        self.anchors.update(value for name, value in attributes if name == "id")
        if re.fullmatch(r"h\d", tag):
            self._heading = ""

    def handle_data(self, data):
        if self._heading is not None:
            self._heading += data

    def handle_endtag(self, tag):
        if re.fullmatch(r"h\d", tag):
            # GitHub drops a heading's punctuation, and numbers a repeated heading from its second time on.
            anchor = re.sub(r"[^\w -]", "", self._heading.lower()).replace(" ", "-")
            earlier = self._repeats[anchor]
            self.anchors.add(f"{anchor}-{earlier}" if earlier else anchor)
            self._repeats[anchor] += 1
            self._heading = None


def leads_somewhere(target, start, root):
    """Return whether a link works. `start` is the file that holds it, or the folder that it is relative to."""
    url = urlsplit(target)
    if url.scheme or url.netloc:
        return True
    folder = start if start.is_dir() else start.parent
    file = (folder / unquote(url.path)).resolve() if url.path else start
    if not file.exists() or not file.is_relative_to(root):
        return False
    if url.fragment and file.suffix == ".md":
        return unquote(url.fragment) in Page(file).anchors
    return True


def broken_links(root):
    pages = sorted([*root.glob("*.md"), *root.glob("docs/**/*.md"), *root.glob("examples/**/*.md")])
    assert pages
    broken = []
    for page in pages:
        for target in dict.fromkeys(Page(page).targets):
            if not leads_somewhere(target, page, root):
                broken.append(f"{page.relative_to(root)}: {target}")
    return broken


def missing_pages(root):
    files = [*root.iterdir(), *(file for folder in SOURCE_FOLDERS for file in (root / folder).rglob("*"))]
    missing = []
    for file in sorted(files):
        # This file names pages that do not exist, to test the checks.
        if file.is_file() and file.suffix in SOURCE_SUFFIXES and file != ROOT / "tests/docs/test_links.py":
            for target in DOCS_PATH.findall(file.read_text(encoding="utf-8", errors="replace")):
                if not leads_somewhere(target, root, root):
                    missing.append(f"{file.relative_to(root)}: {target}")
    return missing


def test_every_link_of_the_manual_leads_somewhere():
    broken = broken_links(ROOT)
    assert not broken, "These links lead nowhere:\n" + "\n".join(broken)


def test_every_page_that_a_source_file_names_exists():
    missing = missing_pages(ROOT)
    assert not missing, "These pages do not exist:\n" + "\n".join(missing)


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    (root / "docs/guides").mkdir(parents=True)
    (root / "docs/a chart.png").touch()
    (root / "docs/guides/gate.md").write_text(
        "# The `gate`, in CI\n## Limits\n## Limits\n```sh\n# a comment\n```\n[up](../../README.md) [here](#limits)\n"
    )
    (root / "README.md").write_text("# Start\n")
    (tmp_path / "outside.md").touch()
    return root


@pytest.mark.parametrize(
    "text",
    [
        "[a](docs/guides/gate.md#the-gate-in-ci)",
        "[a](docs/guides/gate.md#limits-1)",
        "[a](docs/guides)",
        "![a](<docs/a chart.png>)",
        "[a](https://example.invalid/gone.md#gone)",
        "`[a](gone.md)`",
        "```text\n[a](gone.md)\n```",
    ],
)
def test_a_good_link_passes(project, text):
    (project / "README.md").write_text(text)
    assert broken_links(project) == []


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("[a]({})", "docs/gate.md"),
        ("[a]({})", "docs/guides/gate.md#gone"),
        ("[a]({})", "docs/guides/gate.md#limits-2"),
        ("[a]({})", "docs/guides/gate.md#a-comment"),
        ("[a]({})", "#limits"),
        ("[a]({})", "../outside.md"),
        ("[two\nlines]({})", "gone.md"),
        ("[a][name]\n\n[name]: {}", "gone.md"),
        ("| a |\n|---|\n| [b]({}) |", "gone.md"),
        ("![a]({})", "gone.png"),
        ('<img src="{}">', "gone.png"),
    ],
)
def test_a_broken_link_is_named(project, text, target):
    (project / "README.md").write_text(text.format(target))
    assert broken_links(project) == [f"README.md: {target}"]


def test_a_missing_page_in_a_source_file_is_named(project):
    (project / "Makefile").write_text("# See docs/guides/gate.md#limits, docs/guides/gate.md#gone and docs/gate.md.\n")
    (project / "harness").mkdir()
    (project / "harness/a.py").write_text('"""See (docs/gone.md) and https://example.invalid/docs/other.md."""\n')
    assert missing_pages(project) == [
        "Makefile: docs/guides/gate.md#gone",
        "Makefile: docs/gate.md",
        "harness/a.py: docs/gone.md",
    ]
