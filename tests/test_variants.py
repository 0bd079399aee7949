"""The built-in variants that use Triton or aiter: right on awkward shapes, and fit for the leaderboard."""

import itertools
import os
import runpy
import sys
import types

import pytest
import torch
import triton
from triton.backends.nvidia.driver import CudaDriver

from harness.paths import builtin_root
from harness.portable import emulation, hip, observe
from harness.portable.aiter.asm_kernels import choose
from harness.portable.emulation.torch_calls import TorchCalls
from harness.problem.mxfp4.formats import quantise
from harness.problem.mxfp4.inputs import pack
from harness.problem.mxfp4.reference import reference
from tests import golden
from tests.portable.aiter_worker import Problem, install
from tests.portable.triton_worker import in_worker

FOLDER = builtin_root() / "variants"
NAMES = ["baseline", "asm", "ck", "a16wfp4", "triton_fused"]

# One row and one step; ragged tiles with NaN in the scales' padding; K split, with a short last step.
AWKWARD = [(1, 64, 64), (65, 192, 320), (3, 64, 2368)]
TASK = [
    (8, 2112, 7168), (16, 3072, 1536), (64, 3072, 1536), (256, 2880, 512), (4, 2880, 512),
    (16, 2112, 7168), (32, 4096, 512), (32, 2880, 512), (64, 7168, 2048), (256, 3072, 1536),
]  # fmt: skip


def load(name):
    install(binaries=True)
    sys.modules["task"] = types.SimpleNamespace(input_t=tuple, output_t=torch.Tensor)
    return runpy.run_path(str(FOLDER / f"{name}.py"))["custom_kernel"]


@pytest.mark.parametrize("path", [FOLDER / f"{name}.py" for name in (*NAMES, "hip_mfma")], ids=lambda path: path.stem)
def test_the_server_would_take_the_source(path):
    source = path.read_text()
    assert source.startswith("#!POPCORN leaderboard amd-mxfp4-mm\n#!POPCORN gpu MI355X\n")
    assert "stream" not in source.lower()
    assert "import harness" not in source and "from harness" not in source


@pytest.mark.triton
@in_worker("cpu", "gpu")
@pytest.mark.parametrize("name", NAMES)
def test_awkward_shapes_are_exact_and_rely_on_nothing_doubtful(name):
    kernel = load(name)
    for shape in AWKWARD:
        problem = Problem(*shape)
        assert torch.equal(kernel(problem.data), problem.expected), shape
    harmless = (
        {"chip-dependent", "stand-in", "kernel-not-set-up", "stand-in-unestimated"}
        if name == "ck"
        else {"chip-dependent"}
    )  # tests have no CK set up
    assert set(observe.current().coded_warnings.values()) <= harmless


@pytest.mark.triton
@in_worker("cpu")
@pytest.mark.parametrize("name", ["baseline", "asm", "ck", "a16wfp4"])
def test_the_same_weights_are_padded_once_and_new_ones_anew(name):
    def launches(data, expected):
        with emulation.counted(), TorchCalls():
            output = kernel(data)
        assert torch.equal(output, expected)
        return len(emulation.take().launches)

    kernel = load(name)
    emulation.watch()
    problem = Problem(*AWKWARD[1])
    other = pack(problem.data[0], -problem.data[1])
    kernel(problem.data)
    emulation.take()
    on_the_same = launches(problem.data, problem.expected)
    assert launches(other, reference(other)) > on_the_same


