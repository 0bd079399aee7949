"""Guards on problems whose rules they have to find out."""

import pytest

from tests.cli import write_variant
from tests.problems.folders import BLEND, QUICK, run, said, write_problem

MATCHING = """
def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data)), "no match"
"""


def outcome(folder, problem, variants, device="cpu", settings=QUICK):
    files = [write_variant(folder, name, source) for name, source in variants.items()]
    arguments = ["--problem", problem, "--mode", "benchmark", "--device", device, "--json"]
    done = run(folder, "bench", *files, *arguments, settings=settings)
    return done.code, {row["variant"]: (row["status"], said(row)) for row in done.json["results"]}


def test_buffers_may_be_written_and_operands_may_not(tmp_path, device):
    reference = """
def generate_input(size, seed):
    x = torch.rand(size, device="cuda", generator=torch.Generator("cuda").manual_seed(seed))
    return {"x": x, "twice": 2 * x, "out": torch.zeros(size, device="cuda")}

def ref_kernel(data):
    return 3 * data["x"]
"""
    variants = {
        "accumulates": "def custom_kernel(d): return d['out'].add_(d['x'], alpha=3)",
        "uses_both": "def custom_kernel(d): return d['x'] + d['twice']",
        "overwrites": "def custom_kernel(d): return d['x'].mul_(3)",
        "seems to cache": "kept = {}\ndef custom_kernel(d): return kept.setdefault(len(d['x']), 3 * d['x']).clone()",
        "returns_nothing": "def custom_kernel(d): pass",
    }
    _, rows = outcome(tmp_path, write_problem(tmp_path, reference + MATCHING), variants, device)
    assert [status for status, _ in rows.values()] == ["pass", "pass", "fail", "fail", "fail"], rows
    assert "guard `inputs` is off for data['out']" in rows["accumulates"][1]
    assert "changed its input data['x']" in rows["overwrites"][1]
    assert "it seems to cache input" in rows["seems to cache"][1]
    assert "the problem's check raised TypeError" in rows["returns_nothing"][1]


@pytest.mark.slow
def test_a_guard_that_is_switched_off_lets_the_change_through(tmp_path):
    variants = {"overwrites": "def custom_kernel(d): return d[0].lerp_(d[1], d[2])"}
    code, rows = outcome(tmp_path, BLEND, variants, settings=QUICK + "  guards_off: [inputs]")
    assert code == 0, rows
    assert "guards switched off: inputs" in run(tmp_path, "show", "latest").said


@pytest.mark.slow
def test_an_object_that_keeps_state_is_copied_for_each_call(tmp_path):
    reference = """
class Cache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(1))

    def forward(self, x):
        return self.total.add_(x.sum())

def generate_input(size, seed):
    return torch.rand(size, device="cuda"), Cache().to("cuda")

def ref_kernel(data):
    return data[1](data[0])
"""
    problem = write_problem(tmp_path, reference + MATCHING)
    code, rows = outcome(tmp_path, problem, {"steps": "def custom_kernel(data): return data[1](data[0])"})
    assert code == 0 and "`inputs` is off for the objects" in rows["steps"][1], rows
    assert "`memory` and `ordering` could not make their extra calls" in rows["steps"][1]


@pytest.mark.slow
def test_what_the_problem_cannot_do_here_is_not_blamed_on_the_variant(tmp_path):
    reference = """
def generate_input(size):
    if size == 1:  # never touched, so only a cap on memory can refuse it
        hoard = [torch.empty(2**26) for _ in range(2**15)]
    return torch.ones(size)

def ref_kernel(data):
    if len(data) == 2:
        raise NotImplementedError("needs a newer GPU")
    return data + 1
"""
    problem = write_problem(tmp_path, reference + MATCHING, "[{size: 1}, {size: 2}, {size: 3}]")
    variant = write_variant(tmp_path, "adds", "def custom_kernel(data): return data + 1")
    done = run(tmp_path, "test", variant, "--problem", problem, "--device", "cpu", "--json")
    huge, lacking, fine = done.json["results"]
    assert (done.code, huge["status"], lacking["status"], fine["status"]) == (3, "unsupported", "unsupported", "pass")
    assert "generate_input fails" in huge["message"] and "allocate memory" in huge["message"]
    assert "ref_kernel fails: NotImplementedError: needs a newer GPU (reference.py:10)" in lacking["message"]


@pytest.mark.slow
def test_a_check_that_accepts_zeros_gives_no_verdict_without_a_reference(tmp_path):
    reference = """
def generate_input(size, seed):
    return torch.ones(size)

def check_implementation(data, output):
    return torch.allclose(output, data + 1, atol=10), "no match"
"""
    problem = write_problem(tmp_path, reference)
    variant = write_variant(tmp_path, "zeros", "def custom_kernel(data): return data * 0")
    done = run(tmp_path, "test", variant, "--problem", problem, "--device", "cpu", "--json")
    (row,) = done.json["results"]
    assert (done.code, row["status"], row["code"]) == (3, "unverified", "check-too-weak")
