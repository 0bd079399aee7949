"""Summarise a run that has too many variants for a row each: counts, the best variants, and brief failures."""

from collections import Counter

from rich.console import Console

from harness.analysis.labels import fidelity_words
from harness.analysis.stats.score import BASELINE, Standing
from harness.model.records import Run
from harness.report import wording
from harness.report.entries import Entry, estimated_ns
from harness.report.terminal.grid import print_paragraph

MAX_ROWS = 20  # A run with more variants than this is summarised.
BEST = 10  # the number of variants that a summary still lists
MAX_WARNINGS = 10
MAX_CAUSE = 150


def shortlist(entries: list[Entry]) -> list[Entry]:
    """Return the variants with the best scores, those with the best estimates, and the baseline if it has either."""
    measured = [entry for entry in entries if entry.standing.score]
    estimated = sorted((entry for entry in entries if entry.estimated_score), key=estimated_ns)
    names = {entry.standing.variant for entry in (*measured[:BEST], *estimated[:BEST])} | {BASELINE}
    return [entry for entry in entries if entry.standing.variant in names and _has_score(entry)]


def _has_score(entry: Entry) -> bool:
    return bool(entry.standing.score or entry.estimated_score)


def print_count(console: Console, run: Run, entries: list[Entry]) -> None:
    verdicts = Counter(entry.verdict for entry in entries)
    if run.plan:
        verdicts["unfinished"] += max(0, len(run.plan.variants) - len(entries))
    passing = [entry for entry in entries if entry.standing.status == "pass"]
    fidelities = Counter(fidelity_words(entry.standing.fidelity, entry.stand_in) for entry in passing)
    console.print()
    print_paragraph(console, f"{verdicts.total()} variants: {_listed(verdicts)}.", style="bold")
    if fidelities:
        print_paragraph(console, f"Fidelity of the variants that did not fail: {_listed(fidelities, '; ')}.")
    scored = sum(map(_has_score, entries))
    best = f"{scored} have a score or an estimate, and the best of them are shown below. " if scored > BEST else ""
    print_paragraph(console, f"{best}`harness show --details` lists every variant.", style="dim")


def print_brief_failures(console: Console, ranked: list[Standing]) -> None:
    """Print the name of every variant that did not pass, under the first line of its cause."""
    groups: dict[str, list[str]] = {}
    for standing in sorted(ranked, key=lambda standing: standing.status):
        if standing.status != "pass":
            message = next((row.message for row in standing.results if row.status == standing.status), "")
            cause = wording.truncated(message.partition("\n")[0], MAX_CAUSE)
            groups.setdefault(f"{standing.status}: {cause}", []).append(standing.variant)
    if groups:
        console.print()
    for cause, names in groups.items():
        print_paragraph(console, cause, style="bold red")
        print_paragraph(console, ", ".join(names), indent=2)


def _listed(counts: Counter, separator: str = ", ") -> str:
    """Format counts as in "18 pass, 3 fail"."""
    return separator.join(f"{count} {word}" for word, count in counts.most_common() if count)
