"""Both sides in one worker: when that is allowed, and that nothing which acts on the whole process cancels out."""

import json
import math
import random
import subprocess
from collections import Counter

import pytest

from harness.analysis.gate.interference import interference, slowed_since
from harness.model.records import Result, Round, shape_of
from harness.model.sharing import SharedRound
from harness.model.statistics import summarise_rounds
from harness.worker.timing.sampling import turn_order
from tests.cli import harness
from tests.tracking.repository import FAST, SLOW, kernel, outcomes, settings, verdicts

TIMED = ("--device", "cpu", "--cpu-times", "--json")


def gate(folder, base, new, *flags):
    (folder / "harness.yaml").write_text(settings(gate="max_pairs: 8"))
    (folder / "old.py").write_text(base)
    (folder / "new.py").write_text(new)
    return harness("gate", "old.py", "new.py", *TIMED, *flags, cwd=folder, env={"OMP_NUM_THREADS": 1})


def why_apart(done):
    return " ".join(note for note in done.json["notes"] if "separate processes" in note)


@pytest.mark.parametrize("mode", ["leaderboard", "benchmark"])
def test_the_sides_take_turns_in_one_process_in_both_load_orders(tmp_path, mode):
    log = "import aiter, os\nos.environ['SAME'] = '1'\ndef note(what): os.system(f'echo {os.getpid()} {what} >> log')\n"
    sources = [kernel(f"note('{name}') or {delay}", log) for name, delay in (("A", FAST), ("B", SLOW))]

    done = gate(tmp_path, *sources, "--mode", mode)

    assert (done.code, outcomes(done), why_apart(done)) == (1, {"new": "slower"}, ""), done.said
    calls = {}
    for process, side in map(str.split, (tmp_path / "log").read_text().splitlines()):
        calls[process] = calls.get(process, "") + side
    shared = [order for order in calls.values() if len(set(order)) == 2]
    assert "".join(order[0] for order in shared[:4]) == "ABAB"
    assert mode == "benchmark" or all("ABBAAB" in order or "BAABBA" in order for order in shared)
    for path in (tmp_path / "results").glob("*.json"):
        rounds = json.loads(path.read_text())["results"][0]["rounds"]
        assert [(len(taken["samples"]), taken["shared"]) for taken in rounds] == [(3, True)] * len(shared)


# Both sides have the same kernel, whose delay is a piece of shared state. Only NEW's import changes it.
WHOLE_PROCESS = {
    "environment variable": ("import os", "float(os.environ.get('DELAY', {fast}))", "os.environ['DELAY'] = '{slow}'"),
    "environment variable DELAY": (
        "import ctypes, os\nlibc = ctypes.CDLL(None)",
        "{slow} if libc.getenv(b'DELAY') else {fast}",
        "os.putenv('DELAY', '1')",
    ),
    "torch.backends.cudnn.benchmark": (
        "import torch",
        "{slow} if torch.backends.cudnn.benchmark else {fast}",
        "torch.backends.cudnn.benchmark = True",
    ),
    "torch.hub.ENV_TORCH_HOME": (
        "import torch.hub\nhub = torch.hub",
        "{fast} if hub.ENV_TORCH_HOME else {slow}",
        "setattr(hub, 'ENV_TORCH_HOME', '')",
    ),
    "set_warn_always": (
        "import torch",
        "{slow} if torch.is_warn_always_enabled() else {fast}",
        "from torch import set_warn_always\nset_warn_always(True)",
    ),
    "time changes when the other is loaded": (  # nothing that a worker looks at shows this one
        "import gc",
        "{fast} if gc.isenabled() else {slow}",
        "gc.disable()",
    ),
}


@pytest.mark.parametrize(
    "cause", [pytest.param(cause, marks=[pytest.mark.slow] * (index > 0)) for index, cause in enumerate(WHOLE_PROCESS)]
)
def test_a_slowdown_of_the_whole_process_is_caught(tmp_path, cause):
    before, delay, change = (text.format(fast=FAST, slow=SLOW) for text in WHOLE_PROCESS[cause])

    done = gate(tmp_path, kernel(delay, before), kernel(delay, f"{before}\n{change}"))

    assert (done.code, outcomes(done)) == (1, {"new": "slower"}), done.said
    assert cause in why_apart(done)
    assert verdicts(done)["new"]["comparison"]["score"]["ratio"] > 2


