"""What an H100 really measured."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.gate.data import load, load_rounds
from benchmarks.gate.simulation import draw, gate, recorded_pairs
from harness.analysis.gate import sequence
from harness.analysis.stats.compare import compare_runs
from harness.analysis.stats.noise import noise_for
from harness.config.thresholds import Thresholds
from harness.store.files import read_run
from tests.cli import ROOT, harness

FORMAT_1 = ROOT / "tests/data/format-1.json"  # never edit or replace this file


def test_a_format_1_run_is_shown(tmp_path):
    shown = harness("show", FORMAT_1, cwd=tmp_path)
    assert "a16wfp4 † pass 13.1 2.01× ported" in shown.said
    assert "a16wfp4 † pass 13.1 2.01× 1.15× ported" in harness("show", FORMAT_1, "--details", cwd=tmp_path).said
    assert max(map(len, shown.out.splitlines())) <= 80


def test_the_default_noise_seldom_calls_one_round_of_the_same_code_slower():
    run, verdicts = read_run(FORMAT_1), []
    for rounds in load_rounds(ROOT / "benchmarks/data/rounds-h100.json").values():
        for base, new in permutations([replace(run, results=taken) for taken in rounds], 2):
            verdicts += [each.verdict for each in compare_runs(base, new, Thresholds.everywhere(0.02), noise_for(new))]
    assert len(verdicts) == 660
    assert verdicts.count("slower") / len(verdicts) < 0.015


def test_real_gates_in_separate_processes_still_give_their_verdicts_by_the_same_look():
    trials = load(ROOT / "tests/data/gates-apart-h100.json").trials
    assert len(trials) > 60
    for trial in trials:
        rounds = np.array([trial.base, trial.new], float)[..., 0].transpose(0, 2, 1)
        right = {"identical": "same", "slowed": "slower"}[trial.kind]
        verdict, pairs = gate(rounds, sequence.looks(32), 0.02)
        assert (verdict, pairs <= len(trial.base[0])) == (right, True)


@pytest.mark.parametrize("variant", ["hopper", "baseline"])
def test_real_rounds_in_one_process_tell_one_percent_from_none_and_those_of_two_do_not(variant):
    pool, random = recorded_pairs(load(ROOT / f"benchmarks/data/gate-h100-{variant}.json")), np.random.default_rng(0)

    def verdicts(shared, factor):
        drawn = (draw(pool, 32, shared, random) * [[[1]], [[factor]]] for _ in range(40))
        return Counter(gate(means, sequence.looks(32), 0.005)[0] for means in drawn)

    assert verdicts(True, 1)["same"] >= 38
    assert verdicts(True, 1.01)["slower"] >= 38
    assert verdicts(False, 1)["same"] < 30
