"""Compare two stored runs, or two variants, without gating."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.analysis.gate.judgement import Judgement, judge
from harness.analysis.gate.verdicts import Policy
from harness.config.thresholds import Thresholds
from harness.config.workspace import Workspace
from harness.report.wording import run_name
from harness.store.files import read_run
from harness.store.references import find_runs
from harness.workflows.history.stored import known_name, narrowed, recent_noise, split_variant, variant_names
from harness.workflows.keywords import Common, StrPath, as_share, opened

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compare(
    base: StrPath, new: StrPath, *, threshold: float | str | None = None, **common: Unpack[Common]
) -> Judgement:
    """Compare two stored runs, or two of their variants, without gating. Each is a run, or the text `RUN:variant`."""
    with opened(common) as workspace:
        return _compare(workspace, os.fspath(base), os.fspath(new), as_share(threshold))


def _compare(workspace: Workspace, first: str, second: str, threshold: float | None) -> Judgement:
    """Each is RUN or RUN:variant. A variant that only one of them names is taken from both."""
    references, (base_word, new_word) = zip(split_variant(first), split_variant(second), strict=True)
    base, new = map(read_run, find_runs(references, workspace.results, workspace.chosen_problem))
    lone = [name for run in (base, new) if run.label and len(names := variant_names(run)) == 1 for name in names]
    if len(set(lone)) == 2 and not (base_word or new_word):  # two versions that were stored under two names
        base_word, new_word = lone
    gate = workspace.settings.gate
    thresholds = (
        Thresholds.from_settings(gate, workspace.spec) if threshold is None else Thresholds.everywhere(threshold)
    )
    noise = recent_noise(workspace, base, new)
    labels, across = (run_name(base), run_name(new)), False
    if base_word or new_word:
        old = known_name(base_word or new_word, variant_names(base), f"Run {base.id}")
        name = known_name(new_word or base_word, variant_names(new), f"Run {new.id}")
        labels, across = (f"{labels[0]}:{old}", f"{labels[1]}:{name}"), old != name
        base, new = narrowed(workspace, base, [old]), narrowed(workspace, new, [name])
        base.results = [replace(row, variant=name) for row in base.results]
        base.scores = [replace(row, variant=name) for row in base.scores]
    return judge(base, new, thresholds, noise, Policy(gating=False, cpu_times=True, across_variants=across), labels)