# Each side brings its own delay, and one process would keep only one of the two.
ONE_COPY = {
    "environment variable DELAY": (
        "import os\nos.environ.setdefault('DELAY', '{delay}')",
        "float(os.environ['DELAY'])",
    ),
    "by the file in $TABLE": (
        "import os, functools, torch\nos.environ['TABLE'] = 'table.csv'\nopen('table.csv', 'w').write('{delay}')\n"
        "delay = vars(torch).setdefault(chr(120) * 9, {delay})",
        "delay",
    ),
    "patches torch.nn.functional.delay": (
        "import torch.nn.functional as F\nif not hasattr(F, 'delay'):\n    F.delay = lambda: {delay}",
        "F.delay()",
    ),
    "uses aiter and writes a file": (
        "import aiter, os\nopen('draft{delay}', 'w').write('{delay}')\nos.replace('draft{delay}', 'table')",
        "float(open('table').read())",
    ),
    "uses helper.py": ("import helper\nhelper.KEPT.append({delay})", "helper.KEPT[0]"),
    "libunique": ("import ctypes\nown = ctypes.CDLL('./libunique{delay}.so')", "own.delay() / 1000"),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", ONE_COPY)
def test_what_a_process_has_only_once_is_not_shared(tmp_path, cause):
    (tmp_path / "helper.py").write_text("KEPT = []\n")
    for delay in (FAST, SLOW) if cause == "libunique" else ():
        code = f'inline int& kept() {{ static int ms = {round(delay * 1000)}; return ms; }}\nextern "C" int delay() {{ return kept(); }}'  # noqa: E501
        command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / f"libunique{delay}.so"]
        subprocess.run(command, input=code, text=True, check=True)
    before, delay = ONE_COPY[cause]

    done = gate(tmp_path, *(kernel(delay, before.format(delay=each)) for each in (FAST, SLOW)))

    assert (done.code, outcomes(done)) == (1, {"new": "slower"}), done.said
    assert cause in why_apart(done)


@pytest.mark.slow
@pytest.mark.parametrize(("trouble", "cause"), [("os.abort()", "crashed"), ("1 / 0", "division by zero")])
def test_sides_that_cannot_live_together_are_timed_apart_and_pass(tmp_path, trouble, cause):
    jealous = f"import gc, os\nif not gc.isenabled():\n    {trouble}\ngc.disable()"

    done = gate(tmp_path, kernel(SLOW, jealous), kernel(SLOW, jealous))

    assert (done.code, outcomes(done)) == (0, {"new": "same"}), done.said
    assert cause in why_apart(done)


# The second is wrong in one worker alone, as a race is, and so never again in the rounds that follow.
@pytest.mark.parametrize("when", ["next(calls) > 9", "number == 4 and next(calls) == 3"], ids=["many calls", "once"])
def test_a_wrong_output_in_a_shared_worker_is_not_forgotten(tmp_path, when):
    before = "import itertools, os\ncalls = itertools.count()\nopen('n', 'a').write('.')\nnumber = os.path.getsize('n')"

    done = gate(tmp_path, kernel(0), kernel(0, before, f"ref_kernel(data) + ({when})"))

    assert (done.code, outcomes(done)) == (1, {"new": "failing"}), done.said


