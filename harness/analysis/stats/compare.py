"""Ratios of times, with their intervals and verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from msgspec import Struct

from harness.analysis.stats.estimates import Uncertain, centre
from harness.analysis.stats.noise import Noise
from harness.analysis.stats.score import cases_of, ranked_time, score_of
from harness.config.thresholds import Thresholds
from harness.model.records import Case, Ranking, Result, Run, Shape, Stats, shape_label, shape_of

Verdict = Literal["slower", "faster", "same", "undecided"]

FALSE_ALARMS = 0.01  # the chance of any wrong "slower" in a whole comparison
SAME_RISK = 0.05
FEWEST_ROUNDS = 3  # fewer say too little about their own spread
SHARED_NOISE = 0.002  # of a ratio in one process, beyond what its samples show


class Change(Struct, kw_only=True):
    """One shape, or the score. A ratio is new over base, so above 1 is slower."""

    label: str
    case: Case | None  # None for the score
    base: float
    new: float
    ratio: float
    low: float  # the interval, corrected for every variant, shape and look of the comparison
    high: float
    bound: float  # the one-sided 95% upper bound
    threshold: float
    verdict: Verdict
    rounds: tuple[int, int]
    assumed_noise: bool  # a side had too few rounds to show its own
    tail: bool = False  # undecided only because the means, with the rounds that were trimmed, pass the threshold


class Comparison(Struct, kw_only=True):
    """One variant against its counterpart, on the shapes that both have a time for."""

    variant: str
    shapes: list[Change]
    score: Change

    @property
    def changes(self) -> list[Change]:
        return [*self.shapes, self.score]

    @property
    def verdict(self) -> Verdict:
        """A slower shape is not made good by a faster one."""
        verdicts = {change.verdict for change in self.changes}
        if "slower" in verdicts:
            return "slower"
        if "undecided" in verdicts:
            return "undecided"
        return "faster" if "faster" in verdicts else "same"


def compare_runs(base: Run, new: Run, thresholds: Thresholds, noise: Noise, alike: bool = True) -> list[Comparison]:
    """Each variant that has times in both runs. `comparable.obstacles` says whether the runs may be compared at all.
    With `alike`, a shape counts only where its fidelity is the same."""
    before, after = _timed(base), _timed(new)
    bare = {score.variant for score in (*base.scores, *new.scores)}
    matched = {
        name: pairs
        for name, times in before.items()
        if (pairs := _match(times, after.get(name, {}), alike))
        and (name not in bare or len(pairs) == len(times) == len(after[name]))
    }
    pairing = base.pairing if base.pairing and base.pairing.partner == new.id else None
    risk = FALSE_ALARMS / max(1, len(matched)) / (max(1, pairing.looks) if pairing else 1)
    imported = "imported" in (base.origin, new.origin)
    test = _Test(thresholds, noise, risk, paired=bool(pairing), imported=imported, by=new.protocol.ranking_by)
    return [test.compare(name, pairs, by_shape=name not in bare) for name, pairs in matched.items()]


def score_interval(results: Sequence[Result], noise: Noise, by: Ranking = "geom") -> tuple[float, float] | None:
    """The 95% interval around the score of these results' times: a standing's results, or a single one."""
    timed = [result for result in results if ranked_time(result)]
    if not timed:
        return None
    level = _level(timed, noise, by)
    error = max(level.error, _sampling_error(timed[-1:] if by == "last" else timed))
    return Uncertain(math.log(_time(timed, by)), error, level.freedom).bounds(0.025)


def rounds_show_noise(results: Sequence[Result]) -> bool:
    """Whether each of these results' times has enough rounds to show its own noise. A bare score has none."""
    return min((len(result.rounds) for result in results if ranked_time(result)), default=0) >= FEWEST_ROUNDS


def tie(first: Sequence[Result], second: Sequence[Result], noise: Noise, by: Ranking = "geom") -> bool:
    """Whether the 95% interval of the ratio of two scores holds 1. Each side needs a result with a time."""
    levels = [_level([result for result in side if ranked_time(result)], noise, by) for side in (first, second)]
    low, high = (levels[0] - levels[1]).bounds(0.025)
    return low <= 1 <= high


def with_scores_as_results(run: Run) -> list[Result]:
    """The run's results. A bare score stands as one for each shape, so that only their score is real."""
    return run.results + [
        Result(
            variant=bare.variant,
            set="benchmark",
            case=case,
            fidelity="native",
            status=bare.status,
            message=bare.message,
            stats=Stats(mean=bare.score) if bare.score else None,
        )
        for bare in run.scores
        for case in cases_of(run, "benchmark")
    ]


