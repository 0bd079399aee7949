"""Each family's rules, on folders of our own that lie where that family's do."""

import json
from functools import partial
from pathlib import Path

import pytest

from harness.analysis.comparable import obstacles
from harness.config.workspace import open_workspace
from harness.model.records import Environment, Limits, Protocol
from harness.model.rules import DEFAULT_RULES, RULES
from harness.problem.folder.family import find_family
from harness.problem.folder.task import Task
from harness.running.protocols import settle_protocol
from harness.store.files import read_run, write_run
from harness.worker.timing.sampling import Sampler
from harness.worker.timing.timers import GraphTimer, Reading, choose_timer, device_only_timer
from tests.problems.folders import BLEND, run
from tests.worker.test_timing import KERNEL, FakeDevice

ROOT = Path(__file__).parents[2]
H100 = Environment(device="NVIDIA H100", backend="cuda", memory=80 * 2**30, last_level_cache=50 * 2**20)
REFERENCE = """
import os
import torch

def generate_input(size, seed):
    with open(os.environ["SEEDS"], "a") as log:
        print(seed, file=log)
    return torch.arange(size, device="cuda") + float(seed)

def ref_kernel(data):
    return data * 2

def check_implementation(data, output):
    return torch.equal(output, ref_kernel(data)), "not twice the input"
"""
RIGHT = "def custom_kernel(data):\n    return data + data\n"
FEW = """
protocol:
  relative_error: 0
  leaderboard: {max_samples: 4, warm_up_samples: 0}
  benchmark: {max_samples: 4}
"""


def folder_of(root, evaluator="pmpp_v2/eval.py", reference=REFERENCE):
    family = root / evaluator.partition("/")[0]
    (problem := family / "double").mkdir(parents=True)
    (root / evaluator).parent.mkdir(exist_ok=True)
    (root / evaluator).write_text("# ours\n")
    (problem / "reference.py").write_text(reference.replace('os.environ["SEEDS"]', repr(str(root / "seeds"))))
    sources = {"submission.py": "@SUBMISSION@", "reference.py": "reference.py", "eval.py": f"../../{evaluator}"}
    files, cases = [{"name": name, "source": source} for name, source in sources.items()], [{"size": 8, "seed": 2000}]
    (problem / "task.yml").write_text(json.dumps({"files": files, "tests": cases, "benchmarks": cases}))
    return problem


def bench(root, problem, *flags, command="bench", **variants):
    for name, source in variants.items():
        (root / f"{name}.py").write_text(source)
    files = [f"{name}.py" for name in variants]
    run(root, command, *files, "--problem", problem, "--out", "run.json", "--device", "cpu", *flags, settings=FEW)
    stored = read_run(root / "run.json")
    return stored, {row.variant: row for row in stored.results}


def settled(root, problem, settings="", mode="leaderboard", flush=None):
    (root / "harness.yaml").write_text(settings or "{}")
    return settle_protocol(open_workspace(root / "harness.yaml", problem).settings, H100, mode, flush)


@pytest.mark.parametrize(
    ("evaluator", "rules"),
    [
        ("pmpp/eval.py", "pmpp"),
        ("pmpp_v2/eval.py", "pmpp_v2"),
        ("linalg/double/eval.py", "linalg"),
        ("nvidia/eval_better_bench.py", "nvidia_batch"),
        ("amd/double/eval.py", None),
        ("elsewhere/eval.py", None),
    ],
)
def test_the_family_is_known_by_its_evaluator(tmp_path, evaluator, rules):
    assert find_family(Task(folder_of(tmp_path, evaluator))) == (rules and (rules, True))


def test_a_family_brings_its_flush_and_stopping_rule(tmp_path):
    protocol, warnings = settled(tmp_path, folder_of(tmp_path, "linalg/double/eval.py"), mode="benchmark")
    assert (protocol.rules, protocol.flush, protocol.official_flush_bytes) == ("linalg", "official", 256 * 2**20)
    assert (protocol.limits.max_samples, protocol.limits.time_cap, protocol.limits.min_seconds) == (200, 10, 0.1)
    assert ["is not the version that the rules linalg describe" in text for text in warnings] == [True]


