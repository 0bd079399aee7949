"""Run an audit's probes in workers, and give each configuration its findings and its estimate."""

import signal
from collections import Counter

from msgspec.structs import replace

from harness.model.audit import DOUBTS, KINDS, AuditFinding, Configuration
from harness.model.diagnostics import signature
from harness.model.jobs import Job
from harness.model.messages import Finished
from harness.model.probes import Probed
from harness.model.records import Case
from harness.model.tasks import RunProbes
from harness.model.variant import Variant
from harness.store.privacy import scrub
from harness.workflows.audit.cutting import Plan, deal, emulation_seconds
from harness.workflows.measurer import Measurer

PROBE_SECONDS = 60  # The default time limit of a probe is this, and some times its expected work.
_SLOWEST_MACHINE = 10
_MOST_TIMEOUTS = 3  # for each call; its kernel is then taken to hang, and the rest is left unchecked
_SIGNS_OF_OVERFLOW = ("wrong-answer", "race", "kernel-fault", "load-outside")
_NOT_RUN = AuditFinding(
    kind="unchecked", cause="the configuration did not run, because the audit was stopped or the kernel kept hanging"
)


def run_probes(measurer: Measurer, plan: Plan, outcomes: dict[int, Probed]) -> None:
    """Run the probes, and put each outcome under its probe's number as it comes."""
    timeouts = Counter[str]()

    def without_hanging_calls(job: Job) -> Job | None:
        cases = [case for case in job.cases if timeouts[plan.probes[_number(case)].call] < _MOST_TIMEOUTS]
        return replace(job, cases=cases) if cases else None

    parts = deal(plan.probes, measurer.runner.together)
    jobs = [_job(measurer, plan, part, f"part {index} of {len(parts)}") for index, part in enumerate(parts, start=1)]
    for _, outcome in measurer.runner.run(jobs, narrow=without_hanging_calls):
        if isinstance(outcome, Probed):
            outcomes[outcome.number] = outcome
        elif isinstance(outcome, Finished):
            number = _number(outcome.result.case)
            outcomes[number] = Probed(number, [_finding_of_lost_worker(outcome)])
            timeouts[plan.probes[number].call] += outcome.result.status == "timeout"


def _job(measurer: Measurer, plan: Plan, numbers: list[int], name: str) -> Job:
    probes = {number: plan.probes[number] for number in numbers}
    families = dict.fromkeys(plan.users[number][0][0].configuration.family for number in numbers)
    cases: list[Case] = [{"probe": number} for number in numbers]
    job = measurer.job(RunProbes(probes=probes), None, "test", cases)
    job.variant = Variant(name=f"auditing {name} ({', '.join(families)})", path="", source=b"")
    longest = max(map(emulation_seconds, probes.values()))
    job.timeout = measurer.timeout or round(PROBE_SECONDS + _SLOWEST_MACHINE * longest)
    return job


def _number(case: Case) -> int:
    number = case["probe"]
    assert isinstance(number, int)
    return number


def _finding_of_lost_worker(lost: Finished) -> AuditFinding:
    """A crash is the compiler's or the wrapper's. A time limit, or a fault of ours, says nothing about aiter.

    Nor does SIGKILL, with which Linux ends a process when memory runs out.
    """
    cause, _, output = lost.result.message.partition("\n")
    detail = " ".join(output.split())
    if lost.result.code != "crash" or lost.exit_code == -signal.SIGKILL:
        return AuditFinding(kind="unchecked", cause=cause, detail=detail)
    return AuditFinding(kind="error", cause=cause, detail=detail, signature=signature("crash", lost.exit_code))


def add_outcomes(plan: Plan, outcomes: dict[int, Probed]) -> None:
    """Hand each probe's outcome to the configurations that it stands for. Corners come last, to be told apart."""
    for number in sorted(range(len(plan.probes)), key=lambda number: plan.probes[number].corner_only):
        probe = plan.probes[number]
        outcome = outcomes.get(number, Probed(number, [_NOT_RUN]))
        for entry, trial in plan.users[number]:
            configuration = entry.configuration
            configuration.shapes = sorted({*configuration.shapes, trial.shape})
            ran_as = None if probe.shape == trial.shape else probe.shape
            found = [replace(finding, shape=trial.shape, ran_as=ran_as) for finding in outcome.findings]
            for finding in _new_at_real_size(configuration, found) if probe.corner_only else found:
                add_finding(configuration, finding)
            for shape, estimate in outcome.estimates:
                if trial == entry.timed and shape == trial.shape:
                    configuration.estimate = estimate
                    configuration.estimated_shape = shape


def _new_at_real_size(configuration: Configuration, found: list[AuditFinding]) -> list[AuditFinding]:
    """Return the findings of a corner. What goes wrong only at the real size is an overflow, and counts once."""
    if not found:
        return []
    known = [finding for finding in configuration.findings if finding.k == found[0].k]
    if any(finding.kind in ("wrong-answer", "race", "kernel-fault", "compile-error", "error") for finding in known):
        return []  # It fails on a small shape too, so the corner can add nothing.
    known_causes = {finding.cause for finding in known}
    signs = [finding for finding in found if finding.kind in _SIGNS_OF_OVERFLOW and finding.cause not in known_causes]
    others = [finding for finding in found if finding.kind not in _SIGNS_OF_OVERFLOW]
    if not signs:
        return others
    sign = signs[-1]  # The emulator's findings come after the answer's, and say more.
    cause = f"only at the real size: {sign.cause}"
    return [replace(sign, kind="overflow", cause=cause, signature=signature(sign.kind, sign.signature)), *others]


def add_finding(configuration: Configuration, finding: AuditFinding) -> None:
    """Add a finding, unless the configuration has its cause at that K already. Of two spills the larger stays."""
    finding = replace(
        finding, cause=scrub(finding.cause), detail=scrub(finding.detail), signature=scrub(finding.signature)
    )
    for position, known in enumerate(configuration.findings):
        same_k = finding.kind in DOUBTS or known.k == finding.k
        if same_k and (known.kind, known.cause, known.signature) == (finding.kind, finding.cause, finding.signature):
            if finding.registers > known.registers:
                configuration.findings[position] = finding
            return
    configuration.findings.append(finding)
    configuration.findings.sort(key=lambda each: KINDS.index(each.kind))