ONCE = """import itertools, os
calls = itertools.count()
def once():
    return next(calls) == 11 and not os.path.exists('done') and not os.mkdir('done')"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "new", "code"),
    [
        ("0", "1 / (not once())", 1),
        ("1 / (not once())", "0", 3),
        ("0", "once() and os.abort()", 3),
        ("once() and data[2].view(torch.uint8).zero_()", "0", 3),
        ("0", "once() and data[1].zero_()", 1),
    ],
    ids=["NEW raises", "BASE raises", "crashes", "BASE changes an input", "NEW changes an input"],
)
def test_a_fault_that_does_not_come_back_is_no_pass(tmp_path, base, new, code):
    sources = [kernel(0, f"import torch\n{ONCE}", f"(ref_kernel(data), {fault})[0]") for fault in (base, new)]

    assert (done := gate(tmp_path, *sources, "--mode", "benchmark")).code == code, done.said
    assert (tmp_path / "done").exists()


@pytest.mark.slow
def test_sides_that_spoil_each_others_answers_are_timed_apart_and_pass(tmp_path):
    source = kernel(SLOW, "import gc\nsecond = not gc.isenabled()\ngc.disable()", "ref_kernel(data) + second")

    done = gate(tmp_path, source, source)

    assert (done.code, outcomes(done)) == (0, {"new": "same"}), done.said
    assert "failed while both ran in one process" in why_apart(done)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_everyone_gets_every_place_on_even_and_odd_steps_alike(count):
    seats = Counter(
        (who, place, step % 2) for step in range(8 * count) for place, who in enumerate(turn_order(step, count))
    )
    assert len(seats) == 2 * count * count
    assert set(seats.values()) == {4}


CASES = [{"shape": index} for index in range(6)]


def drawn_rounds(dice, count, alone, shared):
    """`alone(side, case)` and `shared(side, first, case)` are true times. The noise is that of an H100."""

    def taken(time, process, deviation):
        return Round(samples=[time * process * math.exp(dice.gauss(0, deviation))])

    rounds = []
    for number in range(count):
        first, process = number % 2, math.exp(dice.gauss(0, 0.012))
        row = {"variant": "", "set": "benchmark", "fidelity": "native", "status": "pass"}
        results = [
            [Result(**row, case=case, rounds=[taken(shared(side, first, case), process, 0.003)]) for case in CASES]
            for side in (0, 1)
        ]
        rounds.append(SharedRound(results, [taken(alone(first, case), process, 0.008) for case in CASES], {}, first))
    return rounds


def outcomes_of(alone, shared, count, threshold=0.02):
    dice = random.Random(count)
    return [interference(drawn_rounds(dice, count, alone, shared), lambda case: threshold, "geom") for _ in range(100)]


@pytest.mark.parametrize("count", [1, 2, 4, 8])
def test_sides_that_leave_each_other_alone_are_seldom_parted(count):
    found = outcomes_of(lambda side, case: 1 + side, lambda side, first, case: 1 + side, count, threshold=0.005)
    assert sum(sure for sure, _ in found) <= 2


@pytest.mark.parametrize("count", [1, 2, 4, 8])
@pytest.mark.parametrize("slowed", [CASES, CASES[:1]], ids=["all shapes", "one shape"])
def test_an_import_that_slows_both_sides_is_noticed(count, slowed):
    cost = 1.04 if len(slowed) > 1 else 1.15

    def both(*key):
        return cost if key[-1] in slowed else 1

    found = outcomes_of(lambda side, case: both(case) if side else 1, both, count)
    assert sum(sure or shape_of(CASES[0]) in unsure for sure, unsure in found) >= 98


def test_a_library_that_keeps_the_first_sides_kernel_is_noticed():
    found = outcomes_of(lambda side, case: 1 + side / 10, lambda side, first, case: 1 + first / 10, 4)
    assert sum(sure or bool(unsure) for sure, unsure in found) >= 98


@pytest.mark.parametrize(("times", "doubted"), [([106], True), ([106, 100], True), ([102, 102], False)])
def test_a_slowdown_of_the_old_side_stays_in_doubt_after_a_pair_in_the_other_order(times, doubted):
    def result(times):
        rounds = [Round(samples=[time]) for time in times]
        row = {"variant": "", "set": "benchmark", "fidelity": "native", "status": "pass"}
        return Result(**row, case=CASES[0], rounds=rounds, stats=summarise_rounds(rounds))

    assert bool(slowed_since([result([100])], {shape_of(CASES[0]): result(times)})) == doubted