@dataclass(frozen=True)
class _Test:
    thresholds: Thresholds
    noise: Noise
    risk: float  # of a false alarm for one variant at one look
    paired: bool
    imported: bool
    by: Ranking

    def compare(self, variant: str, pairs: list[tuple[Result, Result]], by_shape: bool) -> Comparison:
        """Half of the risk goes to the score, which is the first to show a slowdown of every shape."""
        shapes = [self._change(variant, [base], [new], new.case, self.risk / 2 / len(pairs)) for base, new in pairs]
        score = self._change(variant, [pair[0] for pair in pairs], [pair[1] for pair in pairs], None, self.risk / 2)
        return Comparison(variant=variant, shapes=shapes if by_shape else [], score=score)

    def _change(self, variant: str, base: list[Result], new: list[Result], case: Case | None, risk: float) -> Change:
        before, after = _rounds(base, self.by), _rounds(new, self.by)
        fewest = min(len(before), len(after))
        shared = self.paired and all(
            row.rounds and row.rounds[0].shared and len(row.rounds[0].samples) > 1 for row in (*base, *new)
        )
        if self.paired and len(before) == len(after) >= FEWEST_ROUNDS:
            estimate = centre([late - early for early, late in zip(before, after, strict=True)])
        elif shared:
            error = math.hypot(_sampling_error(base), _sampling_error(new), SHARED_NOISE)
            estimate = Uncertain(
                fmean(after) - fmean(before), error, min(len(row.rounds[0].samples) for row in new) - 1
            )
        else:
            estimate = _level(new, self.noise, self.by) - _level(base, self.noise, self.by)
        ratio, (low, high), (_, bound) = math.exp(estimate.value), estimate.bounds(risk), estimate.bounds(SAME_RISK)
        threshold = self.thresholds.of(variant, case, self.imported)
        times = _time(base, self.by), _time(new, self.by)
        verdict = _verdict(ratio, low, high, bound, 1 + threshold)
        tail = verdict in ("same", "faster") and times[1] / times[0] > 1 + threshold
        return Change(
            label=shape_label(case) if case else "score",
            case=case,
            base=times[0],
            new=times[1],
            ratio=ratio,
            low=low,
            high=high,
            bound=bound,
            threshold=threshold,
            verdict="undecided" if tail else verdict,
            rounds=(len(before), len(after)),
            assumed_noise=fewest < FEWEST_ROUNDS and not shared,
            tail=tail,
        )


def _verdict(ratio: float, low: float, high: float, bound: float, limit: float) -> Verdict:
    if low > 1 and ratio > limit:
        return "slower"
    if high < 1 and ratio < 1 / limit:
        return "faster"
    return "same" if bound < limit else "undecided"


def _timed(run: Run) -> dict[str, dict[Shape, Result]]:
    timed: dict[str, dict[Shape, Result]] = {}
    for result in with_scores_as_results(run):
        if result.set == "benchmark" and ranked_time(result):
            timed.setdefault(result.variant, {})[shape_of(result.case)] = result
    return timed


def _match(base: dict[Shape, Result], new: dict[Shape, Result], alike: bool) -> list[tuple[Result, Result]]:
    pairs = [(result, new[shape]) for shape, result in base.items() if shape in new]
    return [(before, after) for before, after in pairs if not alike or before.fidelity == after.fidelity]


def _time(results: Sequence[Result], by: Ranking) -> float:
    return score_of(filter(None, map(ranked_time, results)), by)


def _rounds(results: Sequence[Result], by: Ranking) -> list[float]:
    """Round by round, the logarithm of the score over the results."""
    means = [[fmean(taken.samples or [0]) for taken in result.rounds] for result in results]
    if any(len(row) < 2 or min(row) <= 0 for row in means):
        return [math.log(_time(results, by))]
    return [math.log(score_of(column, by)) for column in zip(*means, strict=False)]


def _level(results: Sequence[Result], noise: Noise, by: Ranking) -> Uncertain:
    results = results[-1:] if by == "last" else results
    rounds = _rounds(results, by)
    if len(rounds) >= FEWEST_ROUNDS:
        return centre(rounds)
    if by == "mean":  # the longest shapes decide a mean, so the others average none of its noise away
        longest = max(filter(None, map(ranked_time, results)))
        results = [result for result in results if (ranked_time(result) or 0) > longest / 2]
    deviation, freedom = noise.of([shape_of(result.case) for result in results])
    # A mean is never surer than its own samples make it.
    own = math.hypot(*((row.stats.err or 0) / row.stats.mean for row in results if row.stats)) / len(results)
    return Uncertain(fmean(rounds), max(deviation / math.sqrt(len(rounds)), own), freedom)


def _sampling_error(results: Sequence[Result]) -> float:
    """Of the score, from the samples alone. It still holds where a few rounds happen to agree."""
    known = [row.stats for row in results if row.stats]
    return math.hypot(*((each.std or 0) / math.sqrt(each.runs or 1) / each.mean for each in known)) / len(results)
