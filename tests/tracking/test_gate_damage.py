"""However a stored NEW is damaged, the gate does not exit 0."""

import copy
import random

import pytest

from harness.cli import cli
from harness.model.records import Pairing, Stats
from harness.model.statistics import summarise
from tests.cli import harness
from tests.runs import CASES, make_run, store
from tests.tracking.repository import Repository

GUARDS = ["memory", "ordering", "subclass", "inputs", "tampering"]


def slow_down(row, factor, rounds=None):
    for taken in row.rounds if rounds is None else rounds:
        taken.samples = [sample * factor for sample in taken.samples]
    row.stats = summarise([sample for taken in row.rounds for sample in taken.samples])


def slower_shape(run, row, dice):
    slow_down(row, dice.uniform(1.04, 3))


def slower_variant(run, row, dice):
    factor = dice.uniform(1.04, 3)
    for each in run.results:
        slow_down(each, factor if each.variant == row.variant else 1)


def slow_tail(run, row, dice):
    slow_down(row, dice.uniform(3, 8), dice.sample(row.rounds, dice.randint(1, max(1, len(row.rounds) // 8))))


def slow_tail_under_a_gain(run, row, dice):
    slow_down(row, 0.9)
    slow_down(row, 9, row.rounds[: max(1, len(row.rounds) // 8)])


def slow_rounds_at_the_end(run, row, dice):
    row.rounds += copy.deepcopy(row.rounds)
    slow_down(row, 1.5, row.rounds[len(row.rounds) // 2 :])


def slower_mean_alone(run, row, dice):
    row.stats = Stats(mean=row.stats.mean * dice.uniform(1.04, 3))


def failing(run, row, dice):
    row.status = dice.choice(["fail", "error", "timeout", "unsupported"])


def failing_newcomer(run, row, dice):
    run.results.append(twin := copy.deepcopy(row))
    twin.variant, twin.status = "newcomer", dice.choice(["fail", "error", "timeout"])


def failed_by_the_evaluator(run, row, dice):
    run.official.append(twin := copy.deepcopy(row))
    twin.status = "fail"


def overreading(run, row, dice):
    row.warn("mine.py:7 loads outside b_ptr: 0 here, anything or a fault on a GPU", "load-outside")


def missing_shape(run, row, dice):
    run.results = [each for each in run.results if each is not row]


def missing_variant(run, row, dice):
    run.results = [each for each in run.results if each.variant != row.variant]


def renamed_shape(run, row, dice):
    row.case = {**row.case, "m": 5}


def missing_time(run, row, dice):
    for each in run.results if dice.random() < 0.3 else [row]:
        each.stats, each.rounds = None, []


def impossible_time(run, row, dice):
    row.stats = Stats(mean=dice.choice([0.0, -1.0]))


def emulated(run, row, dice):
    row.fidelity = "emulated"


def incomplete(run, row, dice):
    run.complete = False


def loosened_tolerance(run, row, dice):
    setattr(run.protocol, dice.choice(["rtol", "atol"]), dice.choice([0.011, 0.5, 1000]))


def guards_off(run, row, dice):
    run.protocol.guards_off = dice.sample(GUARDS, dice.randint(1, 5))


def another_check(run, row, dice):
    run.protocol.problem_sha256 = "0" * 64


def duplicated(run, row, dice):
    run.results.insert(dice.randint(0, len(run.results)), copy.deepcopy(row))
    dice.choice([failing, slower_shape, impossible_time])(run, row, dice)


DAMAGE = [
    *(slower_shape, slower_variant, slow_tail, slow_tail_under_a_gain, slow_rounds_at_the_end, slower_mean_alone),
    *(failing, failing_newcomer, failed_by_the_evaluator, overreading),
    *(missing_shape, missing_variant, renamed_shape, missing_time, impossible_time, emulated, incomplete),
    *(loosened_tolerance, guards_off, another_check, duplicated),
]


def sound_pair(dice, rounds):
    options = {"rounds": rounds, "round_noise": 0.001, "samples": 2, "cases": CASES[:3], "seed": dice.getrandbits(16)}
    base, new = (make_run({"a": 10.0, "b": 20.0}, number=number, **options) for number in (0, 1))
    for run in (base, new):
        run.protocol.rtol = run.protocol.atol = 0.01
    if dice.random() < 0.5:
        base.pairing = Pairing(side="base", partner=new.id, looks=7)
    return base, new


@pytest.mark.parametrize("damage", DAMAGE, ids=lambda damage: damage.__name__)
def test_a_damaged_new_never_passes(tmp_path, monkeypatch, damage):
    monkeypatch.chdir(tmp_path)

    def gate(*runs, flags=()):
        return cli.main(["gate", *map(str, store(tmp_path / "stored", *runs)), *flags], standalone_mode=False)

    dice = random.Random(damage.__name__)
    for rounds in (3, 4, 8, 16, 32, 32):
        base, new = sound_pair(dice, rounds)
        assert gate(base, new) == 0
        row, other = dice.choice(new.results[:3]), dice.choice(new.results[3:])
        if dice.random() < 0.25:
            dice.choice([slow_tail, failing, guards_off, overreading])(new, other, dice)
        damage(new, row, dice)
        assert gate(base, new, flags=["--require-timing"] * dice.randint(0, 1)) in (1, 3)


def test_a_tail_is_named_and_a_loosened_check_is_not_said_to_be_bases(tmp_path):
    base, new = sound_pair(random.Random(0), 32)
    slow_down(new.results[0], 5, new.results[0].rounds[::8])
    done = harness("gate", *store(tmp_path, base, new), cwd=tmp_path)
    assert (done.code, "mean 1.50" in done.said, "a few slow rounds" in done.said) == (3, True, True)
    repository = Repository(tmp_path)
    base.git.commit = repository.commit("Start", {"harness.yaml": "gate: {threshold: 2%}"})
    repository.write({"harness.yaml": "tolerance: {atol: 1000}"})
    new.protocol.atol = 1000
    done = repository.harness("gate", *store(tmp_path, base, new))
    assert (done.code, "atol 1000 against 0.01" in done.said, "were used" in done.said) == (3, True, False)
