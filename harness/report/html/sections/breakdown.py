"""The section "Where the time goes": each estimate in parts that add up, and what to try."""

from dataclasses import dataclass

from harness.model.records import case_label
from harness.report import breakdown_text, estimate_text, wording
from harness.report.breakdown_rows import NS_PER_TICK, Breakdown, breakdowns, without_breakdown
from harness.report.breakdown_text import CAUSES, GROUP_OF, GROUPS
from harness.report.charts.model import Bar, Bars, Chart, Key, Piece
from harness.report.charts.palette import CAUSE_COLOURS
from harness.report.html.sections.estimates import Estimates, Row
from harness.report.html.view import View

GROUP_COLOURS = dict(zip(GROUPS, CAUSE_COLOURS, strict=True))
MOST_WITH_TABLES = 20  # variants. The chart has all of them, but their tables would make the page too large.


@dataclass(frozen=True)
class Variant:
    row: Row  # its row in the table of estimates
    calls: list[Breakdown]


@dataclass(frozen=True)
class Breakdowns:
    """The content of the section, for one run."""

    variants: list[Variant]  # those that get tables
    left_out: int  # the number of the others
    missing: str  # empty unless some estimates were stored without their parts
    causes: list[str]  # those that the section shows
    chart: Chart[Bars] | None


def breakdown(view: View, estimates: Estimates | None) -> Breakdowns | None:
    if not estimates or not estimates.rows:
        return None
    variants = [Variant(row, calls) for row in estimates.rows if (calls := breakdowns(row.entry))]
    names = without_breakdown([row.entry for row in estimates.rows])
    missing = breakdown_text.run_again(names) if names else ""
    shown = {cause for variant in variants for call in variant.calls for cause in call.total.by_cause}
    causes = [cause for cause in CAUSES if cause in shown]
    chart = _chart(view, variants, causes) if variants else None
    return Breakdowns(variants[:MOST_WITH_TABLES], len(variants[MOST_WITH_TABLES:]), missing, causes, chart)


def _chart(view: View, variants: list[Variant], causes: list[str]) -> Chart[Bars]:
    if view.is_serving:
        parts = "each launch divided by cause, after its dispatch"
    else:
        parts = "the timer's floor, then each launch divided by cause, with a gap between two launches"
    sentences = [f"Estimated for an MI355X {view.timing_words}, and not measured.", f"A bar is one call: {parts}."]
    if len(variants) > 1:
        sentences.append("Each variant has its own scale.")
    if any(variant.row.entry.stand_in for variant in variants):
        sentences.append(wording.STAND_IN_LEGEND)
    groups = {GROUP_OF[cause] for cause in causes}
    keys = [Key(group, colour, marker="s") for group, colour in GROUP_COLOURS.items() if group in groups]
    panels = [_panel(view, variant) for variant in variants]
    return Chart(view.file("breakdown"), "Where the estimated time goes", " ".join(sentences), panels, [keys])


def _panel(view: View, variant: Variant) -> Bars:
    calls = {call.shape: call for call in variant.calls}
    bars = []
    for shape in dict.fromkeys(map(case_label, view.cases)):
        bars.append(_bar(calls[shape]) if shape in calls else Bar(shape, "none", None, "no breakdown"))
    title = variant.row.entry.name
    if variant.row.objection:
        title += f" ({variant.row.objection})"
    return Bars.from_zero(title, "estimated time (µs)", bars)


def _bar(call: Breakdown) -> Bar:
    pieces = []
    for part in call.parts:
        for group, ticks in part.row.by_group.items():
            pieces.append(Piece(ticks * NS_PER_TICK / 1e3, GROUP_COLOURS[group]))
    return Bar.stacked(call.shape, pieces, f"{estimate_text.MARK} {call.total.figure}")
