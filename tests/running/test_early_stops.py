"""The warning of too few samples, from the real sampler's rounds to the merged result."""

from itertools import count, cycle

import pytest
from msgspec.structs import replace

from harness.model.statistics import summarise_rounds
from harness.worker.timing.sampling import Sampler
from harness.worker.timing.timers import Reading
from harness.workflows.merging import add_result
from tests.runs import CASES, LIMITS, make_run

NOISY = [8000.0, 8400.0]


def sampled(times, limits=LIMITS, seconds_each=0.001):
    """Return the round that the sampler takes of these times, which repeat."""
    clock = count(step=seconds_each)
    readings = cycle(Reading(None, time) for time in times)
    sampler = Sampler(limits, clock=lambda: next(clock))
    while not sampler.done():
        sampler.take(lambda: next(readings))
    return sampler.as_round()


def merged_warnings(*rounds, limits=LIMITS, fidelity="native"):
    run = make_run({"mine": 8.0}, cases=CASES[:1], fidelity=fidelity)
    run.protocol.limits = limits
    template = run.results.pop()
    for taken in rounds:
        add_result(run, replace(template, rounds=[taken], stats=summarise_rounds([taken])))
    [result] = run.results
    return result.warnings_with("few-samples")


# The error of the second round lies exactly on the limit.
@pytest.mark.parametrize("times", [[8096.0], [10688.0, 10656.0, 10656.0]])
def test_the_leaderboards_error_limit_gives_no_warning(times):
    early = sampled(times)
    assert len(early.samples) == 3
    assert merged_warnings(sampled(NOISY), early) == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"max_samples": 5}, "5 samples, at the limit on the number of samples"),
        ({"relative_error": 0.1}, "3 samples, because the settings stop sampling earlier than the default"),
        ({"time_cap": 3e-5}, "4 samples, at the cap of 3e-05 s of measured time"),
        ({"wall_cap": 0.0055}, "6 samples, at the cap of 0.0055 s of wall-clock time"),
    ],
)
def test_any_other_limit_is_named(changes, words):
    limits = replace(LIMITS, **changes)
    assert merged_warnings(sampled(NOISY, limits), limits=limits) == [
        f"round 1 stopped after {words}, so the timing error is only a rough figure"
    ]


def test_one_warning_names_all_the_rounds_that_stopped_alike():
    slow = sampled(NOISY, seconds_each=50)
    [warning] = merged_warnings(slow, sampled(NOISY), slow, sampled([8096.0]))
    assert warning.startswith("rounds 1 and 3 stopped after 3 samples, at the cap of 120 s of wall-clock time")


def test_an_emulated_call_and_a_shared_round_give_no_warning():
    slow = sampled(NOISY, seconds_each=50)
    assert merged_warnings(slow, fidelity="emulated") == []
    assert merged_warnings(replace(slow, shared=True)) == []
