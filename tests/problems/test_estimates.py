"""MI355X estimates of a problem folder's variants."""

import pytest

from tests.cli import by_variant, write_variant
from tests.problems.folders import run, said, write_problem

REFERENCE = """
def generate_input(size, seed):
    torch.manual_seed(seed)
    return torch.rand(size, device="cuda")

def check_implementation(data, output):
    return torch.equal(2 * data, output), "not doubled"
"""
DOUBLER = """
import torch

SOURCE = 'extern "C" __global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'
twice = torch.cuda._compile_kernel(SOURCE, "twice")

def custom_kernel(data):
    out = torch.empty_like(data)
    twice(grid=(1, 1, 1), block=(len(data), 1, 1), args=[data, out])
    return out
"""
SETTINGS = """
problem: puzzle
estimates: on_request
variants: {plain: mine.py, anywhere: {path: mine.py, target: any}, amd: {path: mine.py, target: gfx950}}
"""


@pytest.mark.slow
@pytest.mark.parametrize(("gpu", "estimated"), [("MI355X", {"plain", "anywhere", "amd"}), ("H100", {"amd"})])
def test_a_variant_gets_an_estimate_or_the_reason_why_not(tmp_path, gpu, estimated):
    task = write_problem(tmp_path, REFERENCE) / "task.yml"
    task.write_text(f"{task.read_text()}gpus: [{gpu}]\n")
    write_variant(tmp_path, "mine", DOUBLER)
    done = run(tmp_path, "bench", "--estimate", "--device", "cpu", "--json", settings=SETTINGS)
    assert done.code == 0, done.said
    results = by_variant(done.json)
    assert results.keys() == {"plain", "anywhere", "amd"}
    for name, rows in results.items():
        (result,) = [row for row in rows if row["set"] == "benchmark"]
        assert bool(result["estimate"]) == (name in estimated)
        assert ("no estimate, as this problem is not for gfx950" in said(result)) == (name not in estimated)