def launches_without_spills(kernel):
    """Of each of the task's shapes, once it is known that the first uses scaled MFMA and that none spills."""
    emulation.watch(execute=False)
    for m, n, k in TASK:
        weights, scales = (torch.empty((n, k // each), dtype=torch.uint8, device="cuda") for each in (2, 32))
        kernel((torch.empty((m, k), dtype=torch.bfloat16, device="cuda"), None, None, weights, scales))
        launches = emulation.take().launches
        mfma = launches[0].resources.mfma
        assert mfma and all("mfma_scale" in instruction for instruction in mfma)
        assert not any(launch.resources.spills or launch.resources.scratch for launch in launches)
        yield launches


def assert_golden_blocks_are_exact(kernel):
    """Against an identity, C is the rounded A. Each block is there at every place in a step, and tiny and huge too."""
    blocks = torch.tensor([block["values"] for block in golden.BLOCKS], dtype=torch.float64)
    rows = torch.stack([blocks.roll(place, 0) for place in range(4)], dim=1).flatten(1).repeat(2, 1)
    largest = rows.abs().amax(1, keepdim=True).clamp(min=2.0**-126).log2().floor()
    for exponent, undo in ((largest, 0), (-125, 100), (125, -100)):
        a = (rows * 2.0 ** (exponent - largest)).bfloat16().to("cuda")
        data = pack(a, (torch.eye(128) * 2.0**undo).bfloat16().to("cuda"))
        expected = reference(data)
        if isinstance(triton.runtime.driver.active, CudaDriver):
            expected *= (quantise(a)[1] != 0).repeat_interleave(32, 1)  # there, dot_scaled takes scale byte 0 for zero
        assert torch.equal(kernel(data), expected), undo


@pytest.mark.triton
@in_worker("cpu", "gpu")
def test_the_fused_kernel_rounds_the_golden_blocks_as_the_reference_does():
    assert_golden_blocks_are_exact(load("triton_fused"))


@pytest.mark.slow
@in_worker("cpu")
def test_hip_mfma_is_exact_in_every_tile_and_one_launch_on_the_tasks_shapes():
    hip.install("cpu")
    kernel = load("hip_mfma")
    assert_golden_blocks_are_exact(kernel)
    space, tuned = kernel.__globals__["TUNE"], kernel.__globals__["TUNED"]
    problem = Problem(69, 192, 704)
    tiles = itertools.product(space["block_m"], space["block_n"])
    for (block_m, block_n), waves, splits in zip(
        tiles, itertools.cycle([8, 1, 4, 2]), itertools.cycle(space["splits"])
    ):
        tuned[69, 192, 704] = {"block_m": block_m, "block_n": block_n, "waves": waves, "splits": splits}
        assert torch.equal(kernel(problem.data), problem.expected), tuned
    assert set(observe.current().coded_warnings.values()) <= {"chip-dependent"}
    assert all(len(launches) == 1 for launches in launches_without_spills(kernel))


@in_worker("cpu")
def test_the_baseline_pads_wherever_aiter_would_choose_a_tile_that_overruns_and_nowhere_in_the_task():
    may_get_wide_tile = load("baseline").__globals__["may_get_wide_tile"]
    assert not any(may_get_wide_tile(m, n) for m, n, _ in TASK)
    for m, n in itertools.product(range(32, 257, 32), range(64, 20000, 64)):
        assert may_get_wide_tile(m, n) or not choose(m, n, 0)[0].overruns(n)


@pytest.mark.slow
@pytest.mark.triton
@pytest.mark.skipif(triton.__version__ >= "3.7", reason="3.9 crashes as the test compiles an H100 tile for gfx950")
@in_worker("sm_90")
def test_the_fused_kernels_hopper_tiles_are_exact():
    kernel = load("triton_fused")
    for shape in AWKWARD:
        problem = Problem(*shape)
        assert torch.equal(kernel(problem.data), problem.expected), shape
    assert_golden_blocks_are_exact(kernel)


@pytest.mark.slow
@pytest.mark.triton
@in_worker("cpu")
def test_the_fused_kernel_uses_scaled_mfma_without_spilling():
    assert [len(launches) for launches in launches_without_spills(load("triton_fused"))] == [
        2 if m <= 16 and k > 2048 else 1 for m, _, k in TASK
    ]


def test_hip_mfma_names_its_architecture_before_torch_chooses(monkeypatch):
    seen = []
    loader = types.SimpleNamespace(load_inline=lambda **_: seen.append(os.environ["PYTORCH_ROCM_ARCH"]))
    monkeypatch.setitem(sys.modules, "torch.utils.cpp_extension", loader)
    monkeypatch.setitem(sys.modules, "task", types.SimpleNamespace(input_t=None, output_t=None))
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx90a;gfx942;gfx950")
    runpy.run_path(str(FOLDER / "hip_mfma.py"))
    assert seen == ["gfx950"]
