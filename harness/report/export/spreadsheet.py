"""CSV: a row for each result, and one for each variant's score."""

import csv
import io

from harness.analysis.labels import fidelity_words
from harness.analysis.stats.score import Standing, largest_error, ranked_time, standings
from harness.model.records import Result, Run, shape_label
from harness.terminal import plain

COLUMNS = [
    "run",
    "created",
    "commit",
    "problem",
    "device",
    "mode",
    "flush",
    "variant",
    "fidelity",
    "set",
    "shape",
    "seed",
    "status",
    "samples",
    "mean_ns",
    "std_ns",
    "err_ns",
    "best_ns",
    "worst_ns",
    "max_error",
    "message",
    "label",
    "note",
]


def csv_table(*runs: Run) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for run in runs:
        for row in _rows(run):
            cells = _run_cells(run) | row
            writer.writerow({column: _as_text(cell) for column, cell in cells.items()})
    return text.getvalue()


def _run_cells(run: Run) -> dict[str, object]:
    return {
        "run": run.id,
        "created": run.created,
        "commit": run.git.commit if run.git else None,
        "problem": run.problem,
        "device": run.environment.device,
        "mode": run.protocol.mode,
        "flush": run.protocol.flush,
        "label": run.label,
        "note": "\n".join(note.text for note in run.notes),
    }


def _rows(run: Run) -> list[dict[str, object]]:
    rows = []
    score_messages = {score.variant: score.message for score in run.scores}
    for standing in standings(run):
        rows += [_result_row(result) for result in standing.results]
        if standing.score or not standing.results:
            rows.append(_score_row(standing, score_messages.get(standing.variant)))
    return rows


def _result_row(result: Result) -> dict[str, object]:
    row: dict[str, object] = {
        "variant": result.variant,
        "fidelity": fidelity_words(result.fidelity, result.stand_in),
        "set": result.set,
        "shape": shape_label(result.case),
        "seed": result.case.get("seed"),
        "status": result.status,
        "max_error": largest_error([result]),
        "message": result.message,
    }
    stats = result.stats
    if stats and ranked_time(result):  # The emulator's wall time is not a kernel's time, so it is left out.
        row["samples"] = stats.runs
        row["mean_ns"] = stats.mean
        row["std_ns"] = stats.std
        row["err_ns"] = stats.err
        row["best_ns"] = stats.best
        row["worst_ns"] = stats.worst
    return row


def _score_row(standing: Standing, message: str | None) -> dict[str, object]:
    return {
        "variant": standing.variant,
        "fidelity": fidelity_words(standing.fidelity, standing.stand_in),
        "set": "score",
        "status": standing.status,
        "mean_ns": standing.score,
        "message": message,
    }


def _as_text(cell: object) -> object:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run."""
    if not isinstance(cell, str):
        return cell
    text = plain(cell)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{text}"
    return text
