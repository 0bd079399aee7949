"""Read the JSON report of newer clients, which has verdicts and a score but no cases."""

import math

import msgspec
from msgspec import Struct

from harness.model.moments import parse_moment
from harness.popcorn.decoding import Line
from harness.popcorn.entries import read_entries
from harness.popcorn.report import STAGES, PopcornReport, Refusal, StageOutcome


class _JsonRun(Struct):
    mode: str
    passed: bool
    secret: bool = False
    runner: str | None = None
    score: float | None = None  # seconds
    end_time: str | None = None


class _JsonSubmission(Struct):
    submission_id: int
    leaderboard: str
    runs: list[_JsonRun]
    file_name: str | None = None
    done: bool = True


def read_json(line: int, document: object, before: list[Line]) -> PopcornReport:
    """Return the report of a parsed JSON document. `before` are the lines above it, which may list its cases."""
    try:
        submission = msgspec.convert(document, _JsonSubmission, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(line, f"not popcorn's JSON report: {error}", damaged=True) from None
    if not submission.done:
        raise Refusal(line, f"no result: submission {submission.submission_id} had not finished")

    job = str(submission.submission_id)
    report = PopcornReport(line, submission.leaderboard, submission.file_name, job=job, by_case=False)
    on_mi355x = [run for run in submission.runs if "mi355x" in (run.runner or "").lower()]
    for run in on_mi355x or submission.runs:
        _add_run(report, run)
    _add_cases(report, before)
    return report


def _add_run(report: PopcornReport, run: _JsonRun) -> None:
    mode = run.mode.strip().lower()
    if mode.startswith("profile"):
        return
    stage = next((stage for stage in STAGES if stage == mode), None)
    if stage is None:  # Skipping a run of an unknown mode could hide a failure.
        raise Refusal(report.line, f"this report has a run of the unknown mode '{run.mode[:40]}'", damaged=True)

    report.gpu = run.runner
    outcomes = report.secret if run.secret else report.stages
    outcomes[stage] = StageOutcome.of(stage, run.passed)
    if stage == "leaderboard" and not run.secret and run.passed:
        report.score = _nanoseconds(report.line, run.score)
    if run.end_time:
        try:
            ended = parse_moment(run.end_time)
        except ValueError as error:
            raise Refusal(report.line, f"end_time: {error}", damaged=True) from None
        if report.ended is None or ended > report.ended:
            report.ended = ended


def _add_cases(report: PopcornReport, before: list[Line]) -> None:
    """Add the cases that the client prints above the JSON, which it does only in test and benchmark mode."""
    if len(report.stages) != 1 or report.secret or "leaderboard" in report.stages:
        return
    [stage] = report.stages
    entries = read_entries(before, timed=stage == "benchmark")
    if entries:
        report.entries[stage] = entries
        report.by_case = True


def _nanoseconds(line: int, seconds: float | None) -> float | None:
    if seconds is None:
        return None
    if seconds <= 0 or not math.isfinite(seconds * 1e9):
        raise Refusal(line, f"{seconds} s is not a possible score", damaged=True)
    return round(seconds * 1e9, 6)
