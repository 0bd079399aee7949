"""The hopper variant against the reference. Float32 sums of terms of similar size are exact, so all must be equal."""

import random
import runpy
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

from harness.paths import builtin_root
from harness.problem.mxfp4.inputs import generate, pack
from harness.problem.mxfp4.layouts import shuffle_scales, unshuffle_scales
from harness.problem.mxfp4.reference import reference
from tests import golden
from tests.cli import SMALL, harness

GPU = torch.device("cuda")
HOPPER = runpy.run_path(str(builtin_root() / "variants" / "hopper.py"))
ALL_TILINGS = [HOPPER["FEW_ROWS"], *HOPPER["TILINGS"]]
# One tiling of each kernel, for tests of arithmetic that all tilings of a kernel share.
EACH_KERNEL = [HOPPER["FEW_ROWS"], HOPPER["TILINGS"][0], HOPPER["Streamed"](octets=2, wide=2, split=3)]
each_kernel = pytest.mark.parametrize("tiling", EACH_KERNEL, ids=lambda tiling: type(tiling).__name__)


@pytest.fixture(scope="module")
def hopper():
    if torch.version.hip or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs an H100 or H200")
    with ThreadPoolExecutor() as pool:
        list(pool.map(HOPPER["build"], {HOPPER["source"](tiling) for tiling in ALL_TILINGS}))
    return HOPPER


def assert_exact(multiply, data):
    expected = reference(data)
    torch.full_like(expected, float("nan"))  # freed at once: the output gets this memory, so a missed element shows
    torch.testing.assert_close(multiply(data), expected, rtol=0, atol=0)


def times_power_of_two(matrix, exponents):
    return (matrix.double() * 2.0**exponents).bfloat16()


@pytest.mark.slow
def test_it_is_unsupported_on_a_cpu(tmp_path):
    done = harness("test", "hopper", "--device", "cpu", "--shape", SMALL, "--json", cwd=tmp_path)
    [result] = done.json["results"]
    assert (done.code, result["status"]) == (3, "unsupported")
    assert "sm_90" in result["message"]


def test_a_small_layer_takes_one_launch_and_a_large_one_rounds_a_once():
    kernels = {
        (4, 2880, 512): "Direct",
        (16, 2112, 7168): "Staged",
        (256, 3072, 1536): "Staged",
        (32, 28672, 8192): "Streamed",
        (2048, 4608, 7168): "Streamed",
        (2**22, 16, 64): "Streamed",  # the grid of Staged could not be so high
    }
    assert {shape: type(HOPPER["choose_tiling"](*shape)).__name__ for shape in kernels} == kernels


@pytest.mark.parametrize("shape", [(0, 64, 64), (16, 0, 128), (16, 64, 0), (16, 24, 64), (2**15, 2**16, 64)], ids=str)
def test_a_shape_outside_the_limits_is_refused(shape):
    with pytest.raises(ValueError, match="n must be a multiple of 16"):
        HOPPER["choose_tiling"](*shape)


@pytest.mark.gpu
@pytest.mark.parametrize("case", golden.CASES, ids=lambda case: "{m}x{n}x{k}".format(**case))
def test_golden_product(hopper, case):
    data = pack(*(matrix.to(GPU) for matrix in golden.matrices(case)))
    assert golden.digest(hopper["custom_kernel"](data)) == case["sha256"]["C"]


@pytest.mark.gpu
@each_kernel
@pytest.mark.parametrize("exponent", [-60, 0, 60])
def test_golden_blocks_as_either_operand(hopper, tiling, exponent):
    multiply = partial(hopper["multiply"], tiling=tiling)
    blocks = torch.tensor([block["values"] * 2 for block in golden.BLOCKS], dtype=torch.bfloat16, device=GPU)
    blocks = blocks.repeat(16, 1)
    identity = times_power_of_two(torch.eye(64, device=GPU), exponent)
    assert_exact(multiply, pack(blocks, identity))
    assert_exact(multiply, pack(identity, blocks))


@pytest.mark.gpu
def test_200_random_shapes(hopper):
    draw = random.Random(7)
    used = set()
    for seed in range(200):
        m = draw.randint(1, draw.choice([8, 32, 64, 600, 3000]))
        n = 16 * draw.randint(1, draw.choice([8, 64, 512, 2000]))
        k = 64 * draw.randint(1, draw.choice([8, 32, 200]))
        used.add(type(hopper["choose_tiling"](m, n, k)))
        assert_exact(hopper["custom_kernel"], generate(m, n, k, seed, GPU))
    assert len(used) == len(EACH_KERNEL)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape", [(1, 16, 64), (5, 208, 320), (67, 272, 1216), (33, 48, 16448), (300, 36016, 448)], ids=str
)
def test_every_tiling_takes_every_shape(hopper, shape):
    data = generate(*shape, 1, GPU)
    for tiling in ALL_TILINGS:
        assert_exact(partial(hopper["multiply"], tiling=tiling), data)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2**22, 16, 64), (1, 2**22, 64), (1, 16, 2**18)], ids=str)
