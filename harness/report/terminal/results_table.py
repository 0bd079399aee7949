"""Print a run in the terminal: its verdicts, its ranking, its times by shape, and the notes under them."""

from collections.abc import Callable, Sequence
from itertools import compress

from rich.console import Console
from rich.text import Text

from harness.analysis.labels import fidelity_of, verdict_of
from harness.analysis.stats.compare import rounds_show_noise, score_interval
from harness.analysis.stats.noise import noise_for
from harness.analysis.stats.score import BASELINE, Standing, best_times, cases_of, largest_error, ranked_time, standings
from harness.analysis.stats.yardsticks import rates, yardstick_score, yardsticks_of
from harness.model.records import CaseSet, Result, Run, Shape, shape_label, shape_of
from harness.report import wording
from harness.report.terminal import summary
from harness.report.terminal.counts import print_counts
from harness.report.terminal.estimates import print_estimates
from harness.report.terminal.grid import Cell, case_header, dim_row, print_columns, print_grid, print_paragraph
from harness.report.terminal.kernel_times import print_kernels
from harness.report.terminal.launches import print_launches
from harness.report.terminal.notes import print_failures, print_margins, print_parameters, print_warnings
from harness.report.terminal.official import print_official

YARDSTICKS = {"library": "(bf16 GEMM)", "read": "(read B)", "launch": "(launch)"}
_UNMARKED = " "  # This keeps the digits in line with those of a cell that ends in a star.
_STYLES = {"pass": "green", "fail": "bold red", "error": "bold red", "timeout": "bold red"}


def print_run(console: Console, run: Run, details: bool = False, others: Sequence[Run] = ()) -> None:
    """Print a run. `others` are runs of the same sources, whose real times or estimates are shown beside its own."""
    ranked = standings(run)
    _print_heading(console, run)
    if len(ranked) > summary.MAX_ROWS and not details:
        _print_summary(console, run, ranked, others)
        return

    _print_verdicts_and_times(console, run, ranked, details)
    if run.protocol.mode == "profile":
        print_counts(console, ranked)
    print_estimates(console, run, others, details)
    if details:
        _print_emulated_times(console, run, ranked)
    print_kernels(console, run)
    if details or run.protocol.mode == "inspect":
        print_launches(console, ranked)
    print_official(console, run)
    print_failures(console, run)
    print_margins(console, run)
    print_parameters(console, run)
    print_warnings(console, run, details)


def verdict_cell(verdict: str, text: str = "") -> Text:
    """Return a cell in the verdict's colour. It shows `text`, or else the verdict."""
    return Text(text or verdict, _STYLES.get(verdict, "yellow"))


def _print_heading(console: Console, run: Run) -> None:
    print_paragraph(console, f"{run.problem} on {wording.device_label(run.environment)}", style="bold")
    subtitle = f"{wording.protocol_label(run.protocol)}, run {run.id}"
    if run.label:
        subtitle += f", {run.label}"
    print_paragraph(console, subtitle)
    for note in run.notes:
        print_paragraph(console, f"note: {note.text}")
    devices = {result.device_id for result in run.results}
    if len(devices) > 1:
        print_paragraph(console, f"Shared among {len(devices)} devices of this model.")
    if not run.complete:
        print_paragraph(console, "Incomplete: `harness bench --resume` finishes this run.", style="bold yellow")
    if run.origin == "imported":
        print_paragraph(console, "Imported from the leaderboard's report, which holds no samples.", style="dim")


def _print_summary(console: Console, run: Run, ranked: list[Standing], others: Sequence[Run]) -> None:
    """Print a run that has too many variants for a row each."""
    summary.print_count(console, run, ranked)
    if best := summary.shortlist(ranked):
        _print_ranking(console, run, best)
        if run.results:
            _print_times(console, run, best)
    print_estimates(console, run, others, details=False)
    summary.print_brief_failures(console, ranked)
    summary.print_brief_warnings(console, run)


