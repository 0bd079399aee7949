"""Gather everything that the page says about one run."""

from dataclasses import dataclass

from harness.analysis.stats.score import Standing
from harness.config.thresholds import Thresholds
from harness.report.charts.model import AnyChart, Bars, Chart
from harness.report.html.sections.breakdown import Breakdowns, breakdown
from harness.report.html.sections.changes import Changes, changes
from harness.report.html.sections.estimates import Estimates, estimates
from harness.report.html.sections.headroom import Headroom, headroom
from harness.report.html.sections.kernel_times import kernel_times
from harness.report.html.sections.ranking import Ranking, ranking
from harness.report.html.sections.resources import ResourceUse, resources
from harness.report.html.sections.shapes import Shapes, shapes
from harness.report.html.sections.sweep import SweepPart, sweep
from harness.report.html.sections.trends import TrendEvent, setbacks
from harness.report.html.sections.trust import Trust, trust
from harness.report.html.sections.verdicts import Failure, Verdicts, failures, verdicts
from harness.report.html.selection import Selection, Shown
from harness.report.html.view import View


@dataclass(frozen=True)
class Parts:
    """The content of each section for one run. A part is None or empty if the run lacks its data."""

    view: View
    sweep: list[SweepPart]
    verdicts: Verdicts | None
    failures: list[Failure]
    ranking: Ranking | None
    shapes: Shapes | None
    headroom: Headroom | None
    trust: Trust | None
    changes: Changes | None
    setbacks: list[TrendEvent]
    kernels: Chart[Bars] | None
    resources: ResourceUse | None
    estimates: Estimates | None
    breakdown: Breakdowns | None
    emulated: list[Standing]  # in order of name, because an order by time would be a ranking

    @property
    def charts(self) -> list[AnyChart]:
        """The charts of all parts."""
        charts: list[AnyChart] = [part.chart for part in self.sweep if part.chart]
        for part in (
            self.verdicts,
            self.ranking,
            self.shapes,
            self.headroom,
            self.trust,
            self.changes,
            self.estimates,
            self.breakdown,
            self.resources,
        ):
            if part and part.chart:
                charts.append(part.chart)
        if self.headroom and self.headroom.roofline:
            charts.append(self.headroom.roofline)
        if self.kernels:
            charts.append(self.kernels)
        return charts


def gather(view: View, shown: Shown, selection: Selection, thresholds: Thresholds) -> Parts:
    changed = None
    if shown.base:
        changed = changes(view, shown.base, thresholds, shown.noise, selection.folders)
    estimated = estimates(view, shown.counterparts)
    return Parts(
        view=view,
        sweep=sweep(view),
        verdicts=verdicts(view),
        failures=failures(view),
        ranking=ranking(view, shown.noise, selection.versions),
        shapes=shapes(view),
        headroom=headroom(view),
        trust=trust(view),
        changes=changed,
        setbacks=setbacks(selection.tracks, view.run),
        kernels=kernel_times(view),
        resources=resources(view),
        estimates=estimated,
        breakdown=breakdown(view, estimated),
        emulated=[standing for standing in view.standings_by_name if _has_emulated_time(standing)],
    )


def _has_emulated_time(standing: Standing) -> bool:
    return any(result.stats and result.fidelity == "emulated" for result in standing.results)