def test_very_long_sides(hopper, shape):
    assert_exact(hopper["custom_kernel"], generate(*shape, 2, GPU))


@pytest.mark.gpu
@each_kernel
def test_every_bfloat16_as_a_blocks_largest_value(hopper, tiling):
    """The rest of the block lies up to six binades below, at random bit patterns, so ties are among them."""
    multiply = partial(hopper["multiply"], tiling=tiling)
    generator = torch.Generator(GPU).manual_seed(3)
    largest = torch.arange(0x7F80, device=GPU)[:, None]
    below = torch.randint(6 * 128, (len(largest), 64), device=GPU, generator=generator)
    below[:, [5, 62]] = 0
    signs = torch.randint(2, below.shape, device=GPU, generator=generator) << 15
    values = ((largest - below).clamp(min=0) - signs).short().view(torch.bfloat16)
    for half, exponent in zip(values.chunk(2), (60, -60), strict=True):
        identity = times_power_of_two(torch.eye(64, device=GPU), exponent)
        assert_exact(multiply, pack(half, identity))
        assert_exact(multiply, pack(identity, half))


@pytest.mark.gpu
def test_tiny_blocks_times_huge_ones(hopper):
    a, b, *_ = generate(40, 80, 32 * 252, 4, GPU)
    exponents = torch.arange(-126, 126, dtype=torch.float64, device=GPU).repeat_interleave(32)
    data = pack(times_power_of_two(a, exponents), times_power_of_two(b, -1 - exponents))
    for tiling in ALL_TILINGS:
        assert_exact(partial(hopper["multiply"], tiling=tiling), data)


@pytest.mark.gpu
@each_kernel
def test_a_nan_scale_spoils_its_own_column_only(hopper, tiling):
    data = generate(4, 64, 128, 5, GPU)
    data[4].view(torch.uint8)[0, 0] = 0xFF
    spoilt = hopper["multiply"](data, tiling).isnan()
    assert spoilt[:, 0].all() and not spoilt[:, 1:].any()


@pytest.mark.gpu
@each_kernel
def test_nan_in_the_padding_of_the_scales_is_ignored(hopper, tiling):
    n, k = 48, 320
    *others, scales = generate(4, n, k, 8, GPU)
    padded = shuffle_scales(unshuffle_scales(scales.view(torch.uint8), n, k // 32), padding=0xFF)
    assert_exact(partial(hopper["multiply"], tiling=tiling), (*others, padded.view(scales.dtype)))


@pytest.mark.gpu
@each_kernel
def test_it_can_be_captured_in_a_graph_and_sees_a_new_a(hopper, tiling):
    data = generate(16, 256, 2048, 6, GPU)
    hopper["multiply"](data, tiling)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = hopper["multiply"](data, tiling)
    for _ in range(3):
        data[0].neg_()
        graph.replay()
        assert torch.equal(output, reference(data))


@pytest.mark.gpu
def test_calls_in_a_row_do_not_see_each_others_rounded_a(hopper):
    """They get the same memory for it, and a call's second launch may start before its first has ended."""
    inputs = [generate(64, 4096, 14336, seed, GPU) for seed in (9, 10)]
    tiling = hopper["Streamed"](octets=8, wide=2, split=6)
    expected = [reference(data) for data in inputs]
    torch.cuda._sleep(10**8)  # so that the launches queue up
    outputs = [hopper["multiply"](inputs[call % 2], tiling) for call in range(200)]
    assert all(torch.equal(output, expected[call % 2]) for call, output in enumerate(outputs))


@pytest.mark.gpu
def test_a_strided_a_works_and_wrong_inputs_are_refused(hopper):
    a, *rest = generate(8, 64, 128, 7, GPU)
    assert_exact(hopper["custom_kernel"], (a.T.contiguous().T, *rest))
    with pytest.raises(ValueError, match="bfloat16"):
        hopper["custom_kernel"]((a.float(), *rest))
    with pytest.raises(ValueError, match="do not fit"):
        hopper["custom_kernel"]((a.repeat(1, 2), *rest))
