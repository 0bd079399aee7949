"""Choose what goes into a packed submission: one target, the best entrant of each shape, and one for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.comparable import obstacles
from harness.analysis.stats.score import cases_of
from harness.config.tunable import Key
from harness.errors import HarnessError, NoVerdict
from harness.model.launches import Estimate
from harness.model.records import Case, Run, Shape, shape_label, shape_of
from harness.model.targets import GFX950, MI355X
from harness.report.packed_source import Member
from harness.store.tuning import Params
from harness.workflows.pack.entrants import Entrant, cost


@dataclass(frozen=True)
class Pick:
    case: Case
    entrant: Entrant
    params: Params  # those that it ran with
    ns: float  # its mean time, or its estimate
    estimate: Estimate | None  # only if it was picked by that


def require_comparable(runs: Sequence[Run]) -> None:
    for run in runs[1:]:
        if found := obstacles(runs[0], run, (runs[0].id, run.id)):
            raise NoVerdict(f"These runs' times cannot be ranked together: {found[0]}.")


def choose_target(run: Run, entrants: Sequence[Entrant], asked: str | None, force: bool) -> str:
    """Unless asked for, the device's own where the run has it."""
    targets = list(dict.fromkeys(entrant.variant.target for entrant in entrants))
    if asked and asked not in targets:
        raise HarnessError(f"--target {asked}: the timed variants are written for {', '.join(targets)}.")
    target = asked or next((each for each in targets if each.rstrip("a") == run.environment.arch), targets[0])
    if target == GFX950 and run.environment.model != MI355X.model and not force:
        raise HarnessError(
            f"These times are from {run.environment.device}, and say little about an MI355X. Pack runs that "
            "`harness import` made of the leaderboard's reports, or pass --force."
        )
    return target


def best_picks(entrants: Sequence[Entrant], estimate: bool) -> list[Pick]:
    best: dict[Shape, tuple[float, Pick]] = {}
    for entrant in entrants:
        for result in entrant.standing.results:
            shape, own = shape_of(result.case), cost(result, estimate)
            if own and (shape not in best or own < best[shape][0]):
                written = entrant.tunable.table.get(entrant.tunable.key(result.case), {}) if entrant.tunable else {}
                basis = result.estimate if estimate else None
                best[shape] = (
                    own,
                    Pick(result.case, entrant, result.params or written, basis.ns if basis else own, basis),
                )
    return [pick for _, pick in best.values()]


def in_running_order(picks: Sequence[Pick], runs: Sequence[Run], figure: str) -> tuple[list[Pick], list[str]]:
    """With a note for each benchmark shape that has no pick."""
    cases = {shape_of(case): case for run in runs for case in cases_of(run, "benchmark")}
    by_shape = {shape_of(pick.case): pick for pick in picks}
    notes = [f"nothing has {figure} on {shape_label(cases[shape])}" for shape in cases if shape not in by_shape]
    return [by_shape[shape] for shape in cases if shape in by_shape], notes


def all_rounders(entrants: Sequence[Entrant], picks: Sequence[Pick]) -> list[Entrant]:
    """Those that failed nowhere, in the order in which to try them on other shapes: first what is packed anyway."""
    packed = {pick.entrant.code for pick in picks}
    sound = [entrant for entrant in entrants if entrant.standing.status == "pass"]
    sound.sort(key=lambda entrant: (entrant.code not in packed, entrant.standing.score or float("inf")))
    first: dict[bytes, Entrant] = {}
    return [entrant for entrant in sound if first.setdefault(entrant.code, entrant) is entrant]


def members_of(picks: Sequence[Pick], all_rounder: Entrant) -> list[Member]:
    """One for each piece of code, with the parameters of its shapes written in. The all-rounder comes first."""
    groups: dict[bytes, tuple[Entrant, list[Pick]]] = {all_rounder.code: (all_rounder, [])}
    for pick in picks:
        groups.setdefault(pick.entrant.code, (pick.entrant, []))[1].append(pick)
    members = []
    for entrant, own in groups.values():
        source = entrant.variant.source
        if tunable := entrant.tunable:
            table: dict[Key, Params] = tunable.table | {tunable.key(pick.case): pick.params for pick in own}
            source = tunable.with_table({key: params for key, params in table.items() if params})
        members.append(Member(entrant.variant.name, source, [_dimensions(pick.case) for pick in own]))
    return members


def _dimensions(case: Case) -> Key:
    return tuple(case[name] for name in "mnk" if name in case)
