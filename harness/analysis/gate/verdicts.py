"""Judge one variant between two runs. It does not pass if `bench` would fail it, or if a part of it was not judged."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from harness.analysis.estimate_pairs import EstimatePair
from harness.analysis.gate.estimates import EstimatedVerdict, Pair, judge_estimates
from harness.analysis.gate.resources import judge_resources
from harness.analysis.labels import cases_label, fidelity_words, ran_to_an_answer
from harness.analysis.stats.compare import Comparison, Verdict
from harness.analysis.stats.score import lowest_fidelity, ranked_time
from harness.config.limits import DEFAULT_RESOURCES, with_defaults
from harness.config.settings import CountLimits, ResourceLimits
from harness.errors import Exit
from harness.model.records import ANSWERED, FAILURES, CaseSet, Ranking, Result, Shape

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


@dataclass(frozen=True)
class Policy:
    """The options and limits under which two runs are judged."""

    gating: bool = True  # Without this, only runs that cannot be compared end in an error.
    cpu_times: bool = False  # Times that were taken on a CPU are judged too.
    require_timing: bool = False  # There is no verdict unless times were judged.
    warn_on_undecided: bool = False  # Times or estimates that cannot tell do not change the exit code.
    across_variants: bool = False  # A variant is held against another one, so their fidelities may differ.
    accepted: dict[str, str] = field(default_factory=dict)  # the reasons given with --accept, by variant
    resources: ResourceLimits = field(default_factory=ResourceLimits)  # as the user wrote them, like `counts`
    counts: CountLimits = field(default_factory=CountLimits)


class VariantVerdict(Struct, kw_only=True):
    variant: str
    outcome: Outcome
    exit_code: Exit
    fidelity: str  # empty if the variant gave no output
    stand_in: bool = False  # on either side, the GEMM was our stand-in and not aiter's
    details: list[str]
    accepted: str | None = None  # the reason, where it changed the exit code
    comparison: Comparison | None = None
    estimates: list[EstimatePair] = []  # They decide only where no time was compared.
    estimated: bool = False  # the outcome is the verdict of those estimates, and no measurement
    skipped: bool = False  # the variant is for another GPU, so the outcome `never passed` is no fault


@dataclass(frozen=True)
class _Findings:
    """What a comparison of one variant's cases found. The lists of results are from NEW unless they say otherwise."""

    broken: list[Result]  # They fail in NEW, and did not in BASE.
    missing: list[Result]  # These are BASE's results for the cases that NEW lacks.
    fixed: list[Result]  # These are BASE's results for the cases that pass only in NEW.
    unverified: list[Result]
    stuck: list[Result]  # They gave no right answer in NEW, and are not newly broken.
    untimed: list[Result]  # Their times should have been compared, and were not.
    overreads: list[str]
    estimates: EstimatedVerdict
    losses: list[str]  # Resources or counts got worse by more than their limits.
    remarks: list[str]
    doubts: list[str]  # These say why the two sides cannot be compared.
    still_failing: bool  # A case that had to give a right answer gives none, as in BASE.
    answered_in_both: bool  # Some case gave a right answer on both sides.
    passes_in_new: bool  # Some case passes in NEW.
    lost_a_pass: bool  # Some case passed in BASE, and is unverified in NEW.


def judge_variant(
    name: str,
    base: Rows,
    new: Rows,
    comparison: Comparison | None,
    policy: Policy,
    *,
    named: bool,
    expects_times: bool,
    ranking: Ranking,
) -> VariantVerdict:
    """Return the verdict on one variant, given its results in both runs and the comparison of its times, if any.

    `named` says that the variant was asked for by name. `expects_times` says that the runs are of a kind whose times
    are judged.
    """
    estimates = judge_estimates(list(base.values()), list(new.values()), policy.counts, policy.resources, ranking)
    findings = _examine(base, new, comparison, estimates, policy, named=named, expects_times=expects_times)
    outcome, exit_code = _outcome(findings, comparison, policy, in_base=bool(base))
    # --accept never lets a new failure through, nor a case that passed and can no longer be checked.
    may_be_accepted = exit_code != Exit.OK and not findings.broken and not findings.lost_a_pass
    reason = policy.accepted.get(name) if may_be_accepted else None
    return VariantVerdict(
        variant=name,
        outcome=outcome,
        exit_code=Exit.OK if reason else exit_code,
        fidelity=_fidelities(base, new),
        stand_in=any(result.stand_in for result in (*base.values(), *new.values())),
        details=_details(findings, comparison, in_new=bool(new)),
        accepted=reason,
        comparison=comparison,
        estimates=_shown_estimates(findings),
        estimated=not comparison and outcome == findings.estimates.verdict,
        skipped=outcome == "never passed" and not findings.still_failing,
    )


