"""Several devices. Without GPUs, two cores stand for them, with real workers."""

import json
import os
import signal
import subprocess

import psutil
import pytest
from hypothesis import given, strategies as st

from harness.analysis.stats.controls import device_warnings
from harness.errors import HarnessError
from harness.model.messages import DeviceFound
from harness.running.devices import only_gpu, parse_devices
from harness.running.runner import check_one_model
from tests.cli import COMMAND, SMALL, by_variant, environment, harness, write_variant
from tests.cluster.submissions import RIGHT
from tests.running.test_interruption import SHAPES, WAITING, is_running, stored, wait_until
from tests.runs import H100, MI355X, make_run
from tests.tracking.repository import FAST, SLOW, Repository, kernel, outcomes, settings

CORES = sorted(os.sched_getaffinity(0))
TWO = ["--device", "cpu:0,cpu:1"]
two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")

SLOW_ON_THE_SECOND = f"""
import os, time
from reference import ref_kernel

def custom_kernel(data):
    time.sleep(0.1 * (os.sched_getaffinity(0) != {{{CORES[0]}}}))
    return ref_kernel(data)
"""
# Fails if another worker is on its core, and hangs unless one has been on the other core.
COMPANY = """
import fcntl, glob, os, time
from reference import ref_kernel as custom_kernel

(core,) = os.sched_getaffinity(0)
held = open(f"core-{core}", "w")
fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
while len(glob.glob("core-*")) < 2:
    time.sleep(0.02)
"""


@pytest.mark.parametrize(
    ("text", "names"),
    [("ALL", ["all"]), ("2", ["cuda:2"]), ("0, cuda:3,rocm:1,0,", ["cuda:0", "cuda:3", "cuda:1"]), ("cpu", ["cpu"])],
)
def test_a_list_of_devices_is_read(text, names):
    assert parse_devices(text) == names


@pytest.mark.parametrize("text", ["", "0,,1", "0,cpu", "all,0", "auto,1", "cpu:0,0", "cpu:9999", "0-3", "-1"])
def test_a_bad_list_is_refused(text):
    with pytest.raises(HarnessError, match="--device"):
        parse_devices(text)


def seen(variables, vendor):
    """Which of eight GPUs a runtime shows, by the vendors' documentation."""

    def pick(devices, mask):
        indexes = range(len(devices)) if mask is None else map(int, mask.split(","))
        return [devices[index] for index in indexes if 0 <= index < len(devices)]

    if vendor == "nvidia":
        return pick(range(8), variables.get("CUDA_VISIBLE_DEVICES"))
    below = pick(range(8), variables.get("ROCR_VISIBLE_DEVICES"))
    return pick(below, variables.get("HIP_VISIBLE_DEVICES", variables.get("CUDA_VISIBLE_DEVICES")))


def masks(size):
    return st.lists(st.integers(0, size - 1), min_size=1, unique=True).map(lambda gpus: ",".join(map(str, gpus)))


@given(st.data(), st.sampled_from(["nvidia", "amd"]), st.integers(0, 8))
def test_a_worker_sees_only_its_own_among_the_visible_gpus(data, vendor, index):
    variables = data.draw(st.fixed_dictionaries({}, optional={"ROCR_VISIBLE_DEVICES": masks(8)}))
    inner = masks(len(seen(variables, vendor)))
    variables |= data.draw(
        st.fixed_dictionaries({}, optional={"CUDA_VISIBLE_DEVICES": inner, "HIP_VISIBLE_DEVICES": inner})
    )
    assert seen(variables | only_gpu(index, variables), vendor) == seen(variables, vendor)[index : index + 1]


def test_different_models_never_share_a_run():
    found = [DeviceFound(model, f"cuda:{n}", str(n), {}) for n, model in enumerate([H100, H100, MI355X])]
    check_one_model(found[:2])
    with pytest.raises(HarnessError, match="cuda:2 is gfx950/256"):
        check_one_model(found)


@pytest.mark.parametrize(
    ("baselines", "expected"),
    [
        ([10.0, 10.1, 9.9], {}),
        ([10.0, 10.0, 12.0], {"2": "is slow: baseline takes 20% more"}),
        ([12.0, 10.0], {"0": "is slow"}),
        ([10.0, 8.0, 10.0], {"1": "is fast"}),
        ([10.0, "fail"], {"1": "baseline fails on"}),
        (["fail", "fail"], {"0": "not compared", "1": "not compared"}),
    ],
)
def test_a_device_is_judged_by_its_baseline(baselines, expected):
    run = make_run({"mine": 5.0})
    for device, time in enumerate(baselines):
        for result in make_run({"baseline": time}, round_noise=0).results:
            result.device_id = str(device)
            run.controls.append(result)
    warnings = device_warnings(run)
    assert warnings.keys() == expected.keys() and all(words in warnings[key] for key, words in expected.items())


