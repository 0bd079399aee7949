"""CSV: a row for each result, and one for each variant's score."""

import csv
import io

from harness.analysis.labels import fidelity_words
from harness.analysis.stats.score import largest_error, ranked_time, standings
from harness.model.records import Run, shape_label
from harness.terminal import plain

_TIMES = ("mean", "std", "err", "best", "worst")
COLUMNS = [
    *("run", "created", "commit", "problem", "device", "mode", "flush"),
    *("variant", "fidelity", "set", "shape", "seed", "status", "samples"),
    *(f"{name}_ns" for name in _TIMES),
    *("max_error", "message", "label", "note"),
]


def csv_table(*runs: Run) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    rows = (_shared(run) | row for run in runs for row in _rows(run))
    writer.writerows({name: _as_text(cell) for name, cell in row.items()} for row in rows)
    return text.getvalue()


def _shared(run: Run) -> dict[str, object]:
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
    rows: list[dict[str, object]] = []
    messages = {only.variant: only.message for only in run.scores}
    for standing in standings(run):
        for result in standing.results:
            stats = result.stats if ranked_time(result) else None  # the emulator's wall time is no kernel time
            rows.append(
                {
                    "variant": result.variant,
                    "fidelity": fidelity_words(result.fidelity, result.stand_in),
                    "set": result.set,
                    "shape": shape_label(result.case),
                    "seed": result.case.get("seed"),
                    "status": result.status,
                    "samples": stats.runs if stats else None,
                    **{f"{name}_ns": getattr(stats, name, None) for name in _TIMES},
                    "max_error": largest_error([result]),
                    "message": result.message,
                }
            )
        if standing.score or not standing.results:
            rows.append(
                {
                    "variant": standing.variant,
                    "fidelity": fidelity_words(standing.fidelity, standing.stand_in),
                    "set": "score",
                    "status": standing.status,
                    "mean_ns": standing.score,
                    "message": messages.get(standing.variant),
                }
            )
    return rows


def _as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe goes first."""
    if not isinstance(cell, str):
        return cell
    text = plain(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
