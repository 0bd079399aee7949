"""A run in the terminal."""

from collections.abc import Sequence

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
from harness.report.terminal.grid import Cell, case_header, print_grid, print_paragraph
from harness.report.terminal.kernel_times import print_kernels
from harness.report.terminal.launches import print_launches
from harness.report.terminal.notes import print_failures, print_margins, print_parameters, print_warnings
from harness.report.terminal.official import print_official

YARDSTICKS = {"library": "(bf16 GEMM)", "read": "(read B)", "launch": "(launch)"}
_UNMARKED = " "  # keeps the digits in line with those of a marked cell
_STYLES = {"pass": "green", "fail": "bold red", "error": "bold red", "timeout": "bold red"}


def print_run(console: Console, run: Run, details: bool = False, others: Sequence[Run] = ()) -> None:
    """`others` are runs of the same sources, whose real times or estimates are shown beside this run's."""
    ranked = standings(run)
    timed = [standing for standing in ranked if any(map(ranked_time, standing.results))]
    title = f"{run.problem} on {wording.device_label(run.environment)}"
    print_paragraph(console, title, style="bold")
    print_paragraph(
        console, f"{wording.protocol_label(run.protocol)}, run {run.id}" + (f", {run.label}" if run.label else "")
    )
    for note in run.notes:
        print_paragraph(console, f"note: {note.text}")
    if len(devices := {result.device_id for result in run.results}) > 1:
        print_paragraph(console, f"Shared among {len(devices)} devices of this model.")
    if not run.complete:
        print_paragraph(console, "Incomplete: `harness bench --resume` finishes this run.", style="bold yellow")
    if run.origin == "imported":
        print_paragraph(console, "Imported from the leaderboard's report, which holds no samples.", style="dim")
    if len(ranked) > summary.MAX_ROWS and not details:
        _print_summary(console, run, ranked, others)
        return
    if run.scores:
        _print_ranking(console, run, ranked)
        print_paragraph(console, "The report gives no result by shape.", style="dim")
    elif ranked and (not run.environment.platform.is_gpu or not timed):
        _print_verdicts(console, run, ranked)
    if timed:
        _print_ranking(console, run, ranked if run.environment.platform.is_gpu else timed)
        _print_times(console, run, timed)
        _print_host_times(console, run, timed)
        if details or len(timed) == 1:
            _print_details(console, run, timed)
    if run.protocol.mode == "profile":
        print_counts(console, ranked)
    print_estimates(console, run, others, details)
    if details:
        _print_emulated(console, run, ranked)
    print_kernels(console, run)
    if details or run.protocol.mode == "inspect":
        print_launches(console, ranked)
    print_official(console, run)
    print_failures(console, run)
    print_margins(console, run)
    print_parameters(console, run)
    print_warnings(console, run, details)


def _print_summary(console: Console, run: Run, ranked: list[Standing], others: Sequence[Run]) -> None:
    summary.print_count(console, run, ranked)
    if best := summary.shortlist(ranked):
        _print_ranking(console, run, best)
        if run.results:
            _print_times(console, run, best)
    print_estimates(console, run, others, details=False)
    summary.print_brief_failures(console, ranked)
    summary.print_brief_warnings(console, run)


def verdict_cell(verdict: str, text: str = "") -> Text:
    return Text(text or verdict, _STYLES.get(verdict, "yellow"))


def _print_verdicts(console: Console, run: Run, ranked: list[Standing]) -> None:
    names: tuple[CaseSet, ...] = ("test", "benchmark")
    sets = {name: len(cases) for name in names if (cases := cases_of(run, name))}
    rows: list[list[Cell]] = []
    for standing in ranked:
        passed = [result.set for result in standing.results if result.status == "pass"]
        error = largest_error(standing.results)
        rows.append(
            [
                standing.variant,
                verdict_cell(verdict_of(run, standing)),
                *(f"{passed.count(name)}/{count}" for name, count in sets.items()),
                "" if error is None else wording.numerical_error(error),
                fidelity_of(run, standing) and standing.fidelity,
            ]
        )
    print_grid(console, ["variant", "verdict", *sets, "max error", "fidelity"], rows, words=1)


def _print_ranking(console: Console, run: Run, ranked: list[Standing]) -> None:
    against = {
        "speed-up over\nbaseline": next((item.score for item in ranked if item.variant == BASELINE), None),
        "time over\nbf16 GEMM": yardstick_score(run, "library"),
    }
    baseline, library = against.values()
    spans = {standing.variant: _interval(run, standing) for standing in ranked}
    spanned = any(spans.values())
    rows: list[list[Cell]] = []
    for standing in ranked:
        score = standing.score
        ratios = [f"{baseline / score:.2f}×" if score else ""] if baseline else []
        ratios += [f"{score / library:.2f}×" if score else ""] if library else []
        unscored = "-" if standing.status == "pass" and standing.results else verdict_cell(standing.status)
        shown = wording.microseconds(score) if score else unscored
        rows.append(
            [
                standing.variant,
                shown,
                *([spans[standing.variant]] if spanned else []),
                *ratios,
                fidelity_of(run, standing),
            ]
        )
    for name, label in YARDSTICKS.items():
        if score := yardstick_score(run, name):
            ratios = [""] * (spanned + bool(baseline)) + ([f"{score / library:.2f}×"] if library else [])
            rows.append([Text(cell, "dim") for cell in (label, wording.microseconds(score), *ratios, "native")])
    scored_by = f"{wording.score_name(run.protocol.ranking_by, short=True)}\nµs"
    headers = [
        "variant",
        scored_by,
        *(["95%\ninterval"] if spanned else []),
        *(name for name, score in against.items() if score),
        "fidelity",
    ]
    print_grid(console, headers, rows, words=1)