@pytest.mark.slow
@two_cores
def test_each_device_has_one_worker_and_a_slow_one_is_a_warning(tmp_path):
    write_variant(tmp_path, "baseline", SLOW_ON_THE_SECOND)
    (tmp_path / "harness.yaml").write_text(
        "variants: {baseline: baseline.py}\nprotocol: {cpu_samples: 3, mode: benchmark}"
    )
    files = [write_variant(tmp_path, name, COMPANY) for name in "abcd"]
    files.append(write_variant(tmp_path, "crash", "import os; os.abort()"))
    done = harness("bench", *files, "--shape", SMALL, *TWO, "--timeout", 60, "--json", cwd=tmp_path)
    results = {name: row for name, (row,) in by_variant(done.json).items()}
    assert [row["status"] for row in results.values()] == ["pass"] * 4 + ["error"]
    assert {results[name]["device"] for name in "ab"} == {"cpu:0", "cpu:1"}
    assert sorted(row["device"] for row in done.json["controls"]) == ["cpu:0", "cpu:1"]
    (warning,) = done.json["warnings"]
    assert warning.startswith("cpu:1 (") and "is slow" in warning
    for row in results.values():
        assert any("ran on cpu:1" in text for text in row["warnings"]) == (row["device"] == "cpu:1")


@two_cores
@pytest.mark.slow
def test_ctrl_c_ends_the_workers_of_every_device_and_resume_finishes(tmp_path):
    files = [write_variant(tmp_path, name, WAITING).name for name in "ab"]
    (tmp_path / "hold").touch()
    with subprocess.Popen([*COMMAND, "test", *files, *SHAPES, *TWO], cwd=tmp_path, env=environment()) as process:
        try:
            wait_until(lambda: [len(run["results"]) for run in stored(tmp_path)] == [2])
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    wait_until(lambda: not any(map(is_running, family)))
    for name in ("hold", "calls-cpu"):
        (tmp_path / name).unlink()
    done = harness("test", "--resume", *TWO, "--json", cwd=tmp_path)
    assert (done.code, len(done.json["results"]), set((tmp_path / "calls-cpu").read_text().split())) == (0, 4, {"8"})


@two_cores
@pytest.mark.slow
def test_a_gate_keeps_both_sides_of_a_variant_on_one_device(tmp_path):
    def noted(name, delay):
        return kernel(
            delay, f"import os\nprint('{name}', *os.sched_getaffinity(0), file=open('{log}', 'a'), flush=True)"
        )

    repository, log = Repository(tmp_path), tmp_path / "cores"
    files = {"harness.yaml": settings("a", "b", "baseline"), "baseline.py": kernel(FAST)}
    repository.commit("Start", files | {"a.py": noted("a", FAST), "b.py": noted("b", SLOW)})
    repository.write({"a.py": noted("a", SLOW), "b.py": noted("b", FAST)})
    done = repository.harness("gate", "HEAD", "--variant", "a", "--variant", "b", *TWO, "--cpu-times", "--json")
    assert (done.code, outcomes(done)) == (1, {"a": "slower", "b": "faster"}), done.said
    assert set(log.read_text().splitlines()) == {f"a {CORES[0]}", f"b {CORES[1]}"}
    for run in stored(repository.root):
        assert [row["device"] for row in run["results"]] == ["cpu:0", "cpu:1"]
        assert sorted(row["device"] for row in run["controls"]) == ["cpu:0", "cpu:1"]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["all", "0"])
def test_a_worker_is_kept_to_its_gpu(tmp_path, device):
    write_variant(tmp_path, "mine", f"import torch\nassert torch.cuda.device_count() == 1\n{RIGHT}")
    done = harness("bench", "mine.py", "--shape", SMALL, "--device", device, "--flush", "fast", "--json", cwd=tmp_path)
    (result,) = done.json["results"]
    assert (done.code, result["device"][:5], result["stats"]["mean"] > 0) == (0, "cuda:", True), json.dumps(result)
    timed_baseline = [row["device_id"] for row in done.json["controls"] if row["stats"]]
    assert (result["device_id"] in timed_baseline) == (device == "all")


@pytest.mark.gpu
def test_hidden_gpus_stay_hidden(tmp_path):
    write_variant(tmp_path, "mine", RIGHT)
    done = harness("test", "mine.py", "--device", "0,1", cwd=tmp_path, env=only_gpu(0, os.environ))
    assert (done.code, "--device cuda:1: torch sees 1 GPU(s)" in done.err) == (2, True)
