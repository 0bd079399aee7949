"""From a wrong output to a diagnosis: first what the output itself shows, then further calls."""

from collections.abc import Sequence
from typing import Any, Protocol

from harness.diagnosis import how, where
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.placement import misplaced
from harness.diagnosis.probing import CannotProbe, Probe, marker_for, steady, unwritten
from harness.model.findings import Diagnosis, Finding, pattern

UNEXPLAINED = "the output is wrong, and no known mistake explains it"
UNSTEADY = "a second call on the same inputs gives another output"
LIKE_STALE_MEMORY = ("factor", "offset", "rows-misplaced", "columns-misplaced")  # an earlier answer can look like these


class Explainer(Protocol):
    """What one problem knows of the mistakes that are made in it. It adds what it has tried to `ruled_out`."""

    def interpret(self, found: Finding) -> Finding:
        """A cause that any problem can have, with what it means in this one."""

    def from_output(self, data: Any, mismatch: Mismatch, ruled_out: list[str]) -> Finding | None: ...

    def by_probing(self, data: Any, mismatch: Mismatch, probe: Probe, ruled_out: list[str]) -> Finding | None: ...


def diagnose(
    data: Any, mismatch: Mismatch, explainer: Explainer | None = None, probe: Probe | None = None
) -> Diagnosis:
    """`mismatch` has at least one wrong element."""
    patterns: list[Finding] = []
    ruled_out: list[str] = []
    found = from_output(data, mismatch, explainer, ruled_out)
    try:
        if probe and (not found or found.code in LIKE_STALE_MEMORY):
            again = probe(data, fill=(marker := marker_for(mismatch)))
            if stale := unwritten(mismatch, again, marker):
                found, mismatch = stale, again  # stale memory may have held some right values
            elif not steady(mismatch, again):
                patterns.append(pattern("unsteady", UNSTEADY))
            elif not found:
                ruled_out.append("elements that are never written")
                found = explainer.by_probing(data, mismatch, probe, ruled_out) if explainer else None
    except CannotProbe as reason:
        ruled_out.append(f"no more, since {reason}")
    return Diagnosis(
        cause=found,
        patterns=[*where.locate(mismatch.wrong), *([] if found else how.characterise(mismatch)), *patterns],
        ruled_out=[] if found else ruled_out,
        rows=mismatch.got.shape[0],
        columns=mismatch.got.shape[1],
        wrong=mismatch.count,
        map=where.draw(mismatch.wrong),
    )


def from_output(data: Any, mismatch: Mismatch, explainer: Explainer | None, ruled_out: list[str]) -> Finding | None:
    if found := how.rescaled(mismatch) or how.retyped(mismatch) or misplaced(mismatch):
        return explainer.interpret(found) if explainer else found
    if mismatch.informative:
        ruled_out += ["a constant factor", "right values in the wrong places"]
    return explainer.from_output(data, mismatch, ruled_out) if explainer else None


def in_words(diagnosis: Diagnosis, checked: str, seen: Sequence[str] = (), check_leads: bool = False) -> str:
    """A failure's message, led by the cause.

    `seen` is what else was noticed that may be the cause. It goes first, unless a known mistake explains the output.
    With no cause at all, `check_leads` puts what the check said first.
    """
    lines = [f"where: {'; '.join(each.text for each in diagnosis.patterns)}"]
    if diagnosis.ruled_out:
        lines.append(f"ruled out: {'; '.join(diagnosis.ruled_out)}")
    if diagnosis.cause:
        return "\n".join([diagnosis.cause.text, *lines, checked])
    if seen:
        return "\n".join([*seen, *lines, checked])
    return "\n".join([checked, *lines] if check_leads else [UNEXPLAINED, *lines, checked])
