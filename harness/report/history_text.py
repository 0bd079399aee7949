"""Describe histories and tables of versions, in the same words for every kind of output."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness.analysis.history.versions import VersionRow, VersionTable
from harness.model.records import Protocol
from harness.report import wording

if TYPE_CHECKING:  # This module imports numpy, which `harness versions` does not need.
    from harness.analysis.history.series import Series, TimeShift, VariantHistory

VERSIONS_NOTE = "A time is the median of the version's runs. A version that failed in any mode cannot be the best."


def heading(track: VariantHistory | VersionTable) -> str:
    return f"{track.problem} on {wording.device_label(track.environment)}"


def setting(track: VariantHistory) -> str:
    """Describe what sets a track apart besides its problem and device: the protocol, the fidelity and the shapes."""
    facts = [f"{wording.protocol_label(track.protocol)}, {_stopping_rule(track.protocol)}"]
    if track.environment.platform.is_gpu:
        facts.append(track.fidelity)
    else:
        facts.append(f"{track.fidelity} CPU times, which say nothing about a GPU")
    if len(track.shapes) == 1:
        facts.append(f"time of {track.shapes[0]}")
    else:
        facts.append(f"{wording.score_name(track.protocol.ranking_by, short=True)} of {len(track.shapes)} shapes")
    facts += _order(track.ordered_by)
    return "; ".join(facts)


def versions_setting(table: VersionTable) -> str:
    """Describe the protocol and the rows of a table of versions."""
    facts = [wording.protocol_label(table.protocol), wording.count(len(table.rows), "version")]
    if len(fidelities(table)) == 1:
        facts += fidelities(table)
    if table.shapes and not table.environment.platform.is_gpu:
        facts.append("CPU times say nothing about a GPU")
    facts += _order(table.ordered_by)
    return "; ".join(facts)


def fidelities(table: VersionTable) -> list[str]:
    return sorted({row.fidelity for row in table.rows if row.fidelity})


def version_name(row: VersionRow, with_variant: bool) -> str:
    """Return a version's name. `with_variant` adds the name of its variant, unless the name already holds it."""
    if with_variant and row.version.variant not in row.name:
        return f"{row.name}:{row.version.variant}"
    return row.name


def verdict(row: VersionRow) -> str:
    """Return a version's verdict, after the mode that gave it if that is not the table's mode."""
    if not row.verdict_mode:
        return row.verdict
    mode = "ranked" if row.verdict_mode == "leaderboard" else row.verdict_mode
    return f"{mode} {row.verdict}"


def lines_changed(counts: tuple[int, int] | None) -> str:
    """Format the numbers of added and removed lines."""
    if counts is None:
        return ""
    added, removed = counts
    return f"+{added} −{removed}"


def describe(series: Series, change: TimeShift) -> str:
    """Return a sentence that says how a variant's time changed, and where."""
    clauses = [f"{series.variant} {_what_happened(change)} {_where(series, change)}"]
    if change.most_moved:
        shape, ratio = change.most_moved
        clauses.append(f"{shape} moved most, by {ratio - 1:+.1%}")
    clauses += change.differences
    if change.kind == "unconfirmed":
        clauses.append("unconfirmed, because there is only one run on one side of it")
    return "; ".join(clauses) + "."


def _what_happened(change: TimeShift) -> str:
    direction = "slower" if change.ratio > 1 else "faster"
    levels = f"{wording.microseconds(change.old)} to {wording.microseconds(change.new)} µs"
    size = f"{abs(change.ratio - 1):.1%} {direction} ({levels})"
    if change.kind == "drift":
        return f"drifted {size} over {change.after - change.before + 1} runs,"
    if change.kind == "outlier":
        return f"was {size} than the runs around it"
    return f"got {size}"


def _where(series: Series, change: TimeShift) -> str:
    before = series.points[change.before]
    after = series.points[change.after]
    if change.kind == "outlier":
        return f"in {after.label}" if after.label else f"in run {after.run}"
    if change.commits:
        runs_are_adjacent = change.after - change.before == 1
        if runs_are_adjacent and after.git and after.git.subject:
            return f'in {change.commits} (up to "{after.git.subject}")'
        return f"in {change.commits}"
    if before.label and after.label:
        return f"between {before.label} and {after.label}"
    return f"between runs {before.run} and {after.run}"


def _stopping_rule(protocol: Protocol) -> str:
    limits = protocol.limits
    if not limits:
        return "imported"
    if limits.min_samples == limits.max_samples:
        return f"{limits.max_samples} samples a round"
    return f"up to {limits.max_samples} samples or {limits.relative_error:.2%} error"


def _order(ordered_by: list[str]) -> list[str]:
    """Return a clause that names what decided the order of the runs, or no clause if only their dates did."""
    if not ordered_by or ordered_by == ["date"]:
        return []
    return [f"in order of {wording.listing(ordered_by, 4)}"]
