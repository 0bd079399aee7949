"""Turn a log's bytes into clean, numbered lines, and recognise text that a code page has garbled."""

import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from harness.popcorn.report import Refusal
from harness.terminal import plain

MAX_LINES = 1_000_000
_NOT_BLANK = re.compile(r"\S[^\r\n]*")  # a line from its first visible character on
_ESCAPED_REPORT = re.compile(r"\*\*\\n>")  # the end of a report's header, inside a JSON string
_JSON_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\[n"\\/]')
_CI_TIME_STAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ")
_INVISIBLE = re.compile("[\ufeff\ufe0f\u200b]")
_MICRO_SIGNS = "µμ"

# The pattern of the ✅ or ❌ before a verdict. It matches a garbled one too, so that a line which tells of a failure is
# refused and never overlooked. It has to be compiled with re.IGNORECASE.
MARK = (
    r"(?:[^a-z0-9_>]*"  # anything without Latin letters and digits
    r"|\s*(?=\S{0,11}(?:[^\W\x00-\x7f]|\ufffd))\S{1,12} )"  # a short word with a foreign letter or an invalid byte
)

Line = tuple[int, str]  # the number of a line in its file, and its text


def lines_of(content: bytes) -> list[Line]:
    """Return the lines of a UTF-8 or UTF-16 log that are not blank. Raise Refusal if there are too many.

    A report that is still a JSON string is one line in the file, and gives many lines here, all with that number.
    """
    # A submitted program can print any bytes. Those that are not valid become U+FFFD, and only matter in a result.
    log = content.decode(json.detect_encoding(content), errors="replace")
    _check_line_count(log)
    lines = []
    for number, raw in _numbered(log):
        for text in _cleaned(raw).split("\n"):
            lines.append((number, plain(text).rstrip()))
    return lines


def check_not_garbled(number: int, text: str) -> None:
    """Raise Refusal if a code page has garbled the symbols in this piece of popcorn's own output.

    popcorn tells passes from failures and microseconds from seconds by symbols. A wrong code page turns those into
    foreign letters, question marks or invalid bytes. PowerShell does that when it redirects a program's output.
    """
    for character in text:
        is_foreign_letter = character.isalpha() and not character.isascii() and character not in _MICRO_SIGNS
        if is_foreign_letter or character in "?\ufffd":
            reason = (
                f"popcorn's symbols were garbled by a code page, as in '{text.strip()[:60]}'. Save the log as UTF-8: "
                "use popcorn's --output, or in PowerShell first set [Console]::OutputEncoding = [Text.Encoding]::UTF8"
            )
            raise Refusal(number, reason, damaged=True)


def _check_line_count(log: str) -> None:
    """Refuse a log with too many lines, before they take any memory. Escaped line breaks count too."""
    allowed = max(0, MAX_LINES - log.count("\\n"))
    past_the_limit = islice(_NOT_BLANK.finditer(log), allowed, None)
    if next(past_the_limit, None):
        raise Refusal(1, f"a log may have at most {MAX_LINES:,} lines that are not blank. Split it", damaged=True)


def _numbered(log: str) -> Iterator[Line]:
    """Yield the lines that are not blank, with their indentation. Blank lines are counted but never built.

    A line ends at a line feed, or at a carriage return where no line feed follows.
    """
    number = 1
    previous_end = 0
    for match in _NOT_BLANK.finditer(log):
        gap = (previous_end, match.start())
        number += log.count("\n", *gap) or log.count("\r", *gap)
        line_start = max(previous_end, log.rfind("\n", *gap) + 1, log.rfind("\r", *gap) + 1)
        yield number, log[line_start : match.end()]
        previous_end = match.end()


def _cleaned(line: str) -> str:
    """Remove what a terminal, a web page or a CI job added to a line, and undo the escapes of a JSON string."""
    text = unicodedata.normalize("NFKC", plain(line))
    text = _INVISIBLE.sub("", text)
    text = _CI_TIME_STAMP.sub("", text)
    if _ESCAPED_REPORT.search(text):
        text = _JSON_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text)
    return text