def _print_verdicts_and_times(console: Console, run: Run, ranked: list[Standing], details: bool) -> None:
    on_gpu = run.environment.platform.is_gpu
    timed = [standing for standing in ranked if any(map(ranked_time, standing.results))]
    if run.scores:
        _print_ranking(console, run, ranked)
        print_paragraph(console, "The report gives no result by shape.", style="dim")
    elif ranked and (not on_gpu or not timed):
        _print_verdicts(console, run, ranked)
    if not timed:
        return
    _print_ranking(console, run, ranked if on_gpu else timed)
    _print_times(console, run, timed)
    _print_host_times(console, run, timed)
    if details or len(timed) == 1:
        for standing in timed:
            _print_details(console, run, standing)


def _print_verdicts(console: Console, run: Run, ranked: list[Standing]) -> None:
    columns: dict[str, Sequence[Cell]] = {
        "variant": [standing.variant for standing in ranked],
        "verdict": [verdict_cell(verdict_of(run, standing)) for standing in ranked],
    }
    case_sets: tuple[CaseSet, ...] = ("test", "benchmark")
    for case_set in case_sets:
        if cases := cases_of(run, case_set):
            columns[case_set] = [f"{_cases_passed(standing, case_set)}/{len(cases)}" for standing in ranked]
    errors = [largest_error(standing.results) for standing in ranked]
    columns["max error"] = ["" if error is None else wording.numerical_error(error) for error in errors]
    # A variant that never ran to an answer has no observed fidelity.
    columns["fidelity"] = [standing.fidelity if fidelity_of(run, standing) else "" for standing in ranked]
    print_columns(console, columns, words=1)


def _cases_passed(standing: Standing, case_set: CaseSet) -> int:
    return sum(result.set == case_set and result.status == "pass" for result in standing.results)


def _print_ranking(console: Console, run: Run, ranked: list[Standing]) -> None:
    """Print the scores of the variants and of the yardsticks. A column without any figure is left out."""
    baseline = next((standing.score for standing in ranked if standing.variant == BASELINE), None)
    library = yardstick_score(run, "library")
    intervals = [_interval(run, standing) for standing in ranked]

    rows: list[list[Cell]] = []
    for standing, interval in zip(ranked, intervals, strict=True):
        speed_up = _ratio(baseline, standing.score)
        over_library = _ratio(standing.score, library)
        fidelity = fidelity_of(run, standing)
        rows.append([standing.variant, _score_cell(standing), interval, speed_up, over_library, fidelity])
    for name, label in YARDSTICKS.items():
        if score := yardstick_score(run, name):
            rows.append(dim_row([label, wording.microseconds(score), "", "", _ratio(score, library), "native"]))

    is_shown = {
        "variant": True,
        f"{wording.score_name(run.protocol.ranking_by, short=True)}\nµs": True,
        "95%\ninterval": any(intervals),
        "speed-up over\nbaseline": bool(baseline),
        "time over\nbf16 GEMM": bool(library),
        "fidelity": True,
    }
    columns = {header: [row[index] for row in rows] for index, header in enumerate(is_shown) if is_shown[header]}
    print_columns(console, columns, words=1)


def _score_cell(standing: Standing) -> Cell:
    if standing.score:
        return wording.microseconds(standing.score)
    if standing.status == "pass" and standing.results:
        return "-"
    return verdict_cell(standing.status)


def _ratio(numerator: float | None, denominator: float | None) -> str:
    if not numerator or not denominator:
        return ""
    return f"{numerator / denominator:.2f}×"


def _interval(run: Run, standing: Standing) -> str:
    """Format the interval of a variant's score, or return "" if its own rounds do not show the noise."""
    benchmarks = [result for result in standing.results if result.set == "benchmark"]
    if not standing.score or not rounds_show_noise(benchmarks):
        return ""
    interval = score_interval(benchmarks, noise_for(run), run.protocol.ranking_by)
    return wording.span(*interval) if interval else ""


def _rows_by_shape(run: Run, shown: list[Standing], cell: Callable[[Result | None], Cell]) -> list[list[Cell]]:
    """Return a row for each variant, with its name and a cell for each benchmark case."""
    cases = cases_of(run, "benchmark")
    rows: list[list[Cell]] = []
    for standing in shown:
        cells = [cell(standing.result("benchmark", case)) for case in cases]
        rows.append([standing.variant, *cells])
    return rows


