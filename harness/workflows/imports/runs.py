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
from harness.workflows.imports.board import MAX_QUOTED_LENGTH, Leaderboard

_PASS = StageOutcome("pass", "")
_MAX_ERROR_NOTE = re.compile(r"maximum error: ([0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?)$", re.IGNORECASE)
_MAX_NUMBER_LENGTH = 40  # so that a damaged number cannot overflow a float
_FINGERPRINT_LENGTH = 9


def runs_of(report: PopcornReport, board: Leaderboard, variant: str, created: datetime) -> list[Run]:
    """Return a report's runs. Raise Refusal if the report is from another board, or is damaged."""
    for stage, entries in report.entries.items():
        board.restore_cases(entries, _case_set_of(stage))
    _check_board(report, board)
    return [_run(report, board, mode, variant, created) for mode in _modes_of(report)]


def report_key(run_id: str) -> str:
    """Return the end of an imported run's id, which is the same whenever and however its report is read.

    An id is DATE-TIME-KEY, and the key is the report's fingerprint with the first letter of the mode.
    """
    return run_id.split("-", 2)[-1]


def _modes_of(report: PopcornReport) -> list[Stage]:
    """Return the modes that get a run: the report's last, and also the benchmark before a ranked run."""
    stages = [stage for stage in STAGES if stage in report.stages or report.entries.get(stage)]
    if not stages:
        raise Refusal(report.line, "no result: this report holds no public test, benchmark or ranked run")
    is_ranked = report.mode == "leaderboard" or bool(report.secret) or "leaderboard" in stages
    if not is_ranked:
        return [stages[-1]]
    if "benchmark" in stages and report.by_case:
        return ["benchmark", "leaderboard"]
    return ["leaderboard"]


def _check_board(report: PopcornReport, board: Leaderboard) -> None:
    """Raise Refusal if the report names another board, case or GPU, or has a case twice."""
    name = board.spec.name
    if report.board and board.spec.board and report.board.lower() != board.spec.board.lower():
        other_board = report.board[:MAX_QUOTED_LENGTH]
        raise Refusal(report.line, f"this report is from the leaderboard {other_board}, not {name}")

    # Other boards have cases of m, n and k too. Unless the log names this board, only the shapes can tell.
    names_this_board = bool(report.board and board.spec.board)
    known_shapes = {shape_of(case) for cases in board.cases.values() for case in cases}
    for entries in report.entries.values():
        for entry in entries:
            if shape_of(entry.case) in known_shapes:
                continue
            if not names_this_board or not _is_valid(entry.case, board.spec):
                raise Refusal(entry.line, f"another problem's report: {name} has no case {shape_label(entry.case)}")
        if len({shape_of(entry.case) for entry in entries}) < len(entries):
            raise Refusal(entries[0].line, "a case appears twice in this section", damaged=True)

    needs_mi355x = not board.spec.folder and not report.local
    if needs_mi355x and report.gpu and "mi355x" not in report.gpu.lower():
        other_gpu = report.gpu[:MAX_QUOTED_LENGTH]
        raise Refusal(report.line, f"this report is from the GPU {other_gpu}, not from an MI355X")


def _is_valid(case: Case, spec: Spec) -> bool:
    try:
        spec.validate(case)
    except ValueError:
        return False
    return True


def _run(report: PopcornReport, board: Leaderboard, mode: Stage, variant: str, created: datetime) -> Run:
    """Return the run of one mode. A ranked run includes the results of the report's tests."""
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
    outcome = _stage_outcome(report, mode)
    cases: dict[CaseSet, list[Case]] = {}
    if report.by_case:
        with_tests = mode == "leaderboard" and ("test" in report.stages or "test" in report.entries)
        stages: list[Stage] = ["test", mode] if with_tests else [mode]
        for stage in stages:
            results = _results(report, board, stage, variant)
            run.results += results
            cases[results[0].set] = [result.case for result in results]
    else:
        case_set = _case_set_of(mode)
        cases[case_set] = board.cases[case_set]
        run.scores = [Score(variant=variant, status=outcome.status, score=report.score, message=outcome.text)]
    run.plan = Plan(variants=[], cases=cases)
    run.yardsticks = [
        Yardsticks(case=case, flops=board.spec.flops(case), bytes=board.spec.bytes(case))
        for case in cases.get("benchmark", [])
    ]
    if not report.board and not any(report.entries.values()):
        run.warn(f"the log names no leaderboard and no case, and was taken to be from {run.problem}", "other")
    return run