def _examine(
    base: Rows,
    new: Rows,
    comparison: Comparison | None,
    estimates: EstimatedVerdict,
    policy: Policy,
    *,
    named: bool,
    expects_times: bool,
) -> _Findings:
    common = [(before, new[key]) for key, before in base.items() if key in new]
    answered = [(before, after) for before, after in common if before.status in ANSWERED and after.status in ANSWERED]
    broken = [after for key, after in new.items() if _newly_fails(base.get(key), after)]
    fixed = [before for before, after in common if before.status != "pass" and after.status == "pass"]
    stuck = [after for after in new.values() if after.status not in ANSWERED and after not in broken]
    fails_in_both = any(before.status in FAILURES and after.status not in ANSWERED for before, after in common)
    # A case that is skipped on this chip is excused, unless the variant was asked for by name.
    unexcused = any(named or not after.skipped for after in stuck)

    # Fidelities and compilers have to agree only between two versions of one variant.
    versions = [] if policy.across_variants else answered
    resources = judge_resources(versions, with_defaults(policy.resources, DEFAULT_RESOURCES))
    losses, remarks = _losses_and_remarks(estimates, resources.losses, comparison, policy)
    doubts = _changed_fidelity(versions) + resources.doubts
    if any(before.status == "error" and before.import_error for before in fixed):
        doubts.append("BASE lacks a module that NEW has. If a build makes that module, set gate.build")

    return _Findings(
        broken=broken,
        missing=[before for key, before in base.items() if key not in new],
        fixed=fixed,
        unverified=[after for after in new.values() if after.status == "unverified"],
        stuck=stuck,
        untimed=_untimed(common, comparison, expects_times, policy),
        overreads=_new_overreads(base, new),
        estimates=estimates,
        losses=losses,
        remarks=remarks,
        doubts=doubts,
        still_failing=fails_in_both or unexcused,
        answered_in_both=bool(answered),
        passes_in_new=any(after.status == "pass" for after in new.values()),
        lost_a_pass=any(before.status == "pass" and after.status == "unverified" for before, after in common),
    )


def _losses_and_remarks(
    estimates: EstimatedVerdict, resource_losses: list[str], comparison: Comparison | None, policy: Policy
) -> tuple[list[str], list[str]]:
    """Return the sentences that make a variant `heavier`, and those that only explain its outcome."""
    if comparison:  # A measured time knows better than counts and estimates.
        return [], resource_losses
    if not policy.across_variants:
        return estimates.losses, estimates.remarks
    # The limits are for two versions of one variant.
    return [], (estimates.losses + estimates.remarks if estimates.verdict else [])


def _shown_estimates(findings: _Findings) -> list[EstimatePair]:
    """Return the rows of the table of estimates. Code that newly fails or is unverified is never shown as faster."""
    rows = findings.estimates.rows
    if not findings.broken and not findings.unverified:
        return rows
    return [EstimatePair(label=row.label, base=row.base, new=None) for row in rows if row.base]


def _outcome(findings: _Findings, comparison: Comparison | None, policy: Policy, in_base: bool) -> tuple[Outcome, Exit]:
    """Return the gravest outcome that applies, and its exit code."""
    if findings.broken:
        return "failing", Exit.FAILED
    if findings.missing:
        return "missing", Exit.FAILED
    if comparison and comparison.verdict == "slower":
        return "slower", Exit.FAILED
    if findings.overreads:
        return "overreads", Exit.FAILED
    if findings.losses:
        return "heavier", Exit.FAILED
    estimated = None if comparison or findings.doubts else findings.estimates.verdict
    if estimated == "slower":
        return "slower", Exit.FAILED

    if findings.doubts:
        return "incomparable", Exit.NO_VERDICT
    if findings.still_failing and findings.passes_in_new:
        return "still failing", Exit.NO_VERDICT
    if findings.still_failing:
        return "never passed", Exit.NO_VERDICT
    if findings.unverified:
        return "unverified", Exit.NO_VERDICT
    if findings.untimed:
        return "untimed", Exit.NO_VERDICT

    if comparison:
        if comparison.verdict == "undecided" and not policy.warn_on_undecided:
            return "undecided", Exit.NO_VERDICT
        return comparison.verdict, Exit.OK

    exit_code = Exit.NO_VERDICT if policy.require_timing and in_base else Exit.OK
    if not findings.passes_in_new:
        return "never passed", exit_code
    if estimated == "undecided" and (findings.estimates.needs_new_base or not policy.warn_on_undecided):
        return "undecided", Exit.NO_VERDICT
    if estimated:
        return estimated, exit_code
    if findings.fixed:
        return "fixed", exit_code
    if findings.answered_in_both:
        return "correct", exit_code
    return "added", exit_code


