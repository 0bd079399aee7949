"""The `key: value` lines that the leaderboard's evaluator writes, for one variant."""

import msgspec

from harness.analysis.stats.score import Standing, cases_of, ranked_time, standings
from harness.errors import HarnessError, NoVerdict
from harness.model.records import LAYER, CaseSet, Result, Run
from harness.report import wording
from harness.terminal import plain

_SETS: tuple[CaseSet, ...] = ("test", "benchmark")


def evaluator_lines(*runs: Run) -> str:
    """Return the lines for a run of one variant. `device`, `protocol`, `fidelity` and `score` are our additions."""
    if len(runs) > 1:
        raise HarnessError("This format holds only one run. Name one, or choose another format.")
    run = runs[0]
    if run.protocol.mode == "inspect":
        raise NoVerdict(f"Run {run.id} is from `harness inspect`, and checked no answer. `harness test` does.")
    standing = _only_variant(run)

    lines: dict[str, object] = {
        "device": run.environment.device,
        "protocol": wording.protocol_label(run.protocol),
        "fidelity": wording.fidelity_label(standing),
    }
    complete = run.complete
    case_sets = _SETS if standing.results else ()  # An imported report may have a score and no cases.
    for case_set in case_sets:
        cases = cases_of(run, case_set)
        if cases:
            lines[f"{case_set}-count"] = len(cases)
        for index, case in enumerate(cases):
            result = standing.result(case_set, case)
            if result is None:
                complete = False
                continue
            for key, value in _case_fields(result).items():
                lines[f"{case_set}.{index}.{key}"] = value
    if standing.score:
        lines["score"] = standing.score
    lines["check"] = "pass" if complete and standing.status == "pass" else "fail"
    return "".join(f"{key}: {_one_line(value)}\n" for key, value in lines.items())


def _only_variant(run: Run) -> Standing:
    ranked = standings(run)
    if len(ranked) != 1:
        names = ", ".join(standing.variant for standing in ranked) or "none"
        raise HarnessError(f"This format holds only one variant. Choose it with --variant: {names}.")
    return ranked[0]


def _case_fields(result: Result) -> dict[str, object]:
    """Return the case's spec, and then its error, its statistics or its pass."""
    fields: dict[str, object] = {
        "spec": "; ".join(f"{key}: {value}" for key, value in result.case.items() if key != LAYER)
    }
    if result.status != "pass":
        fields["status"] = "fail"
        fields["error"] = result.message if result.status == "fail" else f"{result.status}: {result.message}"
    elif result.stats and ranked_time(result):
        for name, value in msgspec.structs.asdict(result.stats).items():
            if value is not None:
                fields[name] = value
    else:
        fields["status"] = "pass"
    return fields


def _one_line(value: object) -> str:
    """Write each line break as a backslash and an n, which the server turns back into a line break."""
    return "\\n".join(plain(str(value)).splitlines())