def _fingerprint(report: PopcornReport) -> str:
    """Return a digest of what a report says, whatever form it was printed in.

    It is part of the ids of stored runs. If it changed, a report that is imported again would be stored twice.
    """
    public_verdicts = {stage: outcome.status for stage, outcome in report.stages.items()}
    secret_verdicts = {stage: outcome.status for stage, outcome in report.secret.items()}
    figures = {}
    for stage, entries in report.entries.items():
        figures[stage] = [(shape_of(entry.case), entry.stats) for entry in entries]
    words_of_details = re.findall(r"[A-Za-z0-9]+", " ".join(report.details))
    content = [report.job, [public_verdicts, secret_verdicts], figures, report.score, words_of_details]
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:_FINGERPRINT_LENGTH]


def _case_set_of(stage: Stage) -> CaseSet:
    return "test" if stage == "test" else "benchmark"


def _stage_outcome(report: PopcornReport, stage: Stage) -> StageOutcome:
    """Return how a stage ended. Raise Refusal if the report is cut off before it.

    The server stops at the first stage that fails, and ranks nothing whose secret run fails.
    """
    own = report.stages.get(stage, _PASS)
    if own.status != "pass":
        return StageOutcome(own.status, "\n".join([own.text, *report.details]))
    if stage not in report.stages and not report.entries.get(stage):
        for earlier in report.stages.values():
            if earlier.status != "pass":
                return StageOutcome(earlier.status, f"Not run. {earlier.text}")
        raise Refusal(report.line, f"this report is cut off before its {stage} run", damaged=True)
    if stage == "leaderboard":
        for secret in report.secret.values():
            if secret.status != "pass":
                return StageOutcome(secret.status, f"The public run passed, but not the secret one: {secret.text}")
    return _PASS


def _results(report: PopcornReport, board: Leaderboard, stage: Stage, variant: str) -> list[Result]:
    """Return a result for each case of the stage, also for the cases that the report leaves out."""
    outcome = _stage_outcome(report, stage)
    case_set = _case_set_of(stage)
    entries = report.entries.get(stage, [])
    if stage != "test":  # a benchmark that passed and has no time was cut off, and counts as left out
        entries = [entry for entry in entries if entry.stats or not entry.passed]
    expected = board.expected_cases(entries, case_set)
    is_incomplete = len(entries) < len(expected)
    a_case_failed = any(entry.passed is False for entry in entries)
    if is_incomplete and outcome.status == "pass" and not a_case_failed:
        reason = f"this report is cut off: its {stage} run has {len(entries)} of {len(expected)} cases"
        raise Refusal(report.line, reason, damaged=True)

    results = [_result(entry, case_set, variant, _case_outcome(entry, outcome, a_case_failed)) for entry in entries]
    if is_incomplete:
        not_run = StageOutcome("fail", "Not run, since an earlier case failed.") if a_case_failed else outcome
        reported_shapes = {shape_of(entry.case) for entry in entries}
        for case in expected:
            if shape_of(case) not in reported_shapes:
                results.append(_result(Entry(report.line, case, passed=None), case_set, variant, not_run))
    for result in results:
        result.case = _with_keys_ordered_like(result.case, expected[0])  # the server writes them in any order
    return results


def _with_keys_ordered_like(case: Case, example: Case) -> Case:
    """Return the case with its keys in the order of the example's. Keys that the example lacks come last."""
    shared = {key: case[key] for key in example if key in case}
    return shared | case


def _case_outcome(entry: Entry, stage_outcome: StageOutcome, a_case_failed: bool) -> StageOutcome:
    """Return how one case ended. A stage that failed with no case to blame fails all its cases."""
    if entry.passed is False:
        return StageOutcome("fail", "\n".join(entry.notes) or stage_outcome.text)
    if entry.passed and a_case_failed:
        return _PASS
    return stage_outcome


def _result(entry: Entry, case_set: CaseSet, variant: str, outcome: StageOutcome) -> Result:
    return Result(
        variant=variant,
        set=case_set,
        case=entry.case,
        fidelity="native",
        status=outcome.status,
        official_status=outcome.status,
        code=_failure_code(entry, outcome),
        message=scrub(outcome.text),
        max_error=_max_error(entry),
        stats=entry.stats,
    )


def _failure_code(entry: Entry, outcome: StageOutcome) -> Code | None:
    if entry.passed is False:
        return "wrong-output"
    return None if outcome.status == "pass" else "other"


def _max_error(entry: Entry) -> float | None:
    """Return the largest error of an element, if the entry's notes give it."""
    for note in entry.notes:
        if found := _MAX_ERROR_NOTE.match(note):
            return float(found[1][:_MAX_NUMBER_LENGTH])
    return None
