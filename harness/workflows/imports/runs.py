"""Turn one of popcorn's reports into runs, one for each mode."""

import hashlib
import re
from datetime import datetime

import msgspec

from harness import __version__
from harness.model.diagnostics import Code
from harness.model.records import (
    Case,
    CaseSet,
    Plan,
    Protocol,
    Result,
    Run,
    Score,
    Yardsticks,
    shape_label,
    shape_of,
)
from harness.popcorn.report import STAGES, Entry, PopcornReport, Refusal, Stage, StageOutcome
from harness.problem.spec import Spec
from harness.store.privacy import scrub
from harness.workflows.imports.board import Leaderboard

_PASS = StageOutcome("pass", "")
_ERROR_SIZE = re.compile(r"maximum error: ([0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?)$", re.I)


def runs_of(report: PopcornReport, board: Leaderboard, variant: str, created: datetime) -> list[Run]:
    """Raises Refusal. A run's id ends in a mark that is the same whenever and however its report is read."""
    for stage, entries in report.entries.items():
        board.recognise(entries, _set_of(stage))
    _check_board(report, board)
    seen = [stage for stage in STAGES if stage in report.stages or report.entries.get(stage)]
    if not seen:
        raise Refusal(report.line, "no result: this report holds no public test, benchmark or ranked run")
    ranked = report.mode == "leaderboard" or report.secret or "leaderboard" in seen
    last: Stage = "leaderboard" if ranked else seen[-1]
    modes: list[Stage] = ["benchmark", last] if ranked and "benchmark" in seen and report.by_case else [last]
    return [_run(report, board, mode, variant, created) for mode in modes]


def mark_of(run_id: str) -> str:
    return run_id.split("-", 2)[-1]


def _check_board(report: PopcornReport, board: Leaderboard) -> None:
    name = board.spec.name
    if report.board and board.spec.board and report.board.lower() != board.spec.board.lower():
        raise Refusal(report.line, f"this report is from the leaderboard {report.board[:60]}, not {name}")
    known = {shape_of(case) for cases in board.cases.values() for case in cases}
    for entries in report.entries.values():
        for entry in entries:
            # Other boards have cases of m, n and k too. Where the log names none, only the shapes can tell.
            if shape_of(entry.case) not in known and not (
                report.board and board.spec.board and _valid(entry.case, board.spec)
            ):
                raise Refusal(entry.line, f"another problem's report: {name} has no case {shape_label(entry.case)}")
        if len({shape_of(entry.case) for entry in entries}) < len(entries):
            raise Refusal(entries[0].line, "a case stands twice in this section", damaged=True)
    if report.gpu and not (board.spec.folder or report.local) and "mi355x" not in report.gpu.lower():
        raise Refusal(report.line, f"this report is from the GPU {report.gpu[:60]}, not from an MI355X")


def _valid(case: Case, spec: Spec) -> bool:
    try:
        spec.validate(case)
    except ValueError:
        return False
    return True


def _run(report: PopcornReport, board: Leaderboard, mode: Stage, variant: str, created: datetime) -> Run:
    run = Run(
        id=f"{created:%Y%m%d-%H%M%S}-{_fingerprint(report)}{mode[0]}",
        created=f"{created:%Y-%m-%dT%H:%M:%SZ}",
        harness=__version__,
        problem=board.spec.name,
        origin="imported",
        protocol=Protocol(
            mode=mode, rules=board.rules, flush="none" if mode == "test" else "official", ranking_by=board.ranking_by
        ),
        environment=board.environment(report),
        results=[],
    )
    outcome = _outcome(report, mode)
    cases: dict[CaseSet, list[Case]] = {}
    if report.by_case:
        with_tests = mode == "leaderboard" and ("test" in report.stages or "test" in report.entries)
        stages: list[Stage] = ["test", mode] if with_tests else [mode]
        for stage in stages:
            results = _results(report, board, stage, variant)
            run.results += results
            cases[results[0].set] = [result.case for result in results]
    else:
        cases[_set_of(mode)] = board.cases[_set_of(mode)]
        run.scores = [Score(variant=variant, status=outcome.status, score=report.score, message=outcome.text)]
    run.plan = Plan(variants=[], cases=cases)
    sized = cases.get("benchmark", [])
    run.yardsticks = [
        Yardsticks(case=case, flops=board.spec.flops(case), bytes=board.spec.bytes(case)) for case in sized
    ]
    if not report.board and not any(report.entries.values()):
        run.warn(f"the log names no leaderboard and no case, and was taken to be from {run.problem}", "other")
    return run


