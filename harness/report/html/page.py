"""Put the sections together into one self-contained page."""

from dataclasses import dataclass

from harness.analysis.comparable import obstacles
from harness.analysis.stats.score import standings
from harness.config.thresholds import Thresholds
from harness.config.workspace import Workspace
from harness.report import breakdown_text, estimate_text, sweep_text
from harness.report.charts.model import AnyChart
from harness.report.charts.palette import assign_colours
from harness.report.charts.panels import DrawnChart
from harness.report.html.parts import Parts, gather
from harness.report.html.rendering import render
from harness.report.html.sections.trends import trends
from harness.report.html.sections.version_tables import versions
from harness.report.html.selection import Selection
from harness.report.html.view import View

# The title of each section, in the usual order. A section's name is also that of its template.
SECTIONS = {
    "sweep": sweep_text.TITLE,
    "ranking": "Who wins?",
    "verdicts": "Is it right?",
    "trends": "What is the trend?",
    "shapes": "Where?",
    "headroom": "How much is left?",
    "trust": "Can I trust it?",
    "changes": "What changed?",
    "versions": "Which version is best?",
    "estimates": estimate_text.TITLE,
    "breakdown": breakdown_text.TITLE,
    "kernels": "Time per kernel",
    "resources": "gfx950 resources",
    "emulated": "Emulated times",
}
# A page without GPU times starts with these sections.
CHECKS = ("verdicts", "estimates", "breakdown", "resources")


@dataclass(frozen=True)
class Page:
    html: str
    drawn_charts: dict[str, DrawnChart]  # by the name of the PNG file

    @property
    def charts(self) -> list[AnyChart]:
        return [drawn.chart for drawn in self.drawn_charts.values()]


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    runs: list[Parts]  # the runs that have something to show in this section


def build_page(selection: Selection, workspace: Workspace) -> Page:
    colours = assign_colours(
        shown=[standing.variant for shown in selection.shown for standing in standings(shown.run)],
        older=[series.variant for track in selection.tracks for series in track.series],
        registered=list(workspace.variants),
    )
    thresholds = Thresholds.from_settings(workspace.settings.gate, workspace.spec)
    runs = []
    for number, shown in enumerate(selection.shown, 1):
        view = View(shown.run, workspace.spec, colours, number, selection.aiter_times)
        runs.append(gather(view, shown, selection, thresholds))
    history = trends(selection.tracks, colours)
    not_compared = _why_not_compared(runs)
    version_tables = versions(selection.versions, selection.folders)

    # Some sections have content that belongs to the whole page, and not to one run.
    has_page_content = {"trends": bool(history), "changes": bool(not_compared), "versions": bool(version_tables)}
    sections = []
    for name in _section_order(runs, selection, has_versions=bool(version_tables)):
        contributors = [parts for parts in runs if getattr(parts, name, None)]
        if contributors or has_page_content.get(name):
            sections.append(Section(name, SECTIONS[name], contributors))

    charts = [chart for parts in runs for chart in parts.charts]
    charts += [trend.chart for trend in history]
    drawn_charts = {chart.file: DrawnChart(chart) for chart in charts}
    html = render(
        runs=runs,
        sections=sections,
        trends=history,
        versions=version_tables,
        not_compared=not_compared,
        colours=colours,
        selection=selection,
        drawn_charts=drawn_charts,
    )
    return Page(html, drawn_charts)


def _section_order(runs: list[Parts], selection: Selection, has_versions: bool) -> list[str]:
    """Return the names of all sections, with the most important for these runs first."""
    first = ["sweep"]  # Only a sweep has this section, which is then what the reader came for.
    single_variant = all(len(parts.view.standings) == 1 for parts in runs)
    if has_versions and single_variant and not selection.roles:
        first.append("versions")  # With a single kernel, the reader wants to know how its versions compare.
    if all(parts.view.checks_first for parts in runs):
        first.extend(CHECKS)
    return first + [name for name in SECTIONS if name not in first]


def _why_not_compared(runs: list[Parts]) -> list[str]:
    """Return the reasons why two runs stand side by side without ratios. For any other page, return none."""
    if len(runs) != 2 or any(parts.changes for parts in runs):
        return []
    return obstacles(runs[0].view.run, runs[1].view.run) or ["they have no variant in common"]