def _details(findings: _Findings, comparison: Comparison | None, in_new: bool) -> list[str]:
    """Return the sentences that explain a verdict."""
    details = _describe_failures("in NEW", findings.broken + findings.unverified)
    details += findings.overreads + findings.losses
    if not findings.broken and not findings.unverified:
        details += findings.remarks
    details += findings.doubts
    if comparison:
        with_slow_rounds = [change.label for change in comparison.changes if change.tail]
        if with_slow_rounds:
            details.append(f"a few slow rounds put NEW's mean over the threshold, on {', '.join(with_slow_rounds)}")
    if findings.untimed and not findings.broken:
        details.append(f"no time was judged on {cases_label(findings.untimed)}, because a side has no valid time")
    if findings.missing:
        details.append(f"NEW lacks {cases_label(findings.missing)}" if in_new else "NEW has no such variant")
    details += _describe_failures("in BASE, and passes in NEW", findings.fixed)
    details += _describe_failures("in NEW, and did not pass in BASE", findings.stuck)
    return details


def _newly_fails(before: Result | None, after: Result) -> bool:
    if before is None or before.status == "unsupported":
        return after.status in FAILURES
    return before.status in ANSWERED and after.status not in ANSWERED


def _new_overreads(base: Rows, new: Rows) -> list[str]:
    """Return NEW's warnings of loads out of bounds, on the cases on which BASE had none.

    The two sides are matched by case and not by source line, because an edit moves the lines.
    """
    known = {key for key, before in base.items() if before.warnings_with("load-outside")}
    found = [text for key, after in new.items() if key not in known for text in after.warnings_with("load-outside")]
    return [f"only in NEW: {text}" for text in dict.fromkeys(found)]


def _untimed(common: list[Pair], comparison: Comparison | None, expects_times: bool, policy: Policy) -> list[Result]:
    """Return NEW's results for the shapes whose times should have been compared, and were not."""
    untimed = []
    for before, after in common:
        if after.set != "benchmark":
            continue
        both_can_be_timed = all(row.status == "pass" and row.fidelity != "emulated" for row in (before, after))
        required = policy.require_timing and comparison is not None
        was_compared = comparison and ranked_time(before) and ranked_time(after)
        if (required or (expects_times and both_can_be_timed)) and not was_compared:
            untimed.append(after)
    return untimed


def _changed_fidelity(pairs: list[Pair]) -> list[str]:
    """Return a sentence for each way in which the fidelity of a case differs between BASE and NEW."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for before, after in pairs:
        if before.fidelity != after.fidelity:
            groups.setdefault((before.fidelity, after.fidelity), []).append(after)
    return [
        f"the fidelity differs on {cases_label(rows)}: {old} in BASE, {now} in NEW"
        for (old, now), rows in groups.items()
    ]


def _describe_failures(where: str, results: list[Result]) -> list[str]:
    """Return a sentence for each distinct status and message, with the cases that have it."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.status, result.message), []).append(result)
    return [
        f"{status} on {cases_label(rows)} {where}: {message}".rstrip(": ") for (status, message), rows in groups.items()
    ]


def _fidelities(base: Rows, new: Rows) -> str:
    """Return NEW's fidelity, and BASE's too if that differs. If NEW has results but no output, there is none."""
    if new and not _fidelity(new):
        return ""
    known = filter(None, [_fidelity(new), _fidelity(base)])
    return " against ".join(dict.fromkeys(known))


def _fidelity(rows: Rows) -> str:
    """Return, in words, the lowest fidelity among the results that passed, or else among those with an output."""
    ran = [result for result in rows.values() if ran_to_an_answer(result)]
    results = [result for result in ran if result.status == "pass"] or ran
    if not results:
        return ""
    return fidelity_words(lowest_fidelity(results), any(result.stand_in for result in results))
