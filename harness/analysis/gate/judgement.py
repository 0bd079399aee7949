"""Judge two runs, and give a verdict for each variant and one exit code."""

from msgspec import Struct
from msgspec.structs import replace

from harness.analysis.comparable import differences, obstacles
from harness.analysis.gate.evidence import duplicates, loosened, strays
from harness.analysis.gate.verdicts import Policy, Rows, VariantVerdict, judge_variant
from harness.analysis.stats.compare import compare_runs, with_scores_as_results
from harness.analysis.stats.noise import Noise
from harness.config.thresholds import Thresholds
from harness.errors import Exit
from harness.model.records import ANSWERED, FAILURES, TIMED_MODES, Environment, Git, Protocol, Run, shape_of


class SideSummary(Struct, kw_only=True):
    label: str
    run: str
    git: Git | None
    environment: Environment
    protocol: Protocol


class Judgement(Struct, kw_only=True):
    """A verdict for each variant of two runs, and one exit code."""

    exit_code: Exit
    gating: bool
    timed: bool  # whether any time was judged
    base: SideSummary
    new: SideSummary
    obstacles: list[str]  # why there is no verdict at all
    variants: list[VariantVerdict]
    notes: list[str]


def judge(
    base: Run, new: Run, thresholds: Thresholds, noise: Noise, policy: Policy, labels: tuple[str, str] = ("", "")
) -> Judgement:
    """Return the gate's judgement of NEW against BASE. `labels` name the two sides, in place of their run ids."""
    sides = {"BASE": base, "NEW": new}
    notes = differences(base, new)
    blocking = obstacles(base, new) + strays(base, new)
    if policy.gating:
        blocking += loosened(base, new)
    for name, run in sides.items():
        blocking += duplicates(name, run)
        if not run.complete:
            incomplete = f"{name}, run {run.id}, is incomplete"
            if policy.gating:
                blocking.append(incomplete)
            else:
                notes.append(incomplete)

    verdicts = []
    if not blocking:
        verdicts = _verdicts(base, new, thresholds, noise, policy)
        if reason := _nothing_in_common(base, new, verdicts, policy):
            blocking.append(reason)
            verdicts = [replace(verdict, exit_code=Exit.NO_VERDICT, accepted=None) for verdict in verdicts]

    if verdicts:
        notes += _time_notes(new, verdicts, noise, policy)
    notes += dict.fromkeys([*base.warnings, *new.warnings])
    notes += _result_warnings(sides)
    accepted = {verdict.variant for verdict in verdicts if verdict.accepted}
    for name, why in policy.accepted.items():
        if name not in accepted:
            notes.append(f"--accept {name} changed nothing. Its reason was: {why}")

    timed = any(verdict.comparison for verdict in verdicts)
    base_label, new_label = labels
    return Judgement(
        exit_code=_exit_code(blocking, verdicts, policy, timed),
        gating=policy.gating,
        timed=timed,
        base=side_summary(base, base_label),
        new=side_summary(new, new_label),
        obstacles=blocking,
        variants=verdicts,
        notes=notes,
    )


def side_summary(run: Run, label: str = "") -> SideSummary:
    return SideSummary(
        label=label or run.id, run=run.id, git=run.git, environment=run.environment, protocol=run.protocol
    )


def _verdicts(base: Run, new: Run, thresholds: Thresholds, noise: Noise, policy: Policy) -> list[VariantVerdict]:
    """Return a verdict for each variant that is in either run."""
    times_count = new.environment.platform.is_gpu or policy.cpu_times
    comparisons = {}
    if times_count:
        for comparison in compare_runs(base, new, thresholds, noise, alike=not policy.across_variants):
            comparisons[comparison.variant] = comparison
    before = _rows_by_variant(base)
    after = _rows_by_variant(new)
    if new.origin == "imported":
        # A report lists the test cases only in some modes, so those that it leaves out are not missing.
        for name in before.keys() & after.keys():
            before[name] = {key: row for key, row in before[name].items() if row.set != "test" or key in after[name]}
    named = {variant.name for variant in new.plan.variants if variant.named} if new.plan else set()
    expects_times = times_count and new.protocol.mode in TIMED_MODES

    verdicts = []
    for name in before | after:
        verdict = judge_variant(
            name,
            before.get(name, {}),
            after.get(name, {}),
            comparisons.get(name),
            policy,
            named=name in named,
            expects_times=expects_times,
            ranking=new.protocol.ranking_by,
        )
        if new.protocol.mode == "inspect" and verdict.outcome == "correct":
            verdict = replace(verdict, outcome="compiles")  # No kernel ran, so no answer was checked.
        verdicts.append(verdict)
    return verdicts


