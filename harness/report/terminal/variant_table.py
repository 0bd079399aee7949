"""The table with a row for each variant: its verdict, and its score or its estimate."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from harness.analysis.estimate_table import on_mi355x
from harness.analysis.labels import fidelity_of, passes_label
from harness.analysis.stats.compare import rounds_show_noise, score_interval
from harness.analysis.stats.noise import noise_for
from harness.analysis.stats.score import BASELINE, Standing, cases_of, largest_error
from harness.analysis.stats.yardsticks import yardstick_score
from harness.model.records import CaseSet, Run
from harness.report import estimate_text, wording
from harness.report.entries import Entry
from harness.report.terminal.grid import Cell, dim_row, print_columns, print_grid

YARDSTICKS = {"library": "(bf16 GEMM)", "read": "(read B)", "launch": "(launch)"}
_OVER_LIBRARY = "time over\nbf16 GEMM"
_STYLES = {"pass": "green", "fail": "bold red", "error": "bold red", "timeout": "bold red"}
Columns = dict[str, Sequence[Cell]]


def verdict_cell(verdict: str, text: str = "") -> Text:
    """Return a cell in the verdict's colour. It shows `text`, or else the verdict."""
    return Text(text or verdict, _STYLES.get(verdict, "yellow"))


def print_scores(console: Console, run: Run, entries: list[Entry], details: bool) -> None:
    """Print each variant's verdict and score. Measured scores and estimates never share a column or a ratio.

    `details` adds the yardsticks. A column without any figure is left out.
    """
    measured = _measured_columns(run, entries, details)
    columns = _name_and_verdict(entries) | measured
    if any(entry.estimated for entry in entries):
        columns |= _estimated_columns(run, entries, beside_times=bool(measured))
    columns["fidelity"] = _fidelities(run, entries)

    rows: list[Sequence[Cell]] = list(zip(*columns.values(), strict=True))
    if details and measured:
        for cells in _yardstick_cells(run):
            rows.append(dim_row(cells.get(header, "") for header in columns))
    print_grid(console, list(columns), rows, words=1)


def print_checks(console: Console, run: Run, entries: list[Entry]) -> None:
    """Print each variant's verdict, how many cases it passed, and its largest error. Empty columns are left out."""
    columns = _name_and_verdict(entries)
    case_sets: tuple[CaseSet, ...] = ("test", "benchmark")
    for case_set in case_sets:
        if cases := cases_of(run, case_set):
            columns[case_set] = [_passes(entry.standing, case_set, len(cases)) for entry in entries]
    errors = [largest_error(entry.standing.results) for entry in entries]
    if any(error is not None for error in errors):
        columns["max error"] = ["" if error is None else wording.numerical_error(error) for error in errors]
    fidelities = _fidelities(run, entries)
    if any(fidelities):
        columns["fidelity"] = fidelities
    print_columns(console, columns, words=1 if any(fidelities) else 0)


def _name_and_verdict(entries: list[Entry]) -> Columns:
    return {
        "variant": [entry.name for entry in entries],
        "verdict": [verdict_cell(entry.verdict) for entry in entries],
    }


def _fidelities(run: Run, entries: list[Entry]) -> list[str]:
    """Return each variant's fidelity. A variant that never ran to an answer has none."""
    return [entry.standing.fidelity if fidelity_of(run, entry.standing) else "" for entry in entries]


def _passes(standing: Standing, case_set: CaseSet, case_count: int) -> str:
    return passes_label([result for result in standing.results if result.set == case_set], case_count)


def _score_header(run: Run) -> str:
    return f"{wording.score_name(run.protocol.ranking_by, short=True)}\nµs"


def _measured_columns(run: Run, entries: list[Entry], details: bool) -> Columns:
    if not any(entry.timed or entry.standing.score for entry in entries):
        return {}
    scores = [entry.standing.score for entry in entries]
    baseline = next((entry.standing.score for entry in entries if entry.standing.variant == BASELINE), None)
    library = yardstick_score(run, "library")
    columns: Columns = {_score_header(run): [wording.microseconds(score) if score else "-" for score in scores]}
    intervals = [_interval(run, entry.standing) for entry in entries]
    if any(intervals):
        columns["95%\ninterval"] = intervals
    if baseline:
        columns["speed-up\nvs baseline"] = [_ratio(baseline, score) for score in scores]
    if library and details:
        columns[_OVER_LIBRARY] = [_ratio(score, library) for score in scores]
    return columns


def _estimated_columns(run: Run, entries: list[Entry], beside_times: bool) -> Columns:
    header = f"{estimate_text.TITLE}\n{wording.score_name(run.protocol.ranking_by, short=True)} µs"
    if beside_times:
        header = "MI355X\nestimate"
    scores = [entry.estimated_score for entry in entries]
    columns: Columns = {header: [_estimate_cell(entry) for entry in entries]}
    if any(scores):
        columns["range"] = [estimate_text.span(score) if score else "" for score in scores]
    baseline = next((entry.estimated_score for entry in entries if entry.standing.variant == BASELINE), None)
    if baseline:
        speed_ups = [estimate_text.ratio(baseline, score) if score else "" for score in scores]
        columns["est. speed-up\nvs baseline"] = speed_ups
    on_chip = [entry.estimated.measured_score if entry.estimated else None for entry in entries]
    if any(on_chip) and not on_mi355x(run):
        columns["measured\non MI355X"] = [wording.microseconds(score) if score else "-" for score in on_chip]
    return columns


def _estimate_cell(entry: Entry) -> str:
    if entry.estimated_score:
        return estimate_text.time(entry.estimated_score)
    if entry.standing.score:
        return ""
    return estimate_text.NONE if entry.passed else "-"


def _yardstick_cells(run: Run) -> list[dict[str, str]]:
    """Return the cells of each yardstick that the run has, by their column's header."""
    library = yardstick_score(run, "library")
    rows = []
    for name, label in YARDSTICKS.items():
        if score := yardstick_score(run, name):
            cells = {
                "variant": label,
                _score_header(run): wording.microseconds(score),
                _OVER_LIBRARY: _ratio(score, library),
                "fidelity": "native",
            }
            rows.append(cells)
    return rows


def _ratio(numerator: float | None, denominator: float | None) -> str:
    if not numerator or not denominator:
        return ""
    return f"{numerator / denominator:,.2f}×"


def _interval(run: Run, standing: Standing) -> str:
    """Format the interval of a variant's score, or return "" if its own rounds do not show the noise."""
    benchmarks = [result for result in standing.results if result.set == "benchmark"]
    if not standing.score or not rounds_show_noise(benchmarks):
        return ""
    interval = score_interval(benchmarks, noise_for(run), run.protocol.ranking_by)
    return wording.span(*interval) if interval else ""
