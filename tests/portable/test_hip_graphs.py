"""torch's graphs on a CPU, through the real command."""

import pytest

from tests.cli import by_variant, harness, write_variant

RECIPE = """
import aiter, torch
from aiter import dtypes
from aiter.ops.triton.quant import dynamic_mxfp4_quant
from aiter.utility.fp4_utils import e8m0_shuffle

def product(a, b, b_scales):
    codes, scales = dynamic_mxfp4_quant(a * 2)
    scales = e8m0_shuffle(scales).view(dtypes.fp8_e8m0)
    return aiter.gemm_a4w4(codes.view(dtypes.fp4x2), b, scales, b_scales, dtype=dtypes.bf16, bpreshuffle=True).div_(2)

def custom_kernel(data):
    a, graph = torch.zeros_like(data[0]), torch.cuda.CUDAGraph()
    {before}
    with torch.cuda.graph(graph):
        out = product(a, data[3], data[4])
        {during}
    {after}
    return out
"""
CASES = {
    "replayed": ("", "", "a.copy_(data[0]); graph.replay()", "pass"),
    "stale": ("", "", "a = data[0]; graph.replay()", "fail"),
    "never_replayed": ("a.copy_(data[0])", "", "", "fail"),
    "in_place": ("a.copy_(data[0])", "a.zero_()", "graph.replay(); assert not a.any()", "pass"),
    "reads_back": ("", "out[0, 0].item()", "", "error"),
    "synchronises": ("", "torch.cuda.synchronize()", "", "error"),
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    files = [
        write_variant(folder, name, RECIPE.format(before=before, during=during, after=after))
        for name, (before, during, after, _) in CASES.items()
    ]
    return by_variant(harness("test", *files, "--shape", "16x256x256", "--json", cwd=folder).json)


@pytest.mark.parametrize("name", CASES)
def test_a_capture_runs_nothing_and_a_replay_uses_the_captured_addresses(rows, name):
    (row,) = rows[name]
    assert row["status"] == CASES[name][-1], row["message"]
    if row["status"] == "error":
        assert "not permitted when stream is capturing" in row["message"]
