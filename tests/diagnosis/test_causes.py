"""Mistakes are made in plain torch, and diagnosed without a worker."""

from functools import cache

import pytest
import torch

from harness.diagnosis import where
from harness.diagnosis.diagnose import diagnose
from harness.diagnosis.mismatch import Mismatch
from harness.problem.mxfp4.inputs import generate
from harness.problem.mxfp4.reference import reference
from harness.problem.mxfp4.why.explainer import Mxfp4Explainer
from tests.diagnosis.mistakes import MISTAKES, NOISE, gemm, put, swap_nibbles


@cache
def inputs(shape):
    return generate(*shape, 7, torch.device("cpu"))


def compared(kernel, data):
    return Mismatch.of(kernel(data), reference(data), 0.01, 0.01)


def diagnosed(kernel, shape):
    def probe(data, fill=None):
        return compared(kernel, data)

    return diagnose(inputs(shape), probe(inputs(shape)), Mxfp4Explainer(), probe)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(name):
    kernel, code, words = MISTAKES[name]
    found = diagnosed(kernel, (16, 256, 512))
    assert found.cause, found.ruled_out
    assert found.cause.code == code, found.cause.text
    assert words in found.cause.text


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 64, 320), (4, 128, 256), (32, 640, 320)], ids=str)
def test_no_mistake_gets_the_name_of_another_on_any_shape(shape):
    """Where there is too little output to single a mistake out, a probe may still find its kind."""
    m = shape[0]
    kind_of = {
        "b-scale-layout": "b-scales",
        "k-order": "k-part",
        "k-dropped": "k-part",
        "k-repeated": "k-part",
        "a-not-quantised": "a-quantiser",
        "a-rounding": "a-quantiser",
        "a-scale-rule": "a-quantiser",
    }
    if m == 1:
        kind_of["scales"] = "b-scales"
    named = 0
    for name, (kernel, code, _) in MISTAKES.items():
        needs_whole_tiles = name.startswith(("tile", "row", "stride"))
        if needs_whole_tiles and m % 16 != 0:
            continue
        if compared(kernel, inputs(shape)).count == 0:
            continue
        found = diagnosed(kernel, shape).cause
        if found:
            assert found.code in (code, kind_of.get(code)), (name, found)
            named += 1
    assert named >= 22


@pytest.mark.parametrize("shape", [(4, 64, 128), (16, 512, 256)], ids=str)
@pytest.mark.parametrize("name", NOISE)
def test_noise_is_given_no_cause(name, shape):
    found = diagnosed(NOISE[name], shape)
    assert found.cause is None
    assert found.ruled_out


def test_a_mistake_is_named_behind_the_nan_of_the_padding():
    assert diagnosed(MISTAKES["plain scales"][0], (4, 64, 64)).cause.code == "b-scale-layout"


def test_masking_the_values_but_not_their_scales_is_named():
    def kernel(data):
        return gemm()(data) + 0 * data[4].float().sum().bfloat16()

    assert diagnosed(kernel, (4, 64, 320)).cause.code == "scale-padding"


def test_a_mistake_in_one_tile_is_named_with_its_place():
    found = diagnosed(gemm(b_bytes=put(slice(128, None), swap_nibbles)), (4, 192, 256))
    assert found.cause.code == "nibbles-swapped"
    assert [pattern.text for pattern in found.patterns] == [
        "only columns 128-191 of 192 (the last, partial tile of 128)"
    ]
    assert all(set(row[:42]) == {"0"} and "0" not in row[43:] for row in found.map)


def test_a_mistake_in_a_few_blocks_of_b_is_not_blamed_on_the_quantising_of_a():
    found = diagnosed(gemm(b_bytes=put((slice(None), slice(240, None)), swap_nibbles)), (4, 768, 512))
    assert found.cause.code == "k-part"
    assert "448-511" in found.cause.text


def test_a_b_from_an_earlier_call_is_named():
    earlier = generate(4, 64, 256, 8, torch.device("cpu"))
    assert diagnosed(lambda data: reference((data[0], *earlier[1:])), (4, 64, 256)).cause.code == "b-stale"


def test_an_unlisted_rounding_is_read_off_a_wide_output():
    found = diagnosed(MISTAKES["odd threshold"][0], (4, 512, 256)).cause
    assert found.code == "a-quantiser"
    assert "counts as" in found.text


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (lambda r, c: r >= 32, "only rows 32-39 of 40 (the last, partial tile of 32)"),
        (lambda r, c: c % 32 >= 16, "only columns 16-31 of every 32"),
        (lambda r, c: r % 4 == 3, "only rows 3 of every 4"),
        (lambda r, c: (r == 3) & (c == 5), "only row 3 of 40; only column 5 of 128"),
        (lambda r, c: r % 16 != c % 16, "the same 240 of the 256 places in every 16x16 tile"),
        (lambda r, c: r >= 0, "all over the output"),
        (lambda r, c: torch.rand(40, 128, generator=torch.Generator().manual_seed(0)) < 0.1, "scattered"),
    ],
)
def test_the_wrong_elements_are_described(wrong, words):
    marked = wrong(torch.arange(40)[:, None], torch.arange(128)).expand(40, 128)
    assert "; ".join(pattern.text for pattern in where.locate(marked)).startswith(words)
