"""The winners of tuning, kept per device model in the workspace, and their use in a run."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from harness.config.tunable import Tunable, read_tunable
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model.diagnostics import Warnings
from harness.model.jobs import Job, Tuned, TunedCase
from harness.model.variant import Variant
from harness.running.locks import locked
from harness.store.privacy import portable_path
from harness.store.tuning import Winner, Winners, read_kept, write_kept

FILE_NAME = "tuned.json"


def all_winners(workspace: Workspace) -> list[Winner]:
    kept = read_kept(workspace.root / FILE_NAME, Winners, "Mend it, or delete it and tune again.")
    return kept.winners if kept else []


def winners_of(workspace: Workspace, variant: Variant, model: str, among: Sequence[Winner]) -> list[Winner]:
    wanted = (workspace.spec.name, portable_path(Path(variant.path), workspace.root), model)
    return [winner for winner in among if (winner.problem, winner.path, winner.model) == wanted]


def keep_winners(workspace: Workspace, new: Sequence[Winner]) -> None:
    """Empty parameters remove a winner. One that is borrowed from another device never replaces a measured one."""
    path = workspace.root / FILE_NAME
    with locked(f"winners {path}", lambda: None):
        kept = {winner.place: winner for winner in all_winners(workspace)}
        for winner in new:
            old = kept.get(winner.place)
            if winner.timed_on == winner.model or not old or old.timed_on != old.model:
                kept[winner.place] = winner
        remaining = [winner for winner in kept.values() if winner.params]
        if remaining or path.exists():
            write_kept(path, Winners(winners=remaining))


class InUse:
    """Writes a workspace's winners for one device model into jobs."""

    def __init__(self, workspace: Workspace | None, model: str) -> None:
        self.warnings: Warnings = {}
        self._workspace, self._model = workspace, model

    @cached_property
    def _kept(self) -> list[Winner]:
        return all_winners(self._workspace) if self._workspace else []

    def apply(self, job: Job) -> Job:
        if not (job.variant and self._workspace):
            return job
        variant = job.variant
        tunable, winners = self._fitting(variant, winners_of(self._workspace, variant, self._model, self._kept))
        if not tunable or not winners:
            return job
        source = tunable.source((winner.case, winner.params) for winner in winners)
        tuned = [
            TunedCase(case, winner.params, _doubts(winner, variant))
            for case in job.cases
            for winner in winners
            if tunable.key(winner.case) == tunable.key(case)
        ]
        return replace(job, variant=replace(variant, source=source), tuned=Tuned(variant.sha256, tuned))

    def _fitting(self, variant: Variant, winners: list[Winner]) -> tuple[Tunable | None, list[Winner]]:
        try:
            tunable = read_tunable(variant) if winners else None
            keyed = {tunable.key(winner.case): winner for winner in winners} if tunable else {}
            fitting = [winner for winner in keyed.values() if tunable and tunable.allows(winner.params)]
        except HarnessError:  # one variant's fault must not end the run
            tunable, fitting = None, []
        if len(fitting) < len(winners):
            unused = f"{variant.name}: {len(winners) - len(fitting)} winner(s) in {FILE_NAME} no longer fit its TUNE"
            self.warnings[f"{unused}: not used"] = "stale-tuning"
        return tunable, fitting


def _doubts(winner: Winner, variant: Variant) -> list[str]:
    edited = ["its parameters were tuned on an earlier version of the file"] * (winner.source_sha256 != variant.sha256)
    return edited + [f"its parameters were tuned on {winner.timed_on}, not on this device"] * (
        winner.timed_on != winner.model
    )
