"""The serving rules: weights stay the same, so preparing them once is legal, and only the kernels' own time counts."""

import pytest

from harness.worker.timing.device_time import device_nanoseconds
from tests.answers import ANSWER, SHAPE
from tests.cli import by_variant, harness, write_variant

PREPARES = """
kept = {{}}

def custom_kernel(data):
    a, b, packed, weights, scales = data
    key = {key}
    if key not in kept:
        {before}
        kept[key] = (weights, weights.view(torch.uint8).clone(), scales)
    return answer((a, b, packed, *kept[key][1:]))
"""
VARIANTS = {
    "plain": ANSWER + "custom_kernel = answer",
    "prepares_each_layer": ANSWER + PREPARES.format(key="weights.data_ptr()", before=""),
    "keeps_one_layer": ANSWER + PREPARES.format(key="weights.data_ptr()", before="kept.clear()"),
    "prepares_by_shape": ANSWER + PREPARES.format(key="weights.shape", before=""),
    "remembers_the_output": ANSWER
    + """
kept = {}

def custom_kernel(data):
    if data[3] not in kept:
        kept[data[3]] = answer(data)
    return kept[data[3]].clone()
""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    for name, source in VARIANTS.items():
        write_variant(folder, name, source)
    return folder


def bench(folder, names, *options):
    files = [f"{name}.py" for name in names]
    return harness("bench", *files, "--shape", SHAPE, "--json", *options, cwd=folder).json


@pytest.fixture(scope="module")
def served(folder):
    run = bench(folder, VARIANTS, "--rules", "serving", "--device", "cpu", "--out", "serving.json")
    assert (run["protocol"]["rules"], run["protocol"]["mode"]) == ("serving", "serving")
    return {name: results[0] for name, results in by_variant(run).items()}


@pytest.fixture(scope="module")
def ranked(folder):
    run = bench(folder, ["plain", "prepares_each_layer"], "--device", "cpu", "--out", "ranked.json")
    return {name: results[0] for name, results in by_variant(run).items()}


def test_weights_that_are_prepared_once_cost_nothing(served, ranked):
    assert served["prepares_each_layer"]["estimate"] == served["plain"]["estimate"]
    assert ranked["prepares_each_layer"]["estimate"]["ns"] > ranked["plain"]["estimate"]["ns"]


def test_weights_that_are_prepared_again_after_another_layer_count(served):
    assert len(served["keeps_one_layer"]["launches"]) == len(served["plain"]["launches"]) + 1


def test_what_a_server_would_get_wrong_fails(served):
    assert served["prepares_by_shape"]["status"] == served["remembers_the_output"]["status"] == "fail"
    assert "cached by shape" in served["prepares_by_shape"]["message"]
    assert "it seems to cache A" in served["remembers_the_output"]["message"]


def test_the_estimate_has_a_dispatch_in_place_of_the_floor_and_the_gaps(served):
    one, two = served["plain"]["estimate"], served["keeps_one_layer"]["estimate"]
    assert not {"timer", "gaps", "code"} & two["by_cause"].keys()
    assert two["by_cause"]["dispatch"] == 2 * one["by_cause"]["dispatch"]
    assert sum(two["by_cause"].values()) == pytest.approx(two["ns"])


@pytest.mark.parametrize("command", ["compare", "gate"])
def test_other_rules_never_compare(folder, served, ranked, command):
    done = harness(command, "ranked.json", "serving.json", cwd=folder)
    assert done.code != 0
    assert "the rules differ" in done.said


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_what_passes_only_these_rules_is_not_packed_for_the_leaderboard(folder, served, options):
    done = harness("pack", "serving.json", "--estimate", "--only", "prepares_each_layer", *options, cwd=folder)
    assert (done.code, "used the serving rules" in done.said) == (2, True), done.said
    assert not (folder / "packed.py").exists()


def test_a_profile_and_the_settings_give_the_estimate_of_bench(folder, served, tmp_path):
    (tmp_path / "harness.yaml").write_text("protocol: {rules: serving}")
    file = folder / "keeps_one_layer.py"
    options = ["--shape", SHAPE, "--device", "cpu", "--json"]
    profiled = harness("profile", file, *options, "--rules", "serving", cwd=folder)
    by_settings = harness("bench", file, *options, cwd=tmp_path)
    for done in (profiled, by_settings):
        assert done.json["results"][0]["estimate"] == served["keeps_one_layer"]["estimate"]


def test_a_mode_of_other_rules_is_refused(folder):
    done = harness("bench", "plain.py", "--rules", "serving", "--mode", "benchmark", cwd=folder)
    assert (done.code, "The serving rules have no benchmark mode" in done.said) == (2, True)


def event(category, name, correlation, microseconds):
    return {"cat": category, "name": name, "dur": microseconds, "args": {"correlation": correlation}}


@pytest.mark.parametrize("launch", ["cudaLaunchKernel", "cuLaunchKernelEx", "hipModuleLaunchKernel", "hipGraphLaunch"])
def test_a_sample_with_a_lost_kernel_is_no_sample(launch):
    host = [event("cuda_runtime", launch, 1, 9), event("cuda_runtime", "cudaDeviceSynchronize", 3, 50)]
    on_device = [event("kernel", "gemm", 1, 4.5), event("gpu_memset", "Memset", 2, 1)]
    assert device_nanoseconds(host + on_device) == 5500
    assert device_nanoseconds(host + on_device[1:]) == 0


@pytest.mark.gpu
def test_on_a_gpu_neither_preparing_nor_the_host_is_timed(folder):
    slow_host = "import time\ndef custom_kernel(data):\n    time.sleep(0.0005)\n    return answer(data)"
    write_variant(folder, "slow_host", ANSWER + slow_host)
    rows = by_variant(bench(folder, [*VARIANTS, "slow_host"], "--rules", "serving", "--rounds", "1"))
    assert rows["prepares_by_shape"][0]["status"] == rows["remembers_the_output"][0]["status"] == "fail"
    means = {name: results[0]["stats"]["mean"] for name, results in rows.items() if results[0]["stats"]}
    assert means["prepares_each_layer"] == pytest.approx(means["plain"], rel=0.15)
    assert means["slow_host"] == pytest.approx(means["plain"], rel=0.15)
    assert means["keeps_one_layer"] > 1.15 * means["plain"]
