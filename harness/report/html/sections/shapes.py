"""The section "Where?": each variant on each shape, and what the best choice per shape would score."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.stats.score import Standing, best_times, ranked_time, score_of
from harness.model.records import Case, shape_label, shape_of
from harness.report import wording
from harness.report.charts.model import Bar, Bars, Chart
from harness.report.html.sections.references import references
from harness.report.html.view import View, instead_of_time
from harness.report.wording import count, listing

VISIBLE_ERROR = 0.01  # A smaller standard error, as a share of the mean, gets no whisker.
SHADES = (1, 1.1, 1.5, 2, 4)  # the largest ratio to the best time that each shade stands for


@dataclass(frozen=True)
class Cell:
    time: float | None
    best: float | None  # the best time of the cell's column
    instead: str = ""  # the text to show if there is no time

    @property
    def shade(self) -> int | None:
        if not self.time or not self.best:
            return None
        return shade(self.time / self.best)


@dataclass(frozen=True)
class Row:
    name: str
    cells: list[Cell]  # the score, then the shapes
    standing: Standing | None = None


@dataclass(frozen=True)
class Shapes:
    answer: str
    best_score: float | None
    gain: float | None  # the share of the winner's score that the best choice per shape saves
    variants: list[Row]
    references: list[Row]  # the first is the best choice per shape
    chart: Chart[Bars]


def shade(ratio: float, limits: Sequence[float] = SHADES) -> int:
    """Return the index of the first limit that a ratio does not exceed. The best time has shade 0."""
    return bisect_left(limits, ratio)


def shapes(view: View) -> Shapes | None:
    if not view.timed:
        return None
    best_by_shape = best_times(view.run)
    best = [best_by_shape.get(shape_of(case)) for case in view.cases]
    best_score = _score(view, best)
    winning_score = view.standings[0].score
    gain = 1 - best_score / winning_score if best_score and winning_score else None

    variant_rows = [_variant_row(view, standing, best) for standing in view.timed]
    reference_rows = [_reference_row(view, "best per shape", best, best)]
    for reference in references(view):
        if reference.comparable:
            reference_rows.append(_reference_row(view, reference.name, reference.times, best))

    answer = _answer(variant_rows, best_score, gain)
    failing_leaders = [row.name for row in variant_rows if _leads_but_fails(row)]
    if failing_leaders:
        answer += f" Other cases do not pass in {listing(failing_leaders)}."

    panels = [_panel(view, case) for case in view.cases if shape_of(case) in best_by_shape]
    caption = view.caption(view.timed, "Each shape has its own scale. Whiskers show a standard error of 1% or more.")
    chart = Chart(view.file("shapes"), "Mean time per shape", caption, panels)
    return Shapes(answer, best_score, gain, variant_rows, reference_rows, chart)


def _variant_row(view: View, standing: Standing, best: list[float | None]) -> Row:
    verdict = view.verdict(standing)
    cells = [Cell(standing.score, view.standings[0].score, "no score" if verdict == "pass" else verdict)]
    for case, best_time in zip(view.cases, best, strict=True):
        result = standing.result("benchmark", case)
        cells.append(Cell(ranked_time(result), best_time, instead_of_time(result)))
    return Row(standing.variant, cells, standing)


def _reference_row(view: View, name: str, times: list[float | None], best: list[float | None]) -> Row:
    cells = [Cell(_score(view, times), view.standings[0].score)]
    cells += [Cell(time, best_time) for time, best_time in zip(times, best, strict=True)]
    return Row(name, cells)


def _leads_but_fails(row: Row) -> bool:
    if row.standing is None or row.standing.status == "pass":
        return False
    return any(cell.shade == 0 for cell in row.cells)


def _score(view: View, times: list[float | None]) -> float | None:
    """Return the score of these times, or None if a shape has no time."""
    known = [time for time in times if time]
    if len(known) < len(times):
        return None
    return score_of(known, view.run.protocol.ranking_by)


def _answer(rows: list[Row], best_score: float | None, gain: float | None) -> str:
    if len(rows) == 1:
        return f"Only {rows[0].name} was timed, so it is the best choice on each of its shapes."
    wins = {}
    for row in rows:
        shapes_won = sum(cell.shade == 0 for cell in row.cells[1:])
        if shapes_won:
            wins[row.name] = shapes_won
    if best_score is None or not wins:
        return "Some shapes have no time, so no choice per shape reaches a score."

    score = f"{wording.microseconds(best_score)} µs"
    leader = max(wins, key=lambda name: wins[name])
    if len(wins) == 1:
        return f"{leader} has the lowest time on every shape, so the best choice per shape scores {score} too."
    saving = f", {gain:.1%} under the winner" if gain else ""
    return f"The best choice per shape would score {score}{saving}. {leader} leads on {count(wins[leader], 'shape')}."


def _panel(view: View, case: Case) -> Bars:
    bars = [_bar(view, standing, case) for standing in view.timed]
    return Bars.from_zero(shape_label(case), "mean time (µs)", bars)


def _bar(view: View, standing: Standing, case: Case) -> Bar:
    label = view.label(standing)
    colour = view.colours[standing.variant]
    result = standing.result("benchmark", case)
    time = ranked_time(result)
    if not result or not result.stats or not time:
        return Bar(label, colour, None, instead_of_time(result))
    error = result.stats.err or 0
    interval = None
    if error >= VISIBLE_ERROR * time:
        interval = ((time - error) / 1e3, (time + error) / 1e3)
    return Bar(label, colour, time / 1e3, wording.microseconds(time), interval)
