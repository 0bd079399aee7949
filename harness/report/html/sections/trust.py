"""The section "Can I trust it?": each result's samples, warnings and largest error."""

from dataclasses import dataclass

from harness.analysis.stats.score import Standing, largest_error, ranked_time
from harness.model.records import Result, case_label
from harness.report.charts.model import Chart, Samples
from harness.report.charts.strip import make_strip
from harness.report.html.sections.verdicts import shortened
from harness.report.html.view import View
from harness.report.wording import listing

MAX_COLUMNS = 6


@dataclass(frozen=True)
class Evidence:
    """The samples, warnings and errors of one variant."""

    standing: Standing
    anchor: str  # the name by which the advice links to this variant's warnings
    timed: list[tuple[Result, Samples | None]]
    warnings: list[tuple[str, str]]  # the cases and the text of each warning
    largest_error: float | None  # over test and benchmark cases
    standard_error: float | None  # the largest, as a share of the mean


@dataclass(frozen=True)
class Trust:
    answer: str
    variants: list[Evidence]
    chart: Chart[Samples] | None
    reading = "Samples run from left to right, each strip on its own scale. Grey lines mark the mean and new rounds."


def trust(view: View) -> Trust | None:
    every_variant = [_evidence(view, standing, place) for place, standing in enumerate(view.standings, 1)]
    variants = [evidence for evidence in every_variant if evidence.timed or evidence.warnings]
    if not variants and not view.run.warnings:
        return None
    return Trust(_answer(variants, view.run.warnings), variants, _chart(view, variants))


def _evidence(view: View, standing: Standing, place: int) -> Evidence:
    timed = [result for result in standing.results if ranked_time(result)]
    warned: dict[str, list[Result]] = {}
    for result in standing.results:
        for warning in dict.fromkeys(result.concerns):
            warned.setdefault(warning, []).append(result)
    relative_errors = []
    for result in timed:
        if result.stats and result.stats.err is not None:
            relative_errors.append(result.stats.err / result.stats.mean)
    return Evidence(
        standing=standing,
        anchor=f"evidence-{place}",
        timed=[(result, _samples(view, standing, result)) for result in timed],
        warnings=[(view.where(results), shortened(warning)) for warning, results in warned.items()],
        largest_error=largest_error(standing.results),
        standard_error=max(relative_errors, default=None),
    )


def _samples(view: View, standing: Standing, result: Result) -> Samples | None:
    assert result.stats
    strip = make_strip([each_round.samples for each_round in result.rounds], result.stats.mean)
    if strip is None:
        return None
    return Samples(view.label(standing), case_label(result.case), view.colours[standing.variant], strip)


def _chart(view: View, variants: list[Evidence]) -> Chart[Samples] | None:
    sampled = []
    panels = []
    for evidence in variants:
        strips = [samples for _, samples in evidence.timed if samples]
        if strips:
            sampled.append(evidence.standing)
            panels += strips
    if not panels:
        return None
    title = "Samples in order, and their distribution"
    caption = view.caption(sampled, Trust.reading)
    return Chart(view.file("samples"), title, caption, panels, columns=min(len(view.cases), MAX_COLUMNS))


def _answer(variants: list[Evidence], run_warnings: list[str]) -> str:
    sentences = []
    errors = [(each.standard_error, each.standing.variant) for each in variants if each.standard_error]
    if errors:
        share, variant = max(errors)
        sentences.append(f"The largest timing error is {share:.2%} of its mean, in {variant}.")

    warned = [evidence.standing.variant for evidence in variants if evidence.warnings]
    if run_warnings:
        warned.insert(0, "the whole run")
    if warned:
        sentences.append(f"There are warnings for {listing(warned)}.")
    else:
        sentences.append("No result has a warning.")
    return " ".join(sentences)