def _rows_by_variant(run: Run) -> dict[str, Rows]:
    """Return each variant's results by case. A failure in the official evaluator replaces our result for that case."""
    rows: dict[str, Rows] = {}
    rejected = [result for result in run.official if result.status in FAILURES]  # These fail `bench --official` too.
    for result in (*with_scores_as_results(run), *rejected):
        rows.setdefault(result.variant, {})[result.set, shape_of(result.case)] = result
    return rows


def _nothing_in_common(base: Run, new: Run, verdicts: list[VariantVerdict], policy: Policy) -> str | None:
    """Return why BASE offers nothing to hold NEW against, or None if the verdicts can stand."""
    before = _rows_by_variant(base)
    after = _rows_by_variant(new)
    common = [row for name, rows in before.items() for key, row in rows.items() if key in after.get(name, {})]
    if any(row.status in ANSWERED for row in common):
        return None
    if any(verdict.outcome == "failing" for verdict in verdicts):
        return None
    if common:
        return "BASE passes none of the cases that both sides have, so NEW cannot be compared with it"
    new_has_a_pass = any(row.status == "pass" for rows in after.values() for row in rows.values())
    if before and new_has_a_pass and before.keys() <= policy.accepted.keys():  # This is an accepted rename.
        return None
    if before.keys() & after.keys():
        return "nothing in common: the two sides share no case"
    return f"nothing in common: BASE has {', '.join(before) or 'no result'}, and NEW {', '.join(after) or 'no result'}"


def _time_notes(new: Run, verdicts: list[VariantVerdict], noise: Noise, policy: Policy) -> list[str]:
    """Return notes on which times were not judged, and on how far those that were can be trusted."""
    changes = [change for verdict in verdicts if verdict.comparison for change in verdict.comparison.changes]
    on_cpu = not new.environment.platform.is_gpu
    notes = []
    if new.protocol.mode == "inspect":
        notes.append("these runs are from `harness inspect`: only gfx950 resources were judged, not answers or times")
    elif on_cpu and not policy.cpu_times:
        estimates = ", counts and estimates" if any(row.estimate for row in new.results) else " and counts"
        notes.append(
            f"there is no GPU, so only answers, gfx950 resources{estimates} were compared. "
            "To time plain torch code on the CPU, pass --cpu-times"
        )
    elif untimed := [verdict.variant for verdict in verdicts if _was_judged_without_times(verdict)]:
        notes.append(f"there are no times to compare for {', '.join(untimed)}: BASE or NEW was emulated or not timed")
    if any(verdict.comparison and verdict.estimates for verdict in verdicts):
        notes.append("where a variant has both measured times and MI355X estimates, the times decide")
    if on_cpu and changes:
        notes.append("these are CPU times, which say nothing about a GPU")
    if assumed := [change for change in changes if change.assumed_noise]:
        source = noise.describe(shape_of(change.case) for change in assumed if change.case)
        notes.append(f"a side has too few rounds to show its own noise, so the intervals use {source}")
    return notes


def _was_judged_without_times(verdict: VariantVerdict) -> bool:
    return verdict.estimated or verdict.outcome in ("correct", "fixed", "added")


def _result_warnings(sides: dict[str, Run]) -> list[str]:
    """Return each distinct warning of each variant once, with the sides on which it occurs."""
    occurrences: dict[tuple[str, str], list[str]] = {}
    for side, run in sides.items():
        for result in run.results:
            for warning in result.concerns:
                found_in = occurrences.setdefault((result.variant, warning), [])
                if side not in found_in:
                    found_in.append(side)
    return [f"{variant} in {' and '.join(names)}: {warning}" for (variant, warning), names in occurrences.items()]


def _exit_code(blocking: list[str], verdicts: list[VariantVerdict], policy: Policy, timed: bool) -> Exit:
    if blocking:
        return Exit.NO_VERDICT
    if not policy.gating:
        return Exit.NO_VERDICT if any(verdict.outcome == "incomparable" for verdict in verdicts) else Exit.OK
    codes = {verdict.exit_code for verdict in verdicts}
    if Exit.FAILED in codes:
        return Exit.FAILED
    if Exit.NO_VERDICT in codes or (policy.require_timing and not timed):
        return Exit.NO_VERDICT
    return Exit.OK