def test_an_unknown_evaluator_gets_the_built_in_rules_and_a_warning(tmp_path):
    protocol, warnings = settled(tmp_path, BLEND)
    assert protocol.rules == DEFAULT_RULES and "other-protocol" in warnings.values()


def test_a_folder_without_an_evaluator_gets_no_warning_about_one(tmp_path):
    protocol, warnings = settled(tmp_path, ROOT / "examples" / "problem")
    assert protocol.rules == DEFAULT_RULES and "other-protocol" not in warnings.values()


def test_the_setting_chooses_rules_and_single_caps(tmp_path):
    problem = folder_of(tmp_path)
    protocol, warnings = settled(tmp_path, problem, "protocol: {rules: amd_202602}", "benchmark")
    assert (protocol.rules, protocol.limits.max_samples) == ("amd_202602", 1000)
    assert "other-protocol" in warnings.values()
    protocol, _ = settled(tmp_path, problem, "protocol: {rules: pmpp, benchmark: {time_cap: 3}}", "benchmark")
    assert (protocol.limits.relative_error, protocol.limits.max_samples, protocol.limits.time_cap) == (0.01, 100, 3)


def test_the_built_in_problems_settings_do_not_cap_another_board(tmp_path):
    settings = "cases: {test: [{m: 4, n: 64, k: 64}]}\nprotocol: {benchmark: {max_samples: 1000, time_cap: 50}}"
    assert settled(tmp_path, folder_of(tmp_path), settings, "benchmark")[0].limits.max_samples == 100


def test_the_fast_flush_says_that_it_hides_what_the_board_counts(tmp_path):
    protocol, warnings = settled(tmp_path, folder_of(tmp_path), flush="fast")
    assert protocol.flush == "fast" and any("leaves out host time" in text for text in warnings)


@pytest.mark.parametrize(
    ("evaluator", "seeds"),
    [
        ("pmpp_v2/eval.py", {2000 + 13 * step for step in range(6)}),
        ("pmpp/eval.py", {2000}),
        ("nvidia/eval_better_bench_grouped_gemm.py", {2000 + 42 * step for step in range(16)}),
    ],
)
def test_a_ranked_run_draws_the_boards_seeds(tmp_path, evaluator, seeds):
    problem = folder_of(tmp_path, evaluator)
    (tmp_path / "harness.yaml").write_text(f"{FEW}  guards_off: [memory, ordering]\n")  # they draw seeds of their own
    _, rows = bench(tmp_path, problem, right=RIGHT)
    assert rows["right"].status == "pass" and rows["right"].stats.runs == 4
    assert set(map(int, (tmp_path / "seeds").read_text().split())) == seeds


def test_a_board_with_one_seed_doubts_what_is_wrong_on_other_seeds_and_fails_a_fixed_answer(tmp_path):
    # Every other draw of the guards is "too hard".
    reference = REFERENCE.replace("+ float(seed)", "+ (seed if seed == 2000 else next(DRAWS) % 2)")
    problem = folder_of(tmp_path, "pmpp/eval.py", f"import itertools\nDRAWS = itertools.count()\n{reference}")
    _, rows = bench(
        tmp_path,
        problem,
        inexact="def custom_kernel(data):\n    return data * 2 + (data[0] == 0)\n",
        fixed="import torch\ndef custom_kernel(data):\n    return torch.arange(8, device='cuda') * 2 + 4000.0\n",
    )
    assert (rows["inexact"].status, rows["inexact"].code) == ("unverified", "other-seeds")
    assert (rows["fixed"].status, rows["fixed"].code, rows["fixed"].official_status) == ("fail", "guard", "pass")


def test_samples_that_the_evaluator_leaves_unchecked_are_spot_checked(tmp_path):
    source = (
        "calls = []\ndef custom_kernel(data):\n    calls.append(1)\n    return data * (2 if len(calls) < 3 else 3)\n"
    )
    (tmp_path / "harness.yaml").write_text(f"{FEW}  guards_off: [memory, ordering]\n")
    _, rows = bench(tmp_path, folder_of(tmp_path), "--mode", "benchmark", tires=source)
    assert rows["tires"].status == "fail" and "a repeated call gave a wrong output" in rows["tires"].message


