"""Under the serving rules, the page shows neither the leaderboard's figures nor its words."""

import re

import pytest

from harness.analysis.estimate import PROFILER, estimate
from harness.analysis.estimate_table import estimated_variants
from tests.report.pages import page_of, words_of
from tests.report.situations import estimated_run
from tests.runs import MI355X, make_run

OF_THE_LEADERBOARD = "leaderboard|flush|timer's floor|best credible score|published|harness pack"


def served(run):
    run.protocol.mode = run.protocol.rules = "serving"
    run.protocol.flush = "official" if run.environment.platform.is_gpu else "none"
    for result in run.results:
        if result.estimate:
            result.estimate = estimate(result.launches, PROFILER)
    return run


def estimated():
    return estimated_run({"hip_mfma": 7.0, "asm": 9.0})


def measured():
    times = {"first": [30, 60] * 3, "second": [60, 30] * 3}
    return make_run(times, environment=MI355X, rounds=5, round_noise=0.01, yardsticks=True)


@pytest.mark.parametrize("make", [estimated, measured])
def test_the_page_speaks_only_of_the_serving_rules(tmp_path, make):
    words = words_of(page_of(tmp_path, served(make())))
    assert re.findall(OF_THE_LEADERBOARD, words) == []
    assert "serving rules A time is the sum of a call's kernels" in words


@pytest.mark.parametrize(("make", "command"), [(estimated, "bench"), (measured, "profile first --shape [0-9x]+")])
def test_the_next_steps_keep_the_rules(tmp_path, make, command):
    words = words_of(page_of(tmp_path, served(make())))
    assert re.search(f"harness {command} --rules serving", words)


def test_a_page_of_both_rules_explains_both(tmp_path):
    ranked = make_run({"first": 9.0}, environment=MI355X, number=1)
    words = words_of(page_of(tmp_path, served(measured()), ranked, named=True))
    assert "serving rules A time is" in words
    assert "leaderboard mode Every timed call" in words


@pytest.mark.parametrize(("rules", "rows"), [("serving", 1), ("amd_202602", 0)])
def test_a_profile_on_the_chip_takes_only_estimates_under_its_own_rules(rules, rows):
    on_chip = served(make_run({"asm": 9.0}, environment=MI355X))
    on_cpu = estimated()
    on_cpu.protocol.rules = rules
    on_chip.protocol.mode = on_cpu.protocol.mode = "profile"
    assert len(estimated_variants(on_chip, [on_cpu])) == rows
