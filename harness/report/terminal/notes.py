"""The notes under a run's tables: failures, margins, tuned parameters and warnings."""

from rich.console import Console

from harness.analysis.failures import FailureGroup, alike
from harness.analysis.labels import cases_label
from harness.analysis.stats.score import Standing, standings
from harness.model.findings import Diagnosis
from harness.model.records import FAILURES, TIMED_MODES, Result, Run, case_label
from harness.report import wording
from harness.report.terminal.grid import print_paragraph
from harness.report.terminal.tuning import params_label

MAX_LINES = 24
MAP_ROWS = 8
MAX_NAMES = 5  # of the variants that share a note
MAX_CASES = 2  # A warning names this many cases, and counts them if there are more.
# Under a ranking, one sentence stands for every warning of these codes.
_SHORT_WARNINGS = {"load-outside": "a kernel loads out of bounds, which can fault on a GPU"}
# A digit of a diagnosis' map tells how much of its block is wrong, from 0 for nothing to 9 for everything.
_PARTLY_WRONG = "4"
_SHADES = str.maketrans("0123456789", ".+++++++##")


def print_failures(console: Console, run: Run, with_skipped: bool = True) -> None:
    """Print every failure. Cases of one variant that failed alike are printed once, for the smallest of them.

    `with_skipped` includes the variants that are written for another chip.
    """
    for group in alike(result for result in run.results if with_skipped or result.code != "wrong-target"):
        console.print()
        _print_failure(console, run, group)
    for score in run.scores:
        if score.status != "pass":
            console.print()
            print_paragraph(console, f"{score.variant}: {score.status}", style="bold red")
            print_paragraph(console, score.message, indent=2)


def _print_failure(console: Console, run: Run, group: FailureGroup) -> None:
    example = group.example
    failed = example.status in FAILURES
    verdict: str = "refused" if example.code == "shape-refused" else example.status
    if failed and example.official_status == "pass":
        verdict += " (the official check passes)"
    heading = f"{example.variant}: {verdict} on {_where(group.results, run)}"
    print_paragraph(console, heading, style="bold red" if failed else "yellow")

    lines = example.message.splitlines()
    if group.differ:
        lines.insert(1, f"on {case_label(example.case)}, the smallest of these:")
    if len(lines) > MAX_LINES:
        half = MAX_LINES // 2
        lines = [*lines[:half], "[…] `harness show --json` has the whole message", *lines[-half:]]
    print_paragraph(console, "\n".join(lines), indent=2)
    if example.diagnosis and _map_shows_a_place(example.diagnosis):
        _print_map(console, example.diagnosis)


def _map_shows_a_place(diagnosis: Diagnosis) -> bool:
    """Return whether the map would show where the output is wrong, which it does not if errors are all over it."""
    blocks = "".join(diagnosis.map)
    right_blocks = blocks.count("0")
    pattern = diagnosis.patterns[0].code
    if right_blocks == 0 or pattern == "everywhere":
        return False
    if pattern == "scattered":
        return right_blocks >= len(blocks) / 2
    return True


def _print_map(console: Console, diagnosis: Diagnosis) -> None:
    rows = diagnosis.map
    if len(rows) > MAP_ROWS:
        rows = [_merged_rows(rows[start : start + 2]) for start in range(0, len(rows), 2)]
    legend = f"the {diagnosis.rows}x{diagnosis.columns} output (# wrong, + partly, . right):"
    print_paragraph(console, legend, indent=2, style="dim")
    for row in rows:
        console.print(f"  {row.translate(_SHADES)}", markup=False, highlight=False, no_wrap=True, crop=True)


def _merged_rows(rows: list[str]) -> str:
    """Merge rows of a map into one. A block counts as partly wrong where the rows differ."""
    merged = ""
    for digits in zip(*rows, strict=True):
        merged += digits[0] if len(set(digits)) == 1 else _PARTLY_WRONG
    return merged


def print_margins(console: Console, run: Run) -> None:
    """Print what `--edges` and `--seeds` ask for: the smallest case that fails, and how near a pass came to failing."""
    lines = []
    for standing in standings(run):
        failed = [result for result in standing.results if result.status in FAILURES]
        if failed and run.options.edges:
            smallest = case_label(FailureGroup(failed).example.case)
            lines.append(f"{standing.variant}: the smallest case that fails is {smallest}")
        if not failed and run.options.seeds:
            margin = _tolerance_margin(standing)
            if margin:
                lines.append(f"{standing.variant}: {margin}")
    if lines:
        console.print()
        print_paragraph(console, "\n".join(lines))


def _tolerance_margin(standing: Standing) -> str | None:
    """Say how much of its tolerance the variant's worst element used, or return None if no result records that."""
    measured = [result for result in standing.results if result.tolerance_used is not None]
    if not measured:
        return None
    worst = max(measured, key=lambda result: result.tolerance_used or 0)
    if not worst.tolerance_used:
        return "exact on every seed"
    where = f"{case_label(worst.case)} with seed {worst.case.get('seed')}"
    return f"the worst element used {worst.tolerance_used:.0%} of its tolerance, on {where}"