def _shape_headers(run: Run) -> list[str]:
    return [case_header(case) for case in cases_of(run, "benchmark")]


def _print_times(console: Console, run: Run, timed: list[Standing]) -> None:
    best = best_times(run) if len(timed) > 1 else {}
    rows = _rows_by_shape(run, timed, lambda result: _time_cell(result, best))
    for name, label in YARDSTICKS.items():
        if yardstick_score(run, name):
            measured = [getattr(yardsticks_of(run, case), name) for case in cases_of(run, "benchmark")]
            times = [wording.mean_and_error(stats) + _UNMARKED for stats in measured]
            rows.append(dim_row([label, *times]))
    print_grid(console, ["µs", *_shape_headers(run)], rows)

    rounds = max((len(result.rounds) for standing in timed for result in standing.results), default=0)
    if rounds > 1:
        legend = f"Mean ± standard error, over {rounds} processes."
    elif rounds == 1:
        legend = "Mean ± standard error within one process."
    else:
        legend = "Mean ± standard error."
    if best:
        legend += " * marks the best of a shape."
    print_paragraph(console, legend, style="dim")
    if any(standing.stand_in and standing.fidelity == "ported" for standing in timed):
        print_paragraph(console, wording.STAND_IN_NOTE, style="dim")


def _time_cell(result: Result | None, best: dict[Shape, float]) -> Cell:
    if result is None:
        return "-"
    if result.status != "pass":
        return verdict_cell(result.status)
    if not result.stats or not ranked_time(result):
        return result.fidelity
    if result.stats.mean == best.get(shape_of(result.case)):
        return Text(wording.mean_and_error(result.stats) + "*", "bold green")
    return wording.mean_and_error(result.stats) + _UNMARKED


def _print_host_times(console: Console, run: Run, timed: list[Standing]) -> None:
    shown = [standing for standing in timed if any(result.host_time is not None for result in standing.results)]
    if shown:
        print_grid(console, ["host µs", *_shape_headers(run)], _rows_by_shape(run, shown, _host_time_cell))
        print_paragraph(console, "This board counts host time: the part in which the GPU waits for it.", style="dim")


def _host_time_cell(result: Result | None) -> Cell:
    if result is None or result.host_time is None or not result.stats:
        return "-"
    return f"{result.host_time / 1e3:.1f} ({result.host_time / result.stats.mean:.0%})"


def _print_details(console: Console, run: Run, standing: Standing) -> None:
    """Print one variant's samples, rates and ratios to the yardsticks. A column without any figure is left out."""
    rows = []
    for result in standing.results:
        time = ranked_time(result)
        if not time or not result.stats:
            continue
        speed = rates(time, yardsticks_of(run, result.case))
        retaken = sum(each_round.retaken for each_round in result.rounds)
        row = [shape_label(result.case), str(result.stats.runs or ""), str(retaken) if result.rounds else ""]
        for rate in (speed.tflops, speed.gigabytes_per_second):
            row.append(wording.figure(rate) if rate else "")
        for ratio in (speed.times_launch, speed.times_read, speed.times_library):
            row.append(f"{ratio:.2f}×" if ratio else "")
        rows.append(row)

    headers = [standing.variant, "samples", "retaken", "TFLOP/s", "GB/s", "launch", "read B", "bf16 GEMM"]
    filled = [any(column) for column in zip(*rows, strict=True)]
    print_grid(console, list(compress(headers, filled)), [list(compress(row, filled)) for row in rows])


def _print_emulated_times(console: Console, run: Run, ranked: list[Standing]) -> None:
    shown = [
        standing
        for standing in ranked
        if any(result.stats and result.fidelity == "emulated" for result in standing.results)
    ]
    if shown:
        print_grid(console, ["emulated", *_shape_headers(run)], _rows_by_shape(run, shown, _emulated_time_cell))
        print_paragraph(console, wording.EMULATED_NOTE, style="dim")


def _emulated_time_cell(result: Result | None) -> Cell:
    if result is None:
        return "-"
    if result.status != "pass":
        return verdict_cell(result.status)
    if not result.stats or ranked_time(result):
        return "-"
    return wording.duration(result.stats.mean)