@pytest.mark.slow
def test_a_run_without_rules_compares_with_no_other_and_can_be_gated(tmp_path):
    problem = folder_of(tmp_path)
    new, _ = bench(tmp_path, problem, command="test", right=RIGHT)
    stored = json.loads((tmp_path / "run.json").read_text())
    assert stored["protocol"].pop("rules") == "pmpp_v2"
    (tmp_path / "old.json").write_text(json.dumps(stored))
    assert obstacles(read_run(tmp_path / "old.json"), new) == ["the rules differ: amd_202602 in BASE, pmpp_v2 in NEW"]
    done = run(tmp_path, "gate", "old.json", "right.py", "--problem", problem, "--device", "cpu")
    assert done.code == 0, done


def test_host_time_is_shown_with_its_share(tmp_path):
    stored = read_run(ROOT / "results" / "example-h100-official.json")
    timed = next(row for row in stored.results if row.stats)
    timed.stats.mean, timed.host_time = 40_000, 30_000
    write_run(stored, tmp_path / "run.json")
    assert "30.0 (75%)" in run(tmp_path, "show", "run.json", "--details").said


@pytest.mark.slow
def test_what_this_machine_lacks_is_unsupported(tmp_path):
    raises = "def custom_kernel(data):\n    raise RuntimeError({!r})\n".format
    _, rows = bench(
        tmp_path,
        folder_of(tmp_path),
        command="test",
        library="import nvmath",
        typo="import nvmaht",
        chip=raises("Instruction 'tcgen05.mma' not supported on .target 'sm_90a'"),
        bug=raises("oops"),
    )
    statuses = {name: row.status for name, row in rows.items()}
    assert statuses == {"library": "unsupported", "typo": "error", "chip": "unsupported", "bug": "error"}


@pytest.mark.slow
def test_an_exception_is_unsupported_where_the_reference_has_one_too(tmp_path):
    problem = folder_of(tmp_path, reference=REFERENCE.replace("return data * 2", "raise RuntimeError('needs FP4')"))
    _, rows = bench(tmp_path, problem, command="test", same="from reference import ref_kernel as custom_kernel")
    assert (rows["same"].status, rows["same"].code) == ("unsupported", "problem-fault")


class FillingDevice(FakeDevice):
    FLUSH = 80e-6

    def fill(self, size, word):
        self.queue("fill", self.FLUSH)

    def capture(self, work):
        """A replay takes the device as long as the work's launches, and the host no time."""
        before, clocks = len(self.log), (self.host, self.free)
        work()
        seconds = sum({"fill": self.FLUSH, "kernel": KERNEL}[name] for name in self.log[before:])
        self.host, self.free = clocks
        return partial(self.queue, "graph", seconds)


@pytest.mark.parametrize(("host", "sample"), [(20e-6, 10e-6), (100e-6, 30e-6)])
def test_host_time_beyond_the_flush_counts_and_a_held_device_shows_the_rest(host, sample):
    device, protocol = (
        FillingDevice(),
        Protocol(mode="benchmark", rules="pmpp_v2", flush="official", official_flush_bytes=1),
    )
    timer, call = choose_timer(device, protocol, "official"), partial(device.call, host)
    assert timer.time(call).nanoseconds == pytest.approx(sample * 1e9)
    assert device.log == ["synchronise", "fill", "record", "kernel", "record", "synchronise"]
    assert timer.device_waited == (host > device.FLUSH)
    assert device_only_timer(device, protocol, host).time(call).nanoseconds == pytest.approx(KERNEL * 1e9)


def test_a_graphs_sample_holds_neither_flush_nor_host():
    device = FillingDevice()
    timer = GraphTimer(device, 1, RULES["helion"].flush_value, seconds=0.01)
    assert timer.time(partial(device.call, 500e-6)).nanoseconds == pytest.approx(KERNEL * 1e9)


def test_equal_samples_do_not_stop_a_case_before_its_least_time():
    limits = Limits(min_samples=3, max_samples=99, relative_error=0.1, time_cap=9, wall_cap=99, min_seconds=7)
    series = Sampler(limits, clock=iter(range(999)).__next__)
    while not series.done():
        series.take(lambda: Reading(None, 5.0, leaked=False))
    assert len(series.samples) == 7
