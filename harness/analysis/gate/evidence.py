"""Find flaws in the runs themselves, after which a pass of the gate would mean nothing."""

from collections import Counter

from harness.analysis.labels import cases_label
from harness.analysis.stats.compare import with_scores_as_results
from harness.model.records import Result, Run, shape_of

MAX_NAMED_STRAYS = 3
LEADERBOARD_TOLERANCE = 0.01  # rtol and atol, which an imported run does not record
_STRAYS_REMEDY = (
    "Commit the file and open it by a relative path or from `__file__`, or set gate.import_paths or "
    "gate.build. If both sides may use the same copy, list it under gate.shared_paths"
)


def strays(base: Run, new: Run) -> list[str]:
    """Return a sentence for each side that read files which are not its own.

    A side that ran some of the other side's code would hide every change in that code.
    """
    found = []
    for name, run, where in (("BASE", base, "NEW's tree"), ("NEW", new, "outside its own checkout")):
        files = sorted({file for result in run.results for file in result.strays})
        if not files:
            continue
        shown = ", ".join(files[:MAX_NAMED_STRAYS])
        if len(files) > MAX_NAMED_STRAYS:
            shown += " and more"
        found.append(f"{name} read {shown} from {where}. {_STRAYS_REMEDY}")
    return found


def duplicates(name: str, run: Run) -> list[str]:
    """Return a sentence for each variant with several results for one case, since either could hide the other."""
    rows = with_scores_as_results(run)
    keys = [(row.variant, row.set, shape_of(row.case)) for row in rows]
    counts = Counter(keys)
    repeated: dict[str, list[Result]] = {}
    for key, row in dict(zip(keys, rows, strict=True)).items():
        if counts[key] > 1:
            repeated.setdefault(row.variant, []).append(row)
    return [
        f"{name}, run {run.id}, has more than one result for {variant} on {cases_label(results)}"
        for variant, results in repeated.items()
    ]


def loosened(base: Run, new: Run) -> list[str]:
    """Return a sentence if NEW was checked more leniently than BASE, since a stored run cannot be checked again."""
    if new.origin == "imported":
        return []
    found = []
    for name in ("rtol", "atol"):
        allowed = LEADERBOARD_TOLERANCE if base.origin == "imported" else getattr(base.protocol, name)
        used = getattr(new.protocol, name) or 0
        if allowed is not None and used > allowed:
            found.append(f"{name} {used:g} against {allowed:g}")
    newly_off = sorted(set(new.protocol.guards_off) - set(base.protocol.guards_off))
    if newly_off:
        found.append(f"guards_off has {', '.join(newly_off)}")
    if base.origin != "imported" and base.protocol.problem_sha256 != new.protocol.problem_sha256:
        found.append("the problem's files, which hold its check, differ")
    if not found:
        return []
    remedy = "Run NEW again under BASE's settings, or gate the two revisions"
    return [f"NEW was checked less strictly than BASE: {'; '.join(found)}. {remedy}"]
