"""Where a search by estimates starts, and what a winner says under other rules."""

import json
import math
import random

import pytest

from harness.analysis.tuning.proposals import propose
from harness.store.tuning import Trial
from harness.worker.own_parameters import own_parameters
from tests.cli import write_variant
from tests.runs import estimate_of
from tests.tuning.subjects import A, run
from tests.tuning.test_declaring import tunable


@pytest.mark.parametrize(
    "body",
    [
        "config = {'rows': 8, 'hint': None, 'other': 1} | {}",
        "rows, hint = 8, None",
        "return __import__('collections').namedtuple('Tiling', 'rows hint')(8, None)",
        "return __import__('dataclasses').make_dataclass('Tiling', ['rows', 'hint'])(8, None)",
    ],
)
def test_a_files_own_parameters_are_seen(body):
    module = {}
    exec(compile(f"def choose():\n    {body}\ndef call():\n    rows = 1\n    choose()", "mine.py", "exec"), module)
    assert own_parameters(module["call"], "mine.py", ["rows", "hint"]) == {"rows": 8, "hint": None}


def test_the_start_is_the_nearest_candidate():
    space = tunable(b"TUNE = {'split': [1, 2, 7], 'hint': ['.cg', None], 'unseen': [1, 2, 3]}\nTUNED = {}")
    assert space.nearest({"split": 6, "hint": None}) == {"split": 7, "hint": None, "unseen": 2}


def test_estimates_lead_from_a_corner_to_a_best_that_is_two_changes_away():
    space = {name: list(range(4)) for name in "abcde"}
    start = dict.fromkeys(space, 0)
    found = 0
    for seed in range(10):
        best = start | dict.fromkeys(random.Random(seed).sample(list(space), 2), 1)
        trials = []
        batch = [start]
        for _ in range(4):
            for params in batch:
                ns = 1e4 * math.exp(0.1 * sum(abs(params[name] - best[name]) for name in space))
                trials.append(Trial(case={}, params=params, status="pass", estimate=estimate_of(ns)))
            batch = propose(space, trials, 4, seed, start)
        found += any(trial.params == best for trial in trials)
    assert found >= 9  # in 13 trials of 1,024


@pytest.mark.parametrize(
    ("stored", "rules", "said"),
    [
        ({}, "serving", "under the leaderboard's rules"),
        ({}, "leaderboard", None),
        ({"rules": "serving"}, "leaderboard", "under the serving rules"),
    ],
)
def test_a_winner_of_other_rules_says_so(tmp_path, stored, rules, said):
    source = "from reference import ref_kernel as custom_kernel\nTUNE = {'hint': [None, '.cg']}\nTUNED = {}"
    write_variant(tmp_path, "mine", source)
    (tmp_path / "harness.yaml").write_text("protocol: {cpu_samples: 3}")
    winner = {"problem": "amd-mxfp4-mm", "path": "mine.py", "case": {"m": 4, "n": 64, "k": 128}, "source_sha256": ""}
    winner |= {"model": "estimated MI355X", "timed_on": "estimated MI355X", "params": {"hint": None}, "mean": 1.0}
    (tmp_path / "tuned.json").write_text(json.dumps({"winners": [winner | stored]}))
    (result,) = run(tmp_path, "bench", "mine.py", "--rules", rules, "--json", shapes=[A]).json["results"]
    assert result["params"] == {"hint": None}
    about_rules = [warning for warning in result["warnings"] if "rules" in warning]
    assert about_rules == ([f"its parameters were tuned {said}, not under this run's"] if said else [])
