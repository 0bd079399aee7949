"""What `gate`, `compare` and `report` do with two stored audits."""

from collections.abc import Mapping

from harness.analysis.audit import AuditJudgement, AuditPolicy, judge_audits
from harness.config.thresholds import parse_threshold
from harness.config.workspace import Workspace
from harness.model.records import Run


def judge_stored_audits(
    workspace: Workspace,
    base: Run,
    new: Run,
    *,
    gating: bool,
    threshold: float | None = None,
    accepted: Mapping[str, str] | None = None,
) -> AuditJudgement:
    """Judge two audits by the gate's settings. `accepted` has the reasons for slowdowns, by name or pattern."""
    settings = workspace.settings.gate
    policy = AuditPolicy(
        gating=gating,
        threshold=parse_threshold(settings.threshold) if threshold is None else threshold,
        fails_undecided=settings.on_undecided == "fail",
        accepted=accepted or {},
    )
    return judge_audits(base, new, policy)
