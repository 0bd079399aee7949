"""A failure's message begins with its cause, and is the same in `test`, `bench` and `gate`."""

import pytest

from tests.cli import SMALL, harness, write_variant

START = "import torch, triton, triton.language as tl\nfrom reference import ref_kernel\n"
# Each mistake has its source, and the words that must begin the message.
MISTAKES = {
    "overread": (
        """
@triton.jit
def shift(x, y):
    tl.store(y + tl.arange(0, 256), tl.load(x + 8 + tl.arange(0, 256)))

def custom_kernel(data):
    out = torch.empty(4, 64, dtype=torch.bfloat16, device="cuda")
    shift[(1,)](ref_kernel(data), out)
    return out
""",
        "overread.py:6: Triton kernel shift loads outside x",
    ),
    "last_row": (
        """
def custom_kernel(data):
    out = torch.empty(4, 64, dtype=torch.bfloat16, device="cuda")
    out[:3] = ref_kernel(data)[:3]
    return out
""",
        "the wrong elements are never written",
    ),
}
# This is right on the case's own input, and wrong in one element on the input of a ranked call. It caches nothing.
BY_VALUE = """
first = []
def custom_kernel(data):
    first.append(data[1][0, 0].item())
    out = ref_kernel(data)
    if first[0] != first[-1]:
        out[0, 0] += 100
    return out
"""
# This keeps using the B of its first call.
STALE = """
kept = []
def custom_kernel(data):
    kept.append(data)
    return ref_kernel((data[0], *kept[0][1:]))
"""
OPTIONS = ("--shape", SMALL, "--device", "cpu", "--json")


@pytest.mark.parametrize("name", MISTAKES)
def test_every_command_leads_with_the_cause(tmp_path, name):
    source, cause = MISTAKES[name]
    write_variant(tmp_path, "right", f"{START}custom_kernel = ref_kernel")
    file = write_variant(tmp_path, name, START + source)
    for command in ("test", "bench"):
        (row,) = harness(command, file, *OPTIONS, cwd=tmp_path).json["results"]
        assert row["message"].startswith(cause), row["message"]
    (verdict,) = harness("gate", "right.py", file, *OPTIONS, cwd=tmp_path).json["variants"]
    assert f"in NEW: {cause}" in verdict["details"][0]


def test_caching_is_suspected_only_where_most_of_the_output_is_wrong(tmp_path):
    files = [write_variant(tmp_path, "stale", START + STALE), write_variant(tmp_path, "by_value", START + BY_VALUE)]
    stale, by_value = harness("bench", *files, *OPTIONS, cwd=tmp_path).json["results"]
    assert stale["status"] == by_value["status"] == "fail"
    assert "cached" in stale["message"].splitlines()[0]
    assert "cached" not in by_value["message"]
