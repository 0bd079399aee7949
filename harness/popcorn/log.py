"""Find the reports in a log, among the client's chatter and whatever else a terminal showed."""

import json
import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from harness.errors import HarnessError
from harness.popcorn.decoding import Line, lines_of
from harness.popcorn.json_report import read_json
from harness.popcorn.local_report import LOCAL_END, LOCAL_HEADER, read_local
from harness.popcorn.report import PopcornReport, Refusal, StageOutcome
from harness.popcorn.text_report import HEADER, SECTION, read_text

MAX_LOG_BYTES = 32 * 2**20
# The client starts each submission with these lines.
_SUBMITTING = re.compile(r"\s*submitting to leaderboard:\s*(?P<board>\S.*)", re.I)
_OPTION = re.compile(r"\s*(?P<name>mode|file):\s*(?P<value>\S.*)", re.I)
_CLIENT_ERROR = re.compile(r"\s*application error:\s*(.*)", re.I)
# This is all that newer clients print of a ranked submission that failed.
_UNRANKED = re.compile(
    r"submission (?P<job>\d{1,18}) (?:failed secret validation|did not pass secret leaderboard validation"
    r"|completed without a leaderboard score) on (?P<gpu>\w{1,40})",
    re.I,
)
_JSON_KEY = re.compile(r'"submission_id"\s*:')
_JSON_START = re.compile(r'\s*\[?\s*\{\s*(?:$|")')
_JSON_LINES = 1000  # This many lines are searched for the end of a JSON report, which has about 70.


class _TextPart(NamedTuple):
    """The lines of a text report about either its public or its secret run."""

    secret: bool
    lines: list[Line]


class _JsonReport(NamedTuple):
    document: object
    line_count: int


@dataclass
class _Submission:
    """What the log holds about one call of the client."""

    line: int  # where its report starts
    facts: dict[str, str] = field(default_factory=dict)  # the board, the mode and the file that the client named
    loose: list[Line] = field(default_factory=list)  # the lines before any report
    gpu: str | None = None
    # A submission ends in one of these four forms.
    parts: list[_TextPart] = field(default_factory=list)  # a text report
    document: object = None  # a JSON report
    local: list[Line] | None = None  # the lines of a `--local` report
    error: str | None = None  # the client's error message

    @property
    def is_empty(self) -> bool:
        return not (self.parts or self.document or self.error or self.facts)


def read_bytes(path: Path, stream: BinaryIO | None = None) -> bytes:
    """Return a log's content. If `stream` is given, the log is read from it, and `path` only names it in errors."""
    try:
        with nullcontext(stream) if stream else path.open("rb") as file:
            content = file.read(MAX_LOG_BYTES + 1)
    except OSError as error:
        raise HarnessError(f"{path}: cannot read this log: {error.strerror}.") from None
    if len(content) > MAX_LOG_BYTES:
        raise HarnessError(f"{path}: a log may have at most {MAX_LOG_BYTES // 2**20} MiB. Split it.")
    return content


def read_log(content: bytes) -> Iterator[PopcornReport | Refusal]:
    """Yield a report or a refusal for each submission, in the log's order."""
    try:
        lines = lines_of(content)
    except Refusal as refusal:
        yield refusal
        return
    for submission in _Splitter(lines).submissions():
        yield from _unread_json_reports(submission)
        if submission.is_empty:
            continue
        try:
            yield _report(submission)
        except Refusal as refusal:
            yield refusal


def _unread_json_reports(submission: _Submission) -> Iterator[Refusal]:
    """Yield a refusal for each JSON report that could not be parsed, and so is still among the submission's lines."""
    lines = submission.loose + [line for part in submission.parts for line in part.lines]
    for number, text in lines:
        if _JSON_KEY.search(text):
            yield Refusal(number, "this JSON report is damaged or cut off", damaged=True)


