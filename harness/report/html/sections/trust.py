"""Can I trust it? Each result's samples, warnings and largest error."""

from dataclasses import dataclass

from harness.analysis.stats.score import Standing, largest_error, ranked_time
from harness.model.records import Result, shape_label
from harness.report.charts.model import Chart, Samples
from harness.report.charts.strip import make_strip
from harness.report.html.sections.verdicts import shortened
from harness.report.html.view import View
from harness.report.wording import listing


@dataclass(frozen=True)
class Evidence:
    """For one variant."""

    standing: Standing
    timed: list[tuple[Result, Samples | None]]
    warnings: list[tuple[str, str]]  # where, and what
    largest_error: float | None  # over test and benchmark cases
    standard_error: float | None  # the largest, as a share of the mean


@dataclass(frozen=True)
class Trust:
    answer: str
    variants: list[Evidence]
    chart: Chart[Samples] | None
    reading = "Samples run from left to right, each strip on its own scale. Grey lines mark the mean and new rounds."


def trust(view: View) -> Trust | None:
    variants = [_evidence(view, standing) for standing in view.standings]
    variants = [each for each in variants if each.timed or each.warnings]
    if not variants and not view.run.warnings:
        return None
    sampled = [each for each in variants if any(strip for _, strip in each.timed)]
    chart = None
    if sampled:
        caption = view.caption([each.standing for each in sampled], Trust.reading)
        panels = [samples for each in sampled for _, samples in each.timed if samples]
        title = "Samples in order, and their distribution"
        chart = Chart(view.file("samples"), title, caption, panels, columns=min(len(view.cases), 6))
    return Trust(_answer(variants, view.run.warnings), variants, chart)


def _evidence(view: View, standing: Standing) -> Evidence:
    timed = [result for result in standing.results if ranked_time(result)]
    warned: dict[str, list[Result]] = {}
    for result in standing.results:
        for warning in dict.fromkeys(result.concerns):
            warned.setdefault(warning, []).append(result)
    spreads = [stats.err / stats.mean for result in timed if (stats := result.stats) and stats.err is not None]
    return Evidence(
        standing,
        [(result, _samples(view, standing, result)) for result in timed],
        [(view.where(results), shortened(warning)) for warning, results in warned.items()],
        largest_error(standing.results),
        max(spreads, default=None),
    )


def _samples(view: View, standing: Standing, result: Result) -> Samples | None:
    strip = make_strip([taken.samples for taken in result.rounds])
    title = f"{view.label(standing)}, {shape_label(result.case)}"
    return Samples(title, view.colours[standing.variant], strip) if strip else None


def _answer(variants: list[Evidence], on_the_run: list[str]) -> str:
    sentences = []
    if spreads := [(each.standard_error, each.standing.variant) for each in variants if each.standard_error]:
        share, variant = max(spreads)
        sentences.append(f"The largest timing error is {share:.2%} of its mean, in {variant}.")
    if warned := ["the whole run"] * bool(on_the_run) + [each.standing.variant for each in variants if each.warnings]:
        sentences.append(f"There are warnings for {listing(warned)}.")
    else:
        sentences.append("No result has a warning.")
    return " ".join(sentences)