def print_parameters(console: Console, run: Run) -> None:
    tuned = [result for result in run.results if result.params]
    if tuned:
        console.print()
    for result in tuned:
        print_paragraph(console, f"tuned: {result.variant} on {_where([result], run)}: {params_label(result.params)}")


def print_caveats(console: Console, run: Run, with_skipped: bool = False, most: int | None = None) -> None:
    """Print each warning once, with the variants that have it, and say which variants ran with tuned parameters.

    `with_skipped` names the variants that are written for another chip. `most` limits the number of notes. A warning
    that bears on a verdict is always printed, with all of its variants.
    """
    findings: dict[str, list[Result]] = {}
    notes: dict[str, list[Result]] = {}
    unestimated = {result.variant for result in run.results if result.warnings_with("stand-in-unestimated")}
    for result in run.results:
        caveats = _caveats_of(run, result, has_no_estimate=result.variant in unestimated)
        for text, bears_on_verdict in caveats.items():
            groups = findings if bears_on_verdict else notes
            groups.setdefault(text, []).append(result)
    most_common = sorted(notes, key=lambda text: -len(_variants(notes[text])))[:most]

    warnings = list(run.warnings)
    warnings += [f"{_who(results, run, len(results))}: {text}" for text, results in findings.items()]
    warnings += [f"{_who(notes[text], run, MAX_NAMES)}: {text}" for text in most_common]
    if len(notes) > len(most_common):
        warnings.append(f"{len(notes) - len(most_common)} more, which `harness show --details` lists")
    remarks = _skipped_variants(run) if with_skipped else []
    if tuned := _variants([result for result in run.results if result.params]):
        remarks.append(f"{wording.listing(tuned, MAX_NAMES)} ran with tuned parameters, which --details lists.")

    if warnings or remarks:
        console.print()
    for warning in warnings:
        print_paragraph(console, f"warning: {warning}", style="yellow")
    for remark in remarks:
        print_paragraph(console, remark)


def _caveats_of(run: Run, result: Result, has_no_estimate: bool) -> dict[str, bool]:
    """Return the text to show for each of a result's concerns, and whether that concern bears on a verdict.

    A kernel that is not set up, and the lack of an estimate that follows from it, are shown as one warning.
    """
    short = _SHORT_WARNINGS if run.protocol.mode in TIMED_MODES else {}
    codes = result.coded_warnings
    caveats = {}
    for text in result.concerns:
        code = codes[text]
        if code == "stand-in-unestimated" and result.warnings_with("kernel-not-set-up"):
            continue
        shown = short.get(code, text)
        if code == "kernel-not-set-up" and has_no_estimate:
            shown += ". Until then, there is no estimate"
        caveats[shown] = text in result.findings
    return caveats


def _skipped_variants(run: Run) -> list[str]:
    """Return a sentence for each reason why variants were not meant to run on this device."""
    groups: dict[str, list[Result]] = {}
    for result in run.results:
        if result.code == "wrong-target":
            groups.setdefault(result.message, []).append(result)
    return [f"skipped {', '.join(_variants(results))}: {message}" for message, results in groups.items()]


def _variants(results: list[Result]) -> list[str]:
    return list(dict.fromkeys(result.variant for result in results))


def _who(results: list[Result], run: Run, most: int) -> str:
    """Name the variants of these results. For a single variant, add the cases unless they are all of its cases."""
    names = _variants(results)
    if len(names) > 1:
        return wording.listing(names, most)
    if len(results) == sum(result.variant == names[0] for result in run.results):
        return names[0]
    if len(results) > MAX_CASES:
        return f"{names[0]} on {len(results)} cases"
    return f"{names[0]} on {cases_label(results)}"


def print_warnings(console: Console, run: Run) -> None:
    """Print every warning in full for each variant, with its cases. That includes those that are only details."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in run.results:
        for warning in result.warnings:
            if warning not in result.message:  # Otherwise it was already printed with the failure.
                groups.setdefault((result.variant, warning), []).append(result)

    if run.warnings or groups:
        console.print()
    for warning in run.warnings:
        print_paragraph(console, f"warning: {warning}", style="yellow")
    for (variant, warning), results in groups.items():
        text = f"{variant} on {_where(results, run)}: {warning}"
        if warning in results[0].concerns:
            print_paragraph(console, f"warning: {text}", style="yellow")
        else:
            print_paragraph(console, f"detail: {text}", style="dim")


def _where(results: list[Result], run: Run) -> str:
    """Name the cases of these results, which are all of one variant."""
    case_count = sum(result.variant == results[0].variant for result in run.results)
    if len(results) > 1 and len(results) == case_count:
        return f"all {len(results)} cases"
    return cases_label(results)