class _Splitter:
    """Divides the lines of a log among the calls of the client that printed them."""

    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self._position = 0  # the index of the line that is being read
        self._current = _Submission(1)
        self._finished: list[_Submission] = []

    def submissions(self) -> Iterator[_Submission]:
        while self._position < len(self._lines):
            self._read_line(*self._lines[self._position])
            self._position += 1
            yield from self._finished
            self._finished.clear()
        yield self._current

    def _read_line(self, number: int, text: str) -> None:
        current = self._current
        if match := _SUBMITTING.match(text):
            self._start_submission(number)
            self._current.facts["board"] = match["board"]
        elif match := LOCAL_HEADER.match(text):
            self._start_local_report(number, match)
        elif current.local is not None and LOCAL_END.match(text):
            self._start_submission(number + 1)
        elif current.local is not None:
            current.local.append((number, text))
        elif current.facts and not current.parts and (match := _OPTION.match(text)):
            current.facts.setdefault(match["name"].lower(), match["value"])
        elif match := HEADER.search(text):
            self._start_text_part(number, text, match)
        elif match := _CLIENT_ERROR.match(text):
            self._end_with_error(number, match[1])
        elif _UNRANKED.match(text.strip()):
            self._end_with_error(number, text.strip())
        elif report := _json_at(self._lines, self._position):
            self._end_with_json(number, report)
        elif current.parts:
            current.parts[-1].lines.append((number, text))
        elif SECTION.match(text):  # This report was pasted without its header.
            current.line = number
            current.parts.append(_TextPart(secret=False, lines=[*current.loose, (number, text)]))
        else:
            current.loose.append((number, text))

    def _start_submission(self, number: int) -> None:
        self._finished.append(self._current)
        self._current = _Submission(number)

    def _start_local_report(self, number: int, header: re.Match[str]) -> None:
        if self._current.parts or self._current.local is not None:
            self._start_submission(number)
        self._current.line = number
        self._current.gpu = header["gpu"]
        self._current.facts["board"] = header["board"]
        self._current.local = []

    def _start_text_part(self, number: int, text: str, header: re.Match[str]) -> None:
        """Start a public or a secret part. A second part of the same kind belongs to the next submission."""
        secret = "secret" in header["rest"].lower()
        if self._current.parts:  # The part before can end on the same line.
            self._current.parts[-1].lines.append((number, text[: header.start()]))
        if any(part.secret == secret for part in self._current.parts):
            self._start_submission(number)
        if not self._current.parts:
            self._current.line = number
        self._current.gpu = header["gpu"]
        self._current.parts.append(_TextPart(secret, []))

    def _end_with_error(self, number: int, error: str) -> None:
        if self._current.parts:
            self._start_submission(number)
        self._current.line = number
        self._current.error = error
        self._start_submission(number + 1)

    def _end_with_json(self, number: int, report: _JsonReport) -> None:
        if self._current.parts:
            self._start_submission(number)
        self._current.line = number
        self._current.document = report.document
        further_lines = report.line_count - 1
        self._position += further_lines
        self._start_submission(number + further_lines)


def _json_at(lines: list[Line], start: int) -> _JsonReport | None:
    """Return the JSON report that starts at this index, or None if none starts there."""
    _, first = lines[start]
    if not _JSON_START.match(first):
        return None
    if first.endswith("}") and not _JSON_KEY.search(first):  # The client prints its progress as one-line objects.
        return None
    text = "\n".join(text for _, text in lines[start : start + _JSON_LINES])
    if not _JSON_KEY.search(text):
        return None
    try:
        document, end = json.JSONDecoder().raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return None
    if "submission_id" not in document:
        return None
    return _JsonReport(document, line_count=text.count("\n", 0, end) + 1)


def _report(submission: _Submission) -> PopcornReport:
    """Read a submission's report in whichever form it has. Raise Refusal if it has none."""
    if submission.document:
        report = read_json(submission.line, submission.document, submission.loose)
    else:
        report = _printed_report(submission)
    report.mode = submission.facts.get("mode", "").lower() or None
    return report


def _printed_report(submission: _Submission) -> PopcornReport:
    facts = submission.facts
    report = PopcornReport(submission.line, facts.get("board"), facts.get("file"), gpu=submission.gpu)
    unranked = _UNRANKED.search(submission.error or "")
    if submission.local is not None:
        report.local = True
        read_local(report, submission.local)
    elif unranked:
        report.gpu = unranked["gpu"]
        report.job = unranked["job"]
        report.stages["leaderboard"] = StageOutcome("fail", unranked[0])
        report.by_case = False
    elif submission.parts:
        for part in submission.parts:
            read_text(report, part.lines, part.secret)
    else:
        cause = f"popcorn failed: {submission.error}" if submission.error else "the log ends before the report"
        board = f" for {facts['board']}" if facts else ""
        raise Refusal(submission.line, f"no result{board}: {cause[:300]}")
    return report
