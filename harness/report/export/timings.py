"""The times of a run that another tool may track."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.analysis.labels import fidelity_words
from harness.analysis.stats.score import Standing, cases_of, ranked_time, standings
from harness.errors import NoVerdict
from harness.model.records import Result, Run, Stats, shape_label
from harness.report import wording


@dataclass(frozen=True)
class Timing:
    variant: str
    label: str  # a shape, or the score
    fidelity: str
    stats: Stats
    samples: list[float]


def timing_of(result: Result) -> Timing | None:
    """Return a result's timing, or None if it has no time that may be ranked."""
    if not result.stats or not ranked_time(result):
        return None
    samples = [sample for each_round in result.rounds for sample in each_round.samples]
    fidelity = fidelity_words(result.fidelity, result.stand_in)
    return Timing(result.variant, shape_label(result.case), fidelity, result.stats, samples)


def timings(runs: Sequence[Run]) -> list[tuple[Run, Timing]]:
    """Return every timing of these runs with its run, or raise NoVerdict if there is none.

    Other tools tell series apart by name, so a variant that is in several runs becomes `variant@label` or `variant@id`.
    """
    found = [(run, timing) for run in runs for timing in _timings_of_run(run)]
    if not found:
        which = f"Run {runs[0].id} has no" if len(runs) == 1 else "None of these runs has a"
        raise NoVerdict(f"{which} time that can be exported in this format. Use `--format csv` to export the verdicts.")

    run_ids_by_variant = defaultdict(set)
    for run, timing in found:
        run_ids_by_variant[timing.variant].add(run.id)
    label_uses = Counter(run.label for run in runs)
    named = []
    for run, timing in found:
        if len(run_ids_by_variant[timing.variant]) > 1:
            run_name = run.label if run.label and label_uses[run.label] == 1 else run.id
            timing = replace(timing, variant=f"{timing.variant}@{run_name}")
        named.append((run, timing))
    return named


def left_out(run: Run) -> list[str]:
    """Return a sentence for each variant whose times `timings` does not give in full."""
    unscored = [standing for standing in standings(run) if not standing.score]
    return [f"{standing.variant} has times left out: {_why_left_out(standing)}" for standing in unscored]


def _timings_of_run(run: Run) -> list[Timing]:
    """Return each variant's timings by shape, followed by its score unless that would repeat its only shape."""
    found: list[Timing] = []
    label = f"{wording.score_name(run.protocol.ranking_by, short=True)} of {len(cases_of(run, 'benchmark'))}"
    for standing in standings(run):
        shapes = [timing for timing in map(timing_of, standing.results) if timing]
        found += shapes
        if standing.score and len(shapes) != 1:
            stats = Stats(mean=standing.score, err=_score_error(standing.score, shapes))
            found.append(Timing(standing.variant, label, wording.fidelity_label(standing), stats, [standing.score]))
    return found


def _why_left_out(standing: Standing) -> str:
    if standing.status != "pass":
        return f"its status is '{standing.status}'"
    if standing.fidelity == "emulated":
        return "they are emulated"
    return "it was not timed on every shape"


def _score_error(score: float, shapes: list[Timing]) -> float | None:
    """Return the standard error of the geometric mean, or None unless every shape has a standard error."""
    relative_errors = [shape.stats.err / shape.stats.mean for shape in shapes if shape.stats.err is not None]
    if not shapes or len(relative_errors) < len(shapes):
        return None
    return score * math.hypot(*relative_errors) / len(shapes)
