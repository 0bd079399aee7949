"""The helper that runs the manual's examples fails a page that shows something untrue."""

import pytest

from tests.docs.pages import follow


def follow_text(folder, text):
    page = folder / "page.md"
    page.write_text(text, encoding="utf-8")
    follow(page, folder)


def test_a_true_page_passes(tmp_path):
    follow_text(
        tmp_path,
        "<!-- file: notes/a.txt -->\n```text\none   two three\n4.5 µs\n```\n"
        "```console\n$ cat \\\n> notes/a.txt\none … three\n4.5 µs\n$ exit 3    # exits 3\n```\n"
        "<!-- figures vary -->\n```console\n$ cat notes/a.txt\n12 µs\n```\n"
        "<!-- not run: it fails -->\n```console\n$ false\n```\n",
    )


@pytest.mark.parametrize(
    ("session", "complaint"),
    [
        ("$ echo 4.5\n4.6", "did not print `4.6`"),
        ("$ echo one; echo two\ntwo\none", "did not print `one`"),
        ("$ false", "exited 1"),
        ("$ true    # exits 1", "exited 0"),
        ("no command", "has no command to run"),
    ],
)
def test_an_untrue_page_fails(tmp_path, session, complaint):
    with pytest.raises(AssertionError, match=complaint):
        follow_text(tmp_path, f"```console\n{session}\n```\n")
