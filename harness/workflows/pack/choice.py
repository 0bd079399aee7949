"""Choose what goes into a packed submission: a target, the best variant for each shape, and a fallback for the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from harness.analysis.comparable import obstacles
from harness.analysis.estimate_pairs import EstimatePair, candidate_pair
from harness.analysis.stats.score import cases_of
from harness.analysis.winners import best_first, ranking_cost
from harness.config.tunable import Key
from harness.errors import HarnessError, NoVerdict
from harness.model.launches import Estimate
from harness.model.records import Case, Result, Run, Shape, shape_label, shape_of
from harness.model.targets import GFX950, MI355X
from harness.report.packed_source import Member
from harness.store.tuning import Params
from harness.workflows.pack.eligible import EligibleVariant


@dataclass(frozen=True)
class Pick:
    """The variant and the parameters that are chosen for one shape."""

    case: Case
    chosen: EligibleVariant
    params: Params  # the parameters that it ran with
    ns: float  # its mean time, or its estimate
    estimate: Estimate | None  # set only if it was picked by its estimate
    runner_up: str | None = None  # the variant with the lowest estimate among the others
    lead: EstimatePair | None = None  # how its own estimate compares with the runner-up's


def require_comparable(runs: Sequence[Run]) -> None:
    """Raise unless the times of every run may be compared with those of the first."""
    for run in runs[1:]:
        if found := obstacles(runs[0], run, (runs[0].id, run.id)):
            raise NoVerdict(f"These runs' times cannot be ranked together: {found[0]}.")


def choose_target(run: Run, variants: Sequence[EligibleVariant], asked: str | None, force: bool) -> str:
    """Return the chip to pack for: the one that was asked for, else the run's device, else the first variant's."""
    targets = list(dict.fromkeys(eligible.variant.target for eligible in variants))
    if asked and asked not in targets:
        raise HarnessError(f"--target {asked}: the timed variants are written for {', '.join(targets)}.")
    target = asked or _default_target(run, targets)
    if target == GFX950 and run.environment.model != MI355X.model and not force:
        raise HarnessError(
            f"These times are from {run.environment.device}, and say little about an MI355X. "
            "Pack a run that was measured on an MI355X, or pass --force."
        )
    return target


def _default_target(run: Run, targets: Sequence[str]) -> str:
    for target in targets:
        if target.rstrip("a") == run.environment.arch:  # sm_90a is the target of an sm_90 device
            return target
    return targets[0]


def best_picks(variants: Sequence[EligibleVariant], by_estimate: bool) -> list[Pick]:
    """Return the fastest variant for each shape on which any variant has a time, or an estimate."""
    by_shape: dict[Shape, list[tuple[Result, Pick]]] = {}
    for eligible in variants:
        for result in eligible.standing.results:
            if cost := ranking_cost(result, by_estimate):
                params = result.params or eligible.written_params(result.case)
                estimate = result.estimate if by_estimate else None
                pick = Pick(case=result.case, chosen=eligible, params=params, ns=cost, estimate=estimate)
                by_shape.setdefault(shape_of(result.case), []).append((result, pick))
    picks = []
    for candidates in by_shape.values():
        best, *others = [pick for _, pick in best_first(candidates, itemgetter(0), by_estimate)]
        picks.append(_with_lead(best, others))
    return picks


def _with_lead(best: Pick, others: list[Pick]) -> Pick:
    """Return the best pick with the lead of its estimate over the first of the others that is different code."""
    for other in others:
        is_different = (other.chosen.code, other.params) != (best.chosen.code, best.params)
        if is_different and best.estimate and other.estimate:
            lead = candidate_pair(shape_label(best.case), other.estimate, best.estimate)
            return replace(best, runner_up=other.chosen.variant.name, lead=lead)
    return best


def in_benchmark_order(picks: Sequence[Pick], runs: Sequence[Run], by_estimate: bool) -> tuple[list[Pick], list[str]]:
    """Return the picks in the order of the runs' benchmark shapes, and a note for each shape that has no pick."""
    cases = {shape_of(case): case for run in runs for case in cases_of(run, "benchmark")}
    pick_by_shape = {shape_of(pick.case): pick for pick in picks}
    figure = "an estimate" if by_estimate else "a time"
    ordered = []
    notes = []
    for shape, case in cases.items():
        if shape in pick_by_shape:
            ordered.append(pick_by_shape[shape])
        else:
            notes.append(f"nothing has {figure} on {shape_label(case)}")
    return ordered, notes


def fallbacks(variants: Sequence[EligibleVariant], picks: Sequence[Pick]) -> list[EligibleVariant]:
    """Return the variants that failed nowhere, in the order in which to try them on all other shapes.

    Code that is packed anyway comes first, and then the best score. Variants with the same code are listed once.
    """
    packed_code = {pick.chosen.code for pick in picks}
    passing = [eligible for eligible in variants if eligible.standing.status == "pass"]
    passing.sort(key=lambda eligible: (eligible.code not in packed_code, eligible.standing.score or math.inf))
    by_code: dict[bytes, EligibleVariant] = {}
    for eligible in passing:
        by_code.setdefault(eligible.code, eligible)
    return list(by_code.values())


def members_of(picks: Sequence[Pick], fallback: EligibleVariant) -> list[Member]:
    """Return the parts of the packed file: one for each piece of code, with the fallback first."""
    by_code = {fallback.code: fallback}
    for pick in picks:
        by_code.setdefault(pick.chosen.code, pick.chosen)
    members = []
    for code, eligible in by_code.items():
        own_picks = [pick for pick in picks if pick.chosen.code == code]
        shapes = [_dimensions(pick.case) for pick in own_picks]
        members.append(Member(eligible.variant.name, _source_with_params(eligible, own_picks), shapes))
    return members


def _source_with_params(eligible: EligibleVariant, picks: Sequence[Pick]) -> bytes:
    """Return the variant's source with the parameters of these picks written into TUNED."""
    tunable = eligible.tunable
    if not tunable:
        return eligible.variant.source
    table: dict[Key, Params] = dict(tunable.table)
    for pick in picks:
        table[tunable.key(pick.case)] = pick.params
    return tunable.with_table({key: params for key, params in table.items() if params})


def _dimensions(case: Case) -> Key:
    return tuple(case[name] for name in ("m", "n", "k") if name in case)
