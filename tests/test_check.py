"""The check fails what the leaderboard fails."""

import pytest
import torch
from hypothesis import given, strategies as st

from harness.problem import slices
from harness.problem.check import compare
from harness.problem.mxfp4.formats import MAGNITUDES, dequantise, quantise
from harness.problem.mxfp4.layouts import shuffle_scales, shuffle_weights, unshuffle_scales
from harness.problem.spec import with_secret
from tests.cli import by_variant, harness, write_variant

PRELUDE = """
import torch
from harness.problem.mxfp4.formats import MAGNITUDES, dequantise, quantise
from reference import ref_kernel

def times_b(a, data):
    return (a.double() @ dequantise(*quantise(data[1])).T).bfloat16()

def rounded(a, ties_away):
    scales = 2.0 ** (quantise(a)[1].double() - 127).repeat_interleave(32, 1)
    grid = torch.tensor(MAGNITUDES, dtype=torch.float64, device=a.device)
    ties = (grid[1:] + grid[:-1]) / 2
    up, down = (torch.bucketize(a.abs() / scales, ties, right=right) for right in (True, False))
    return a.sign() * scales * grid[up if ties_away else torch.where(up % 2 == 0, up, down)]

def with_nan(out):
    out[3, 5] = float("nan")
    return out
"""
UNSHUFFLED = "dequantise(data[2], data[4].view(torch.uint8)[:256, :16])"
ANSWERS = {
    "ties_to_even": "times_b(rounded(data[0], ties_away=False), data)",
    "ties_away": "times_b(rounded(data[0], ties_away=True), data)",
    "unquantised_a": "times_b(data[0], data)",
    "unshuffled_scales": f"(dequantise(*quantise(data[0])) @ {UNSHUFFLED}.T).bfloat16()",
    "one_nan": "with_nan(ref_kernel(data))",
    "wrong_shape": "ref_kernel(data).T",
    "nothing": "None",
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory, device):
    folder = tmp_path_factory.mktemp("mistakes")
    files = [
        write_variant(folder, name, f"{PRELUDE}\ncustom_kernel = lambda data: {answer}")
        for name, answer in ANSWERS.items()
    ]
    done = harness("test", *files, "--shape", "16x256x512", "--device", device, "--json", cwd=folder)
    assert done.code == 1
    return {name: results[0] for name, results in by_variant(done.json).items()}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ties_away", "elements mismatch"),
        ("unquantised_a", "elements mismatch"),
        ("unshuffled_scales", "elements mismatch"),
        ("one_nan", "1 of 4096 elements mismatch\n[3, 5]: got nan"),
        ("wrong_shape", "shape is [256, 16], expected [16, 256]"),
        ("nothing", "returned NoneType"),
    ],
)
def test_mistakes_fail(rows, name, words):
    assert (rows[name]["status"], rows[name]["official_status"]) == ("fail", "fail")
    assert words in rows[name]["message"]


def test_only_the_ties_set_the_failing_variant_apart(rows):
    assert (rows["ties_to_even"]["status"], rows["ties_to_even"]["max_error"]) == ("pass", 0)
    assert rows["ties_away"]["diagnosis"]["cause"]["code"] == "a-rounding"
    assert len(rows["ties_away"]["message"].splitlines()) == 2 + 1 + 5


@pytest.mark.parametrize(
    ("got", "expected", "ok"),
    [
        (0.0100, 0, True),
        (0.0101, 0, False),
        (101.005, 100, True),
        (101.009, 100, False),  # the tolerance 1.01 is 1.0078 in bfloat16
        (float("inf"), float("inf"), True),
        (float("-inf"), float("inf"), False),
        (1e30, float("inf"), False),
        (float("nan"), float("nan"), True),
        (1, float("nan"), False),
    ],
)
def test_tolerance(got, expected, ok):
    assert compare(torch.tensor([float(got)]), torch.tensor([expected]).bfloat16(), 0.01, 0.01).ok is ok


@pytest.mark.parametrize("change", [0.005, 0.5, float("nan"), float("inf")])
def test_slices_do_not_change_a_verdict(monkeypatch, change):
    expected = torch.randn(9, 4, generator=torch.Generator().manual_seed(1)).bfloat16()
    expected[0, 0] = float("inf")
    got = expected.float() + 0.001
    got[3, 1] += change
    got[8, 3] += change
    whole = compare(got, expected, 0.01, 0.01)
    assert whole.ok is (change == 0.005)
    monkeypatch.setattr(slices, "CPU_SLICE_ELEMENTS", 8)
    assert compare(got, expected, 0.01, 0.01) == whole


def test_secret_seed():
    assert with_secret({"m": 4, "seed": 15}, 7) == {"m": 4, "seed": 15 + 22 * 23 // 2}


@given(st.integers(0, 2**31), st.integers(-100, 100))
def test_each_value_goes_to_the_nearest_on_its_grid(seed, exponent):
    x = (torch.randn(3, 64, generator=torch.Generator().manual_seed(seed)) * 2.0**exponent).bfloat16()
    packed, scales = quantise(x)
    grid = 2.0 ** (scales.double() - 127).repeat_interleave(32, 1)[..., None] * torch.tensor(MAGNITUDES)
    nearest = (grid - x.abs()[..., None]).abs().amin(-1)
    assert torch.equal((dequantise(packed, scales) - x).abs(), nearest)


@given(st.integers(1, 40), st.integers(1, 12), st.data())
def test_layouts_follow_their_formulas(groups, pairs, data):
    rows, blocks = 16 * groups, 2 * pairs
    row, block = data.draw(st.integers(0, rows - 1)), data.draw(st.integers(0, blocks - 1))
    scales, weights = torch.zeros(rows, blocks, dtype=torch.uint8), torch.zeros(rows, 16 * blocks, dtype=torch.uint8)
    scales[row, block] = weights[row, 16 * block] = 1
    shuffled = shuffle_scales(scales, padding=0)
    tile = row // 32 * 32 * shuffled.shape[1] + block // 8 * 256
    offset = tile + block % 4 * 64 + row % 16 * 4 + block % 8 // 4 * 2 + row % 32 // 16
    assert shuffled.flatten().nonzero().item() == offset
    assert torch.equal(unshuffle_scales(shuffled, rows, blocks), scales)
    assert shuffle_weights(weights).flatten().nonzero().item() == 16 * ((row // 16 * blocks + block) * 16 + row % 16)
