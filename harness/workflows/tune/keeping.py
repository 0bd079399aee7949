"""Turn the outcome of a search into winners for tuned.json, and find the winner that a search has to beat."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.analysis.estimate_pairs import EstimatePair
from harness.analysis.tuning.finals import MIN_GAIN, Final
from harness.config.tunable import Tunable
from harness.config.workspace import Workspace
from harness.model.records import Case, Params, shape_label, shape_of
from harness.model.variant import Variant
from harness.store.privacy import portable_path
from harness.store.tuning import ESTIMATED, Study, Trial, Winner
from harness.workflows.winners import all_winners, winners_of


def incumbent(workspace: Workspace, tunable: Tunable, model: str, case: Case) -> Params:
    """Return the parameters that `bench` would use on this case. They are empty for the file as it is written."""
    for winner in winners_of(workspace, tunable.variant, model, all_winners(workspace)):
        if shape_of(winner.case) == shape_of(case) and tunable.allows(winner.params):
            return winner.params
    return {}


def timed_winners(workspace: Workspace, variant: Variant, study: Study, finals: Sequence[Final]) -> list[Winner]:
    """Return the winner of each final that has one."""
    model = study.environment.model
    return [
        _winner(workspace, variant, study, final.winner.trial, model, mean=round(final.winner.mean or 0, 1))
        for final in finals
        if final.winner
    ]


def estimated_winners(
    workspace: Workspace, variant: Variant, study: Study, cases: Sequence[Case], gains: Sequence[EstimatePair]
) -> list[Winner]:
    """Return each case's best survivor, or empty parameters if it does not beat the file as it is written."""
    by_label = {pair.label: pair for pair in gains}
    winners = []
    for case in cases:
        pair = by_label.get(shape_label(case))
        if not pair or not pair.new:
            continue
        trial = study.survivors(case)[0]
        if pair.base and pair.new.ns > pair.base.ns * (1 - MIN_GAIN):
            trial = replace(trial, params={})
        winners.append(_winner(workspace, variant, study, trial, ESTIMATED, mean=None))
    return winners


def _winner(
    workspace: Workspace, variant: Variant, study: Study, trial: Trial, model: str, mean: float | None
) -> Winner:
    return Winner(
        problem=workspace.spec.name,
        path=portable_path(Path(variant.path), workspace.root),
        model=model,
        case=trial.case,
        params=trial.params,
        source_sha256=variant.sha256,
        timed_on=model,
        mean=mean,
        stand_in=trial.stand_in,
        rules=study.protocol.rules,
    )
