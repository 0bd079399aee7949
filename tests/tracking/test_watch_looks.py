"""What a watch concludes from its few short pairs, with noise like that of `hopper` on an H100."""

import math
from collections import Counter

import numpy as np
import pytest

from benchmarks.gate.simulation import NAME, SimulatedSides
from harness.analysis.stats.compare import compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds
from harness.model.records import Round, shape_of
from harness.model.statistics import summarise_rounds
from harness.workflows.gate.decision_loop import decide
from harness.workflows.gate.measuring import QUICK_SAMPLES
from harness.workflows.watch.watching import LOOKS

SHAPES, SAVES = 6, 100
OF_A_PROCESS, OF_A_SIDE, OF_A_SAMPLE = 0.012, 0.002, 0.022


class SampledSides(SimulatedSides):
    """Its times are by [side, pair, shape, sample]."""

    def take_rounds(self, names, until, shapes=None):
        for run, side in zip(self.runs, self._means, strict=True):
            for index, result in enumerate(run.results):
                if not shapes or shape_of(result.case) in shapes[NAME]:
                    result.rounds = [Round(samples=samples, shared=True) for samples in side[:until, index].tolist()]
                    result.stats = summarise_rounds(result.rounds)
        self.pairs = until


def saves(first_shape):
    random, thresholds, size = np.random.default_rng(0), Thresholds.everywhere(0.02), (LOOKS[-1], SHAPES)
    for _ in range(SAVES):
        levels = random.normal(1, OF_A_PROCESS, (*size, 1)) * random.normal(1, OF_A_SIDE, (2, *size, 1))
        times = 6000 * levels * random.normal(1, OF_A_SAMPLE, (2, *size, QUICK_SAMPLES))
        times[1, :, 0] *= first_shape
        sides = SampledSides(times, len(LOOKS))
        decide(sides, {NAME}, thresholds, LOOKS, budget=math.inf)
        yield compare_runs(*sides.runs, thresholds, noise_for(sides.runs[1]))[0].verdict, sides.pairs


def test_an_unchanged_save_is_the_same_and_seldom_needs_over_two_pairs():
    verdicts, pairs = zip(*saves(1), strict=True)
    assert Counter(verdicts) == {"same": SAVES}
    assert sum(count <= 2 for count in pairs) >= 0.9 * SAVES


@pytest.mark.parametrize(("factor", "verdict"), [(1.04, "slower"), (0.95, "faster")])
def test_one_shape_that_changed_is_not_passed_over_by_an_early_look(factor, verdict):
    assert Counter(found for found, _ in saves(factor)) == {verdict: SAVES}
