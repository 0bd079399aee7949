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
from harness.model.records import TIMED_MODES, Environment, Protocol, shape_of
from harness.model.rules import DEFAULT_RULES, SERVING
from harness.model.variant import Variant
from harness.running.locks import locked
from harness.store.privacy import portable_path
from harness.store.tuning import ESTIMATED, Winner, Winners, read_kept, write_kept

FILE_NAME = "tuned.json"


def all_winners(workspace: Workspace) -> list[Winner]:
    """Return every winner in the workspace's tuned.json. Raise if the file is damaged."""
    kept = read_kept(workspace.root / FILE_NAME, Winners, "Fix it, or delete it and tune again.")
    return kept.winners if kept else []


def winners_of(workspace: Workspace, variant: Variant, model: str, among: Sequence[Winner]) -> list[Winner]:
    """Return the winners in `among` that are for the workspace's problem, this variant and this device model."""
    wanted = (workspace.spec.name, portable_path(Path(variant.path), workspace.root), model)
    return [winner for winner in among if (winner.problem, winner.path, winner.model) == wanted]


def models_for(device: Environment) -> list[str]:
    """Return the models whose winners a device uses. For a shape that several have, the last one's winner counts."""
    return [device.model] if device.platform.is_gpu else [ESTIMATED, device.model]


def keep_winners(workspace: Workspace, new: Sequence[Winner]) -> None:
    """Write new winners into tuned.json, in place of the old ones. A winner with empty parameters removes the old one.

    A winner that was timed on another device model never replaces one that was timed on its own.
    """
    path = workspace.root / FILE_NAME
    with locked(f"winners {path}", lambda: None):
        kept = {winner.place: winner for winner in all_winners(workspace)}
        for winner in new:
            old = kept.get(winner.place)
            if old and _is_borrowed(winner) and not _is_borrowed(old):
                continue
            kept[winner.place] = winner
        remaining = [winner for winner in kept.values() if winner.params]
        if remaining or path.exists():
            write_kept(path, Winners(winners=remaining))


class TunedParameters:
    """Writes a workspace's winners for one device into jobs. Without a workspace, it leaves jobs as they are."""

    def __init__(self, workspace: Workspace | None, device: Environment) -> None:
        self.warnings: Warnings = {}  # about the winners that could not be used
        self._workspace = workspace
        self._device = device

    @cached_property
    def _all_winners(self) -> list[Winner]:
        return all_winners(self._workspace) if self._workspace else []

    def apply(self, job: Job) -> Job:
        """Return the job with the winners written into its variant's source, or the same job if there are none."""
        variant = job.variant
        if not variant or not self._workspace:
            return job
        stored = []
        for model in models_for(self._device):
            stored += winners_of(self._workspace, variant, model, self._all_winners)
        if not stored:
            return job
        tunable, winners = _usable_winners(variant, stored)
        if stale := len({shape_of(winner.case) for winner in stored}) - len(winners):
            warning = f"{variant.name}: {stale} winner(s) in {FILE_NAME} no longer fit its TUNE, and are not used"
            self.warnings[warning] = "stale-tuning"
        if not tunable or not winners:
            return job

        source = tunable.source((winner.case, winner.params) for winner in winners)
        tuned_cases = []
        for case in job.cases:
            for winner in winners:
                if tunable.key(winner.case) == tunable.key(case):
                    tuned_cases.append(TunedCase(case, winner.params, _caveats(winner, variant, job.protocol)))
        return replace(job, variant=replace(variant, source=source), tuned=Tuned(variant.sha256, tuned_cases))


def _usable_winners(variant: Variant, winners: list[Winner]) -> tuple[Tunable | None, list[Winner]]:
    """Return what the variant declares for tuning, and the winners that still fit it: at most one for a key."""
    try:
        tunable = read_tunable(variant)
        if not tunable:
            return None, []
        by_key = {tunable.key(winner.case): winner for winner in winners}
        return tunable, [winner for winner in by_key.values() if tunable.allows(winner.params)]
    except HarnessError:  # one variant's fault must not end the run, and the caller warns of the unused winners
        return None, []


def _is_borrowed(winner: Winner) -> bool:
    """Return whether a winner was timed on another device model than it is used on."""
    return winner.timed_on != winner.model


def _caveats(winner: Winner, variant: Variant, protocol: Protocol) -> list[str]:
    """Return the reasons why the winner may not be the best for this file, on this device and under these rules."""
    caveats = []
    if winner.source_sha256 != variant.sha256:
        caveats.append("its parameters were tuned on an earlier version of the file")
    if _is_borrowed(winner):
        caveats.append(f"its parameters were tuned on {winner.timed_on}, not on this device")
    if protocol.mode in TIMED_MODES and not _has_rules(winner, protocol):
        rules = "the leaderboard's rules" if winner.rules in (None, DEFAULT_RULES) else f"the {winner.rules} rules"
        caveats.append(f"its parameters were tuned under {rules}, not under this run's")
    return caveats


def _has_rules(winner: Winner, protocol: Protocol) -> bool:
    """Return whether a winner was tuned under the protocol's rules. One that names none was tuned for a board."""
    if winner.rules is None:
        return protocol.rules != SERVING
    return winner.rules == protocol.rules
