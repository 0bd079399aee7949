"""What became of one variant between two runs. What `bench` fails, and what was not judged, does not pass."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from harness.analysis.gate.counts import judge_counts
from harness.analysis.gate.resources import judge_resources
from harness.analysis.labels import cases_label, fidelity_words
from harness.analysis.stats.compare import Comparison, Verdict
from harness.analysis.stats.score import lowest_fidelity, ranked_time
from harness.config.settings import CountLimits, ResourceLimits
from harness.errors import Exit
from harness.model.records import ANSWERED, FAILURES, CaseSet, Result, Shape

Outcome = Literal[
    Verdict,
    "failing",
    "missing",
    "overreads",
    "heavier",
    "incomparable",
    "still failing",
    "unverified",
    "untimed",
    "correct",
    "compiles",
    "added",
    "fixed",
    "never passed",
]
Rows = dict[tuple[CaseSet, Shape], Result]

_IMPORT_ERRORS = ("ModuleNotFoundError", "ImportError")


@dataclass(frozen=True)
class Policy:
    gating: bool = True  # without it, only runs that cannot be compared end in an error
    cpu_times: bool = False
    require_timing: bool = False
    warn_on_undecided: bool = False
    across_variants: bool = False  # a variant is held against another one, so their fidelities may differ
    accepted: dict[str, str] = field(default_factory=dict)  # reasons by variant
    resources: ResourceLimits = field(default_factory=ResourceLimits)
    counts: CountLimits = field(default_factory=CountLimits)


class VariantVerdict(Struct, kw_only=True):
    variant: str
    outcome: Outcome
    exit_code: Exit
    fidelity: str
    details: list[str]
    accepted: str | None = None  # the reason, where it changed the exit code
    comparison: Comparison | None = None


def rule(
    name: str, base: Rows, new: Rows, comparison: Comparison | None, policy: Policy, named: bool, timing: bool
) -> VariantVerdict:
    """`named`: the variant was asked for by name. `timing`: the runs are of a kind whose times are judged."""
    common = [(before, new[key]) for key, before in base.items() if key in new]
    passing = [(before, after) for before, after in common if before.status in ANSWERED and after.status in ANSWERED]
    broken = [after for key, after in new.items() if _newly_fails(base.get(key), after)]
    missing = [before for key, before in base.items() if key not in new]
    fixed = [before for before, after in common if before.status != "pass" and after.status == "pass"]
    unverified = [after for after in new.values() if after.status == "unverified"]
    stuck = [after for after in new.values() if after.status not in ANSWERED and after not in broken]
    doubts = [] if policy.across_variants else _changed_fidelity(passing)
    alike = [] if policy.across_variants else passing
    counts = judge_counts([] if comparison else alike, policy.counts)  # where there is a time, it knows better
    limits = replace(policy.resources, lost_occupancy=None) if counts.estimated_faster else policy.resources
    resources = judge_resources(alike, limits)
    losses = [*resources.losses, *([] if resources.doubts else counts.losses)]
    doubts += resources.doubts
    if any(before.status == "error" and any(map(before.message.count, _IMPORT_ERRORS)) for before in fixed):
        doubts.append("BASE lacks a module that NEW has. If it is built or ignored by git, set gate.build")

    unmended = any(before.status in FAILURES and after.status not in ANSWERED for before, after in common)
    unchecked = [after for after in stuck if named or not after.skipped]
    overreads = _new_overreads(base, new)
    untimed = _untimed(common, comparison, timing, policy)
    runs = any(after.status == "pass" for after in new.values())

    outcome: Outcome
    if broken:
        outcome, code = "failing", Exit.FAILED
    elif missing:
        outcome, code = "missing", Exit.FAILED
    elif comparison and comparison.verdict == "slower":
        outcome, code = "slower", Exit.FAILED
    elif overreads:
        outcome, code = "overreads", Exit.FAILED
    elif losses and not comparison:
        outcome, code = "heavier", Exit.FAILED
    elif doubts:
        outcome, code = "incomparable", Exit.NO_VERDICT
    elif unmended or unchecked:
        outcome, code = "still failing" if runs else "never passed", Exit.NO_VERDICT
    elif unverified:
        outcome, code = "unverified", Exit.NO_VERDICT
    elif untimed:
        outcome, code = "untimed", Exit.NO_VERDICT
    elif comparison:
        outcome = comparison.verdict
        code = Exit.NO_VERDICT if outcome == "undecided" and not policy.warn_on_undecided else Exit.OK
    else:
        outcome = "never passed" if not runs else "fixed" if fixed else "correct" if passing else "added"
        code = Exit.NO_VERDICT if policy.require_timing and base else Exit.OK

    details = _failures("in NEW", [*broken, *unverified])
    details += [*overreads, *losses, *counts.remarks, *doubts, *_tails(comparison)]
    if untimed and not broken:
        details.append(f"no time was judged on {cases_label(untimed)}: a side has none that counts")
    if missing:
        details.append(f"NEW lacks {cases_label(missing)}" if new else "NEW has no such variant")
    details += [*_failures("in BASE, and passes in NEW", fixed), *_failures("in NEW, and did not pass in BASE", stuck)]
    # A new failure is never let through, and neither is a case that passed and can no longer be checked.
    lost_its_pass = any(before.status == "pass" and after.status == "unverified" for before, after in common)
    reason = policy.accepted.get(name) if code != Exit.OK and not broken and not lost_its_pass else None
    return VariantVerdict(
        variant=name,
        outcome=outcome,
        exit_code=Exit.OK if reason else code,
        fidelity=" against ".join(dict.fromkeys(_fidelity(rows) for rows in (new, base) if rows)),
        details=details,
        accepted=reason,
        comparison=comparison,
    )


def _newly_fails(before: Result | None, after: Result) -> bool:
    if before is None or before.status == "unsupported":
        return after.status in FAILURES
    return before.status in ANSWERED and after.status not in ANSWERED


def _new_overreads(base: Rows, new: Rows) -> list[str]:
    """By case, and not by place: an edit moves the lines."""
    known = {key for key, before in base.items() if before.warnings_with("load-outside")}
    found = [text for key, after in new.items() if key not in known for text in after.warnings_with("load-outside")]
    return [f"new in NEW: {text}" for text in dict.fromkeys(found)]


def _untimed(
    common: list[tuple[Result, Result]], comparison: Comparison | None, timing: bool, policy: Policy
) -> list[Result]:
    """The shapes whose times should have been compared, and were not."""

    def due(before: Result, after: Result) -> bool:
        if policy.require_timing and comparison:
            return True
        return timing and all(row.status == "pass" and row.fidelity != "emulated" for row in (before, after))

    return [
        after
        for before, after in common
        if after.set == "benchmark"
        and due(before, after)
        and not (comparison and ranked_time(before) and ranked_time(after))
    ]


def _tails(comparison: Comparison | None) -> list[str]:
    labels = [change.label for change in comparison.changes if change.tail] if comparison else []
    return [f"a few slow rounds put NEW's mean over the threshold, on {', '.join(labels)}"] if labels else []


def _changed_fidelity(pairs: list[tuple[Result, Result]]) -> list[str]:
    groups: dict[tuple[str, str], list[Result]] = {}
    for before, after in pairs:
        if before.fidelity != after.fidelity:
            groups.setdefault((before.fidelity, after.fidelity), []).append(after)
    return [
        f"the fidelity differs on {cases_label(rows)}: {old} in BASE, {now} in NEW"
        for (old, now), rows in groups.items()
    ]


def _failures(where: str, results: list[Result]) -> list[str]:
    """Cases that failed with the same words are told once."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.status, result.message), []).append(result)
    return [
        f"{status} on {cases_label(rows)} {where}: {message}".rstrip(": ") for (status, message), rows in groups.items()
    ]


def _fidelity(rows: Rows) -> str:
    passed = [result for result in rows.values() if result.status == "pass"] or list(rows.values())
    return fidelity_words(lowest_fidelity(passed), any(result.stand_in for result in passed))
