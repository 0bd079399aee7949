"""Compare times as ratios, with confidence intervals and verdicts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from msgspec import Struct

from harness.analysis.stats.estimates import LogEstimate, centre
from harness.analysis.stats.noise import Noise
from harness.analysis.stats.score import cases_of, ranked_time, score_of
from harness.config.thresholds import Thresholds
from harness.model.records import Case, Ranking, Result, Run, Shape, Stats, case_label, shape_label, shape_of

Verdict = Literal["slower", "faster", "same", "undecided"]

FALSE_ALARMS = 0.01  # the chance of any wrong "slower" in a whole comparison
SAME_RISK = 0.05  # the chance of a "same" for a change that is right at the threshold
TAIL_OF_95 = 0.025  # the chance that the truth lies beyond one end of a 95% interval
FEWEST_ROUNDS = 3  # Fewer rounds say too little about their own spread.
SHARED_NOISE = 0.002  # the noise of a ratio within one process, beyond what its samples show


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

    @property
    def title(self) -> str:
        """The label, after the name of the shape's layer if it has one."""
        return case_label(self.case) if self.case else self.label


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
        """The worst verdict of any shape or of the score."""
        return worst_verdict(change.verdict for change in self.changes)


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return a variant's verdict, given those of its shapes. A faster shape does not make up for a slower one."""
    found = set(verdicts)
    if "slower" in found:
        return "slower"
    if "undecided" in found:
        return "undecided"
    return "faster" if "faster" in found else "same"


def compare_runs(base: Run, new: Run, thresholds: Thresholds, noise: Noise, alike: bool = True) -> list[Comparison]:
    """Return a comparison for each variant that has times in both runs.

    With `alike`, a shape counts only if its fidelity is the same in both. `comparable.obstacles` says whether the runs
    may be compared at all.
    """
    base_results = _timed_results(base)
    new_results = _timed_results(new)
    score_only = {score.variant for score in (*base.scores, *new.scores)}
    matched = {}
    for variant, before in base_results.items():
        after = new_results.get(variant, {})
        pairs = _pair_by_shape(before, after, alike)
        # A score without times can be compared only with a score over exactly the same shapes.
        same_shapes = len(pairs) == len(before) == len(after)
        if pairs and (same_shapes or variant not in score_only):
            matched[variant] = pairs

    pairing = base.pairing if base.pairing and base.pairing.partner == new.id else None
    looks = max(1, pairing.looks) if pairing else 1
    test = _RatioTest(
        thresholds,
        noise,
        risk=FALSE_ALARMS / max(1, len(matched)) / looks,
        paired=pairing is not None,
        imported="imported" in (base.origin, new.origin),
        by=new.protocol.ranking_by,
    )
    return [test.compare(variant, pairs, by_shape=variant not in score_only) for variant, pairs in matched.items()]


def score_interval(results: Sequence[Result], noise: Noise, by: Ranking = "geom") -> tuple[float, float] | None:
    """Return the 95% interval around the score of one variant's results, or None if none of them has a time."""
    timed = _with_times(results)
    if not timed:
        return None
    from_rounds = _estimate_log_score(timed, noise, by)
    scored = timed[-1:] if by == "last" else timed
    error = max(from_rounds.error, _sampling_error(scored))
    return LogEstimate(math.log(_score(timed, by)), error, from_rounds.freedom).bounds(TAIL_OF_95)


def rounds_show_noise(results: Sequence[Result]) -> bool:
    """Return whether there are times, and each has enough rounds to show its own noise. An imported score has none."""
    return min((len(result.rounds) for result in _with_times(results)), default=0) >= FEWEST_ROUNDS


def tie(first: Sequence[Result], second: Sequence[Result], noise: Noise, by: Ranking = "geom") -> bool:
    """Return whether the 95% interval of the ratio of two scores includes 1. Each side needs a result with a time."""
    first_score = _estimate_log_score(_with_times(first), noise, by)
    second_score = _estimate_log_score(_with_times(second), noise, by)
    low, high = (first_score - second_score).bounds(TAIL_OF_95)
    return low <= 1 <= high


def with_scores_as_results(run: Run) -> list[Result]:
    """Return the run's results, followed by made-up results for each variant of which only a score was imported.

    Such a variant gets its score as its time on every shape. So the score of those results is real, but no time is.
    """
    results = list(run.results)
    for score in run.scores:
        for case in cases_of(run, "benchmark"):
            result = Result(
                variant=score.variant,
                set="benchmark",
                case=case,
                fidelity="native",
                status=score.status,
                message=score.message,
                stats=Stats(mean=score.score) if score.score else None,
            )
            results.append(result)
    return results


