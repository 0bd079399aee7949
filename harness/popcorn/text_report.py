"""Read the text report. Its header says "success" whatever happened, so only the lines under it are believed."""

import re
from dataclasses import dataclass, field

from harness.popcorn.decoding import MARK, Line, check_not_garbled
from harness.popcorn.entries import read_entries
from harness.popcorn.report import PopcornReport, Stage, StageOutcome

LAST_LINES = 30  # This many of the lines that a crashed program printed are kept.

# "**MI355X on GitHub (secret) ✅ success**"
HEADER = re.compile(r"\*\*(?P<gpu>[\w -]{1,40}) on (?P<rest>[^*]{1,40}(?:success|fail)[^*]{0,20})\*\*", re.I)
# "## ✅ Passed 4/4 tests:"
SECTION = re.compile(
    rf"\s*##{MARK}(passed \d+/\d+ tests|test log|benchmarks|ranked benchmark|program \w+|compiler \w+):", re.I
)
# "> ❌ Running tests failed (timeout)"
_STAGE = re.compile(
    rf"\s*>[\s>]*(?P<mark>{MARK})"
    r"(?P<text>(?P<running>running )?(?P<stage>test|benchmark|leaderboard|compilation)\w*(?: run)? "
    r"(?P<verdict>successful|failed)(?P<cause> \(.*\))?)",
    re.I,
)
# The stage that each word in a stage's line, or the first word of a section's title, stands for.
_STAGE_OF: dict[str, Stage] = {
    "test": "test",
    "passed": "test",
    "compilation": "test",
    "benchmark": "benchmark",
    "benchmarks": "benchmark",
    "leaderboard": "leaderboard",
    "ranked": "leaderboard",
}
_GPU = re.compile(r"\s*\*\s*gpu:\s*`?([^`]+)", re.I)
_TORCH = re.compile(r"\s*\*\s*torch:\s*`?([^`]+)", re.I)
_WORKFLOW = re.compile(r"\s*>\s*workflow \[(\d{1,18})\]", re.I)
_ENDING = re.compile(r"timed out\W{0,3} after [\d.]+ seconds|exited with (?:error )?code \W{0,2}-?\d+", re.I)
_FENCE = "```"


@dataclass
class _Section:
    title: str  # in lower case
    body: list[Line] = field(default_factory=list)
    closed: bool = False  # whether its closing fence has been read

    @property
    def is_program_output(self) -> bool:
        return self.title.startswith(("program", "compiler"))

    def add(self, number: int, text: str) -> None:
        """Add a line. The opening fence is skipped, and the closing fence may stand at the end of the last line."""
        if not self.body and text.strip() in ("", _FENCE):
            return
        before_fence, fence, _ = text.partition(_FENCE)
        self.body.append((number, before_fence))
        self.closed = bool(fence)


def read_text(report: PopcornReport, lines: list[Line], secret: bool) -> None:
    """Add the public or the secret part to a report. Of the secret part, only the outcomes are read."""
    outside, sections = _split(lines)
    outcomes = report.secret if secret else report.stages
    for number, text in outside:
        stage_line = _STAGE.match(text)
        if stage_line:
            check_not_garbled(number, stage_line["mark"])
            _add_outcome(outcomes, stage_line)
        elif not secret:
            _add_fact(report, text)
    if not secret:
        for section in sections:
            _add_section(report, section)


def _add_outcome(outcomes: dict[Stage, StageOutcome], stage_line: re.Match[str]) -> None:
    name = stage_line["stage"].lower()
    stage = _STAGE_OF[name]
    text = stage_line["text"]
    if stage_line["verdict"].lower() == "successful":
        if name != "compilation":  # That the code compiled says nothing about the tests.
            outcomes.setdefault(stage, StageOutcome("pass", text))
        return

    # A failure replaces an earlier success, which matters if the secret run's header was lost.
    if "timeout" in text.lower():
        outcomes[stage] = StageOutcome("timeout", text)
    elif stage_line["running"] or name == "compilation":
        outcomes[stage] = StageOutcome("error", text)
    else:
        outcomes[stage] = StageOutcome("fail", text)


def _add_fact(report: PopcornReport, text: str) -> None:
    """Take the GPU, torch's version, the workflow's number or how a program ended from a line, if it has one."""
    if match := _GPU.match(text):
        report.gpu = match[1].strip()
    elif match := _TORCH.match(text):
        report.torch = match[1].strip()
    elif match := _WORKFLOW.match(text):
        report.job = match[1]
        report.workflow = int(match[1])
    elif match := _ENDING.search(text):
        report.details.append(match[0].replace("*", ""))


def _add_section(report: PopcornReport, section: _Section) -> None:
    stage = _STAGE_OF.get(section.title.split()[0])
    if stage:
        report.entries.setdefault(stage, read_entries(section.body, timed=stage != "test"))
    elif section.title.endswith("stderr"):
        printed = [text for _, text in section.body if text.strip()]
        report.details += printed[-LAST_LINES:]


def _split(lines: list[Line]) -> tuple[list[Line], list[_Section]]:
    """Return the lines that stand outside the sections, and the sections.

    A program can print anything. So a title inside its output starts no section, and the lines between its output and
    the next section are dropped.
    """
    outside: list[Line] = []
    sections: list[_Section] = []
    for number, text in lines:
        current = sections[-1] if sections else None
        in_program_output = current is not None and current.is_program_output and not current.closed
        title = SECTION.match(text)
        if title and not in_program_output:
            sections.append(_Section(title[1].lower()))
        elif current and not current.closed:
            current.add(number, text)
        elif current is None or not current.is_program_output:
            outside.append((number, text))
    return outside, sections
