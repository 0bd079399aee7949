"""Read the report of `popcorn submit --local`, which runs on an NVIDIA GPU at Modal and has no secret run."""

import re

from harness.popcorn.decoding import Line
from harness.popcorn.entries import read_entries
from harness.popcorn.report import PopcornReport, Stage, StageOutcome
from harness.popcorn.text_report import LAST_LINES

LOCAL_HEADER = re.compile(r"\s*local modal result for (?P<board>\S{1,100}) on (?P<gpu>\S{1,40}) \(not submitted", re.I)
LOCAL_END = re.compile(r"\s*(?:local \w+ score:|sources: reference-kernels)", re.I)
_TITLES: dict[str, Stage] = {"tests": "test", "benchmarks": "benchmark", "ranked benchmarks": "leaderboard"}
_CRASH = re.compile(r"(?:compilation|execution) failed", re.I)


def read_local(report: PopcornReport, lines: list[Line]) -> None:
    """Add the lines under the header to a report."""
    for stage, body in _sections(lines):
        texts = [text for _, text in body]
        crash = _CRASH.match(texts[0].strip()) if texts else None
        if crash:
            report.stages[stage] = StageOutcome("error", crash[0])
            printed = texts[1:]
            report.details += printed[-LAST_LINES:]
        elif stage not in report.stages:
            entries = read_entries(body, timed=stage != "test")
            report.entries[stage] = entries
            report.stages[stage] = StageOutcome.of(stage, passed=all(entry.passed for entry in entries))


def _sections(lines: list[Line]) -> list[tuple[Stage, list[Line]]]:
    """Return the stage and the lines of each section."""
    sections = []
    body: list[Line] = []
    for number, text in lines:
        stage = _TITLES.get(text.strip().lower())
        if stage:
            body = []
            sections.append((stage, body))
        elif text.strip():
            body.append((number, text))
    return sections
