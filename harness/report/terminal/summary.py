"""Summarise a run that has too many variants for a row each: counts, the best variants, and brief failures."""

from collections import Counter

from rich.console import Console

from harness.analysis.labels import verdict_of
from harness.analysis.stats.score import BASELINE, Standing
from harness.model.records import Run
from harness.report.terminal.grid import print_paragraph

MAX_ROWS = 20  # A run with more variants than this is summarised.
BEST = 10  # the number of variants that a summary still lists
MAX_WARNINGS = 10
MAX_NAMES = 5
MAX_CAUSE = 150


def shortlist(ranked: list[Standing]) -> list[Standing]:
    """Return the variants with the best scores, and the baseline."""
    scored = [standing for standing in ranked if standing.score]
    return [standing for place, standing in enumerate(scored) if place < BEST or standing.variant == BASELINE]


def print_count(console: Console, run: Run, ranked: list[Standing]) -> None:
    verdicts = Counter(verdict_of(run, standing) for standing in ranked)
    if run.plan:
        verdicts["unfinished"] += max(0, len(run.plan.variants) - len(ranked))
    fidelities = Counter(standing.fidelity for standing in ranked if standing.status == "pass")
    console.print()
    print_paragraph(console, f"{verdicts.total()} variants: {_listed(verdicts)}.", style="bold")
    if fidelities:
        print_paragraph(console, f"Fidelity of those without a failure: {_listed(fidelities)}.")
    scored = sum(bool(standing.score) for standing in ranked)
    best = f"The best {BEST} of {scored} scores follow. " if scored > BEST else ""
    print_paragraph(console, f"{best}`harness show --details` lists every variant.", style="dim")


def print_brief_failures(console: Console, ranked: list[Standing]) -> None:
    """Print the name of every variant that did not pass, under the first line of its cause."""
    groups: dict[str, list[str]] = {}
    for standing in sorted(ranked, key=lambda standing: standing.status):
        if standing.status != "pass":
            message = next((row.message for row in standing.results if row.status == standing.status), "")
            cause = message.partition("\n")[0]
            if len(cause) > MAX_CAUSE:
                cause = f"{cause[:MAX_CAUSE]}…"
            groups.setdefault(f"{standing.status}: {cause}", []).append(standing.variant)
    if groups:
        console.print()
    for cause, names in groups.items():
        print_paragraph(console, cause, style="bold red")
        print_paragraph(console, ", ".join(names), indent=2)


def print_brief_warnings(console: Console, run: Run) -> None:
    """Print the run's warnings, and the warnings that the most variants have."""
    groups: dict[str, list[str]] = {}
    for result in run.results:
        for warning in result.concerns:
            names = groups.setdefault(warning, [])
            if result.variant not in names:
                names.append(result.variant)
    most_common = sorted(groups, key=lambda warning: -len(groups[warning]))[:MAX_WARNINGS]

    lines = list(run.warnings)
    for warning in most_common:
        names = groups[warning]
        others = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
        lines.append(f"{', '.join(names[:MAX_NAMES])}{others}: {warning}")
    if len(groups) > MAX_WARNINGS:
        lines.append(f"{len(groups) - MAX_WARNINGS} more, which `harness show --details` lists")
    if lines:
        console.print()
    for line in lines:
        print_paragraph(console, f"warning: {line}", style="yellow")


def _listed(counts: Counter) -> str:
    """Format counts as in "18 pass, 3 fail"."""
    return ", ".join(f"{count} {word}" for word, count in counts.most_common() if count)
