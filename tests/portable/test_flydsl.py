"""FlyDSL's kernels run in the emulator with no settings."""

import importlib.util

import pytest

from tests.cli import SMALL, harness, write_variant

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("flydsl"), reason="needs the extra `flydsl`"),
]

VARIANT = """
import flydsl.compiler as flyc
import flydsl.expr as fx
import torch
from reference import ref_kernel

@flyc.kernel
def double_kernel(source: fx.Tensor, target: fx.Tensor):
    lane = fx.thread_idx.x
    target[lane] = source[lane] + source[lane]

@flyc.jit
def double(source: fx.Tensor, target: fx.Tensor):
    double_kernel(source, target).launch(grid=(1, 1, 1), block=(64, 1, 1))

def one(room):
    target = torch.zeros(room, device="cuda")
    double(torch.full((64,), 0.5, device="cuda"), target)
    return target[7].item()

def custom_kernel(data):
    return ref_kernel(data) * one(ROOM)

def test_fits():
    assert one(64) == 1

def test_overruns():
    one(32)
"""


def test_a_variant_passes_and_its_store_out_of_bounds_fails(tmp_path):
    files = [write_variant(tmp_path, f"room_{room}", VARIANT.replace("ROOM", str(room))) for room in (64, 32)]
    fits, overruns = harness("test", *files, "--shape", SMALL, "--device", "cpu", "--json", cwd=tmp_path).json[
        "results"
    ]
    assert (fits["status"], fits["fidelity"]) == ("pass", "emulated"), fits["message"]
    assert (overruns["status"], overruns["code"]) == ("fail", "kernel-fault")


def test_a_test_that_never_looks_at_the_result_fails_with_the_kernels_line(tmp_path):
    file = write_variant(tmp_path, "test_double", VARIANT)
    debug = {"FLYDSL_DEBUG_ENABLE_DEBUG_INFO": 1}
    done = harness("run", "--device", "cpu", "-m", "pytest", file, cwd=tmp_path, env=debug)
    assert (done.code, "1 failed, 1 passed" in done.out) == (1, True), done.said
    assert "test_double.py:10: HIP kernel double_kernel_0 stores outside" in done.said
