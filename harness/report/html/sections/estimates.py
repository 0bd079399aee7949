"""The section "MI355X estimate": which variant is estimated fastest, by how much, and how far to believe it."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.estimate_table import EstimatedVariant
from harness.analysis.stats.score import BASELINE, Standing
from harness.model.launches import Estimate
from harness.model.records import Run
from harness.problem.spec import BUILT_IN
from harness.report import estimate_text, wording
from harness.report.charts.model import Bar, Bars, Chart
from harness.report.entries import Entry, entries_of, estimated_ns
from harness.report.html.view import View, name_in_words
from harness.report.wording import count, listing, microseconds, times

# This is second place on the final board, in nanoseconds. First place scored 4.35 µs, which is the timer's floor.
BEST_REAL_SCORE = 7590
BOARD_SHAPES = 6


@dataclass(frozen=True)
class Cell:
    """The estimate of a score or of one shape."""

    estimate: Estimate | None
    ratio: float | None = None  # to the best of its column; only a ranked variant with a rival has one

    @property
    def is_best(self) -> bool:
        return self.ratio == 1

    @property
    def ratio_text(self) -> str:
        if self.ratio is None:
            return ""
        return "★ best" if self.is_best else times(self.ratio)


@dataclass(frozen=True)
class Row:
    """A variant that has an estimate on at least one shape."""

    data: EstimatedVariant
    entry: Entry
    cells: list[Cell]  # the score, then the shapes
    ties: list[str]

    @property
    def objection(self) -> str:
        """What keeps the variant from passing, or "" if it passes."""
        if self.entry.passed:
            return ""
        return "official fail" if self.entry.verdict == "pass" else self.entry.verdict


@dataclass(frozen=True)
class Estimates:
    """The content of the section, for one run."""

    answer: str
    caveat: str  # empty unless the model has judged kernels that it also tuned
    rows: list[Row]
    without_estimate: list[Standing]  # the variants that pass, and have no estimate on any shape
    chart: Chart[Bars] | None


def estimates(view: View, counterparts: Sequence[Run]) -> Estimates | None:
    """Return the section's content. Only a variant that passes every case, with an estimate on each, is ranked."""
    entries = sorted(entries_of(view.run, counterparts), key=estimated_ns)
    ranked = [entry.estimated for entry in entries if entry.estimated and entry.estimated_score]
    rows = [_row(entry, entry.estimated, ranked) for entry in entries if entry.estimated]
    # A variant that has a measured time needs no estimate, so it is not reported as lacking one.
    without_estimate = [entry.standing for entry in entries if entry.passed and not (entry.estimated or entry.timed)]
    if not rows and not any(_is_emulated_stand_in(view, standing) for standing in without_estimate):
        return None

    scores = {data.variant: data.score for data in ranked if data.score}
    caveat = _caveat(view, scores)
    answer = _answer(rows, scores, without_estimate)
    chart = _chart(view, rows, without_estimate, caveat) if scores else None
    return Estimates(answer, caveat, rows, without_estimate, chart)


def _is_emulated_stand_in(view: View, standing: Standing) -> bool:
    """Return whether the variant went through the benchmark in the emulator, where a reader expects an estimate."""
    return bool(view.cases) and not view.only_compiled and standing.stand_in and standing.fidelity == "emulated"


def _row(entry: Entry, data: EstimatedVariant, ranked: list[EstimatedVariant]) -> Row:
    """Return a variant's row. Its ratios and its ties are those among the `ranked` variants."""
    if not entry.estimated_score:
        return Row(data, entry, [Cell(estimate) for estimate in (None, *data.estimates)], ties=[])
    if len(ranked) == 1:  # A lone variant is the best of nothing.
        return Row(data, entry, [Cell(estimate) for estimate in (data.score, *data.estimates)], ties=[])
    columns = zip(*([other.score, *other.estimates] for other in ranked), strict=True)
    lowest = [min(estimate.ns for estimate in column) for column in columns]
    own = [estimate for estimate in (data.score, *data.estimates) if estimate]
    cells = [Cell(estimate, estimate.ns / best) for estimate, best in zip(own, lowest, strict=True)]
    ties = [other.variant for other in ranked if other.variant in data.ties]
    return Row(data, entry, cells, ties)


