"""Our verdicts and times beside the official evaluator's, in the terminal."""

from rich.console import Console
from rich.text import Text

from harness.analysis.stats.official import Pair, pairs_by_variant, scores
from harness.analysis.stats.score import ranked_time
from harness.model.records import Result, Run, shape_label
from harness.report import wording
from harness.report.terminal.grid import Cell, print_grid, print_paragraph

MAX_LINES = 8


def print_official(console: Console, run: Run) -> None:
    by_variant = pairs_by_variant(run)
    for variant, pairs in by_variant.items():
        rows = [_row(pair) for pair in pairs]
        ours, theirs = scores(run, variant)
        if ours or theirs:
            label = f"score ({wording.score_name(run.protocol.ranking_by, short=True)})"
            rows.append([label, "", "", *_times(ours, theirs)])
        name = wording.marked(variant, any(pair.ours.stand_in for pair in pairs))
        headers = [name, "our\nverdict", "official\nverdict", "ours\nµs", "official\nµs", "ours over\nofficial"]
        print_grid(console, headers, rows)
        verdicts_differ = any(pair.agree is False for pair in pairs)
        print_paragraph(console, _agreement(pairs), style="bold red" if verdicts_differ else "")
        _print_messages(console, [pair.theirs for pair in pairs])
    if by_variant and not run.environment.platform.is_gpu:
        note = "On a CPU the evaluator's flush is left out, and it checks emulated kernels without timing them."
        print_paragraph(console, note, style="dim")


def _label(result: Result) -> str:
    label = shape_label(result.case)
    return f"test {label}" if result.set == "test" else label


def _row(pair: Pair) -> list[Cell]:
    style = "bold red" if pair.agree is False else ""
    theirs = "not run" if pair.agree is None else pair.theirs.status
    times = _times(ranked_time(pair.ours), ranked_time(pair.theirs))
    return [_label(pair.ours), Text(pair.ours.status, style), Text(theirs, style), *times]


def _times(ours: float | None, theirs: float | None) -> list[Cell]:
    """Return the cells for our time, the evaluator's time, and their difference."""
    return [
        wording.microseconds(ours) if ours else "",
        wording.microseconds(theirs) if theirs else "",
        f"{ours / theirs - 1:+.1%}" if ours and theirs else "",
    ]


def _agreement(pairs: list[Pair]) -> str:
    judged = [pair for pair in pairs if pair.agree is not None]
    differing = sum(not pair.agree for pair in judged)
    outcome = f"DIFFER on {differing} of" if differing else "agree on"
    rest = f"; the evaluator did not run {len(pairs) - len(judged)} more" if len(judged) < len(pairs) else ""
    return f"The verdicts {outcome} {wording.count(len(judged), 'case')}{rest}."


def _print_messages(console: Console, results: list[Result]) -> None:
    """Print each of the evaluator's failures and warnings once."""
    groups: dict[str, list[Result]] = {}
    for result in results:
        if result.status not in ("pass", "unsupported"):
            groups.setdefault(result.message, []).append(result)
    for message, group in groups.items():
        print_paragraph(console, f"official: {group[0].status} on {'; '.join(map(_label, group))}", style="red")
        print_paragraph(console, "\n".join(message.splitlines()[:MAX_LINES]), indent=2)
    warnings = [warning for result in results for warning in result.warnings]
    for warning in dict.fromkeys(warnings):
        print_paragraph(console, f"warning: {warning}", style="yellow")
