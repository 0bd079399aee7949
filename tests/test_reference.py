"""The reference's quick way, in integers, gives the same bits as a product in float64."""

import subprocess
import sys

import pytest
import torch

from harness.problem.mxfp4.formats import BLOCK, NAN_SCALE, as_integers, dequantise, quantise
from harness.problem.mxfp4.inputs import generate, pack
from harness.problem.mxfp4.problem import Mxfp4Problem
from harness.problem.mxfp4.random_values import random_normal
from harness.problem.mxfp4.reference import LONGEST_INTEGER_K
from harness.problem.tensors import same_bits
from tests.cli import ROOT, SMALL, environment, harness

CPU = torch.device("cpu")


def reference(data):
    return Mxfp4Problem(CPU, 0, 0).expected(data)


def in_float64(a, b):
    return (dequantise(*quantise(a)) @ dequantise(*quantise(b)).T).bfloat16()


@pytest.mark.parametrize("shape", [(3, 64), (1000, 192), (333, 333)])
def test_the_inputs_are_those_of_randn(shape):
    """The second matrix shows that the generator is left in the same state."""
    ours = torch.Generator().manual_seed(7)
    plain = torch.Generator().manual_seed(7)
    for _ in range(2):
        assert same_bits(random_normal(*shape, CPU, ours), torch.randn(shape, dtype=torch.bfloat16, generator=plain))


@pytest.mark.parametrize("lowest", [0, 100, 251])
def test_integers_times_their_factors_are_the_values(lowest):
    generator = torch.Generator().manual_seed(lowest)
    packed = torch.randint(256, (50, 8 * BLOCK // 2), dtype=torch.uint8, generator=generator)
    scales = torch.randint(lowest, lowest + 4, (50, 8), dtype=torch.uint8, generator=generator)
    integers, factors = as_integers(packed, scales)
    assert torch.equal(integers * factors.unsqueeze(1), dequantise(packed, scales))


@pytest.mark.parametrize("scales", [[120, 124], [NAN_SCALE - 1, NAN_SCALE], [NAN_SCALE, NAN_SCALE]])
def test_scales_that_are_far_apart_or_nan_have_no_integers(scales):
    assert as_integers(torch.zeros(1, BLOCK, dtype=torch.uint8), torch.tensor([scales], dtype=torch.uint8)) is None


@pytest.mark.parametrize(("m", "n", "k"), [(1, 16, 64), (3, 48, 2880), (17, 1040, 1024), (1100, 528, 512)])
@pytest.mark.parametrize("spread", [0, 2, 12])
def test_the_reference_is_the_product_in_float64(m, n, k, spread):
    a, b, *_ = generate(m, n, k, seed=spread, device=CPU)
    generator = torch.Generator().manual_seed(m)
    for matrix in (a, b[n // 2 :]):
        exponents = torch.randint(spread + 1, (len(matrix), k // BLOCK, 1), generator=generator)
        matrix.view(-1, k // BLOCK, BLOCK).mul_(2.0**exponents)
    assert same_bits(reference(pack(a, b)), in_float64(a, b))


@pytest.mark.parametrize("k", [LONGEST_INTEGER_K // 64 * 64, 2**18])
def test_the_largest_sums_do_not_overflow(k):
    b = torch.full((16, k), 48.0, dtype=torch.bfloat16)
    b[:, :BLOCK] = 6
    assert same_bits(reference(pack(b[:1], b)), in_float64(b[:1], b))


def test_the_reference_is_right_where_torchs_product_of_int8_saturates():
    test = f"{__file__}::{test_the_largest_sums_do_not_overflow.__name__}"
    command = [sys.executable, "-m", "pytest", "-p", "no:benchmark", test]
    done = subprocess.run(command, cwd=ROOT, env=environment(ONEDNN_MAX_CPU_ISA="AVX2"), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


CAPTURES_THE_REFERENCE = """
import torch
from reference import ref_kernel

def custom_kernel(data):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = ref_kernel(data)
    graph.replay()
    return out
"""


def test_a_variant_can_capture_the_reference_in_a_graph(tmp_path):
    (tmp_path / "captured.py").write_text(CAPTURES_THE_REFERENCE)
    done = harness("test", "captured.py", "--shape", SMALL, "--device", "cpu", "--json", cwd=tmp_path)
    assert [result["status"] for result in done.json["results"]] == ["pass"]