def _answer(rows: list[Row], scores: dict[str, Estimate], without_estimate: list[Standing]) -> str:
    sentences = []
    if scores:
        sentences += _about_the_best(rows, scores)
    else:
        sentences.append("No variant passes every case with an estimate on every shape, so none is ranked.")
    if without_estimate:
        names = listing([standing.variant for standing in without_estimate])
        verbs = "passes, but has" if len(without_estimate) == 1 else "pass, but have"
        sentences.append(f"{names} {verbs} no estimate.")
    return " ".join(sentences)


def _about_the_best(rows: list[Row], scores: dict[str, Estimate]) -> list[str]:
    """Return the sentences about the lowest estimate, its ties, and its lead over the baseline."""
    names = {row.data.variant: name_in_words(row.data.variant, row.entry.stand_in) for row in rows}
    best, score = next(iter(scores.items()))
    ties = next(row.ties for row in rows if row.data.variant == best)
    figures = f"about {microseconds(score.ns)} µs on an MI355X (range {estimate_text.span(score)})"
    if len(scores) == 1:
        return [f"{names[best]} is estimated at {figures}."]

    sentences = [f"{names[best]} has the lowest estimate, {figures}."]
    if BASELINE in scores and BASELINE not in (best, *ties):
        sentences.append(f"It is estimated {times(scores[BASELINE].ns / score.ns)} as fast as {names[BASELINE]}.")
    if ties:
        verb = "ties" if len(ties) == 1 else "tie"
        sentences.append(f"{listing([names[name] for name in ties])} {verb} with it.")
    return sentences


def _caveat(view: View, scores: dict[str, Estimate]) -> str:
    """Return the sentences about the kernels that the model tuned, or "" if none of them is ranked."""
    tuned = [variant for variant in scores if estimate_text.was_tuned_by_the_model(view.run, variant)]
    if not tuned:
        return ""
    if len(tuned) == 1:
        subject = f"Our kernel {tuned[0]} was tuned with the same model that estimates it, so its estimate is"
    else:
        which = "two leading kernels" if tuned == list(scores)[:2] else "two kernels"
        subject = f"Our {which}, {listing(tuned)}, were tuned with the same model, so their estimates are"
    caveat = f"{subject} probably too low."
    if _has_the_boards_score(view):
        caveat += (
            " The best credible score that was measured on an MI355X, on GPU MODE's leaderboard, is "
            f"{microseconds(BEST_REAL_SCORE)} µs. We estimate {microseconds(scores[tuned[0]].ns)} µs for {tuned[0]}."
        )
    return caveat


def _has_the_boards_score(view: View) -> bool:
    """Return whether the run's score is the board's: under its rules, the geometric mean of just its six shapes."""
    protocol = view.run.protocol
    if protocol.problem_sha256 or protocol.ranking_by != "geom" or view.is_serving:
        return False
    on_the_board = [case for case in view.cases if BUILT_IN.published(case) and "values" not in case]
    return len(on_the_board) == len(view.cases) == BOARD_SHAPES


def _chart(view: View, rows: list[Row], without_estimate: list[Standing], caveat: str) -> Chart[Bars]:
    bars = []
    for row in rows:
        name = row.data.variant
        cell = row.cells[0]
        label = row.entry.name
        if score := cell.estimate:
            text = f"{estimate_text.MARK} {microseconds(score.ns)} µs"
            if cell.ratio:
                text += f", {cell.ratio_text}"
            interval = (score.low / 1e3, score.high / 1e3)
            bars.append(Bar(label, view.colours[name], score.ns / 1e3, text, interval, hollow=True))
        else:
            text = f"{row.objection}, so not ranked" if row.objection else "no estimate on some shapes"
            bars.append(Bar(label, view.colours[name], None, text))
    for standing in without_estimate:
        label = wording.marked(standing.variant, standing.stand_in)
        bars.append(Bar(label, view.colours[standing.variant], None, estimate_text.NONE))

    sentences = [
        f"Estimated from code that was emulated, {view.timing_words}, and not measured.",
        "Lower is better. Whiskers show the model's range for one time. The difference of two has a narrower range.",
    ]
    if any(row.entry.stand_in for row in rows) or any(standing.stand_in for standing in without_estimate):
        sentences.append(wording.STAND_IN_LEGEND)
    if caveat:
        sentences.append(caveat)
    average = wording.score_name(view.run.protocol.ranking_by)
    panel = Bars.from_zero("", f"estimated {average} of {count(len(view.cases), 'shape')} (µs)", bars)
    return Chart(view.file("estimates"), "Estimated score on an MI355X", " ".join(sentences), [panel])
