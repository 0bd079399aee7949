"""Choosing a back end and a flush for machines that CI does not have."""

import subprocess
import sys

import pytest
import torch

from harness.analysis.stats.yardsticks import under_floor
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.model.records import Environment, Result, Stats, Yardsticks
from harness.paths import builtin_root
from harness.running.protocols import settle_protocol
from harness.store import calibrations
from harness.worker.device import hardware, monitor
from harness.worker.device.context import DeviceContext
from harness.worker.timing.profiling import kernel_times

GIB = 2**30
SETTINGS = open_workspace(builtin_root() / "harness.yaml").settings


def mi355x(name="AMD Instinct MI355X"):
    cache = hardware.INFINITY_CACHE["gfx950"]
    return Environment(device=name, backend="rocm", arch="gfx950", units=256, memory=288 * GIB, last_level_cache=cache)


def test_gpus_are_found_on_the_bus_even_without_their_device_nodes(tmp_path):
    for address, kind, vendor in [("0", "0x120000", "0x1002"), ("1", "0x020000", "0x10de")]:
        device = tmp_path / "sys/bus/pci/devices" / address
        device.mkdir(parents=True)
        (device / "class").write_text(f"{kind}\n")
        (device / "vendor").write_text(f"{vendor}\n")
    assert hardware.gpu_vendors(tmp_path) == {hardware.AMD}


@pytest.mark.parametrize("torch_for", ["cpu", "cuda"])
def test_an_amd_gpu_is_never_quietly_emulated(torch_for):
    with pytest.raises(HarnessError, match="Install torch for ROCm"):
        hardware.choose_backend("auto", torch_for, False, {hardware.AMD})
    assert hardware.choose_backend("cpu", torch_for, False, {hardware.AMD}) == "cpu"


def test_backends():
    assert hardware.choose_backend("auto", "rocm", False, {hardware.AMD}) == "rocm"
    assert hardware.choose_backend("auto", "cuda", True, {hardware.AMD, hardware.NVIDIA}) == "cuda"
    assert hardware.choose_backend("auto", "cuda", False, set()) == "cpu"
    with pytest.raises(HarnessError, match="CPU build"):
        hardware.choose_backend("cuda:0", "cpu", False, set())


def test_an_mi355x_is_known_by_architecture_and_units():
    assert mi355x().model == mi355x("AMD Radeon Graphics").model == "gfx950/256"
    assert hardware.device_name("AMD Radeon Graphics", "gfx950", 256) == "AMD Instinct MI350 series"


@pytest.mark.parametrize(("backend", "warned"), [("cuda", False), ("rocm", True)])
def test_a_waiting_worker_explains_a_second_process_only_where_it_has_opened_the_gpu(backend, warned):
    two = monitor.Health(clock=None, throttles={}, processes=2)
    ours = DeviceContext(backend, torch.device("cuda:0")).own_processes(waiting_workers=1)
    assert bool(monitor.concerns(two, two, ours)) == warned


def test_auto_is_fast_only_where_a_calibration_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path))
    flushes = [settle_protocol(SETTINGS, mi355x(), "leaderboard")[0].flush]
    for holds in (True, False):
        verdict = calibrations.Calibration(holds=holds, created="", comparisons=1, worst_score=0, worst_shape=0)
        calibrations.remember("gfx950/256", verdict)
        flushes.append(settle_protocol(SETTINGS, mi355x(), "leaderboard")[0].flush)
    assert flushes == ["official", "fast", "official"]


def test_the_fast_flush_covers_the_infinity_cache():
    protocol, warnings = settle_protocol(SETTINGS, mi355x(), "benchmark", "fast")
    assert (protocol.fast_flush_bytes, protocol.official_flush_bytes, warnings) == (GIB, 62.5 * GIB, {})


def test_an_unknown_cache_and_a_small_card_are_told():
    card = Environment(device="card", backend="rocm", arch="gfx1100", units=48, memory=24 * GIB)
    protocol, warnings = settle_protocol(SETTINGS, card, "leaderboard", "fast")
    assert (protocol.flush, protocol.official_flush_bytes) == ("official", 12 * GIB)
    assert "cache is unknown" in next(iter(warnings))
    assert "shrank from 62.5 to 12.0 GiB" in list(warnings)[1]


@pytest.mark.parametrize(("time", "words"), [(2000, "an empty launch"), (4000, "reading B once"), (5000, None)])
def test_a_time_under_the_floor(time, words):
    result = Result(variant="x", set="benchmark", case={}, fidelity="native", status="pass", stats=Stats(mean=time))
    warning = under_floor(result, Yardsticks(case={}, launch=Stats(mean=3100), read=Stats(mean=5100)))
    assert words in warning if words else warning is None


def test_kernels_belong_to_the_call_that_launched_them():
    def launch(correlation, at, name, runs_at, lasts):
        return [
            {"cat": "cuda_driver", "name": "launch", "ts": at, "dur": 1, "args": {"correlation": correlation}},
            {"cat": "kernel", "name": name, "ts": runs_at, "dur": lasts, "args": {"correlation": correlation}},
        ]

    events = [{"cat": "user_annotation", "name": "custom_kernel", "ts": 10, "dur": 10}]
    events += launch(1, 5, "flush", 12, 500) + launch(2, 11, "quantise", 600, 2) + launch(3, 15, "gemm", 603.5, 7)
    found = [(kernel.name, kernel.gap, kernel.time) for kernel in kernel_times(events, on_gpu=True)]
    assert found == [("quantise", 0, 2000), ("gemm", 1500, 7000)]


OPENING = """
import sys, torch
from harness.model.jobs import Job
from harness.model.messages import Start
from harness.model.records import Limits, Protocol
from harness.model.tasks import Alternate, Time
from harness.model.variant import Variant
from harness.worker.device import context, health
from harness.worker.main import do_job

def opens(real):
    return lambda *given: print("opened") or real(*given)

context.DeviceContext.arch = property(opens(context.DeviceContext.arch.fget))
context.Cpu.__init__ = opens(lambda self: None)
health.HealthCheck.__init__ = opens(health.HealthCheck.__init__)
source = b"print('imported'); from reference import ref_kernel as custom_kernel"
variant = Variant(name="v", path="/v.py", source=source)
protocol = Protocol(mode="benchmark", flush="none", limits=Limits.exactly(2))
case = {"m": 4, "n": 64, "k": 128, "seed": 0}
for task in (Time(), Alternate(rivals=[], round=0)):
    job = Job(task=task, variant=variant, set="test", cases=[case], protocol=protocol, timeout=9, compile_timeout=9)
    do_job(Start(job), context.DeviceContext("cpu", torch.device("cpu")), lambda event: None, None)
    print("|")
"""


@pytest.mark.slow
def test_nothing_asks_the_device_before_the_variant_is_imported():
    """ROCm's runtime reads variables such as HIP_FORCE_DEV_KERNARG when it starts, and submissions set them."""
    done = subprocess.run([sys.executable, "-c", OPENING], capture_output=True, text=True)
    assert [job.split()[:2] for job in done.stdout.split("|")[:-1]] == [["imported", "opened"]] * 2, done.stderr
