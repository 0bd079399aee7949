"""Print what `harness tune` found, by timing candidates or by pruning them."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console

from harness.analysis.tuning.finals import Final
from harness.model.records import Case, case_label
from harness.report import estimate_text, wording
from harness.report.terminal.grid import print_grid, print_paragraph
from harness.store.tuning import Params, Study, Trial

SHOWN_CAUSES = 5
MAX_CAUSE = 200  # characters


def params_label(params: Params) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items()) or "as written"


def print_finals(console: Console, study: Study, finals: Sequence[Final], size: int) -> None:
    """Print the winner of each shape. `size` is the number of candidates for a shape."""
    where = f"{wording.device_label(study.environment)}, {wording.protocol_label(study.protocol)}"
    print_paragraph(console, f"{study.variant}: {size} candidates per shape. Times on {where}")
    headers = ["shape", "tried", "failed", "current\nµs", "winner\nµs", "change", ""]
    print_grid(console, headers, [_final_row(study, final) for final in finals], words=1)
    _print_stand_in_legend(console, study, [final.case for final in finals])
    console.print()
    for final in finals:
        if final.winner:
            print_paragraph(console, f"{case_label(final.case)}: {params_label(final.params)}")
    unsettled = [case_label(final.case) for final in finals if not final.settled]
    if unsettled:
        print_paragraph(
            console,
            f"On {', '.join(unsettled)}, a finalist looks faster than the winner, but its rounds did not prove it. "
            "Tune again, with a larger --budget or on a quieter machine.",
            style="yellow",
        )
    _print_causes(console, [trial for final in finals for trial in study.on(final.case)])


def _final_row(study: Study, final: Final) -> list[str]:
    tried = [trial for trial in study.on(final.case) if trial.params]
    failed = [trial for trial in tried if trial.status != "pass"]
    old = final.incumbent.mean
    new = final.winner.mean if final.winner else None
    if not new:
        verdict = "all failed"
    elif final.winner is final.incumbent:
        verdict = "current stays"
    else:
        verdict = "new winner"
    return [
        _marked_shape(study, final.case),
        str(len(tried)),
        str(len(failed)),
        wording.microseconds(old) if old else "failed",
        wording.microseconds(new) if new else "failed",
        f"{new / old - 1:+.1%}" if old and new and new != old else "-",
        verdict,
    ]


def print_pruning(console: Console, study: Study, cases: Sequence[Case], size: int, ranks: int) -> None:
    """Print how many candidates of each shape survive compiling, and list the best `ranks` by their estimates."""
    print_paragraph(console, f"{study.variant}: {size} candidates per shape, compiled for gfx950. Nothing was timed.")
    rows = []
    for case in cases:
        statuses = Counter(trial.status for trial in study.on(case))
        not_reached = size - statuses.total()
        spilling = statuses["pruned"]
        surviving = statuses["pass"]
        refused = statuses.total() - spilling - surviving
        rows.append([_marked_shape(study, case), str(not_reached), str(refused), str(spilling), str(surviving)])
    print_grid(console, ["shape", "not tried", "refused\nor wrong", "spill\nregisters", "remain"], rows)
    _print_best_estimates(console, study, cases, ranks)
    _print_stand_in_legend(console, study, cases)

    without_estimate = [trial for case in cases for trial in study.survivors(case) if trial.message]
    if without_estimate:
        cause = _cause(without_estimate[0])
        print_paragraph(
            console, f"{len(without_estimate)} candidate(s) have no estimate, and are ranked last. One cause: {cause}"
        )
    _print_causes(console, [trial for case in cases for trial in study.on(case)])


def _print_best_estimates(console: Console, study: Study, cases: Sequence[Case], ranks: int) -> None:
    rows = []
    for case in cases:
        for place, trial in enumerate(study.survivors(case)[:ranks], 1):
            if trial.estimate:
                time = wording.microseconds(trial.estimate.ns)
                span = estimate_text.span(trial.estimate)
                # Only the first column is repeated when the table is split, so it has to name the candidate.
                name = f"{_marked_shape(study, case)} #{place}"
                rows.append([name, time, span, params_label(trial.params)])
    if rows:
        print_grid(console, ["shape, rank", f"{estimate_text.TITLE}\nµs", "range", "parameters"], rows, words=1)
        print_paragraph(console, "Estimated from counts of the emulated machine code, and not measured.", style="dim")


def _marked_shape(study: Study, case: Case) -> str:
    return wording.marked(case_label(case), study.used_stand_in(case))


def _print_stand_in_legend(console: Console, study: Study, cases: Sequence[Case]) -> None:
    if any(study.used_stand_in(case) for case in cases):
        print_paragraph(console, wording.STAND_IN_LEGEND, style="dim")


def _print_causes(console: Console, trials: list[Trial]) -> None:
    """Print the most common reasons why trials did not pass, each with an example."""
    by_cause: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.status != "pass":
            by_cause.setdefault(f"{trial.status}: {_cause(trial)}", []).append(trial)
    most_common = sorted(by_cause, key=lambda cause: -len(by_cause[cause]))[:SHOWN_CAUSES]
    for cause in most_common:
        example = by_cause[cause][0]
        console.print()
        print_paragraph(console, f"{len(by_cause[cause])} × {cause}")
        print_paragraph(console, f"such as {case_label(example.case)} {params_label(example.params)}", indent=4)
    console.print()


def _cause(trial: Trial) -> str:
    """Return the start of the first line of a trial's message."""
    return wording.truncated(trial.message.partition("\n")[0], MAX_CAUSE)
