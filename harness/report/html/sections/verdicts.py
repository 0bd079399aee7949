"""Is it right? Verdicts and errors by case, and the reasons for failures."""

from dataclasses import dataclass

from harness.analysis.failures import alike
from harness.analysis.stats.score import Standing, cases_of, largest_error
from harness.model.findings import Diagnosis
from harness.model.records import FAILURES, Case, CaseSet, Status, shape_label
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
    official_passes: bool = False  # only our guards object
    diagnosis: Diagnosis | None = None


@dataclass(frozen=True)
class Verdicts:
    answer: str
    cases: list[tuple[CaseSet, Case]]
    standings: list[Standing]
    chart: Chart[Bars] | None


def verdicts(view: View) -> Verdicts | None:
    if not view.checks_first:
        return None
    cases = [(name, case) for name in _SETS for case in cases_of(view.run, name)]
    # By name: an order by time would be a ranking.
    listed = sorted(view.standings, key=lambda standing: standing.variant.casefold())
    passed = sum(view.verdict(standing) == "pass" for standing in listed)
    fallen = [standing.variant for standing in listed if view.verdict(standing) == "fallback"]
    if not listed:
        answer = "This run has no results."
    elif passed == len(listed):
        subject = {1: f"{listed[0].variant} passes", 2: "Both variants pass"}.get(passed, f"All {passed} variants pass")
        answer = f"{subject} on {count(len(cases), 'case')}."
    elif len(listed) == 1:
        answer = f"{listed[0].variant} does not pass." if not fallen else ""
    elif not passed:
        answer = "No variant passes on every case."
    else:
        answer = f"{passed} of {len(listed)} variants pass{'es' if passed == 1 else ''} on every case."
    if fallen:
        answer = f"{answer} The answers of {listing(fallen)} come from a fallback, not from the kernel.".lstrip()
    if len(listed) > 1 and (absent := [each.variant for each in listed if each.status == "unsupported"]):
        answer += f" {listing(absent)} cannot run here."
    if unverified := [each.variant for each in listed if each.status == "unverified"]:
        answer += f" {listing(unverified)} could not be checked in full."
    if view.only_compiled:
        answer += " Here a pass means that the code compiles for gfx950. No result was checked."
    return Verdicts(answer, cases, listed, _chart(view, listed, len(cases)) if listed and cases else None)


def _chart(view: View, listed: list[Standing], cases: int) -> Chart[Bars]:
    bars = []
    for standing in listed:
        passed, error = sum(result.status == "pass" for result in standing.results), largest_error(standing.results)
        text = f"{view.verdict(standing)}, {passed}/{cases}" + (
            "" if error is None else f", numerical error {numerical_error(error)}"
        )
        bars.append(Bar(view.label(standing), view.colours[standing.variant], passed, text))
    axis = Axis("cases passed (count)", 0, cases, {0: "0", cases: str(cases)})
    return Chart(view.file("verdicts"), "Verdicts", view.caption(listed), [Bars("", axis, bars)])


def failures(view: View) -> list[Failure]:
    """Cases of one variant that failed alike are told once, by the smallest of them."""
    found = []
    for standing in view.standings:
        for group in alike(standing.results):
            example = group.example
            shown = f"; shown for {shape_label(example.case)}" if group.differ else ""
            where = view.where(group.results) + shown
            official = example.status in FAILURES and example.official_status == "pass"
            message = shortened(example.message)
            found.append(Failure(standing.variant, example.status, where, message, official, example.diagnosis))
    scores = [only for only in view.run.scores if only.status != "pass"]
    return found + [Failure(only.variant, only.status, "", shortened(only.message)) for only in scores]


def shortened(message: str) -> str:
    """A traceback ends in its cause, so the cut is in the middle."""
    if len(message) <= MAX_MESSAGE:
        return message
    half = MAX_MESSAGE // 2
    return f"{message[:half]}\n[…] `harness show --json` has the whole message\n{message[-half:]}"
