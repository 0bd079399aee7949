"""The section "Where?": each variant on each shape, and what the best choice per shape would score."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.stats.score import Standing, ranked_time, score_of
from harness.model.records import Case, case_label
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
    contends: bool = True  # whether the time may be the best

    @property
    def shade(self) -> int | None:
        if not self.time or not self.best or not self.contends:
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
    best_has_stand_in: bool  # whether the best time of any shape is a stand-in's
    chart: Chart[Bars]


def shade(ratio: float, limits: Sequence[float] = SHADES) -> int:
    """Return the index of the first limit that a ratio does not exceed. The best time has shade 0."""
    return bisect_left(limits, ratio)


def shapes(view: View) -> Shapes | None:
    if not view.timed:
        return None
    fastest = [view.fastest(case) for case in view.cases]
    best = [found[0] if found else None for found in fastest]
    best_has_stand_in = any(standing.stand_in for _, standing in filter(None, fastest))
    best_score = _score(view, best)
    winning_score = view.standings[0].score
    gain = 1 - best_score / winning_score if best_score and winning_score else None

    variant_rows = [_variant_row(view, standing, best) for standing in view.timed]
    reference_rows = [_reference_row(view, "best per shape", best, best)]
    for reference in references(view):
        if reference.comparable:
            reference_rows.append(_reference_row(view, reference.name, reference.times, best))

    answer = _answer(view, variant_rows, best_score, gain)
    left_out = [standing.variant for standing in view.timed if standing not in view.contenders]
    if left_out:
        answer += f" The times of {listing(left_out)} cannot be the best, because a check did not pass."

    panels = [_panel(view, case) for case in view.cases if _is_timed(view, case)]
    note = "Each shape has its own scale. Whiskers show a standard error of 1% or more."
    if left_out:
        note += " “No pass” marks a variant that did not pass every check."
    caption = view.caption(view.timed, note)
    chart = Chart(view.file("shapes"), "Mean time per shape", caption, panels)
    return Shapes(answer, best_score, gain, variant_rows, reference_rows, best_has_stand_in, chart)


def _variant_row(view: View, standing: Standing, best: list[float | None]) -> Row:
    verdict = view.verdict(standing)
    cells = [Cell(standing.score, view.standings[0].score, "no score" if verdict == "pass" else verdict)]
    contends = standing in view.contenders
    for case, best_time in zip(view.cases, best, strict=True):
        result = standing.result("benchmark", case)
        cells.append(Cell(ranked_time(result), best_time, instead_of_time(result), contends))
    return Row(standing.variant, cells, standing)


def _reference_row(view: View, name: str, times: list[float | None], best: list[float | None]) -> Row:
    cells = [Cell(_score(view, times), view.standings[0].score)]
    cells += [Cell(time, best_time) for time, best_time in zip(times, best, strict=True)]
    return Row(name, cells)


def _is_timed(view: View, case: Case) -> bool:
    return any(ranked_time(standing.result("benchmark", case)) for standing in view.timed)


def _score(view: View, times: list[float | None]) -> float | None:
    """Return the score of these times, or None if a shape has no time."""
    known = [time for time in times if time]
    if len(known) < len(times):
        return None
    return score_of(known, view.run.protocol.ranking_by)


def _answer(view: View, rows: list[Row], best_score: float | None, gain: float | None) -> str:
    if not view.contenders:
        return "No shape has a best variant."
    if len(rows) == 1:
        return f"Only {rows[0].name} was timed, so it is the best choice on each of its shapes."
    wins = {}
    for row in rows:
        shapes_won = sum(cell.shade == 0 for cell in row.cells[1:])
        if shapes_won:
            wins[row.name] = shapes_won
    if best_score is None or not wins:
        return "Some shapes have no time that can be ranked, so the best choice per shape has no score."

    score = f"{wording.microseconds(best_score)} µs"
    leader = max(wins, key=lambda name: wins[name])
    if len(wins) == 1:
        return f"{leader} has the lowest time on every shape, so the best choice per shape scores {score} too."
    saving = f", {gain:.1%} under the winner" if gain else ""
    return f"The best choice per shape would score {score}{saving}. {leader} leads on {count(wins[leader], 'shape')}."


def _panel(view: View, case: Case) -> Bars:
    bars = [_bar(view, standing, case) for standing in view.timed]
    return Bars.from_zero(case_label(case), "mean time (µs)", bars)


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
    text = wording.microseconds(time)
    if standing not in view.contenders:
        text += ", no pass"
    return Bar(label, colour, time / 1e3, text, interval)
