"""Diagnose a wrong output: first from the output itself, and then by calling the kernel again."""

from collections.abc import Sequence
from typing import Any, Protocol

from harness.diagnosis import how, where
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.placement import find_misplacement
from harness.diagnosis.probing import CannotProbe, Probe, find_stale_memory, is_repeatable, marker_for
from harness.model.findings import Diagnosis, Finding, pattern

UNEXPLAINED = "the output is wrong, and no known mistake explains it"
UNSTEADY = "a second call on the same inputs gives a different output"
# An earlier answer that was left in memory can look like any of these causes, so a probe checks them.
LIKE_STALE_MEMORY = ("factor", "offset", "rows-misplaced", "columns-misplaced")


class Explainer(Protocol):
    """Knows the mistakes that kernels make in one problem. Its methods append what they have tried to `ruled_out`."""

    def interpret(self, found: Finding) -> Finding:
        """Return a cause that any problem can have, extended by what it means in this problem."""

    def from_output(self, data: Any, mismatch: Mismatch, ruled_out: list[str]) -> Finding | None:
        """Return a cause that the inputs and the output show without another call of the kernel, or None."""

    def by_probing(self, data: Any, mismatch: Mismatch, probe: Probe, ruled_out: list[str]) -> Finding | None:
        """Return a cause that calls of the kernel on other inputs show, or None."""


def diagnose(
    data: Any, mismatch: Mismatch, explainer: Explainer | None = None, probe: Probe | None = None
) -> Diagnosis:
    """Return where an output is wrong and, if it can be found, why. `mismatch` must have a wrong element."""
    ruled_out: list[str] = []
    repeatable = True
    cause = from_output(data, mismatch, explainer, ruled_out)
    if probe and (not cause or cause.code in LIKE_STALE_MEMORY):
        try:
            marker = marker_for(mismatch)
            again = probe(data, fill=marker)
            if stale := find_stale_memory(mismatch, again, marker):
                cause = stale
                mismatch = again  # In the first call, stale memory may have held some right values.
            elif not is_repeatable(mismatch, again):
                repeatable = False
            elif not cause:
                ruled_out.append("elements that are never written")
                if explainer:
                    cause = explainer.by_probing(data, mismatch, probe, ruled_out)
        except CannotProbe as reason:
            ruled_out.append(f"no more, since {reason}")

    patterns = where.locate(mismatch.wrong)
    if not cause:
        patterns += how.characterise(mismatch)
    if not repeatable:
        patterns.append(pattern("unsteady", UNSTEADY))
    whole_map = where.draw(mismatch.wrong)
    return Diagnosis(
        cause=cause,
        patterns=patterns,
        ruled_out=[] if cause else ruled_out,
        rows=mismatch.got.shape[0],
        columns=mismatch.got.shape[1],
        wrong=mismatch.count,
        map=whole_map,
        close_up=where.draw_close_up(mismatch.wrong, whole_map),
    )


def from_output(data: Any, mismatch: Mismatch, explainer: Explainer | None, ruled_out: list[str]) -> Finding | None:
    """Return a cause that needs no further call of the kernel, or None. Causes of any problem are tried first."""
    cause = how.find_factor_or_offset(mismatch) or how.find_wrong_type(mismatch) or find_misplacement(mismatch)
    if cause:
        return explainer.interpret(cause) if explainer else cause
    if mismatch.informative:
        ruled_out += ["a constant factor", "right values in the wrong places"]
    return explainer.from_output(data, mismatch, ruled_out) if explainer else None


def failure_message(diagnosis: Diagnosis, checked: str, seen: Sequence[str] = (), check_leads: bool = False) -> str:
    """Return the message of a failure, beginning with its cause.

    `checked` is what the problem's check said. `seen` holds other observations that may be the cause; they go first
    unless a known mistake explains the output. If there is no cause of either kind, `check_leads` puts `checked` first.
    """
    details = [f"where: {'; '.join(finding.text for finding in diagnosis.patterns)}"]
    if diagnosis.ruled_out:
        details.append(f"ruled out: {'; '.join(diagnosis.ruled_out)}")
    if diagnosis.cause:
        lines = [diagnosis.cause.text, *details, checked]
    elif seen:
        lines = [*seen, *details, checked]
    elif check_leads:
        lines = [checked, *details]
    else:
        lines = [UNEXPLAINED, *details, checked]
    return "\n".join(lines)