@dataclass(frozen=True)
class _RatioTest:
    """The statistical test of one comparison of two runs."""

    thresholds: Thresholds
    noise: Noise
    risk: float  # the chance of a false alarm for one variant at one look
    paired: bool  # whether a gate took the rounds of the two runs in pairs
    imported: bool
    by: Ranking

    def compare(self, variant: str, pairs: list[tuple[Result, Result]], by_shape: bool) -> Comparison:
        """Test one variant's score and, with `by_shape`, each of its shapes.

        Half of the risk goes to the score, which is the first to show a slowdown of every shape.
        """
        shapes = []
        if by_shape:
            shape_risk = self.risk / 2 / len(pairs)
            shapes = [self._change(variant, [base], [new], new.case, shape_risk) for base, new in pairs]
        all_base = [base for base, _ in pairs]
        all_new = [new for _, new in pairs]
        score = self._change(variant, all_base, all_new, None, self.risk / 2)
        return Comparison(variant=variant, shapes=shapes, score=score)

    def _change(self, variant: str, base: list[Result], new: list[Result], case: Case | None, risk: float) -> Change:
        """Test one shape, or the score if `case` is None."""
        base_rounds = _log_scores_by_round(base, self.by)
        new_rounds = _log_scores_by_round(new, self.by)
        enough_rounds = min(len(base_rounds), len(new_rounds)) >= FEWEST_ROUNDS
        shared_worker = self.paired and all(_sampled_in_shared_worker(result) for result in (*base, *new))
        if self.paired and enough_rounds and len(base_rounds) == len(new_rounds):
            log_ratio = centre([after - before for before, after in zip(base_rounds, new_rounds, strict=True)])
        elif shared_worker:
            # Both sides ran in one process, so the noise between processes cancels, and the samples give the error.
            error = math.hypot(_sampling_error(base), _sampling_error(new), SHARED_NOISE)
            freedom = min(len(result.rounds[0].samples) for result in new) - 1
            log_ratio = LogEstimate(fmean(new_rounds) - fmean(base_rounds), error, freedom)
        else:
            log_ratio = _estimate_log_score(new, self.noise, self.by) - _estimate_log_score(base, self.noise, self.by)

        ratio = math.exp(log_ratio.value)
        low, high = log_ratio.bounds(risk)
        _, bound = log_ratio.bounds(SAME_RISK)
        threshold = self.thresholds.of(variant, case, self.imported)
        verdict = _verdict(ratio, low, high, bound, limit=1 + threshold)
        # The ratio leaves out trimmed rounds. If they put the plain means over the threshold, the change cannot pass.
        base_time = _score(base, self.by)
        new_time = _score(new, self.by)
        tail = verdict in ("same", "faster") and new_time / base_time > 1 + threshold
        return Change(
            label=shape_label(case) if case else "score",
            case=case,
            base=base_time,
            new=new_time,
            ratio=ratio,
            low=low,
            high=high,
            bound=bound,
            threshold=threshold,
            verdict="undecided" if tail else verdict,
            rounds=(len(base_rounds), len(new_rounds)),
            assumed_noise=not enough_rounds and not shared_worker,
            tail=tail,
        )


def _verdict(ratio: float, low: float, high: float, bound: float, limit: float) -> Verdict:
    """Return the verdict on a ratio, given its interval, its one-sided upper bound, and the ratio at the threshold."""
    if low > 1 and ratio > limit:
        return "slower"
    if high < 1 and ratio < 1 / limit:
        return "faster"
    return "same" if bound < limit else "undecided"


def _sampled_in_shared_worker(result: Result) -> bool:
    """Return whether the result's first round shared its worker with the other side, and has several samples."""
    if not result.rounds:
        return False
    return bool(result.rounds[0].shared) and len(result.rounds[0].samples) > 1


def _with_times(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if ranked_time(result)]


def _timed_results(run: Run) -> dict[str, dict[Shape, Result]]:
    """Return the benchmark results that have a time, by variant and shape."""
    timed: dict[str, dict[Shape, Result]] = {}
    for result in with_scores_as_results(run):
        if result.set == "benchmark" and ranked_time(result):
            timed.setdefault(result.variant, {})[shape_of(result.case)] = result
    return timed


def _pair_by_shape(base: dict[Shape, Result], new: dict[Shape, Result], alike: bool) -> list[tuple[Result, Result]]:
    pairs = [(result, new[shape]) for shape, result in base.items() if shape in new]
    return [(before, after) for before, after in pairs if not alike or before.fidelity == after.fidelity]


def _score(results: Sequence[Result], by: Ranking) -> float:
    return score_of(filter(None, map(ranked_time, results)), by)


def _log_scores_by_round(results: Sequence[Result], by: Ranking) -> list[float]:
    """Return the logarithm of the results' score in each round.

    If a result has fewer than two rounds, or a round without a positive mean, the overall score is the only round.
    """
    means_by_result = [[fmean(taken.samples or [0]) for taken in result.rounds] for result in results]
    if any(len(means) < 2 or min(means) <= 0 for means in means_by_result):
        return [math.log(_score(results, by))]
    return [math.log(score_of(means, by)) for means in zip(*means_by_result, strict=False)]


def _estimate_log_score(results: Sequence[Result], noise: Noise, by: Ranking) -> LogEstimate:
    """Return the logarithm of the results' score. Its error comes from the rounds or, with too few, from `noise`."""
    if by == "last":
        results = results[-1:]
    rounds = _log_scores_by_round(results, by)
    if len(rounds) >= FEWEST_ROUNDS:
        return centre(rounds)
    if by == "mean":  # The longest shapes decide a mean, so the others average none of its noise away.
        longest = max(filter(None, map(ranked_time, results)))
        results = [result for result in results if (ranked_time(result) or 0) > longest / 2]
    deviation, freedom = noise.of([shape_of(result.case) for result in results])
    # A mean is never surer than its own samples make it.
    relative_errors = [(result.stats.err or 0) / result.stats.mean for result in results if result.stats]
    own_error = math.hypot(*relative_errors) / len(results)
    return LogEstimate(fmean(rounds), max(deviation / math.sqrt(len(rounds)), own_error), freedom)


def _sampling_error(results: Sequence[Result]) -> float:
    """Return the relative standard error of the score, from the samples alone.

    This still holds where a few rounds happen to agree.
    """
    all_stats = [result.stats for result in results if result.stats]
    relative_errors = [(stats.std or 0) / math.sqrt(stats.runs or 1) / stats.mean for stats in all_stats]
    return math.hypot(*relative_errors) / len(results)
