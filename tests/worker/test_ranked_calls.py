"""Every benchmark case meets a new B as a ranked run brings it: at a new address, and at that of a freed one."""

import pytest

from tests.cli import by_variant, harness, write_variant

SHAPES = ["--shape", "4x64x128", "--shape", "16x128x256"]
# Asking about the GPU makes a variant emulated on a CPU, where it gets no ranked samples.
VARIANT = """
import weakref
import torch
from reference import ref_kernel

kept = {{}}

def copies(data):
    return [each.clone() for each in data[1:]]

def views(data):
    return [each.view(each.shape) for each in data[1:]]

def weights(data):
    b, shape = data[3], data[3].shape
    {}

def custom_kernel(data):
    assert torch.cuda.is_available()
    return ref_kernel((data[0], *weights(data)))
"""
STALE = {
    "views_by_shape": "return kept.setdefault(shape, views(data)) if len(data[0]) > 4 else data[1:]",
    "copy_by_address": "return kept.setdefault((b.data_ptr(), shape), copies(data))",
    "copy_by_address_and_version": "return kept.setdefault((b.data_ptr(), b._version, shape), copies(data))",
    "copy_by_id": "return kept.setdefault((id(b), shape), copies(data))",
    "copy_by_id_of_the_tuple": "return kept.setdefault((id(data), shape), copies(data))",
    "views_by_another_address": "return [data[1], *kept.setdefault((data[1].data_ptr(), shape), views(data)[1:])]",
}
SOUND = {
    "nothing": "return data[1:]",
    "views_by_address": "return kept.setdefault((b.data_ptr(), shape), views(data))",
    "copy_with_its_tensor": "return kept.setdefault(id(b), (b, copies(data)))[1]",
    "copy_with_its_tuple": "return kept.setdefault(id(data), (data, copies(data)))[1]",
    "copy_with_its_storage": "return kept.setdefault(b.data_ptr(), (b.untyped_storage(), copies(data)))[1]",
    "copy_on_the_tensor": "return vars(b).setdefault('copies', copies(data))",
    "copy_until_it_is_freed": (
        "weakref.finalize(b, kept.pop, b.data_ptr(), None); return kept.setdefault(b.data_ptr(), copies(data))"
    ),
    "copy_of_the_last_address": (
        "key = b.data_ptr(), shape; found = kept.get(key) or copies(data); kept.clear(); "
        "return kept.setdefault(key, found)"
    ),
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("ranked")
    (folder / "harness.yaml").write_text("protocol: {yardstick_samples: 0, leaderboard: {max_samples: 3}}")
    files = [write_variant(folder, name, VARIANT.format(line)) for name, line in (STALE | SOUND).items()]
    return by_variant(
        harness("bench", *files, *SHAPES, "--device", device, "--flush", "fast", "--json", cwd=folder).json
    )


@pytest.mark.parametrize("name", STALE)
def test_a_stale_b_fails_on_a_case_that_is_not_the_smallest(rows, name):
    row = rows[name][-1]
    assert (row["status"], row["official_status"]) == ("fail", "fail")
    assert "mismatch" in row["message"]


@pytest.mark.parametrize("name", SOUND)
def test_a_cache_that_a_ranked_run_cannot_fool_passes(rows, name):
    assert [(row["status"], row["message"]) for row in rows[name]] == [("pass", "")] * 2


@pytest.mark.slow
def test_a_check_that_accepts_zeros_is_told_of(tmp_path, rows):
    assert not any("all zeros" in warning for row in rows["nothing"] for warning in row["warnings"])
    (tmp_path / "harness.yaml").write_text("tolerance: {atol: 1000}")
    plain = write_variant(tmp_path, "plain", "from reference import ref_kernel as custom_kernel")
    done = harness("test", plain, *SHAPES[:2], "--device", "cpu", cwd=tmp_path)
    assert (done.code, "accepts an output of all zeros" in done.said) == (0, True)


@pytest.mark.slow
def test_the_sample_cases_get_their_verdicts(tmp_path, samples):
    right = {"b_by_shape": "fail", "b_by_address": "fail", "output_on_host": "error", "graph_break": "error"}
    files = [samples / "cases" / f"{name}.py" for name in right]
    shapes = ["--shape", "4x256x512", "--shape", "16x256x512"]
    rows = by_variant(harness("bench", *files, *shapes, "--device", "cpu", "--json", cwd=tmp_path).json)
    assert {name: results[-1]["status"] for name, results in rows.items()} == right


# The key of this cache comes from a kernel that is large enough to be repeated on tensors that have moved.
KEY_FROM_A_KERNEL = """
import torch, triton, triton.language as tl
from reference import ref_kernel

kept = {}

@triton.jit
def hash_address(b, keys):
    at = 1024 * tl.program_id(0) + tl.arange(0, 1024)
    tl.store(keys + at, ~b.to(tl.int64) + tl.zeros([1024], tl.int64))

def custom_kernel(data):
    keys = torch.empty(16 * 1024, dtype=torch.int64, device="cuda")
    hash_address[(16,)](data[1], keys)
    key = keys[0].item()
    if key not in kept:
        kept[key] = [each.clone() for each in data[1:]]
    return ref_kernel((data[0], *kept[key]))
"""


def test_a_cache_under_an_address_that_a_kernel_has_hashed_fails(tmp_path):
    file = write_variant(tmp_path, "hashed", KEY_FROM_A_KERNEL)
    [row] = harness("bench", file, "--shape", "4x64x128", "--device", "cpu", "--json", cwd=tmp_path).json["results"]
    assert row["status"] == "fail" and "address" in row["message"]
