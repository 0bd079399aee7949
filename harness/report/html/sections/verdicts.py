"""The section "Is it right?": verdicts and errors by case, and the reasons for failures."""

from dataclasses import dataclass

from harness.analysis.failures import alike
from harness.analysis.labels import cases_label, passes_label
from harness.analysis.stats.score import Standing, cases_of, largest_error
from harness.model.findings import Diagnosis
from harness.model.records import FAILURES, Case, CaseSet, Status, case_label
from harness.report.charts.axis import Axis
from harness.report.charts.model import Bar, Bars, Chart
from harness.report.html.view import View
from harness.report.wording import count, listing, numerical_error

MAX_MESSAGE = 4000
_SETS: tuple[CaseSet, ...] = ("test", "benchmark")


@dataclass(frozen=True)
class Failure:
    variant: str
    status: Status
    where: str
    message: str
    official_passes: bool = False  # whether the official check passes, and only our guards object
    diagnosis: Diagnosis | None = None


@dataclass(frozen=True)
class Verdicts:
    answer: str
    cases: list[tuple[CaseSet, Case]]
    standings: list[Standing]
    chart: Chart[Bars] | None


def verdicts(view: View) -> Verdicts | None:
    """Return the table of verdicts, or None for a run with GPU times, whose ranking holds them."""
    if not view.checks_first:
        return None
    cases = [(case_set, case) for case_set in _SETS for case in cases_of(view.run, case_set)]
    listed = view.standings_by_name  # An order by time would be a ranking.
    chart = _chart(view, listed, len(cases)) if listed and cases else None
    return Verdicts(_answer(view, listed, len(cases)), cases, listed, chart)


def _answer(view: View, listed: list[Standing], case_count: int) -> str:
    unsupported = [standing.variant for standing in listed if standing.status == "unsupported"]
    unverified = [standing.variant for standing in listed if standing.status == "unverified"]

    sentences = [_how_many_pass(view, listed, case_count)]
    if unsupported and len(listed) > 1:
        sentences.append(f"{listing(unsupported)} cannot run here.")
    if unverified:
        sentences.append(f"{listing(unverified)} could not be checked in full.")
    for standing in listed:
        if refused := sum(result.code == "shape-refused" for result in standing.results):
            sentences.append(f"{standing.variant} refused {count(refused, 'edge case')}.")
    if view.only_compiled:
        sentences.append("Here a pass means that the code compiles for gfx950. No result was checked.")
    return " ".join(sentences)


def _how_many_pass(view: View, listed: list[Standing], case_count: int) -> str:
    if not listed:
        return "This run has no results."
    passed = sum(view.verdict(standing) == "pass" for standing in listed)
    cases = count(case_count, "case")
    every_case = "every case"
    if any(result.code == "shape-refused" for standing in listed for result in standing.results):
        cases = every_case = "every case that was not refused"
    if len(listed) == 1:
        name = listed[0].variant
        return f"{name} passes on {cases}." if passed else f"{name} does not pass."
    if passed == len(listed):
        subject = "Both variants" if passed == 2 else f"All {passed} variants"
        return f"{subject} pass on {cases}."
    if passed == 0:
        return f"No variant passes on {every_case}."
    verb = "passes" if passed == 1 else "pass"
    return f"{passed} of {len(listed)} variants {verb} on {every_case}."


def _chart(view: View, listed: list[Standing], case_count: int) -> Chart[Bars]:
    bars = []
    for standing in listed:
        passed = sum(result.status == "pass" for result in standing.results)
        text = f"{view.verdict(standing)}, {passes_label(standing.results, case_count)}"
        error = largest_error(standing.results)
        if error is not None:
            text += f", numerical error {numerical_error(error)}"
        bars.append(Bar(view.label(standing), view.colours[standing.variant], passed, text))
    axis = Axis("cases passed (count)", 0, case_count, {0: "0", case_count: str(case_count)})
    return Chart(view.file("verdicts"), "Verdicts", view.caption(listed), [Bars("", axis, bars)])


def failures(view: View) -> list[Failure]:
    """Return every failure. Cases of one variant that failed alike give one entry, which shows the smallest case."""
    found = []
    for standing in view.standings:
        for group in alike(standing.results):
            example = group.example
            where = view.where(group.results)
            if group.differ:
                where += f"; shown for {case_label(example.case)}"
            official_passes = example.status in FAILURES and example.official_status == "pass"
            message = shortened(example.message)
            found.append(Failure(standing.variant, example.status, where, message, official_passes, example.diagnosis))
    for result in view.run.official:
        if result.status in FAILURES:
            where = f"{cases_label([result])}, in the official evaluator"
            found.append(Failure(result.variant, result.status, where, shortened(result.message)))
    for score in view.run.scores:
        if score.status != "pass":
            found.append(Failure(score.variant, score.status, "", shortened(score.message)))
    return found


def shortened(message: str) -> str:
    """Cut the middle out of a long message. The end is kept, because a traceback ends in its cause."""
    if len(message) <= MAX_MESSAGE:
        return message
    half = MAX_MESSAGE // 2
    return f"{message[:half]}\n[…] `harness show --json` has the whole message\n{message[-half:]}"