def _interval(run: Run, standing: Standing) -> str:
    """Of the score, where its own rounds show it. The ends are rounded outwards."""
    timed = [result for result in standing.results if result.set == "benchmark"]
    if not standing.score or not rounds_show_noise(timed):
        return ""
    interval = score_interval(timed, noise_for(run), run.protocol.ranking_by)
    return wording.span(*interval) if interval else ""


def _print_times(console: Console, run: Run, timed: list[Standing]) -> None:
    cases, best = cases_of(run, "benchmark"), best_times(run) if len(timed) > 1 else {}
    rows: list[list[Cell]] = [
        [standing.variant, *(_time(standing.result("benchmark", case), best) for case in cases)] for standing in timed
    ]
    for name, label in YARDSTICKS.items():
        if yardstick_score(run, name):
            times = [wording.mean_and_error(getattr(yardsticks_of(run, case), name)) + _UNMARKED for case in cases]
            rows.append([Text(cell, "dim") for cell in (label, *times)])
    print_grid(console, ["µs", *map(case_header, cases)], rows)
    rounds = max((len(result.rounds) for standing in timed for result in standing.results), default=0)
    over = f", over {rounds} processes" if rounds > 1 else " within one process" if rounds else ""
    print_paragraph(
        console, f"Mean ± standard error{over}." + (" * marks the best of a shape." if best else ""), style="dim"
    )
    if any(standing.stand_in and standing.fidelity == "ported" for standing in timed):
        print_paragraph(console, wording.STAND_IN_NOTE, style="dim")


def _print_host_times(console: Console, run: Run, timed: list[Standing]) -> None:
    def cell(result: Result | None) -> Cell:
        if result is None or result.host_time is None or not result.stats:
            return "-"
        return f"{result.host_time / 1e3:.1f} ({result.host_time / result.stats.mean:.0%})"

    cases = cases_of(run, "benchmark")
    rows = [
        [standing.variant, *(cell(standing.result("benchmark", case)) for case in cases)]
        for standing in timed
        if any(result.host_time is not None for result in standing.results)
    ]
    if rows:
        print_grid(console, ["host µs", *map(case_header, cases)], rows)
        print_paragraph(console, "This board counts host time: the part in which the GPU waits for it.", style="dim")


def _time(result: Result | None, best: dict[Shape, float]) -> Cell:
    if result is None:
        return "-"
    if result.status != "pass":
        return verdict_cell(result.status)
    if not result.stats or not ranked_time(result):
        return result.fidelity
    if result.stats.mean == best.get(shape_of(result.case)):
        return Text(wording.mean_and_error(result.stats) + "*", "bold green")
    return wording.mean_and_error(result.stats) + _UNMARKED


def _print_details(console: Console, run: Run, timed: list[Standing]) -> None:
    for standing in timed:
        rows = []
        for result in standing.results:
            if (time := ranked_time(result)) and result.stats:
                found = rates(time, yardsticks_of(run, result.case))
                ratios = (found.times_launch, found.times_read, found.times_library)
                rows.append(
                    [
                        shape_label(result.case),
                        str(result.stats.runs or ""),
                        str(sum(taken.retaken for taken in result.rounds)) if result.rounds else "",
                        *(wording.figure(rate) if rate else "" for rate in (found.tflops, found.gigabytes_per_second)),
                        *(f"{ratio:.2f}×" if ratio else "" for ratio in ratios),
                    ]
                )
        headers = [standing.variant, "samples", "retaken", "TFLOP/s", "GB/s", "launch", "read B", "bf16 GEMM"]
        filled = [index for index in range(len(headers)) if any(row[index] for row in rows)]
        print_grid(console, [headers[index] for index in filled], [[row[index] for index in filled] for row in rows])


def _print_emulated(console: Console, run: Run, ranked: list[Standing]) -> None:
    def cell(result: Result | None) -> Cell:
        if result and result.status != "pass":
            return verdict_cell(result.status)
        return wording.duration(result.stats.mean) if result and result.stats and not ranked_time(result) else "-"

    cases = cases_of(run, "benchmark")
    rows = [
        [standing.variant, *(cell(standing.result("benchmark", case)) for case in cases)]
        for standing in ranked
        if any(result.stats and result.fidelity == "emulated" for result in standing.results)
    ]
    if rows:
        print_grid(console, ["emulated", *map(case_header, cases)], rows)
        print_paragraph(console, wording.EMULATED_NOTE, style="dim")
