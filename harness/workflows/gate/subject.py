"""Refuse a gate between two revisions that ran nothing from the repository. No change could ever fail such a gate."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.comparable import code_identity
from harness.errors import NoVerdict
from harness.model.records import Run
from harness.workflows.gate.measuring import BASE, NEW, SideRunner
from harness.workflows.gate.sides import Side


def require_subject(sides: Sequence[Side], side_runner: SideRunner) -> None:
    """Raise NoVerdict unless something that the checks ran can differ between the two sides."""
    runs = side_runner.runs
    ran = list(dict.fromkeys(result.variant for run in runs for result in run.results if not result.skipped))
    if not ran or sides[NEW].absent:  # The judgement does not pass either of these, and says why.
        return
    for index, side in enumerate(sides):
        if _uses_repository(side, ran, side_runner.imported(index)):
            return
    if _aiter_of(sides[BASE]) != _aiter_of(sides[NEW]) or any(_code_differs(name, runs) for name in ran):
        return
    raise NoVerdict(
        f"No change was judged, because the variants that ran ({', '.join(ran)}) use no file of this repository. "
        "List your own kernels under `variants` in harness.yaml. To gate aiter itself, set `aiter_source: .` there."
    )


def _uses_repository(side: Side, ran: Sequence[str], imported: set[Path]) -> bool:
    """Return whether a variant that ran, a file that it used, or aiter is in the side's copy of the repository."""
    if not side.own_variants.isdisjoint(ran):
        return True
    aiter = _aiter_of(side)
    used = [*imported, aiter] if aiter else imported
    return any(side.root and path.resolve().is_relative_to(side.root) for path in used)


def _aiter_of(side: Side) -> Path | None:
    source = side.workspace.settings.aiter_source
    return Path(source).resolve() if source else None


def _code_differs(name: str, runs: Sequence[Run]) -> bool:
    """Return whether the sides' settings gave the variant another file, or other tuned parameters."""
    base, new = (code_identity(result for result in run.results if result.variant == name) for run in runs)
    return base != new
