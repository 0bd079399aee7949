"""Flaws in the runs themselves, after which a gate's pass would mean nothing."""

from collections import Counter

from harness.analysis.labels import cases_label
from harness.analysis.stats.compare import with_scores_as_results
from harness.model.records import Run, shape_of

MAX_NAMED_STRAYS = 3
LEADERBOARD_TOLERANCE = 0.01  # rtol and atol, which an imported run does not record


def strays(base: Run, new: Run) -> list[str]:
    """A side that ran code of another side's would hide every change in that code."""
    found = []
    for name, run, where in (("BASE", base, "NEW's tree"), ("NEW", new, "outside its own checkout")):
        if files := sorted({file for result in run.results for file in result.strays}):
            shown = ", ".join(files[:MAX_NAMED_STRAYS]) + (" and more" if len(files) > MAX_NAMED_STRAYS else "")
            remedy = (
                "Commit the file and reach it by a relative path or from `__file__`, or set gate.import_paths or "
                "gate.build. What both sides may share goes under gate.shared_paths"
            )
            found.append(f"{name} read {shown} from {where}. {remedy}")
    return found


def duplicates(name: str, run: Run) -> list[str]:
    """Of two results for one case, either could hide the other."""
    rows = with_scores_as_results(run)
    counts = Counter((row.variant, row.set, shape_of(row.case)) for row in rows)
    twice = {key: row for row in rows if counts[key := (row.variant, row.set, shape_of(row.case))] > 1}
    return [
        f"{name}, run {run.id}, has more than one result for {variant} on "
        + cases_label([row for row in twice.values() if row.variant == variant])
        for variant in dict.fromkeys(row.variant for row in twice.values())
    ]


def loosened(base: Run, new: Run) -> list[str]:
    """The ways in which NEW was checked more leniently than BASE. A stored run cannot be checked again."""
    if new.origin == "imported":
        return []
    old, now, found = base.protocol, new.protocol, []
    for name in ("rtol", "atol"):
        allowed = LEADERBOARD_TOLERANCE if base.origin == "imported" else getattr(old, name)
        if allowed is not None and (used := getattr(now, name) or 0) > allowed:
            found.append(f"{name} {used:g} against {allowed:g}")
    if off := sorted(set(now.guards_off) - set(old.guards_off)):
        found.append(f"guards_off has {', '.join(off)}")
    if base.origin != "imported" and old.problem_sha256 != now.problem_sha256:
        found.append("the problem's files, which hold its check, differ")
    remedy = "Run NEW again under BASE's settings, or gate the two revisions"
    return [f"NEW was not held to BASE's checks: {'; '.join(found)}. {remedy}"] if found else []
