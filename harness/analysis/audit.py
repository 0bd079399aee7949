"""Group an audit's findings by their cause, give its verdict, and hold one audit against another."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from harness.analysis.difference import difference
from harness.analysis.estimate_pairs import EstimatePair
from harness.analysis.gate.judgement import SideSummary, side_summary
from harness.errors import Exit
from harness.model.audit import DOUBTS, KINDS, Audit, AuditFinding, Configuration, Kind, Size
from harness.model.records import Run


@dataclass(frozen=True)
class Group:
    """The findings that have one cause, each with its configuration."""

    kind: Kind
    cause: str
    members: list[tuple[Configuration, AuditFinding]]
    loads_outside: list[str]  # the causes of the loads out of bounds that come with these wrong answers


class Slowdown(Struct, kw_only=True):
    """A configuration whose estimate has grown by more than the threshold."""

    configuration: Configuration
    shape: Size
    estimates: EstimatePair  # Its verdict is `slower`, or `undecided` if the ratio's range holds 1.
    accepted: str | None = None  # the reason for letting it through
    exit_code: Exit = Exit.OK


@dataclass(frozen=True)
class AuditPolicy:
    gating: bool  # Without it, only an obstacle gives an exit code other than 0.
    threshold: float
    fails_undecided: bool
    accepted: Mapping[str, str]  # the reasons for slowdowns, by a configuration's name or a pattern

    def reason_for(self, name: str) -> str | None:
        """Return why this configuration may be slower, or None if it may not."""
        return next((why for pattern, why in self.accepted.items() if fnmatchcase(name, pattern)), None)


class AuditJudgement(Struct, kw_only=True):
    """What a change did to the configurations of two audits."""

    exit_code: Exit
    gating: bool
    base: SideSummary
    new: SideSummary
    compared: int = 0  # configurations that both audits have
    obstacles: list[str] = []  # why there is no verdict
    worse: list[Configuration] = []  # those of NEW, each with only its new findings and what was not checked
    slowdowns: list[Slowdown] = []  # worst first
    fixed: list[str] = []
    faster: list[str] = []
    added: list[str] = []
    removed: list[str] = []  # from NEW's checkout
    not_audited: list[str] = []  # in NEW, and not known to be removed
    # Added, removed or estimated at another shape, and not accepted. The shapes that they serve may have become slower.
    speed_unknown: list[str] = []


def exit_code(audit: Audit) -> Exit:
    return _exit_code_of(audit.configurations)


def _exit_code_of(configurations: list[Configuration]) -> Exit:
    statuses = {configuration.status for configuration in configurations}
    if "fail" in statuses:
        return Exit.FAILED
    return Exit.NO_VERDICT if "unchecked" in statuses else Exit.OK


def groups(configurations: Iterable[Configuration], *, accepted: bool) -> list[Group]:
    """Return the accepted findings, or the others, by cause. The worst kind comes first, and the largest spill."""
    by_cause = defaultdict(list)
    loads_outside = defaultdict(set)
    for configuration in configurations:
        findings = [finding for finding in configuration.findings if (finding.accepted is not None) == accepted]
        wrong_by_k = {finding.k: finding.cause for finding in findings if finding.kind == "wrong-answer"}
        for finding in findings:
            if finding.kind == "load-outside" and finding.k in wrong_by_k:
                loads_outside[wrong_by_k[finding.k]].add(finding.cause)
            else:
                by_cause[finding.kind, finding.cause].append((configuration, finding))
    found = [
        Group(kind, cause, sorted(members, key=lambda member: -member[1].registers), sorted(loads_outside[cause]))
        for (kind, cause), members in by_cause.items()
    ]
    return sorted(found, key=lambda group: (KINDS.index(group.kind), -group.members[0][1].registers))


def judge_audits(base: Run, new: Run, policy: AuditPolicy) -> AuditJudgement:
    """Return what is worse in NEW than in BASE."""
    judgement = AuditJudgement(
        exit_code=Exit.NO_VERDICT, gating=policy.gating, base=side_summary(base), new=side_summary(new)
    )
    if not base.audit or not new.audit:
        judgement.obstacles.append("one run is an audit and the other is not")
        return judgement
    if base.audit.full != new.audit.full:
        judgement.obstacles.append("one audit ran the real sizes, and the other cut them down")
        return judgement

    before = {configuration.name: configuration for configuration in base.audit.configurations}
    left_out = []  # BASE's checkout may have had these, and been faster with them.
    uncompared = []
    for now in new.audit.configurations:
        earlier = before.pop(now.name, None)
        if findings := [finding for finding in now.findings if _is_new(finding, earlier)]:
            judgement.worse.append(replace(now, findings=findings))
        if earlier is None:
            judgement.added.append(now.name)
            if base.audit.since or not now.is_chosen(base.audit.only, base.audit.skip):
                left_out.append(now.name)
            else:
                uncompared.append(now.name)
            continue
        if earlier.estimate and (not now.estimate or now.estimated_shape != earlier.estimated_shape):
            uncompared.append(now.name)
        judgement.compared += 1
        if now.status == "pass" and any(finding.kind not in DOUBTS for finding in earlier.findings):
            judgement.fixed.append(now.name)
        _compare_estimates(earlier, now, policy, judgement)
    for name in before:
        if new.audit.lacks(name):
            judgement.removed.append(name)
        else:
            judgement.not_audited.append(name)
    judgement.speed_unknown = [name for name in uncompared + judgement.removed if policy.reason_for(name) is None]
    judgement.slowdowns.sort(key=lambda slowdown: -_ratio(slowdown))

    if new.audit.since is None and not judgement.compared:
        judgement.obstacles.append("the two audits have no configuration in common")
    elif left_out and policy.gating:
        judgement.obstacles.append(
            f"BASE did not audit {len(left_out):,} of NEW's configurations, such as {left_out[0]}. Audit them in BASE"
        )
    if judgement.speed_unknown and policy.gating and policy.fails_undecided:
        judgement.obstacles.append(
            f"the speed of some configurations cannot be compared, such as {judgement.speed_unknown[0]}. "
            "Benchmark the shapes that they serve, and then name them with --accept"
        )

    codes = {_exit_code_of(judgement.worse), *(slowdown.exit_code for slowdown in judgement.slowdowns)}
    if policy.gating and Exit.FAILED in codes:
        judgement.exit_code = Exit.FAILED
    elif not judgement.obstacles and not (policy.gating and Exit.NO_VERDICT in codes):
        judgement.exit_code = Exit.OK
    return judgement


def _is_new(finding: AuditFinding, earlier: Configuration | None) -> bool:
    """Return whether a finding of NEW counts against it. What was not checked always does."""
    if finding.accepted is not None:
        return False
    if earlier is None or finding.kind in DOUBTS:
        return True
    return not any(
        (known.kind, known.k, known.signature) == (finding.kind, finding.k, finding.signature)
        and known.registers >= finding.registers
        for known in earlier.findings
    )


def _compare_estimates(
    earlier: Configuration, now: Configuration, policy: AuditPolicy, judgement: AuditJudgement
) -> None:
    shape = now.estimated_shape
    if not earlier.estimate or not now.estimate or not shape or shape != earlier.estimated_shape:
        return
    change = difference(earlier.estimate, now.estimate)
    if change is None:
        judgement.obstacles = ["the estimates come from different versions of the model: audit BASE again"]
    elif change.ratio > 1 + policy.threshold:
        pair = EstimatePair(label=now.name, base=earlier.estimate, new=now.estimate, difference=change)
        pair.verdict = change.direction or "undecided"
        slowdown = Slowdown(configuration=now, shape=shape, estimates=pair)
        slowdown.accepted = policy.reason_for(now.name)
        if policy.gating and slowdown.accepted is None:
            undecided = Exit.NO_VERDICT if policy.fails_undecided else Exit.OK
            slowdown.exit_code = Exit.FAILED if change.direction else undecided
        judgement.slowdowns.append(slowdown)
    elif change.direction == "faster":
        judgement.faster.append(now.name)


def _ratio(slowdown: Slowdown) -> float:
    assert slowdown.estimates.difference
    return slowdown.estimates.difference.ratio
