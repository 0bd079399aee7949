"""Compare two stored runs, or two variants, without gating."""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.analysis.audit import AuditJudgement
from harness.analysis.gate.judgement import Judgement, judge
from harness.analysis.gate.verdicts import Policy
from harness.config.thresholds import Thresholds
from harness.config.workspace import Workspace
from harness.model.records import Run
from harness.report.wording import run_name
from harness.store.files import read_run
from harness.store.references import find_runs
from harness.workflows.audit.gating import judge_stored_audits
from harness.workflows.history.stored import known_name, narrowed, recent_noise, split_variant, variant_names
from harness.workflows.keywords import CommonKeywords, StrPath, as_fraction, opened

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compare(
    base: StrPath, new: StrPath, *, threshold: float | str | None = None, **common: Unpack[CommonKeywords]
) -> Judgement | AuditJudgement:
    """Compare two stored runs, or two of their variants, without gating. Each is a run, or the text `RUN:variant`."""
    with opened(common) as workspace:
        return _compare(workspace, os.fspath(base), os.fspath(new), as_fraction(threshold))


def _compare(
    workspace: Workspace, base_text: str, new_text: str, threshold: float | None
) -> Judgement | AuditJudgement:
    """Judge two sides, each given as RUN or RUN:variant. A variant that only one side names is taken from both."""
    base_reference, base_variant = split_variant(base_text)
    new_reference, new_variant = split_variant(new_text)
    base_path, new_path = find_runs([base_reference, new_reference], workspace.results, workspace.chosen_problem)
    base = read_run(base_path)
    new = read_run(new_path)
    if base.audit or new.audit:
        return judge_stored_audits(workspace, base, new, gating=False, threshold=threshold)
    if not base_variant and not new_variant and _are_versions_under_two_names(base, new):
        base_variant = variant_names(base)[0]
        new_variant = variant_names(new)[0]

    if threshold is None:
        thresholds = Thresholds.from_settings(workspace.settings.gate, workspace.spec)
    else:
        thresholds = Thresholds.everywhere(threshold)
    noise = recent_noise(workspace, base, new)

    base_label = run_name(base)
    new_label = run_name(new)
    across_variants = False
    if base_variant or new_variant:
        base_name = known_name(base_variant or new_variant, variant_names(base), f"Run {base.id}")
        new_name = known_name(new_variant or base_variant, variant_names(new), f"Run {new.id}")
        base_label += f":{base_name}"
        new_label += f":{new_name}"
        across_variants = base_name != new_name
        base = _renamed(narrowed(workspace, base, [base_name]), new_name)
        new = narrowed(workspace, new, [new_name])
    policy = Policy(gating=False, cpu_times=True, across_variants=across_variants)
    if not across_variants:  # The user's limits are for two versions of one variant.
        gate = workspace.settings.gate
        policy = dataclasses.replace(policy, resources=gate.resources, counts=gate.counts)
    return judge(base, new, thresholds, noise, policy, (base_label, new_label))


def _are_versions_under_two_names(base: Run, new: Run) -> bool:
    """Return whether both runs are labelled and hold one variant each, and the variants' names differ."""
    if not base.label or not new.label:
        return False
    base_names = variant_names(base)
    new_names = variant_names(new)
    return len(base_names) == 1 and len(new_names) == 1 and base_names != new_names


def _renamed(run: Run, variant: str) -> Run:
    """Return a run of one variant with that variant renamed, because the two sides are matched by name."""
    return replace(
        run,
        results=[replace(result, variant=variant) for result in run.results],
        scores=[replace(score, variant=variant) for score in run.scores],
    )