def _fingerprint(report: PopcornReport) -> str:
    figures = {stage: [(shape_of(each.case), each.stats) for each in found] for stage, found in report.entries.items()}
    verdicts = [{stage: each.status for stage, each in part.items()} for part in (report.stages, report.secret)]
    details = re.findall(r"[A-Za-z0-9]+", " ".join(report.details))
    return hashlib.sha256(msgspec.json.encode([report.job, verdicts, figures, report.score, details])).hexdigest()[:9]


def _set_of(stage: Stage) -> CaseSet:
    return "test" if stage == "test" else "benchmark"


def _outcome(report: PopcornReport, stage: Stage) -> StageOutcome:
    """The server stops at the first stage that fails, and ranks nothing whose secret run fails."""
    if (own := report.stages.get(stage, _PASS)).status != "pass":
        return StageOutcome(own.status, "\n".join([own.text, *report.details]))
    if stage not in report.stages and not report.entries.get(stage):
        for earlier in report.stages.values():
            if earlier.status != "pass":
                return StageOutcome(earlier.status, f"Not run. {earlier.text}")
        raise Refusal(report.line, f"this report is cut off before its {stage} run", damaged=True)
    for hidden in report.secret.values() if stage == "leaderboard" else ():
        if hidden.status != "pass":
            return StageOutcome(hidden.status, f"The public run passed, but not the secret one: {hidden.text}")
    return _PASS


def _results(report: PopcornReport, board: Leaderboard, stage: Stage, variant: str) -> list[Result]:
    """One for each case of the stage, also for those that the report leaves out."""
    outcome, case_set = _outcome(report, stage), _set_of(stage)
    entries = [entry for entry in report.entries.get(stage, []) if entry.stats or not entry.passed or stage == "test"]
    expected = board.expected(entries, case_set)
    if outcome.status == "pass" and len(entries) < len(expected) and all(each.passed is not False for each in entries):
        reason = f"this report is cut off: its {stage} run has {len(entries)} of {len(expected)} cases"
        raise Refusal(report.line, reason, damaged=True)
    blamed = any(entry.passed is False for entry in entries)
    results = [_result(entry, case_set, variant, _verdict(entry, outcome, blamed)) for entry in entries]
    if len(entries) < len(expected):
        unreached = StageOutcome("fail", "Not run, since an earlier case failed.") if blamed else outcome
        found = {shape_of(entry.case) for entry in entries}
        missing = [Entry(report.line, case, None) for case in expected if shape_of(case) not in found]
        results += [_result(entry, case_set, variant, unreached) for entry in missing]
    for result in results:  # the server writes a case's keys in any order
        result.case = {key: result.case[key] for key in (*expected[0], *result.case) if key in result.case}
    return results


def _verdict(entry: Entry, stage: StageOutcome, blamed: bool) -> StageOutcome:
    """A stage that failed with no case to blame fails them all."""
    if entry.passed is False:
        return StageOutcome("fail", "\n".join(entry.notes) or stage.text)
    return _PASS if blamed and entry.passed else stage


def _code(entry: Entry, outcome: StageOutcome) -> Code | None:
    if entry.passed is False:
        return "wrong-output"
    return None if outcome.status == "pass" else "other"


def _result(entry: Entry, case_set: CaseSet, variant: str, outcome: StageOutcome) -> Result:
    errors = [float(found[1][:40]) for found in map(_ERROR_SIZE.match, entry.notes) if found]
    return Result(
        variant=variant,
        set=case_set,
        case=entry.case,
        fidelity="native",
        status=outcome.status,
        official_status=outcome.status,
        code=_code(entry, outcome),
        message=scrub(outcome.text),
        max_error=errors[0] if errors else None,
        stats=entry.stats,
    )
