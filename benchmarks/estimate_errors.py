"""Say how far estimates are from real times, and what the gate makes of real pairs. estimate_fit.py uses this."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.estimate_times import TUNER, Timed
from harness.analysis.difference import difference, distance
from harness.analysis.gate.estimates import judge_estimates
from harness.model.launches import Estimate
from harness.model.records import Result
from harness.problem.spec import BUILT_IN

CLOSE = (1.05, 1.2)  # the ratios of two real times between which a pair is close
CLEAR = 1.1  # the ratio from which the gate should tell an improvement from a slowdown


class Prediction(NamedTuple):
    real: Timed
    estimate: Estimate

    @property
    def ratio(self) -> float:
        return self.estimate.ns / self.real.ns


Pair = tuple[Prediction, Prediction]  # the really faster one, and the slower


def pairs_of(predictions: Sequence[Prediction]) -> Iterator[Pair]:
    """Yield each pair of one author's times on one shape and in one mode."""
    alike = defaultdict(list)
    for prediction in sorted(predictions, key=lambda prediction: prediction.real.ns):
        real = prediction.real
        alike[real.group, real.shape, real.mode].append(prediction)
    for group in alike.values():
        yield from itertools.combinations(group, 2)


def real_ratio(pair: Pair) -> float:
    return pair[1].real.ns / pair[0].real.ns


def share_in_order(pairs: Sequence[Pair]) -> str:
    """Return how many of the pairs are estimated in the right order. Equal estimates are not."""
    if not pairs:
        return ""
    return f"{fmean(faster.estimate.ns < slower.estimate.ns for faster, slower in pairs):.1%} of {len(pairs):,}"


def print_errors(rows: Mapping[str, Sequence[Prediction]]) -> None:
    print("| left out | times | median error | nine in ten | pairs 5 to 20% apart in the right order | further apart |")
    print("|---|---|---|---|---|---|")
    for title, predictions in rows.items():
        median, most = np.quantile([abs(prediction.ratio - 1) for prediction in predictions], [0.5, 0.9])
        pairs = list(pairs_of([prediction for prediction in predictions if prediction.real.mode != TUNER]))
        close = share_in_order([pair for pair in pairs if CLOSE[0] <= real_ratio(pair) <= CLOSE[1]])
        far = share_in_order([pair for pair in pairs if real_ratio(pair) > CLOSE[1]])
        print(f"| {title} | {len(predictions):,} | {median:.1%} | {most:.1%} | {close} | {far} |")


def print_ranges(predictions: Sequence[Prediction]) -> None:
    """Print by what factor the predictions miss, and how many real times lie in the stated range."""
    kinds = {
        "without library calls": [each for each in predictions if "library" not in each.estimate.by_cause],
        "with library calls": [each for each in predictions if "library" in each.estimate.by_cause],
        "of kernels that spill": [each for each in predictions if "spills" in each.estimate.by_cause],
    }
    for kind, chosen in kinds.items():
        if not chosen:
            continue
        factors = [max(each.ratio, 1 / each.ratio) for each in chosen]
        held = fmean(each.estimate.low <= each.real.ns <= each.estimate.high for each in chosen)
        within = f"nine in ten are within a factor of {np.quantile(factors, 0.9):.3f}, and all of {max(factors):.2f}"
        print(f"Of {len(chosen)} times {kind}, {within}. The stated range holds {held:.1%}.")


def print_pairs(predictions: Sequence[Prediction]) -> None:
    """Print how well the range of a difference holds, and the gate's verdicts on pairs that clearly differ."""
    pairs = list(pairs_of(predictions))
    by_author = defaultdict(list)
    for pair in pairs:
        if distance(pair[0].estimate, pair[1].estimate):
            by_author[pair[0].real.group].append(pair)
            by_author["all"].append(pair)
    for author, own in sorted(by_author.items()):
        held = fmean(range_holds(pair) for pair in own)
        print(f"{author}: of {len(own):,} pairs that differ, the range holds {held:.1%}.")

    print_verdicts("one shape", [[pair] for pair in pairs])
    by_sources = defaultdict(list)
    for pair in pairs:
        ordered = sorted(pair, key=lambda prediction: prediction.real.source)
        by_sources[ordered[0].real.source, ordered[1].real.source].append((ordered[0], ordered[1]))
    print_verdicts("all shapes that both have", [shapes for shapes in by_sources.values() if len(shapes) > 1])


def range_holds(pair: Pair) -> bool:
    change = difference(pair[0].estimate, pair[1].estimate)
    assert change
    return change.low <= real_ratio(pair) <= change.high


def print_verdicts(title: str, comparisons: Sequence[Sequence[Pair]]) -> None:
    """Gate both ways each comparison of two sources whose real scores are clearly apart."""
    improvements = Counter[str]()
    slowdowns = Counter[str]()
    for pairs in comparisons:
        faster, slower = sorted(zip(*pairs, strict=True), key=real_score)
        if real_score(slower) >= CLEAR * real_score(faster):
            improvements[gate(slower, faster)] += 1
            slowdowns[gate(faster, slower)] += 1
    for kind, verdicts in (("improvements", improvements), ("slowdowns", slowdowns)):
        shares = ", ".join(f"{count / verdicts.total():.1%} {verdict}" for verdict, count in verdicts.most_common())
        print(f"The gate on {title}, {verdicts.total():,} real {kind}: {shares}.")


def real_score(predictions: Sequence[Prediction]) -> float:
    return geometric_mean(prediction.real.ns for prediction in predictions)


def gate(base: Sequence[Prediction], new: Sequence[Prediction]) -> str:
    judged = judge_estimates([as_result(each) for each in base], [as_result(each) for each in new])
    return "heavier" if judged.losses else str(judged.verdict)


def as_result(prediction: Prediction) -> Result:
    return Result(
        variant="submission",
        set="benchmark",
        case=BUILT_IN.parse_shape(prediction.real.shape),
        fidelity="emulated",
        status="pass",
        launches=prediction.real.launches,
        estimate=prediction.estimate,
    )
